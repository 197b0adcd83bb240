//! The allocations that a GPU API has made, by address.
//!
//! A footprint names an allocation and holds offsets into it, so memory that is freed and handed
//! out again is never confused with its earlier self. Each allocation also knows which of its bytes
//! have been written, which is how a read of memory that nothing wrote is found.
//!
//! Recorders cache what they learn here. A thread must end its stretch before it changes the table,
//! and other threads notice through [`version`].

mod aliases;
mod freed;
mod gaps;
mod graves;
pub mod heap_blocks;
mod margins;
pub mod ordinary;
mod parts;
mod permissions;
mod shadow;
mod unwritten;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock, RwLock, RwLockReadGuard};

use scabbard_abi::cpu::ALLOCATION_AREA;
use scabbard_api::{Memory, Vendor};
use scabbard_footprint::{ADDRESS_LIMIT, ByteSet};
use scabbard_trace::{
    Access, AllocationId, Event, FaultObject, Footprint, MemoryKind, Part, SiteId, Span, WorkId,
};

pub use self::aliases::add_alias;
pub(crate) use self::freed::freed_since;
pub use self::freed::{forget_freed, free, release_withheld, withheld_bytes_in_use, withhold};
pub use self::gaps::{gaps_in, restore_gap};
pub use self::graves::grave_at;
pub use self::margins::{Margin, set_margin};
pub(crate) use self::margins::{has_margins, owner_of_margin};
use self::parts::Parts;
use self::permissions::Permissions;
pub(crate) use self::shadow::Shadow;
pub use self::unwritten::{Doubt, ranges_that_may_be_unwritten};
use crate::counters::{self, Fresh};
use crate::position::Position;
use crate::screen::{self, Reason};
use crate::{lock, log, work};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DeviceId {
    pub vendor: Vendor,
    pub number: u32,
}

impl DeviceId {
    /// For memory that is neither CUDA's nor HIP's.
    pub const OTHER: Self = Self {
        vendor: Vendor::Cuda,
        number: u32::MAX,
    };
}

pub struct Allocation {
    pub id: AllocationId,
    pub memory: Memory,
    pub device: DeviceId,
    pub addresses: Range<u64>,
    pub is_stream_ordered: bool,
    pub(crate) is_variable: bool,
    /// It is a part of the heap behind `malloc` in device code.
    pub(crate) is_heap: bool,
    name: Option<String>,
    site: Option<SiteId>,
    /// The site of its free, and the first work that was issued after that.
    freed: OnceLock<(SiteId, WorkId)>,
    /// The address that its offsets count from. For a part, that of its whole.
    pub(crate) origin: u64,
    /// Set if this entry is only a second address for that allocation.
    original: Option<Arc<Allocation>>,
    margin: OnceLock<Margin>,
    permissions: Permissions,
    parts: Mutex<Parts>,
    /// The parts that its pool has taken back, and that nothing may use.
    freed_parts: Mutex<Parts>,
    pub(crate) shadow: Shadow,
    /// Everything from this address on has been taken for written.
    pub(crate) assumed_from: AtomicU64,
    /// No byte before this offset is unwritten.
    pub(crate) written_up_to: AtomicU64,
    /// How many unfinished copies may leave unwritten bytes here.
    doubts: AtomicU64,
}

/// Footprints that are still being built hold on to their allocation, so none can follow this event.
impl Drop for Allocation {
    fn drop(&mut self) {
        if self.original.is_none() && !self.is_ordinary() {
            log::emit(Event::Free { id: self.id });
        }
    }
}

/// How an allocation came to be.
pub enum MadeBy<'a> {
    Call(SiteId),
    CallOnStream(SiteId),
    /// It is a part of the heap behind `malloc` in device code.
    DeviceHeap,
    /// These two start out written.
    CallThatWrites(SiteId),
    Variable(&'a str),
}

type Table = BTreeMap<u64, Arc<Allocation>>;

