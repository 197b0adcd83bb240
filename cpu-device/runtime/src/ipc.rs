//! Memory, pools and events that are passed between processes.

use std::os::fd::RawFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use crate::error::{Error, Result};
use crate::layout::Mapping;
use crate::memory::{self, special};
use crate::physical::DESCRIPTOR_HANDLE;
use crate::shared_files::{SharedFile, Ticket};
use crate::{pools, streams};

/// The memory moves into a file, so the first export waits for all work.
pub(crate) fn export_memory(address: u64, is_of_a_pool: bool) -> Result<Ticket> {
    if special::facts_of(address)?.identity == 0 {
        streams::wait_for_all();
    }
    special::export(address, is_of_a_pool)
}

pub(crate) fn open_memory(ticket: &Ticket) -> Result<u64> {
    if ticket.is_from_this_process() {
        return Err(Error::InvalidContext);
    }
    special::import(ticket, None)
}

pub(crate) fn close_memory(address: u64) -> Result {
    if special::close(address)? {
        streams::wait_for_all();
        memory::forget(address);
    }
    Ok(())
}

pub(crate) fn export_pool(handle: u64, handle_type: u32) -> Result<RawFd> {
    match &pools::find(handle)?.file {
        Some(file) if handle_type == DESCRIPTOR_HANDLE => file.new_descriptor(),
        _ => Err(Error::InvalidValue),
    }
}

pub(crate) fn import_pool(descriptor: RawFd, handle_type: u32) -> Result<u64> {
    if handle_type != DESCRIPTOR_HANDLE {
        return Err(Error::InvalidValue);
    }
    pools::import(SharedFile::of_descriptor(descriptor)?)
}

/// More records of one event than this are never under way at once.
const RECORDS_KEPT: usize = 8191;

/// An event's records are numbered from one, in all processes together.
#[repr(C)]
struct Records {
    latest: AtomicU64,
    /// Each that a stream has reached leaves its number in its own place.
    reached: [AtomicU64; RECORDS_KEPT],
}

pub(crate) struct SharedEvent {
    pub(crate) file: SharedFile,
    mapping: Mapping,
}

impl SharedEvent {
    pub(crate) const BYTES: u64 = size_of::<Records>() as u64;

    pub(crate) fn in_file(file: SharedFile) -> Result<Self> {
        let mapping = Mapping::new(Self::BYTES).ok_or(Error::OutOfMemory)?;
        if file.size() != Self::BYTES
            || !mapping.overlay(mapping.start(), Self::BYTES, Some(file.file()))
        {
            return Err(Error::MapFailed);
        }
        Ok(Self { file, mapping })
    }

    fn records(&self) -> &Records {
        // SAFETY: the mapping is that large and aligned, and any bytes are valid atomics.
        unsafe { &*(self.mapping.start() as *const Records) }
    }

    fn place_of(&self, record: u64) -> &AtomicU64 {
        &self.records().reached[record as usize % RECORDS_KEPT]
    }

    /// Returns its number.
    pub(crate) fn begin_record(&self) -> u64 {
        self.records().latest.fetch_add(1, AcqRel) + 1
    }

    pub(crate) fn reach(&self, record: u64) {
        self.place_of(record).fetch_max(record, Release);
    }

    pub(crate) fn latest(&self) -> u64 {
        self.records().latest.load(Acquire)
    }

    pub(crate) fn is_reached(&self, record: u64) -> bool {
        self.place_of(record).load(Acquire) >= record
    }
}
