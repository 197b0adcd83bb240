//! Allocations. All of them are ordinary memory, and start as zeros.

pub(crate) mod special;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use scabbard_api::Memory;

use self::special::VirtualMapping;
use crate::error::{Error, Result};
use crate::layout::Mapping;
use crate::pools::Lease;
use crate::shared_files::SharedFile;
use crate::{device, lock};

const PITCH_ALIGNMENT: u64 = 512;

struct DeviceAllocation {
    memory: Memory,
    size: u64,
    device: usize,
    backing: Backing,
}

enum Backing {
    Mapped {
        mapping: Mapping,
        lease: Option<Lease>,
        /// Once other processes can have it.
        file: Option<SharedFile>,
        /// If it is another process's, how often this one has opened it.
        opened: u32,
    },
    Virtual(VirtualMapping),
    /// It lies in the program's own data.
    Variable,
    Registered,
}

static ALLOCATIONS: Mutex<BTreeMap<u64, DeviceAllocation>> = Mutex::new(BTreeMap::new());

pub(crate) fn total() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) as u64 * libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

pub(crate) fn available() -> u64 {
    total().saturating_sub(
        lock(&ALLOCATIONS)
            .values()
            .map(|allocation| allocation.size)
            .sum(),
    )
}

pub(crate) fn allocate(memory: Memory, size: u64) -> Result<u64> {
    allocate_on(device::current(), memory, size, None)
}

fn allocate_on(device: usize, memory: Memory, size: u64, lease: Option<Lease>) -> Result<u64> {
    if size == 0 {
        return Ok(0);
    }
    if size > total() {
        return Err(Error::OutOfMemory);
    }
    let mapping = Mapping::new(size).ok_or(Error::OutOfMemory)?;
    let address = mapping.start();
    lock(&ALLOCATIONS).insert(
        address,
        DeviceAllocation {
            memory,
            size,
            device,
            backing: Backing::Mapped {
                mapping,
                lease,
                file: None,
                opened: 0,
            },
        },
    );
    Ok(address)
}

pub(crate) fn pitch_for(width: u64) -> Result<u64> {
    width
        .checked_next_multiple_of(PITCH_ALIGNMENT)
        .ok_or(Error::OutOfMemory)
}

pub(crate) fn add_variable(memory: Memory, device: usize, address: u64, size: u64) {
    lock(&ALLOCATIONS).insert(
        address,
        DeviceAllocation {
            memory,
            size,
            device,
            backing: Backing::Variable,
        },
    );
}

pub(crate) fn register(address: u64, size: u64) -> Result {
    let end = address
        .checked_add(size)
        .filter(|_| address != 0 && size != 0)
        .ok_or(Error::InvalidValue)?;
    let mut allocations = lock(&ALLOCATIONS);
    if allocations
        .range(..end)
        .next_back()
        .is_some_and(|(start, below)| start + below.size > address)
    {
        return Err(Error::AlreadyRegistered);
    }
    allocations.insert(
        address,
        DeviceAllocation {
            memory: Memory::Pinned,
            size,
            device: device::current(),
            backing: Backing::Registered,
        },
    );
    Ok(())
}

/// Fails unless `address` is the start of memory that was allocated, and is of a kind that `may_free`.
pub(crate) fn check_free(address: u64, may_free: impl Fn(Memory) -> bool) -> Result {
    match lock(&ALLOCATIONS).get(&address) {
        Some(DeviceAllocation {
            memory,
            backing: Backing::Mapped { .. },
            ..
        }) if may_free(*memory) => Ok(()),
        _ => Err(Error::InvalidValue),
    }
}

pub(crate) fn check_unregister(address: u64) -> Result {
    match lock(&ALLOCATIONS).get(&address) {
        Some(DeviceAllocation {
            backing: Backing::Registered,
            ..
        }) => Ok(()),
        _ => Err(Error::InvalidValue),
    }
}

/// No work may be using it.
pub(crate) fn forget(address: u64) {
    lock(&ALLOCATIONS).remove(&address);
}

/// No work may be using the device.
pub(crate) fn forget_all_of(device: usize) {
    lock(&ALLOCATIONS).retain(|_, allocation| {
        matches!(allocation.backing, Backing::Variable) || allocation.device != device
    });
}

/// The bytes that a kernel can reach through a pointer to `address`. `None` unless that is in memory
/// which was allocated here, since an access may cross from any other into its neighbour.
pub(crate) fn mapping_around(address: u64) -> Option<Range<u64>> {
    let allocations = lock(&ALLOCATIONS);
    let (&start, allocation) = allocations.range(..=address).next_back()?;
    if !matches!(allocation.backing, Backing::Mapped { .. }) || address - start >= allocation.size {
        return None;
    }
    // Libraries make an atomic of one or two bytes from one of the word around them.
    Some(start..start + allocation.size.next_multiple_of(4))
}

/// The kind of memory, and its device. Fails if the bytes start in an allocation and run past its end.
pub(crate) fn classify(address: u64, size: u64) -> Result<(Memory, usize)> {
    let allocations = lock(&ALLOCATIONS);
    match allocations
        .range(..=address)
        .next_back()
        .filter(|(start, allocation)| address - **start < allocation.size)
    {
        Some((start, allocation)) if size <= allocation.size - (address - start) => {
            Ok((allocation.memory, allocation.device))
        }
        Some((_, allocation)) if special::is_all_mapped(&allocations, address, size) => {
            Ok((allocation.memory, allocation.device))
        }
        None if address != 0 => Ok((Memory::Pageable, device::current())),
        _ => Err(Error::InvalidValue),
    }
}