static TABLE: RwLock<Table> = RwLock::new(BTreeMap::new());
static VERSION: AtomicU64 = AtomicU64::new(0);

#[inline]
pub fn are_none() -> bool {
    !screen::has(Reason::Allocations) && ordinary::is_empty()
}

/// The addresses at which all memory is an allocation's. They are none until the CPU device has
/// allocated.
#[inline]
pub fn area() -> Range<u64> {
    if screen::has(Reason::Area) {
        ALLOCATION_AREA
    } else {
        0..0
    }
}

pub fn note_area() {
    if !screen::has(Reason::Area) {
        screen::set(Reason::Area, true);
        VERSION.fetch_add(1, Release);
    }
}

/// Changes whenever the table does.
pub(crate) fn version() -> u64 {
    VERSION.load(Acquire)
}

fn table() -> RwLockReadGuard<'static, Table> {
    TABLE.read().expect("a panic aborts")
}

fn change_table<Output>(edit: impl FnOnce(&mut Table) -> Output) -> Output {
    let mut table = TABLE.write().expect("a panic aborts");
    let output = edit(&mut table);
    screen::set(Reason::Allocations, !table.is_empty());
    drop(table);
    VERSION.fetch_add(1, Release);
    output
}

fn kind_of(memory: Memory) -> MemoryKind {
    match memory {
        Memory::Device => MemoryKind::Device,
        Memory::Managed => MemoryKind::Managed,
        Memory::Pinned | Memory::Pageable => MemoryKind::Pinned,
    }
}

static IS_ANY_SHARED_WITH_THE_HOST: AtomicBool = AtomicBool::new(false);

/// Work may use memory that host code can reach at the same time.
pub fn note_sharing_with_the_host() {
    IS_ANY_SHARED_WITH_THE_HOST.store(true, Relaxed);
}

pub fn is_any_shared_with_the_host() -> bool {
    IS_ANY_SHARED_WITH_THE_HOST.load(Relaxed)
}

pub fn add(memory: Memory, device: DeviceId, address: u64, size: u64, made_by: MadeBy) {
    if size == 0 {
        return;
    }
    if memory != Memory::Device {
        note_sharing_with_the_host();
    }
    let (site, name, shadow) = match made_by {
        MadeBy::Call(site) | MadeBy::CallOnStream(site) => {
            (Some(site), None, Shadow::unwritten(0..size))
        }
        MadeBy::DeviceHeap => (None, None, Shadow::unwritten(0..size)),
        MadeBy::CallThatWrites(site) => (Some(site), None, Shadow::default()),
        MadeBy::Variable(name) => (None, Some(name), Shadow::default()),
    };
    let mut allocation = Allocation::new(memory, device, address..address + size, address, shadow);
    allocation.is_variable = name.is_some();
    allocation.is_stream_ordered = matches!(made_by, MadeBy::CallOnStream(_));
    allocation.is_heap = matches!(made_by, MadeBy::DeviceHeap);
    allocation.name = name.map(String::from);
    allocation.site = site;
    let id = allocation.id;
    log::emit(Event::Allocate(scabbard_trace::Allocation {
        id,
        kind: kind_of(memory),
        address,
        size,
        name: name.map(log::name),
        site,
    }));
    graves::clear(address..address + size);
    insert(allocation);
}

fn insert(allocation: Allocation) {
    let Range {
        start: address,
        end,
    } = allocation.addresses;
    change_table(|table| {
        // Another thread's free may have returned this address, and not yet have been recorded.
        while let Some((&start, old)) = table.range(..end).next_back()
            && old.addresses.end > address
        {
            table.remove(&start);
        }
        table.insert(address, Arc::new(allocation));
    });
}

/// Takes it out of the table at once. False if it had gone already.
pub fn remove(allocation: &Allocation) -> bool {
    let start = allocation.addresses.start;
    if allocation.freed.get().is_some() {
        graves::add(allocation.describe());
    }
    change_table(|table| {
        let is_live = table
            .get(&start)
            .is_some_and(|live| live.id == allocation.id);
        if is_live {
            table.remove(&start);
        }
        is_live
    })
}

