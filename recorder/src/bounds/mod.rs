//! Judges a CPU kernel's access by the object that its pointer came from.
//!
//! A kernel asks once for the [extent](KernelView::extent) of a pointer's object, and compares each
//! access with that by itself. Only an access that fails is [judged](KernelView::judge) here, so an
//! extent may be too small, but never too large.
//!
//! A pointer may rightly be outside its object, as `a - 1` is for indices that start at one. Such
//! a pointer says nothing, and its access need only be inside some object. Ordinary host memory has
//! no known objects, so there an access need only be to memory that is mapped.

mod mappings;
mod places;
pub mod scratch;

use std::ops::Range;

use scabbard_abi::check::{Check, Direction, UNKNOWN_LENGTH};
use scabbard_trace::{FaultKind, FaultObject, MemoryKind};

pub use self::places::KernelView;
pub use self::places::nearest_allocation;
use self::places::{Occupant, Place};

/// Linux maps nothing below this.
const NEAR_NULL: u64 = 64 << 10;
/// In bytes: a complex `double`.
const WIDEST_NUMBER: u64 = 16;

/// An access, and where its pointer came from.
#[derive(Clone, Copy)]
pub struct CheckedAccess {
    pub address: u64,
    /// The object's start if its length is known, or else any address that may be in it.
    pub base: u64,
    pub length: u64,
    pub size: u64,
    pub check: Check,
}

pub struct Verdict {
    pub kind: FaultKind,
    /// `None` too if it is the one whose length the access gives.
    pub object: Option<FaultObject>,
    pub note: Option<&'static str>,
}

impl Verdict {
    pub fn new(kind: FaultKind, object: Option<FaultObject>) -> Self {
        Self {
            kind,
            object,
            note: None,
        }
    }
}

impl CheckedAccess {
    fn end(self) -> u64 {
        self.address.saturating_add(self.size)
    }

    fn is_inside(self, bounds: &Range<u64>) -> bool {
        // Libraries make an atomic of one or two bytes from one of the word around them.
        let is_a_whole_word = self.check.is_in_a_library
            && self.check.direction != Direction::Write
            && self.size == 4
            && self.address.is_multiple_of(4);
        bounds.contains(&self.address) && (self.end() <= bounds.end || is_a_whole_word)
    }
}

impl KernelView {
    /// Addresses that an access may use through a pointer to `base`.
    pub fn extent(&mut self, base: u64, writes: bool, private: &[Range<u64>]) -> Range<u64> {
        let place = self.place_at(base, private);
        match place.occupant {
            Occupant::Object | Occupant::Private => place.bounds,
            Occupant::Host { is_writable } if is_writable || !writes => place.bounds,
            Occupant::Vacancy => match nearest_allocation(base) {
                Some(nearest) => self.extent(nearest.start, writes, private),
                None => 0..0,
            },
            _ => 0..0,
        }
    }

    /// The same, but only if `base` is inside an allocation that the kernel may use.
    pub fn allocated_extent(&mut self, base: u64) -> Option<Range<u64>> {
        let place = self.place_at(base, &[]);
        (place.occupant == Occupant::Object).then_some(place.bounds)
    }

    /// `None` if the access is good.
    pub fn judge(&mut self, access: CheckedAccess, private: &[Range<u64>]) -> Option<Verdict> {
        if access.size == 0 {
            return None;
        }
        if access.length != UNKNOWN_LENGTH {
            return judge_in_a_variable(access);
        }
        let from = self.place_at(access.base, private);
        let to = self.place_at(access.address, private);
        // A GPU faults on the alignment, before it matters where the access ends.
        if from.occupant == Occupant::Object
            && from.bounds.contains(&access.address)
            && !access.address.is_multiple_of(access.check.alignment())
        {
            return Some(Verdict::new(
                FaultKind::Misaligned,
                self.describe(access.address),
            ));
        }
        let is_astray = match from.occupant {
            Occupant::Object | Occupant::PeersObject => {
                !access.is_inside(&from.bounds) && !self.may_cross(access, &from, &to)
            }
            Occupant::Private => to.occupant != Occupant::Private,
            _ => false,
        };
        if is_astray {
            return Some(Verdict::new(
                FaultKind::OutOfBounds,
                self.describe(access.base),
            ));
        }
        if from.occupant == Occupant::Freed && to.occupant != Occupant::Object {
            return Some(Verdict::new(
                FaultKind::UseAfterFree,
                self.describe(access.base),
            ));
        }
        // A pointer to all of a pool's memory may be used across its parts.
        let to = if from.occupant == Occupant::Object && access.is_inside(&from.bounds) {
            from
        } else {
            to
        };
        self.judge_by_address(access, &to, private)
    }

