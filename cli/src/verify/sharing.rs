//! Shares a job's traces among the processes of one `mpirun` or `srun`, with no MPI: each leaves
//! its report in a file beside the traces, which it keeps locked until it is written. The first
//! process does any share that is not delivered.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use scabbard_trace::Launch;
use scabbard_verifier::{Options, Report};

use super::replay;

/// How long the other processes have to start.
const PATIENCE: Duration = Duration::from_secs(5);

fn share(traces: &[PathBuf], Launch { rank, size }: Launch) -> &[PathBuf] {
    let bound = |rank: u32| (traces.len() * rank as usize).div_ceil(size as usize);
    &traces[bound(rank)..bound(rank + 1)]
}

/// Named for all that the reports depend on, so that one left by a killed job is as good as a new
/// one.
fn folder(traces: &[PathBuf], options: Options, size: u32) -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    for file in traces.iter().chain([&std::env::current_exe()?]) {
        let metadata = file.metadata()?;
        (file.file_name(), metadata.len(), metadata.modified()?).hash(&mut hasher);
    }
    (options, size).hash(&mut hasher);
    Ok(traces[0].with_file_name(format!(".scabbard-shares-{:016x}", hasher.finish())))
}

pub(super) fn contribute(traces: &[PathBuf], options: Options, launch: Launch) -> Result<()> {
    if share(traces, launch).is_empty() {
        return Ok(());
    }
    let folder = folder(traces, options, launch.size)?;
    std::fs::create_dir_all(&folder)?;
    let file = tempfile::NamedTempFile::new_in(&folder)?;
    file.as_file().lock()?;
    let mut file = file.persist(folder.join(launch.rank.to_string()))?;
    let report = replay(share(traces, launch), options)?;
    file.write_all(&postcard::to_stdvec(&report)?)?;
    Ok(file.sync_all()?)
}

fn delivered(path: &Path, deadline: Instant) -> Option<Report> {
    while !path.exists() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(10));
    }
    let mut file = File::open(path).ok()?;
    // This waits until the writer has finished, or has died.
    file.lock_shared().ok()?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok()?;
    postcard::from_bytes(&bytes).ok()
}

pub(super) fn gather(traces: &[PathBuf], options: Options, size: u32) -> Result<Report> {
    let Ok(folder) = folder(traces, options, size) else {
        return replay(traces, options);
    };
    let outcome = merge_shares(&folder, traces, options, size);
    _ = std::fs::remove_dir_all(folder);
    outcome
}

fn merge_shares(folder: &Path, traces: &[PathBuf], options: Options, size: u32) -> Result<Report> {
    let deadline = Instant::now() + PATIENCE;
    let mut all = Report::default();
    for rank in 0..size {
        let share = share(traces, Launch { rank, size });
        if share.is_empty() {
            continue;
        }
        if rank > 0
            && let Some(report) = delivered(&folder.join(rank.to_string()), deadline)
        {
            all.merge(report);
        } else {
            all.merge(replay(share, options)?);
        }
    }
    Ok(all)
}
