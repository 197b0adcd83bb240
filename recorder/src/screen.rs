//! Tells host code which accesses it need not report.
//!
//! While a rank computes with requests pending, only the requests' buffers can be raced for. The
//! *screen* is a table with a byte for each 512 bytes of addresses, which is set near such memory.
//! Instrumented code looks there before it reports an access, which takes a few instructions and no
//! call. A set byte may be a false alarm, and then the recorder ignores the access.
//!
//! Whatever makes all accesses matter, such as a pending kernel, is a [`Reason`], and turns the
//! screen off. While there is none, only a thread's own call can bring one about, so instrumented
//! code need only look again after each call.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use scabbard_abi::screen::{ENTRIES, GRANULE_SHIFT, REACH, Screen};

/// It is resident only where it has been set.
#[unsafe(export_name = "__scabbard_screen")]
static SCREEN: Screen = Screen {
    entries: [const { AtomicU8::new(0) }; ENTRIES],
    reasons: AtomicU64::new(0),
};

/// Each is a bit of `Screen::reasons`. The bits above them count the other threads that may make
/// calls.
#[derive(Clone, Copy)]
pub(crate) enum Reason {
    PendingWork = 1,
    Allocations = 2,
    /// Freed memory in the CPU device's area may still be used.
    Area = 4,
    FollowedMemory = 8,
    /// A range of this layer is too long to be worth entering.
    LongHeldRange = 16,
    LongExposedRange = 32,
}

const ONE_CALLER: u64 = 64;
/// A column of a large array spans nearly all of it, and may be sent in each step.
const LONGEST_RANGE: u64 = 64 << 20;

/// A bit of each entry. Ranges that are held come and go far more often than those that are exposed.
#[derive(Clone, Copy)]
pub(crate) enum Layer {
    Held = 1,
    Exposed = 2,
}

impl Layer {
    fn reason_of_a_long_range(self) -> Reason {
        match self {
            Self::Held => Reason::LongHeldRange,
            Self::Exposed => Reason::LongExposedRange,
        }
    }
}

/// Whether nothing matters but the memory that has been entered.
#[inline]
pub fn is_in_use() -> bool {
    SCREEN.reasons.load(Relaxed) == 0
}

#[inline]
pub(crate) fn has(reason: Reason) -> bool {
    SCREEN.reasons.load(Relaxed) & reason as u64 != 0
}

/// One lock must cover all the changes of each reason that can end.
#[inline]
pub(crate) fn set(reason: Reason, holds: bool) {
    if has(reason) == holds {
        return;
    }
    if holds {
        SCREEN.reasons.fetch_or(reason as u64, Relaxed);
    } else {
        SCREEN.reasons.fetch_and(!(reason as u64), Relaxed);
    }
}

#[inline]
pub(crate) fn callers() -> u64 {
    SCREEN.reasons.load(Relaxed) / ONE_CALLER
}

pub(crate) fn add_caller() {
    SCREEN.reasons.fetch_add(ONE_CALLER, Relaxed);
}

pub(crate) fn remove_caller() {
    debug_assert!(callers() > 0, "each is removed once");
    SCREEN.reasons.fetch_sub(ONE_CALLER, Relaxed);
}

/// The entries of all addresses that have some of these within their reach.
fn entries_for(addresses: &Range<u64>) -> impl Iterator<Item = &'static AtomicU8> + use<> {
    let first = addresses.start.saturating_sub(REACH - 1) >> GRANULE_SHIFT;
    let last = (addresses.end - 1) >> GRANULE_SHIFT;
    (first..last + 1).map(|granule| &SCREEN.entries[granule as usize % ENTRIES])
}

fn is_long(addresses: &Range<u64>) -> bool {
    addresses.end - addresses.start > LONGEST_RANGE
}

/// One lock must cover all calls of this and of [`clear`]. The range must not be empty.
pub(crate) fn enter(layer: Layer, addresses: &Range<u64>) {
    if is_long(addresses) {
        set(layer.reason_of_a_long_range(), true);
        return;
    }
    for entry in entries_for(addresses) {
        entry.store(entry.load(Relaxed) | layer as u8, Relaxed);
    }
}

/// `ranges` must be all that have been entered in this layer, since they may share entries.
pub(crate) fn clear(layer: Layer, ranges: &[Range<u64>]) {
    for addresses in ranges.iter().filter(|addresses| !is_long(addresses)) {
        for entry in entries_for(addresses) {
            entry.store(entry.load(Relaxed) & !(layer as u8), Relaxed);
        }
    }
    set(layer.reason_of_a_long_range(), false);
}
