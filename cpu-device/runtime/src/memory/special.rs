//! The entries of the table that come from a pool, from another process, or from mapping by hand.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use scabbard_abi::cpu::{MemoryFacts, MemoryType};
use scabbard_api::Memory;

use super::{ALLOCATIONS, Backing, DeviceAllocation, allocate_on, total};
use crate::error::{Error, Result};
use crate::layout::Mapping;
use crate::physical::{self, Permission, Physical};
use crate::pools::Pool;
use crate::shared_files::{SharedFile, Ticket};
use crate::{device, lock};

type Table = BTreeMap<u64, DeviceAllocation>;

pub(super) struct VirtualMapping {
    physical: Arc<Physical>,
    /// A bit for each device.
    permitted: u32,
    is_fresh: bool,
}

fn around(table: &mut Table, address: u64) -> Result<(u64, &mut DeviceAllocation)> {
    match table.range_mut(..=address).next_back() {
        Some((&start, found)) if address - start < found.size => Ok((start, found)),
        _ => Err(Error::InvalidValue),
    }
}

pub(crate) fn type_of(memory: Memory) -> MemoryType {
    match memory {
        Memory::Pageable => MemoryType::Pageable,
        Memory::Pinned => MemoryType::Pinned,
        Memory::Device => MemoryType::Device,
        Memory::Managed => MemoryType::Managed,
    }
}

pub(crate) fn facts_of(address: u64) -> Result<MemoryFacts> {
    let mut table = lock(&ALLOCATIONS);
    let (start, found) = around(&mut table, address)?;
    let mut facts = MemoryFacts {
        start,
        size: found.size,
        memory: type_of(found.memory),
        device: found.device as u32,
        has_permissions: false,
        permitted: 0,
        identity: 0,
        is_fresh: false,
        is_mapped_twice: false,
    };
    match &found.backing {
        Backing::Mapped { lease, file, .. } => {
            facts.has_permissions = lease.is_some();
            facts.permitted = lease.as_ref().map_or(0, |lease| lease.pool.permitted());
            facts.identity = file.as_ref().map_or(0, |file| file.identity);
        }
        Backing::Virtual(mapping) => {
            let identity = mapping.physical.file.identity;
            facts.has_permissions = true;
            facts.permitted = mapping.permitted;
            facts.is_fresh = mapping.is_fresh;
            if mapping.physical.properties.handle_types != 0 {
                facts.identity = identity;
            }
            let is_the_same = |other: &&DeviceAllocation| matches!(&other.backing, Backing::Virtual(it) if it.physical.file.identity == identity);
            facts.is_mapped_twice =
                !facts.is_fresh && table.values().filter(is_the_same).count() > 1;
        }
        Backing::Variable | Backing::Registered => {}
    }
    Ok(facts)
}

pub(crate) fn allocate_from(pool: Arc<Pool>, size: u64) -> Result<u64> {
    if size > total() {
        return Err(Error::OutOfMemory);
    }
    let (memory, device) = pool.properties.placement()?;
    allocate_on(device, memory, size, Some(pool.lease(size)?))
}

/// For the whole allocation around `address`, which no work may be using unless it is shared
/// already. A pool's memory is exported in one way, and other memory in another.
pub(crate) fn export(address: u64, is_of_a_pool: bool) -> Result<Ticket> {
    let mut table = lock(&ALLOCATIONS);
    let (_, found) = around(&mut table, address)?;
    let Backing::Mapped {
        mapping,
        lease,
        file,
        opened: 0,
    } = &mut found.backing
    else {
        return Err(Error::InvalidValue);
    };
    let is_allowed = match lease {
        Some(lease) => is_of_a_pool && lease.pool.properties.handle_types != 0,
        None => !is_of_a_pool && found.memory == Memory::Device,
    };
    if !is_allowed {
        return Err(Error::InvalidValue);
    }
    let shared = match file {
        Some(shared) => shared,
        None => {
            let shared = SharedFile::new(mapping.size())?;
            if !mapping.move_into(shared.file()) {
                return Err(Error::MapFailed);
            }
            file.insert(shared)
        }
    };
    let mut ticket = shared.ticket(found.size);
    ticket.pool = lease.as_ref().map_or(0, |lease| lease.pool.identity());
    Ok(ticket)
}

