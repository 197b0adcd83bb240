//! Allocations. All of them are ordinary memory, and start as zeros.

use std::collections::BTreeMap;
use std::sync::Mutex;

use memmap2::MmapMut;
use scabbard_api::Memory;

use crate::error::{Error, Result};
use crate::{device, lock};

const PITCH_ALIGNMENT: u64 = 512;

struct Allocation {
    memory: Memory,
    size: u64,
    device: usize,
    backing: Backing,
}

enum Backing {
    Mapped {
        _mapping: MmapMut,
    },
    /// It lies in the program's own data.
    Variable,
    Registered,
}

static ALLOCATIONS: Mutex<BTreeMap<u64, Allocation>> = Mutex::new(BTreeMap::new());

pub(crate) fn total() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) as u64 * libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

pub(crate) fn available() -> u64 {
    total().saturating_sub(lock(&ALLOCATIONS).values().map(|allocation| allocation.size).sum())
}

pub(crate) fn allocate(memory: Memory, size: u64) -> Result<u64> {
    if size == 0 {
        return Ok(0);
    }
    let mapping =
        (size <= total()).then(|| MmapMut::map_anon(size as usize).ok()).flatten().ok_or(Error::OutOfMemory)?;
    let address = mapping.as_ptr() as u64;
    lock(&ALLOCATIONS).insert(
        address,
        Allocation { memory, size, device: device::current(), backing: Backing::Mapped { _mapping: mapping } },
    );
    Ok(address)
}

pub(crate) fn pitch_for(width: u64) -> Result<u64> {
    width.checked_next_multiple_of(PITCH_ALIGNMENT).ok_or(Error::OutOfMemory)
}

pub(crate) fn add_variable(memory: Memory, device: usize, address: u64, size: u64) {
    lock(&ALLOCATIONS).insert(address, Allocation { memory, size, device, backing: Backing::Variable });
}

pub(crate) fn register(address: u64, size: u64) -> Result {
    let end = address.checked_add(size).filter(|_| address != 0 && size != 0).ok_or(Error::InvalidValue)?;
    let mut allocations = lock(&ALLOCATIONS);
    if allocations.range(..end).next_back().is_some_and(|(start, below)| start + below.size > address) {
        return Err(Error::AlreadyRegistered);
    }
    allocations.insert(
        address,
        Allocation { memory: Memory::Pinned, size, device: device::current(), backing: Backing::Registered },
    );
    Ok(())
}

/// Takes an allocation out of use. Every device is waited for, so that a race with the free does not crash.
fn release(address: u64, may_release: impl Fn(&Allocation) -> bool) -> Result {
    lock(&ALLOCATIONS).get(&address).filter(|allocation| may_release(allocation)).ok_or(Error::InvalidValue)?;
    device::wait_for_all();
    forget(address);
    Ok(())
}

pub(crate) fn forget(address: u64) {
    lock(&ALLOCATIONS).remove(&address);
}

pub(crate) fn free(address: u64, may_free: impl Fn(Memory) -> bool) -> Result {
    if address == 0 {
        Ok(())
    } else {
        release(address, |it| matches!(it.backing, Backing::Mapped { .. }) && may_free(it.memory))
    }
}

pub(crate) fn unregister(address: u64) -> Result {
    release(address, |allocation| matches!(allocation.backing, Backing::Registered))
}

pub(crate) fn free_all_of(device: usize) {
    device::wait_for_device(device);
    lock(&ALLOCATIONS)
        .retain(|_, allocation| matches!(allocation.backing, Backing::Variable) || allocation.device != device);
}

/// The kind of memory, and its device. Fails if the bytes start in an allocation and run past its end.
pub(crate) fn classify(address: u64, size: u64) -> Result<(Memory, usize)> {
    let allocations = lock(&ALLOCATIONS);
    match allocations.range(..=address).next_back().filter(|(start, it)| address - **start < it.size) {
        Some((start, it)) if size <= it.size - (address - start) => Ok((it.memory, it.device)),
        None if address != 0 => Ok((Memory::Pageable, device::current())),
        _ => Err(Error::InvalidValue),
    }
}
