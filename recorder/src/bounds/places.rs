//! What a running kernel finds at an address.

use std::ops::Range;

use scabbard_api::Memory;
use scabbard_trace::{FaultObject, WorkId};

use super::mappings;
use crate::allocations::{self, Allocation, DeviceId, heap_blocks};
use crate::work::IssuedWork;

const CACHED: usize = 16;
/// An address that is further than this from any allocation is taken to belong to none.
const NEAR: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Occupant {
    /// An allocation, a pool's part of one, or a block of the device heap.
    Object,
    /// The same, on a device that the kernel has no access to.
    PeersObject,
    Freed,
    /// The kernel's stacks, arguments and shared memory.
    Private,
    Host {
        is_writable: bool,
    },
    /// The room between the CPU device's allocations.
    Vacancy,
    Nothing,
}

#[derive(Clone)]
pub(super) struct Place {
    pub(super) occupant: Occupant,
    pub(super) bounds: Range<u64>,
    /// The addresses for which this is the answer. It is empty if that may change at any time.
    holds_for: Range<u64>,
}

impl Place {
    fn lasting(occupant: Occupant, bounds: Range<u64>) -> Self {
        Self {
            occupant,
            holds_for: bounds.clone(),
            bounds,
        }
    }

    fn passing(occupant: Occupant, bounds: Range<u64>) -> Self {
        Self {
            occupant,
            bounds,
            holds_for: 0..0,
        }
    }
}

/// Memory as one kernel may use it.
pub struct KernelView {
    work: WorkId,
    /// The work whose view of pools it has. With none, it sees them as they are now.
    parts_as_of: Option<WorkId>,
    device: DeviceId,
    /// A bit for each other device whose memory it may use.
    peers: u32,
    cache: Vec<Place>,
    version: u64,
}

fn bounds_of(object: &FaultObject) -> Range<u64> {
    object.start..object.start + object.size
}

fn common(first: &Range<u64>, second: &Range<u64>) -> Range<u64> {
    first.start.max(second.start)..first.end.min(second.end)
}

/// The allocation that an address between two is likely to have been meant for.
pub fn nearest_allocation(address: u64) -> Option<FaultObject> {
    let gap = allocations::find(address).err()?;
    let edge = if address - gap.start < gap.end - address {
        gap.start.checked_sub(1)?
    } else {
        gap.end
    };
    if edge.abs_diff(address) > NEAR {
        return None;
    }
    Some(allocations::find(edge).ok()?.describe())
}

impl KernelView {
    pub fn new(work: IssuedWork, device: DeviceId, peers: u32) -> Self {
        Self {
            work: work.id,
            parts_as_of: Some(work.id),
            device,
            peers,
            cache: Vec::new(),
            version: 0,
        }
    }

    pub(crate) fn see_current_parts(&mut self) {
        self.parts_as_of = None;
        self.cache.clear();
    }

    pub(super) fn place_at(&mut self, address: u64, private: &[Range<u64>]) -> Place {
        if let Some(range) = private.iter().find(|range| range.contains(&address)) {
            return Place::lasting(Occupant::Private, range.clone());
        }
        let version = allocations::version();
        if self.version != version {
            self.version = version;
            self.cache.clear();
        }
        if let Some(known) = self.cache.iter().find(|it| it.holds_for.contains(&address)) {
            return known.clone();
        }
        let place = match allocations::find(address) {
            Ok(whole) => self.place_in(&whole, address),
            Err(gap) => place_between(&gap, address),
        };
        if !place.holds_for.is_empty() {
            self.cache.truncate(CACHED - 1);
            self.cache.insert(0, place.clone());
        }
        place
    }

    fn place_in(&self, whole: &Allocation, address: u64) -> Place {
        if whole.is_heap {
            return match heap_blocks::at(address) {
                Some(block) if block.freed.is_some() => {
                    Place::passing(Occupant::Freed, bounds_of(&block))
                }
                Some(block) => Place::passing(Occupant::Object, bounds_of(&block)),
                None => Place::passing(Occupant::Nothing, 0..0),
            };
        }
        if whole.is_freed_for(Some(self.work)) {
            return Place::lasting(Occupant::Freed, whole.addresses.clone());
        }
        let occupant = if self.can_reach(whole) {
            Occupant::Object
        } else {
            Occupant::PeersObject
        };
        let unused = match whole.part_at(address, self.parts_as_of) {
            Ok(part) => return Place::lasting(occupant, part.addresses.clone()),
            Err(gap) => common(&gap, &whole.addresses),
        };
        match whole.freed_part_at(address, self.parts_as_of) {
            Ok(part) => Place::lasting(Occupant::Freed, part.addresses.clone()),
            Err(gap) => Place {
                occupant,
                bounds: whole.joined_addresses(|other| self.can_reach(other)),
                holds_for: common(&gap, &unused),
            },
        }
    }

    /// Where the permissions of stream-ordered memory are not known, any device has them.
    fn can_reach(&self, allocation: &Allocation) -> bool {
        if let Some(devices) = allocation.permitted() {
            return devices & (1 << self.device.number) != 0;
        }
        let owner = allocation.device;
        allocation.memory != Memory::Device
            || allocation.is_variable
            || allocation.is_stream_ordered
            || owner == self.device
            || owner == DeviceId::OTHER
            || owner.vendor != self.device.vendor
            || self.peers & (1 << owner.number) != 0
    }

    /// The object at `address`, live or not, for a report.
    pub(super) fn describe(&self, address: u64) -> Option<FaultObject> {
        let Ok(whole) = allocations::find(address) else {
            return freed_object_at(address);
        };
        if whole.is_heap {
            return heap_blocks::at(address);
        }
        let is_freed = whole.is_freed_for(Some(self.work));
        if !is_freed && let Ok(part) = whole.freed_part_at(address, self.parts_as_of) {
            return Some(part.describe());
        }
        let mut object = match whole.part_at(address, self.parts_as_of) {
            Ok(part) if !is_freed => part.describe(),
            _ => whole.describe(),
        };
        if !is_freed {
            // The host may have run ahead, and freed it after this kernel's launch.
            object.freed = None;
        }
        Some(object)
    }
}

/// Only where the addresses cannot have been put to another use.
fn freed_object_at(address: u64) -> Option<FaultObject> {
    if allocations::area().contains(&address) {
        allocations::grave_at(address)
    } else {
        heap_blocks::at(address).filter(|block| block.freed.is_some())
    }
}

/// `gap` lies between two allocations.
fn place_between(gap: &Range<u64>, address: u64) -> Place {
    if let Some(object) = freed_object_at(address) {
        return Place::lasting(Occupant::Freed, bounds_of(&object));
    }
    if allocations::area().contains(&address) {
        return Place::passing(Occupant::Vacancy, 0..0);
    }
    match mappings::at(address) {
        Some(mapping) => Place {
            occupant: Occupant::Host {
                is_writable: mapping.is_writable,
            },
            holds_for: common(gap, &mapping.addresses),
            bounds: mapping.addresses,
        },
        None => Place::passing(Occupant::Nothing, 0..0),
    }
}