/// The same for whichever allocation holds `address`, if any does.
pub fn remove_around(address: u64) {
    if let Ok(allocation) = find(address) {
        remove(&allocation);
    }
}

/// Its variables stay.
pub fn remove_all_of(device: DeviceId, site: SiteId) {
    for allocation in all() {
        if allocation.device == device && !allocation.is_variable {
            allocation.note_free(site);
            remove(&allocation);
        }
    }
}

/// The allocation that holds `address`, or else the addresses between its neighbours.
pub fn find(address: u64) -> Result<Arc<Allocation>, Range<u64>> {
    let table = table();
    let mut gap = 0..ADDRESS_LIMIT;
    if let Some((_, below)) = table.range(..=address).next_back() {
        if below.addresses.contains(&address) {
            return Ok(below.clone());
        }
        gap.start = below.addresses.end;
    }
    if let Some((above, _)) = table.range(address..).next() {
        gap.end = *above;
    }
    Err(gap)
}

/// The bytes as footprints name them. They must lie in one allocation, or else outside all.
pub fn span_at(address: u64, size: u64) -> Span {
    let (allocation, origin) = match find(address) {
        Ok(found) => (found.id, found.origin),
        Err(_) => (AllocationId::HOST, 0),
    };
    Span {
        allocation,
        start: address - origin,
        size,
    }
}

pub fn starting_at(address: u64) -> Option<Arc<Allocation>> {
    table().get(&address).cloned().map(aliases::resolve)
}

pub fn all() -> Vec<Arc<Allocation>> {
    table().values().cloned().collect()
}

/// The part that holds `address`, or else the allocation.
pub fn innermost(address: u64) -> Option<Arc<Allocation>> {
    let whole = find(address).ok()?;
    Some(whole.part_at(address, None).unwrap_or(whole))
}

/// Takes everything from `address` to the end of its allocation for written. False if it is in none.
pub fn assume_written_from(address: u64) -> bool {
    let Some(allocation) = innermost(address) else {
        return false;
    };
    allocation.assume_written_from(address);
    true
}

impl Allocation {
    fn new(
        memory: Memory,
        device: DeviceId,
        addresses: Range<u64>,
        origin: u64,
        shadow: Shadow,
    ) -> Self {
        Self {
            id: AllocationId::fresh(),
            memory,
            device,
            origin,
            original: None,
            margin: OnceLock::new(),
            permissions: Permissions::default(),
            parts: Mutex::default(),
            freed_parts: Mutex::default(),
            is_variable: false,
            is_heap: false,
            name: None,
            site: None,
            freed: OnceLock::new(),
            is_stream_ordered: false,
            shadow,
            assumed_from: addresses.end.into(),
            written_up_to: (addresses.start - origin).into(),
            doubts: 0.into(),
            addresses,
        }
    }

    /// For a report.
    pub fn describe(&self) -> FaultObject {
        FaultObject {
            memory: if self.is_heap {
                MemoryKind::DeviceHeap
            } else {
                kind_of(self.memory)
            },
            name: self.name.clone(),
            start: self.addresses.start,
            size: self.addresses.end - self.addresses.start,
            allocated: self.site,
            freed: self.freed.get().map(|(site, _)| *site),
        }
    }

    /// The program has just freed it. Once it leaves the table, it has a [grave](grave_at).
    pub fn note_free(&self, site: SiteId) {
        self.freed.get_or_init(|| (site, work::next()));
        VERSION.fetch_add(1, Release);
    }

    /// Whether it was freed before the issue of `work`, or else by now.
    pub fn is_freed_for(&self, work: Option<WorkId>) -> bool {
        let free = self.freed.get();
        free.is_some_and(|(_, next_work)| work.is_none_or(|work| work >= *next_work))
    }

