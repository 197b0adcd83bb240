//! The virtual memory API: reserved addresses, handles of physical memory, and mapping one to the
//! other.

use std::collections::BTreeMap;
use std::os::fd::RawFd;
use std::sync::{Arc, Mutex};

use crate::error::{Error, Result};
use crate::layout::Mapping;
use crate::memory::{self, special};
use crate::physical::{DESCRIPTOR_HANDLE, Physical, Properties};
use crate::shared_files::SharedFile;
use crate::{device, lock, streams};

/// As on NVIDIA's GPUs.
pub(crate) const GRANULARITY: u64 = 2 << 20;

struct Reservation {
    size: u64,
    /// It is larger, so that the start can be aligned.
    mapping: Mapping,
}

/// By their starts.
static RESERVATIONS: Mutex<BTreeMap<u64, Reservation>> = Mutex::new(BTreeMap::new());
/// Each with the number of times that it has still to be released.
static HANDLES: Mutex<BTreeMap<u64, (Arc<Physical>, u32)>> = Mutex::new(BTreeMap::new());

fn check_size(size: u64) -> Result {
    if size == 0 || !size.is_multiple_of(GRANULARITY) {
        return Err(Error::InvalidValue);
    }
    Ok(())
}

/// An address that the program wishes for is only a hint, and is not followed.
pub(crate) fn reserve(size: u64, alignment: u64) -> Result<u64> {
    const LARGEST: u64 = 1 << 46;
    check_size(size)?;
    if alignment != 0 && !alignment.is_power_of_two() {
        return Err(Error::InvalidValue);
    }
    if size > LARGEST || alignment > LARGEST {
        return Err(Error::OutOfMemory);
    }
    let alignment = alignment.max(GRANULARITY);
    let mapping = Mapping::reserve(size + alignment).ok_or(Error::OutOfMemory)?;
    let start = mapping.start().next_multiple_of(alignment);
    lock(&RESERVATIONS).insert(start, Reservation { size, mapping });
    Ok(start)
}

pub(crate) fn free_addresses(start: u64, size: u64) -> Result {
    let mut reservations = lock(&RESERVATIONS);
    let is_whole = reservations.get(&start).is_some_and(|it| it.size == size);
    if !is_whole || special::has_any_within(start, size) {
        return Err(Error::InvalidValue);
    }
    reservations.remove(&start);
    Ok(())
}

fn add_handle(physical: Arc<Physical>) -> u64 {
    let handle = Arc::as_ptr(&physical) as u64;
    let mut handles = lock(&HANDLES);
    let (_, count) = handles.entry(handle).or_insert((physical, 0));
    *count += 1;
    handle
}

pub(crate) fn find(handle: u64) -> Result<Arc<Physical>> {
    let handles = lock(&HANDLES);
    let (physical, _) = handles.get(&handle).ok_or(Error::InvalidValue)?;
    Ok(physical.clone())
}

pub(crate) fn create(size: u64, properties: Properties) -> Result<u64> {
    check_size(size)?;
    properties.placement()?;
    if size > memory::total() {
        return Err(Error::OutOfMemory);
    }
    Ok(add_handle(Arc::new(Physical {
        file: SharedFile::new(size)?,
        properties,
        has_been_mapped: false.into(),
    })))
}

pub(crate) fn retain(address: u64) -> Result<u64> {
    Ok(add_handle(special::physical_at(address)?))
}

pub(crate) fn release(handle: u64) -> Result {
    let mut handles = lock(&HANDLES);
    let (_, count) = handles.get_mut(&handle).ok_or(Error::InvalidValue)?;
    *count -= 1;
    if *count == 0 {
        handles.remove(&handle);
    }
    Ok(())
}

pub(crate) fn export(handle: u64, handle_type: u32) -> Result<RawFd> {
    let physical = find(handle)?;
    if handle_type != DESCRIPTOR_HANDLE || physical.properties.handle_types == 0 {
        return Err(Error::InvalidValue);
    }
    physical.file.new_descriptor()
}

/// The memory counts as the current device's.
pub(crate) fn import(descriptor: RawFd, handle_type: u32) -> Result<u64> {
    if handle_type != DESCRIPTOR_HANDLE {
        return Err(Error::InvalidValue);
    }
    Ok(add_handle(Arc::new(Physical {
        file: SharedFile::of_descriptor(descriptor)?,
        properties: Properties::of_device(device::current(), DESCRIPTOR_HANDLE),
        has_been_mapped: true.into(),
    })))
}

fn overlay(start: u64, size: u64, file: Option<&SharedFile>) -> Result {
    let reservations = lock(&RESERVATIONS);
    let below = reservations.range(..=start).next_back();
    let (first, reservation) = below.ok_or(Error::InvalidValue)?;
    if (start - first).saturating_add(size) > reservation.size {
        return Err(Error::InvalidValue);
    }
    if reservation
        .mapping
        .overlay(start, size, file.map(SharedFile::file))
    {
        Ok(())
    } else {
        Err(Error::MapFailed)
    }
}

pub(crate) fn map(start: u64, size: u64, offset: u64, handle: u64) -> Result {
    check_size(size)?;
    let physical = find(handle)?;
    let fits = start.is_multiple_of(GRANULARITY) && offset == 0 && size <= physical.file.size();
    if !fits || start.checked_add(size).is_none() || special::has_any_within(start, size) {
        return Err(Error::InvalidValue);
    }
    overlay(start, size, Some(&physical.file))?;
    special::add_mapping(start, size, physical)
}

/// It waits for all work, so that a race with it does not crash.
pub(crate) fn unmap(start: u64, size: u64) -> Result {
    let mappings = special::whole_mappings(start, size)?;
    streams::wait_for_all();
    for start in mappings {
        overlay(start, special::facts_of(start)?.size, None)?;
        memory::forget(start);
    }
    Ok(())
}
