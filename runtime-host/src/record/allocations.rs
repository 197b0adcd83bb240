//! The live allocations that a GPU API made.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, RwLock};

use scabbard_abi::gpu::{WATCHED_RANGES, Watched};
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
    is_variable: bool,
    pub(crate) is_stream_ordered: bool,
    pub(super) shadow: Shadow,
    /// Everything from this address on has been taken for written.
    assumed_from: AtomicU64,
    /// No byte before this offset is unwritten.
    pub(super) written_up_to: AtomicU64,
    /// How many unfinished copies may leave unwritten bytes here.
    doubts: AtomicU64,
}

/// Footprints that are still being built hold on to their allocation, so none can follow this event.
impl Drop for Allocation {
    fn drop(&mut self) {
        log::emit(Event::Free { id: self.id });
    }
}

pub(crate) enum Source<'a> {
    Call(SiteId),
    OnStream(SiteId),
    /// A part of the heap behind `malloc` in device code.
    Heap,
    /// These two start out written.
    Written(SiteId),
    Variable(&'a str),
}

static TABLE: RwLock<BTreeMap<u64, Arc<Allocation>>> = RwLock::new(BTreeMap::new());
static VERSION: AtomicU64 = AtomicU64::new(0);

/// Changes whenever the table does.
pub(super) fn version() -> u64 {
    VERSION.load(Acquire)
}

fn change<Output>(edit: impl FnOnce(&mut BTreeMap<u64, Arc<Allocation>>) -> Output) -> Output {
    let output = edit(&mut TABLE.write().expect("a panic aborts"));
    VERSION.fetch_add(1, Release);
    output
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
    let is_stream_ordered = matches!(source, Source::OnStream(_));
    let (site, name, shadow) = match source {
        Source::Call(site) | Source::OnStream(site) => (Some(site), None, Shadow::unwritten(size)),
        Source::Heap => (None, None, Shadow::unwritten(size)),
        Source::Written(site) => (Some(site), None, Shadow::default()),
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
        let (written_up_to, doubts) = Default::default();
        let allocation = Allocation {
            id,
            memory,
            device,
            addresses,
            is_variable,
            is_stream_ordered,
            shadow,
            assumed_from,
            written_up_to,
            doubts,
        };
        table.insert(address, Arc::new(allocation));
    });
}

/// False if it had gone already.
pub(crate) fn remove(allocation: &Allocation) -> bool {
    let start = allocation.addresses.start;
    change(|table| table.get(&start).is_some_and(|live| live.id == allocation.id) && table.remove(&start).is_some())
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

/// Takes everything from `address` to the end of its allocation for written. False if it is in none.
pub(crate) fn assume_written_from(address: u64) -> bool {
    let Ok(allocation) = find(address) else { return false };
    let Range { start, end } = allocation.addresses;
    if allocation.assumed_from.fetch_min(address, Release) > address {
        allocation.shadow.mark_written(address - start..end - start);
    }
    true
}

impl Allocation {
    /// Addresses that hold all that may be unwritten by the time that work enqueued now runs.
    fn maybe_unwritten(&self) -> Option<Range<u64>> {
        let (Range { start, end }, known) = (self.addresses.clone(), self.written_up_to.load(Relaxed));
        let first = self.shadow.first_unwritten(known..end - start).unwrap_or(end - start);
        // It fails if a copy has lowered it meanwhile.
        let _ = self.written_up_to.compare_exchange(known, first, Relaxed, Relaxed);
        let is_doubted = self.doubts.load(Acquire) > 0 && !self.shadow.is_empty();
        (is_doubted || start + first < end).then_some(start..end)
    }
}

/// Held while a copy from memory that may be unwritten has not been recorded.
pub(crate) struct Doubt(Arc<Allocation>);

impl Doubt {
    pub(crate) fn of_copy(to: u64, from: u64) -> Option<Self> {
        find(from).ok()?.maybe_unwritten()?;
        let target = find(to).ok()?;
        target.doubts.fetch_add(1, Release);
        Some(Self(target))
    }
}

impl Drop for Doubt {
    fn drop(&mut self) {
        self.0.doubts.fetch_sub(1, Release);
    }
}

/// Where a kernel must note which of its reads come before its writes. Ranges are joined across the smallest gaps,
/// which costs only time.
pub(crate) fn watched() -> Watched {
    let ranges: Vec<_> = TABLE.read().expect("a panic aborts").values().filter_map(|it| it.maybe_unwritten()).collect();
    let mut breaks: Vec<_> = (1..ranges.len()).collect();
    breaks.sort_unstable_by_key(|index| std::cmp::Reverse(ranges[*index].start - ranges[index - 1].end));
    breaks.truncate(WATCHED_RANGES - 1);
    breaks.extend([0, ranges.len()]);
    breaks.sort_unstable();
    let mut watched = Watched::default();
    for (range, group) in watched.iter_mut().zip(breaks.windows(2).filter(|group| group[0] < group[1])) {
        *range = [ranges[group[0]].start, ranges[group[1] - 1].end];
    }
    watched
}
