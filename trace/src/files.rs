//! Where traces go. A run's first process writes `FILE`, and any others `FILE.2`, `FILE.3` and so on.
//! A job's ranks after the first have `FILE.rank1` and so on in the place of `FILE`.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use crate::{Launch, MAGIC};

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

impl Launch {
    pub fn trace_path(self, first: &Path) -> PathBuf {
        if self.rank == 0 { first.to_owned() } else { first.with_added_extension(format!("rank{}", self.rank)) }
    }
}

fn existing(first: &Path) -> impl Iterator<Item = PathBuf> {
    numbered(first).take_while(|path| path.exists())
}

/// Those after the first that have a trace.
fn ranks_beside(first: &Path) -> Vec<u32> {
    let prefix = [first.file_name().unwrap_or_default().as_encoded_bytes(), b".rank"].concat();
    let entries = fs::read_dir(first.with_file_name(".")).into_iter().flatten().flatten();
    let rank = |entry: fs::DirEntry| {
        str::from_utf8(entry.file_name().as_encoded_bytes().strip_prefix(&prefix[..])?).ok()?.parse().ok()
    };
    let mut ranks: Vec<_> = entries.filter_map(rank).filter(|rank| *rank > 0).collect();
    ranks.sort_unstable();
    ranks
}

fn traces_of_ranks(first: &Path, ranks: impl Iterator<Item = u32>) -> Vec<PathBuf> {
    ranks.flat_map(|rank| existing(&Launch { rank, size: 0 }.trace_path(first)).collect::<Vec<_>>()).collect()
}

pub fn traces_of_run(first: &Path) -> Vec<PathBuf> {
    traces_of_ranks(first, [0].into_iter().chain(ranks_beside(first)))
}

/// Removes an earlier run's traces: this rank's, and for the first rank, those that no other will replace. Nothing is
/// removed if any of them is some other file, or is still being written.
pub fn remove_traces(first: &Path, launch: Launch) -> io::Result<()> {
    let others = if launch.rank == 0 { ranks_beside(first) } else { Vec::new() };
    let paths =
        traces_of_ranks(first, [launch.rank].into_iter().chain(others.into_iter().filter(|rank| *rank >= launch.size)));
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