/// Memory that is open already keeps its address.
pub(crate) fn import(ticket: &Ticket, pool: Option<Arc<Pool>>) -> Result<u64> {
    if ticket.pool != pool.as_ref().map_or(0, |pool| pool.identity()) {
        return Err(Error::InvalidValue);
    }
    let shared = SharedFile::of_ticket(ticket)?;
    let mut table = lock(&ALLOCATIONS);
    for (start, other) in table.iter_mut() {
        if let Backing::Mapped {
            file: Some(file),
            opened,
            ..
        } = &mut other.backing
            && file.identity == ticket.identity
        {
            *opened += 1;
            return Ok(*start);
        }
    }
    let mapping = Mapping::new(ticket.size).ok_or(Error::OutOfMemory)?;
    let start = mapping.start();
    if !mapping.overlay(start, mapping.size(), Some(shared.file())) {
        return Err(Error::MapFailed);
    }
    let (memory, device) = match &pool {
        Some(pool) => pool.properties.placement()?,
        None => (Memory::Device, device::current()),
    };
    let backing = Backing::Mapped {
        mapping,
        lease: pool.map(|pool| pool.count(0)),
        file: Some(shared),
        opened: 1,
    };
    let allocation = DeviceAllocation {
        memory,
        size: ticket.size,
        device,
        backing,
    };
    table.insert(start, allocation);
    Ok(start)
}

/// Returns whether that was the last time that it had been opened.
pub(crate) fn close(address: u64) -> Result<bool> {
    match lock(&ALLOCATIONS)
        .get_mut(&address)
        .map(|it| &mut it.backing)
    {
        Some(Backing::Mapped { opened, .. }) if *opened > 0 => {
            *opened -= 1;
            Ok(*opened == 0)
        }
        _ => Err(Error::InvalidValue),
    }
}

pub(crate) fn has_any_within(start: u64, size: u64) -> bool {
    let table = lock(&ALLOCATIONS);
    let last = table.range(..start + size).next_back();
    last.is_some_and(|(other, allocation)| other + allocation.size > start)
}

/// No device may use it yet.
pub(crate) fn add_mapping(start: u64, size: u64, physical: Arc<Physical>) -> Result {
    let (memory, device) = physical.properties.placement()?;
    let mapping = VirtualMapping {
        is_fresh: !physical.has_been_mapped.swap(true, Relaxed),
        physical,
        permitted: 0,
    };
    let allocation = DeviceAllocation {
        memory,
        size,
        device,
        backing: Backing::Virtual(mapping),
    };
    lock(&ALLOCATIONS).insert(start, allocation);
    Ok(())
}

/// The starts of the mappings that hold these bytes, and the end of the last. `None` if there is a
/// gap.
fn run_of_mappings(table: &Table, address: u64, size: u64) -> Option<(Vec<u64>, u64)> {
    let end = address.checked_add(size)?;
    let (&first, _) = table.range(..=address).next_back()?;
    let mut starts = Vec::new();
    let mut next = first;
    while next < end {
        let found = table.get(&next)?;
        if !matches!(found.backing, Backing::Virtual(_)) {
            return None;
        }
        starts.push(next);
        next += found.size;
    }
    Some((starts, next))
}

pub(super) fn is_all_mapped(table: &Table, address: u64, size: u64) -> bool {
    run_of_mappings(table, address, size).is_some()
}

/// Their starts. The range must be whole mappings, with no gap.
pub(crate) fn whole_mappings(start: u64, size: u64) -> Result<Vec<u64>> {
    match run_of_mappings(&lock(&ALLOCATIONS), start, size) {
        Some((starts, end)) if starts.first() == Some(&start) && end - start == size => Ok(starts),
        _ => Err(Error::InvalidValue),
    }
}

pub(crate) fn permit(start: u64, size: u64, permissions: &[Permission]) -> Result {
    for start in whole_mappings(start, size)? {
        if let Backing::Virtual(mapping) = &mut around(&mut lock(&ALLOCATIONS), start)?.1.backing {
            mapping.permitted = physical::apply_permissions(mapping.permitted, permissions)?;
        }
    }
    Ok(())
}

pub(crate) fn physical_at(address: u64) -> Result<Arc<Physical>> {
    match &around(&mut lock(&ALLOCATIONS), address)?.1.backing {
        Backing::Virtual(mapping) => Ok(mapping.physical.clone()),
        _ => Err(Error::InvalidValue),
    }
}
