//! Memory that several processes, or several addresses, can map: a file that has no path.
//!
//! Its name holds a random number, which every process can read from its descriptor. That is the
//! memory's *identity*.

use std::ffi::CString;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, RawFd};

use crate::error::{Error, Result};

const NAME_PREFIX: &str = "scabbard-";

pub(crate) struct SharedFile {
    file: File,
    pub(crate) identity: u64,
}

/// What the program passes to another process, as a `cudaIpcMemHandle_t` or the like. Those are
/// arrays of bytes, and so may be anywhere.
#[repr(C, packed)]
#[derive(Clone, Copy, Default)]
pub(crate) struct Ticket {
    process: u64,
    descriptor: u64,
    pub(crate) identity: u64,
    /// The bytes that the program has asked for.
    pub(crate) size: u64,
    /// The identity of the pool that they are from, or zero.
    pub(crate) pool: u64,
    _unused: [u64; 3],
}

impl Ticket {
    pub(crate) fn is_from_this_process(&self) -> bool {
        self.process == u64::from(std::process::id())
    }
}

impl SharedFile {
    /// Zeros.
    pub(crate) fn new(size: u64) -> Result<Self> {
        let identity = RandomState::new().hash_one(std::process::id()) | 1;
        let name = CString::new(format!("{NAME_PREFIX}{identity}")).expect("it has only digits");
        // SAFETY: the name is terminated.
        let descriptor = unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) };
        if descriptor < 0 {
            return Err(Error::OutOfMemory);
        }
        // SAFETY: it is open, and nothing else has it.
        let file = unsafe { File::from_raw_fd(descriptor) };
        file.set_len(size).map_err(|_| Error::OutOfMemory)?;
        Ok(Self { file, identity })
    }

    /// `None` unless the descriptor at this path is one of ours.
    fn open(path: &str) -> Option<Self> {
        let target = std::fs::read_link(path).ok()?;
        let name = target.to_str()?.strip_prefix("/memfd:")?;
        let digits = name.strip_prefix(NAME_PREFIX)?.split(' ').next()?;
        Some(Self {
            identity: digits.parse().ok()?,
            file: File::options().read(true).write(true).open(path).ok()?,
        })
    }

    /// The descriptor stays the program's.
    pub(crate) fn of_descriptor(descriptor: RawFd) -> Result<Self> {
        Self::open(&format!("/proc/self/fd/{descriptor}")).ok_or(Error::InvalidValue)
    }

    /// It fails once the other process has freed the memory, or has ended.
    pub(crate) fn of_ticket(ticket: &Ticket) -> Result<Self> {
        let Ticket {
            process,
            descriptor,
            ..
        } = *ticket;
        let file = Self::open(&format!("/proc/{process}/fd/{descriptor}"));
        let file =
            file.filter(|file| file.identity == ticket.identity && ticket.size <= file.size());
        file.ok_or(Error::InvalidHandle)
    }

    pub(crate) fn ticket(&self, size: u64) -> Ticket {
        Ticket {
            process: std::process::id().into(),
            descriptor: self.file.as_raw_fd() as u64,
            identity: self.identity,
            size,
            ..Ticket::default()
        }
    }

    /// For the program to pass on, and to close.
    pub(crate) fn new_descriptor(&self) -> Result<RawFd> {
        let copy = self.file.try_clone().map_err(|_| Error::OutOfMemory)?;
        Ok(copy.into_raw_fd())
    }

    pub(crate) fn size(&self) -> u64 {
        self.file.metadata().map_or(0, |metadata| metadata.len())
    }

    pub(crate) fn file(&self) -> &File {
        &self.file
    }
}