    /// Whether an access may leave the object that its pointer is in, for the next.
    fn may_cross(&self, access: CheckedAccess, from: &Place, to: &Place) -> bool {
        if to.occupant != Occupant::Object || !access.is_inside(&to.bounds) {
            return false;
        }
        // A reverse iterator holds a pointer to the end, where another object may start.
        if access.check.is_in_a_library && to.bounds.end == access.base {
            return true;
        }
        // In a tightly packed pool, `part - 1` points into the part before.
        let is_just_before = access.base < to.bounds.start
            && to.bounds.start - access.base <= access.size.max(WIDEST_NUMBER);
        if is_just_before && access.base != from.bounds.start {
            return true;
        }
        // One buffer of the host's may be registered in several pieces.
        let is_registered = |address| {
            let is_pinned = |it: FaultObject| it.memory == MemoryKind::Pinned;
            !crate::allocations::area().contains(&address)
                && self.describe(address).is_some_and(is_pinned)
        };
        is_registered(from.bounds.start) && is_registered(to.bounds.start)
    }

    fn judge_by_address(
        &mut self,
        access: CheckedAccess,
        place: &Place,
        private: &[Range<u64>],
    ) -> Option<Verdict> {
        let address = access.address;
        let is_inside = access.is_inside(&place.bounds);
        let kind = match place.occupant {
            Occupant::Private if is_inside => return None,
            Occupant::Private => FaultKind::OutOfBounds,
            Occupant::Object if !is_inside => FaultKind::OutOfBounds,
            Occupant::PeersObject if has_permissions(address) => {
                return Some(Verdict {
                    note: Some(
                        "peer access does not cover this memory, and the kernel's device has not \
                         been given it with `cuMemSetAccess` or `cudaMemPoolSetAccess`",
                    ),
                    ..Verdict::new(FaultKind::PeerMemory, self.describe(address))
                });
            }
            Occupant::PeersObject => FaultKind::PeerMemory,
            Occupant::Freed => FaultKind::UseAfterFree,
            Occupant::Host { is_writable: false } if access.check.direction != Direction::Read => {
                return Some(Verdict {
                    note: Some("the memory there is read-only"),
                    ..Verdict::new(FaultKind::WildPointer, None)
                });
            }
            Occupant::Host { .. }
                if !is_inside
                    && self.place_at(access.end() - 1, private).occupant == Occupant::Nothing =>
            {
                FaultKind::WildPointer
            }
            Occupant::Object | Occupant::Host { .. } => {
                if address.is_multiple_of(access.check.alignment()) {
                    return None;
                }
                FaultKind::Misaligned
            }
            Occupant::Vacancy | Occupant::Nothing if access.base.min(address) < NEAR_NULL => {
                FaultKind::NullPointer
            }
            Occupant::Vacancy => match nearest_allocation(address) {
                Some(nearest) => return Some(Verdict::new(FaultKind::OutOfBounds, Some(nearest))),
                None => FaultKind::WildPointer,
            },
            Occupant::Nothing => FaultKind::WildPointer,
        };
        Some(Verdict::new(kind, self.describe(address)))
    }
}

fn has_permissions(address: u64) -> bool {
    crate::allocations::find(address).is_ok_and(|whole| whole.permitted().is_some())
}

/// A variable's own alignment here need not be a GPU's, so only the offset counts.
fn judge_in_a_variable(access: CheckedAccess) -> Option<Verdict> {
    let bounds = access.base..access.base + access.length;
    if bounds.contains(&access.address)
        && !(access.address - access.base).is_multiple_of(access.check.alignment())
    {
        Some(Verdict::new(FaultKind::Misaligned, None))
    } else if !access.is_inside(&bounds) {
        Some(Verdict::new(FaultKind::OutOfBounds, None))
    } else {
        None
    }
}

/// Whether host code could load from `address`.
pub fn is_readable(address: u64) -> bool {
    mappings::at(address).is_some()
}
