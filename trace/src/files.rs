//! Where traces go. A run's first process writes `FILE`, and any others `FILE.2`, `FILE.3` and so on.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use crate::MAGIC;

pub const TRACE_FILE_VARIABLE: &str = "SCABBARD_TRACE_FILE";
/// Set by `scabbard trace` once it has removed older traces: any that a process finds belong to the same run.
pub const TRACE_GROUP_VARIABLE: &str = "SCABBARD_TRACE_GROUP";

pub fn default_trace_path(program: &Path) -> PathBuf {
    let mut name = program.file_name().unwrap_or_default().to_owned();
    name.push(".scabbard.trace");
    name.into()
}

fn numbered(first: &Path) -> impl Iterator<Item = PathBuf> {
    // A path such as `.` has no name to add to.
    let later = (2u64..).map(|number| first.with_added_extension(number.to_string())).take_while(move |it| it != first);
    std::iter::once(first.to_owned()).chain(later)
}

pub fn traces_of_run(first: &Path) -> Vec<PathBuf> {
    numbered(first).take_while(|path| path.exists()).collect()
}

/// Removes an earlier run's traces. Nothing is removed if any of them is some other file, or is still being written.
pub fn remove_traces(first: &Path) -> io::Result<()> {
    let paths = traces_of_run(first);
    for path in &paths {
        let refuse = |why| Err(io::Error::other(format!("{} {why}, so it is left alone", path.display())));
        if !path.is_file() {
            return refuse("is not a regular file");
        }
        let (file, mut start) = (File::open(path)?, Vec::new());
        (&file).take(MAGIC.len() as u64).read_to_end(&mut start)?;
        if !start.is_empty() && start != MAGIC {
            return refuse("is not a trace");
        }
        if matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)) {
            return refuse("is being written by another run");
        }
    }
    paths.iter().try_for_each(fs::remove_file)
}

/// Creates the run's next trace file.
pub fn create_trace(first: &Path) -> io::Result<File> {
    let taken = |made: &io::Result<File>| made.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists);
    let file = numbered(first).map(File::create_new).find(|made| !taken(made)).expect("the numbers never run out")?;
    // The lock only warns other runs off, and some cluster file systems have none.
    let _ = file.try_lock();
    Ok(file)
}
