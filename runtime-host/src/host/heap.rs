//! The ordinary heap, which kernels and copies may use directly.
//!
//! Its blocks have no generations. So where one actor frees a block that work has used, and another is given its
//! addresses, the allocator's own order is recorded: otherwise the old accesses would race with the new.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

use scabbard_abi::{Handoff, Mark, MarkKind};
use scabbard_api::Arg;
use scabbard_trace::Actor;

use super::handoffs::{Key, forget, hand_off};
use crate::calls::{After, Call};
use crate::thread::with_state;
use crate::{lock, process, record};

/// Each freed block's start and end.
static FREED: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());
static ANY_FREED: AtomicBool = AtomicBool::new(false);

pub(crate) fn before_free(call: Call, pointer: Arg, size: Option<Arg>) {
    let start = call.arguments.get(pointer);
    if start == 0 || (process::is_quiet() && record::watched::is_empty()) {
        return;
    }
    let Some(size) = size.map(|size| call.arguments.get(size)).or_else(|| usable_size(call, start)) else { return };
    let is_reuse_unordered = with_state(|state| {
        state.recorder.record(call.position, Mark::plain(MarkKind::Store), start..start.saturating_add(size));
        let is_unordered = matches!(state.actor(), Actor::Work(_))
            || (process::has_several_threads() && record::work_uses_host_memory());
        if is_unordered {
            lock(&FREED).insert(start, start + size);
            ANY_FREED.store(true, Relaxed);
        }
        is_unordered
    });
    if is_reuse_unordered == Some(true) {
        hand_off(Handoff::Release, Key::Freed(start));
    }
}

/// `None` if the program has an `operator delete` of its own, whose blocks the C library may not know.
fn usable_size(call: Call, block: u64) -> Option<u64> {
    static DELETE_IS_STANDARD: OnceLock<bool> = OnceLock::new();
    // SAFETY: `dladdr` fills the plain struct, with a terminated name if it succeeds.
    let is_standard = || unsafe {
        let mut info = std::mem::zeroed();
        libc::dladdr(call.arguments.function() as *const _, &mut info) != 0
            && CStr::from_ptr(info.dli_fname).to_string_lossy().contains("c++.so")
    };
    let is_from_malloc = !call.name.starts_with("_Z") || *DELETE_IS_STANDARD.get_or_init(is_standard);
    // SAFETY: the program is about to free it, so it is a live block.
    is_from_malloc.then(|| unsafe { libc::malloc_usable_size(block as *mut _) } as u64)
}

pub(crate) fn before_allocation(call: Call, factors: &[Arg]) -> Option<After> {
    let size = factors.iter().fold(1, |size: u64, factor| size.saturating_mul(call.arguments.get(*factor)));
    // Another actor may free the block while this call is under way.
    let may_be_reused = ANY_FREED.load(Relaxed) || record::work_uses_host_memory();
    may_be_reused.then(|| Box::new(move |start: i64| reuse(start as u64..(start as u64).saturating_add(size))) as After)
}

fn reuse(block: Range<u64>) {
    let overlapping = with_state(|_| {
        let mut freed = lock(&FREED);
        let below = freed.range(..block.end).rev().take_while(|(_, end)| **end > block.start);
        let found: Vec<_> = below.map(|(start, end)| (*start, block.start <= *start && *end <= block.end)).collect();
        found.iter().filter(|(_, is_covered)| *is_covered).for_each(|(start, _)| _ = freed.remove(start));
        found
    });
    for (start, is_covered) in overlapping.into_iter().flatten() {
        hand_off(Handoff::Acquire, Key::Freed(start));
        if is_covered {
            forget(Key::Freed(start));
        }
    }
}
