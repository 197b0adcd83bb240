//! The live allocations that a GPU API made.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, RwLock};

use scabbard_api::Memory;
use scabbard_footprint::ADDRESS_LIMIT;
use scabbard_trace::{AllocationId, Event, MemoryKind, SiteId};

use super::shadow::Shadow;
use crate::counters::Fresh;
use crate::gpu::DeviceId;
use crate::log;

pub(crate) struct Allocation {
    pub(crate) id: AllocationId,
    pub(crate) memory: Memory,
    pub(crate) device: DeviceId,
    pub(crate) addresses: Range<u64>,
    pub(crate) is_variable: bool,
    pub(super) shadow: Shadow,
    /// Everything from this address on has been taken for written.
    assumed_from: AtomicU64,
}

/// Footprints that are still being built hold on to their allocation, so none can follow this event.
impl Drop for Allocation {
    fn drop(&mut self) {
        log::emit(Event::Free { id: self.id });
    }
}

pub(crate) enum Source<'a> {
    Call(SiteId),
    /// Starts out written.
    Variable(&'a str),
}

static TABLE: RwLock<BTreeMap<u64, Arc<Allocation>>> = RwLock::new(BTreeMap::new());
static VERSION: AtomicU64 = AtomicU64::new(0);

/// Changes whenever the table does.
pub(super) fn version() -> u64 {
    VERSION.load(Acquire)
}

fn change(edit: impl FnOnce(&mut BTreeMap<u64, Arc<Allocation>>)) {
    edit(&mut TABLE.write().expect("a panic aborts"));
    VERSION.fetch_add(1, Release);
}

pub(crate) fn add(memory: Memory, device: DeviceId, address: u64, size: u64, source: Source) {
    let kind = match memory {
        Memory::Device => MemoryKind::Device,
        Memory::Managed => MemoryKind::Managed,
        Memory::Pinned | Memory::Pageable => MemoryKind::Pinned,
    };
    if size == 0 {
        return;
    }
    let (site, name, shadow) = match source {
        Source::Call(site) => (Some(site), None, Shadow::unwritten(size)),
        Source::Variable(name) => (None, Some(log::name(name)), Shadow::default()),
    };
    let (id, addresses) = (AllocationId::fresh(), address..address + size);
    log::emit(Event::Allocate(scabbard_trace::Allocation { id, kind, address, size, name, site }));
    change(|table| {
        // Another thread's free may have returned this address, and not yet have been recorded.
        while let Some((&start, old)) = table.range(..addresses.end).next_back()
            && old.addresses.end > address
        {
            table.remove(&start);
        }
        let (is_variable, assumed_from) = (name.is_some(), addresses.end.into());
        table
            .insert(address, Arc::new(Allocation { id, memory, device, addresses, is_variable, shadow, assumed_from }));
    });
}

pub(crate) fn remove(allocation: &Allocation) {
    change(|table| {
        if table.get(&allocation.addresses.start).is_some_and(|live| live.id == allocation.id) {
            table.remove(&allocation.addresses.start);
        }
    });
}

pub(crate) fn remove_all_of(device: DeviceId) {
    change(|table| table.retain(|_, allocation| allocation.device != device || allocation.is_variable));
}

/// The allocation that holds `address`, or else the addresses between its neighbours.
pub(crate) fn find(address: u64) -> Result<Arc<Allocation>, Range<u64>> {
    let table = TABLE.read().expect("a panic aborts");
    match table.range(..=address).next_back().map(|(_, below)| below) {
        Some(below) if below.addresses.contains(&address) => Ok(below.clone()),
        below => {
            let above = table.range(address..).next().map_or(ADDRESS_LIMIT, |(start, _)| *start);
            Err(below.map_or(0, |below| below.addresses.end)..above)
        }
    }
}

pub(crate) fn memory_at(address: u64) -> Memory {
    find(address).map_or(Memory::Pageable, |allocation| allocation.memory)
}

/// Takes everything from `address` to the end of its allocation for written. False if it is in none.
pub(crate) fn assume_written_from(address: u64) -> bool {
    let Ok(allocation) = find(address) else { return false };
    let Range { start, end } = allocation.addresses;
    if allocation.assumed_from.fetch_min(address, Release) > address {
        allocation.shadow.mark_written(address - start..end - start);
    }
    true
}
