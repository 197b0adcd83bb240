//! Carries messages between ranks, whether or not they are in one process.
//!
//! Each message is a file, which its sender renames into place and its receiver removes. So ranks
//! need no server, and nothing is left behind unless a message is never received. The files of a
//! communicator have the path in its unique id as their prefix.

use std::ffi::{CStr, OsStr};
use std::fs::{File, OpenOptions};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::device;

const ID_BYTES: usize = 128;
const STEM: &str = "scabbard-nccl-";
const SHORTEST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(5);

/// An `ncclUniqueId`: a path, and then zeros.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct UniqueId([u8; ID_BYTES]);

impl UniqueId {
    pub(super) fn new() -> Self {
        // The process's number tells apart children that have forked with the same random state.
        let name = format!("{STEM}{}-{:016x}", std::process::id(), fastrand::u64(..));
        let mut path = std::env::temp_dir().join(&name);
        if path.as_os_str().len() >= ID_BYTES || path.is_relative() {
            path = Path::new("/tmp").join(name);
        }
        let text = path.as_os_str().as_bytes();
        let mut bytes = [0; ID_BYTES];
        bytes[..text.len()].copy_from_slice(text);
        Self(bytes)
    }

    /// `None` unless [`Self::new`] made it.
    pub(super) fn prefix(&self) -> Option<PathBuf> {
        let text = CStr::from_bytes_until_nul(&self.0).ok()?.to_bytes();
        let path = Path::new(OsStr::from_bytes(text));
        let is_ours = path.file_name()?.as_bytes().starts_with(STEM.as_bytes());
        is_ours.then(|| path.to_owned())
    }
}

pub(super) fn extended(prefix: &Path, suffix: &str) -> PathBuf {
    let mut path = prefix.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

fn fail(path: &Path, error: std::io::Error) -> ! {
    let path = path.display();
    device::stop(&format!("NCCL's message in {path} was lost: {error}"))
}

pub(super) fn send(path: &Path, parts: &[&[u8]]) {
    if let Err(error) = write_and_rename(path, parts) {
        fail(path, error);
    }
}

fn write_and_rename(path: &Path, parts: &[&[u8]]) -> std::io::Result<()> {
    let draft = extended(path, ".draft");
    let mut options = OpenOptions::new();
    let mut file = options
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&draft)?;
    for part in parts {
        file.write_all(part)?;
    }
    std::fs::rename(draft, path)
}

/// Waits for a message. `None` if it has not come once `is_in_vain`.
pub(super) fn receive(path: &Path, is_in_vain: impl Fn() -> bool) -> Option<Vec<u8>> {
    let mut pause = SHORTEST_PAUSE;
    loop {
        // This comes first, since a sender may send and then end.
        let is_the_last_look = pause == LONGEST_PAUSE && is_in_vain();
        match take(path) {
            Ok(bytes) => return Some(bytes),
            Err(error) if error.kind() != ErrorKind::NotFound => fail(path, error),
            Err(_) if is_the_last_look => return None,
            Err(_) => std::thread::sleep(pause),
        }
        pause = LONGEST_PAUSE.min(pause + pause / 4);
    }
}

fn take(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.read_to_end(&mut bytes)?;
    std::fs::remove_file(path)?;
    Ok(bytes)
}

/// A process that has ended stays listed until its parent waits for it, but has no program.
pub(super) fn has_ended(process: u32) -> bool {
    let program = std::fs::read_link(format!("/proc/{process}/exe"));
    let is_missing = program.is_err_and(|error| error.kind() == ErrorKind::NotFound);
    is_missing && process != std::process::id() && Path::new("/proc/self/exe").exists()
}