    pub fn add_part(
        &self,
        addresses: Range<u64>,
        name: Option<&str>,
        position: Position,
        is_written: bool,
    ) {
        if addresses.is_empty() {
            return;
        }
        let bytes = addresses.start - self.origin..addresses.end - self.origin;
        let shadow = if is_written {
            Shadow::default()
        } else {
            Shadow::unwritten(bytes.clone())
        };
        let mut part = Self::new(
            self.memory,
            self.device,
            addresses.clone(),
            self.origin,
            shadow,
        );
        part.name = name.map(String::from);
        part.site = Some(position.site());
        log::emit(Event::AllocatePart(Part {
            id: part.id,
            whole: self.id,
            offset: bytes.start,
            size: bytes.end - bytes.start,
            name: name.map(log::name),
            site: position.site(),
        }));
        // What the part's user writes does not show in the whole, where the pool may read it later.
        self.shadow.mark_written(bytes);
        self.end_parts(addresses);
        lock(&self.parts).add(Arc::new(part), work::next());
        VERSION.fetch_add(1, Release);
    }

    /// Ends the parts that overlap `addresses`, freed or not. Their bytes are the whole's again.
    pub fn end_parts(&self, addresses: Range<u64>) {
        for parts in [&self.parts, &self.freed_parts] {
            lock(parts).end(addresses.clone(), work::next(), work::first_unfinished());
        }
        VERSION.fetch_add(1, Release);
    }

    /// Ends the parts that overlap `addresses`, and makes a later use of them a use after free.
    pub fn free_parts(&self, addresses: Range<u64>, site: SiteId) {
        let next = work::next();
        let ended = lock(&self.parts).end(addresses, next, work::first_unfinished());
        for part in ended {
            part.note_free(site);
            lock(&self.freed_parts).add(part, next);
        }
        VERSION.fetch_add(1, Release);
    }

    /// As [`Self::part_at`], for the parts that have been freed.
    pub fn freed_part_at(
        &self,
        address: u64,
        work: Option<WorkId>,
    ) -> Result<Arc<Self>, Range<u64>> {
        lock(&self.freed_parts).find(address, work)
    }

    /// The part that holds `address`, or else some addresses around it that none holds. It answers
    /// as of the issue of `work`, or else as of now.
    pub(crate) fn part_at(
        &self,
        address: u64,
        work: Option<WorkId>,
    ) -> Result<Arc<Self>, Range<u64>> {
        lock(&self.parts).find(address, work)
    }

    /// An access to everything from `address` on. It changes no byte's state, so millions need not
    /// be marked.
    pub fn footprint_from(&self, address: u64, site: SiteId, access: Access) -> Footprint {
        let bytes = address - self.origin..self.addresses.end - self.origin;
        Footprint {
            site,
            access,
            allocation: self.id,
            first_touch: counters::now(),
            bytes: std::iter::once(bytes).collect(),
            unwritten: ByteSet::default(),
        }
    }

    pub fn began_written(&self) -> bool {
        self.shadow.is_empty()
    }

    /// For memory that is given to code whose writes are not seen.
    pub fn assume_written_from(&self, address: u64) {
        let start = address.clamp(self.addresses.start, self.addresses.end);
        if self.assumed_from.fetch_min(start, Release) > start {
            self.shadow
                .mark_written(start - self.origin..self.addresses.end - self.origin);
        }
        for part in lock(&self.parts).all() {
            part.assume_written_from(address);
        }
    }

    pub(crate) fn is_fully_written(&self) -> bool {
        let end = self.addresses.end - self.origin;
        let known = self.written_up_to.load(Relaxed);
        if known == end {
            return true;
        }
        let first_unwritten = self.shadow.first_unwritten(known..end).unwrap_or(end);
        if first_unwritten > known {
            // It fails if a copy has lowered it meanwhile.
            let _ = self
                .written_up_to
                .compare_exchange(known, first_unwritten, Relaxed, Relaxed);
        }
        first_unwritten == end
    }
}
