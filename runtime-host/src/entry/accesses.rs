//! The functions that instrumented code calls for its accesses. Their pointers come from the plugin, in the layouts of
//! `abi/`, and a slot is always the calling thread's own.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use scabbard_abi::{Frame, Mark, MarkKind, Site, ThreadSlot};
use scabbard_recorder::{
    AccessIdentity, Aimed, Backlog, CursorSite, Position, Sweep, screen, watched,
};

use crate::devices::Cpu;
use crate::thread::{State, with_state};

#[inline(always)]
fn cursor_of(slot: &ThreadSlot, site: &Site, caller: *const Frame) -> Option<Aimed<'static>> {
    let index = site.cursor.load(Relaxed) as usize;
    if index >= slot.cursor_count.load(Relaxed) {
        return None;
    }
    // SAFETY: the pointer is published before the count, and cursors are never freed.
    let cursor = unsafe { &*slot.cursors.load(Relaxed).add(index) };
    if cursor.caller.load(Relaxed).cast_const() == caller {
        Some(Aimed(cursor))
    } else {
        None
    }
}

/// Tries the paths that take no lock.
#[inline(always)]
fn is_taken(slot: &ThreadSlot, site: &Site, caller: *const Frame, address: u64) -> bool {
    let kind = || Mark::from_code(site.mark).kind;
    cursor_of(slot, site, caller).is_some_and(|cursor| cursor.take(address, site.size.into(), kind))
        || is_in_backlog(site, caller, address)
}

#[inline(never)]
fn is_in_backlog(site: &Site, caller: *const Frame, address: u64) -> bool {
    let Some(backlog) = Backlog::current() else {
        return false;
    };
    backlog.repeat_access(&AccessIdentity::new(
        position_of(site, caller),
        site.mark,
        address,
        site.size.into(),
    ))
}

fn position_of(site: &Site, caller: *const Frame) -> Position {
    // SAFETY: the plugin's frames.
    unsafe { Position::new(site.frame, caller) }
}

/// Reports an access that host code must not make, and lets the program survive it.
fn is_refused(state: &mut State, position: Position, mark: Mark, addresses: Range<u64>) -> bool {
    state
        .recorder
        .note_if_host_memory(position, mark, addresses.clone());
    let Some(misuse) = state.recorder.misuse_of(position, addresses.clone()) else {
        return false;
    };
    let actor = state.actor();
    state
        .recorder
        .report_misuse(misuse, actor, position, mark, addresses.clone());
    Cpu::fill_vacancy(addresses);
    true
}

fn record_and_aim(
    state: &mut State,
    slot: &'static ThreadSlot,
    site: &Site,
    caller: *const Frame,
    sweep: Sweep,
    only_if_written: bool,
) -> bool {
    static CURSORS: AtomicU32 = AtomicU32::new(1);
    if site.cursor.load(Relaxed) == 0 {
        let _ = site
            .cursor
            .compare_exchange(0, CURSORS.fetch_add(1, Relaxed), Relaxed, Relaxed);
    }
    let site = CursorSite {
        cursor: site.cursor.load(Relaxed) as usize,
        position: position_of(site, caller),
        mark: Mark::from_code(site.mark),
        size: site.size.into(),
    };
    state.recorder.set_slot(Some(slot));
    let span = sweep.start..sweep.last().saturating_add(site.size);
    if sweep.count == 1 {
        if is_refused(state, site.position, site.mark, span) {
            return true;
        }
    } else if state.recorder.misuse_of(site.position, span).is_some() {
        // Only the loop's copy can tell the bad accesses from the good.
        return false;
    } else {
        let first = sweep.start..sweep.start + site.size;
        state
            .recorder
            .note_if_host_memory(site.position, site.mark, first);
    }
    let is_recorded = state.recorder.record_and_aim(site, sweep, only_if_written);
    state.fill_slot(slot);
    is_recorded
}

#[inline(never)]
fn slowly(
    slot: &'static ThreadSlot,
    site: &Site,
    caller: *const Frame,
    sweep: Sweep,
    only_if_written: bool,
) -> bool {
    with_state(|state| record_and_aim(state, slot, site, caller, sweep, only_if_written))
        .unwrap_or(true)
}

/// Whether every access would be ignored.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_is_idle() -> u32 {
    (screen::is_in_use() && watched::is_empty()).into()
}

/// An access of a fixed size.
#[unsafe(no_mangle)]
pub(crate) extern "C" fn __scabbard_access(
    slot: &'static ThreadSlot,
    site: &Site,
    caller: *const Frame,
    address: u64,
) {
    if !is_taken(slot, site, caller, address) {
        slowly(slot, site, caller, Sweep::one(address), false);
    }
}

/// All the rounds of a loop, unless `go_on` is zero. Zero if they were not recorded.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_sweep(
    slot: &'static ThreadSlot,
    site: &Site,
    caller: *const Frame,
    start: u64,
    stride: i64,
    count: u64,
    go_on: u32,
    only_if_written: u32,
) -> u32 {
    if go_on == 0 || count == 0 {
        return go_on;
    }
    // A loop that fails this would crash anyway.
    let Some(sweep) = Sweep::ascending(start, stride, count)
        .filter(|sweep| sweep.last() < scabbard_footprint::ADDRESS_LIMIT)
    else {
        return 0;
    };
    let only_if_written = only_if_written != 0;
    let cursor = cursor_of(slot, site, caller);
    (cursor.is_some_and(|cursor| cursor.take_sweep(sweep, site.size.into()))
        || slowly(slot, site, caller, sweep, only_if_written))
    .into()
}

/// An access by each thread of a gang that has its bit in `lanes`. The lowest bit stands for the
/// address `first`, and each next one for `stride` bytes more. For a read, it gives zero unless all
/// the bytes are surely written.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_access_evenly(
    slot: &'static ThreadSlot,
    site: &Site,
    first: u64,
    stride: i64,
    lanes: u64,
) -> u32 {
    let caller = std::ptr::null();
    if stride == i64::from(site.size)
        && cursor_of(slot, site, caller)
            .is_some_and(|it| it.take_row(first, lanes, site.size.into()))
    {
        return 1;
    }
    let reads = Mark::from_code(site.mark).kind != MarkKind::Store;
    let address_of = |lane: u64| first.wrapping_add_signed(stride.wrapping_mul(lane as i64));
    let mut are_written = 1;
    for run in scabbard_footprint::ones(&[lanes]) {
        let start = address_of(run.start);
        let count = run.end - run.start;
        if __scabbard_sweep(slot, site, caller, start, stride, count, 1, reads.into()) == 0 {
            are_written = 0;
            for lane in run {
                __scabbard_access(slot, site, caller, address_of(lane));
            }
        }
    }
    are_written
}

/// The same, with an address for each lane.
#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_access_each(
    slot: &'static ThreadSlot,
    site: &Site,
    addresses: *const u64,
    mut lanes: u64,
) -> u32 {
    let caller = std::ptr::null();
    // SAFETY: there is one for each of the gang's lanes.
    let addresses = unsafe { std::slice::from_raw_parts(addresses, lanes.ilog2() as usize + 1) };
    if let Some(cursor) = cursor_of(slot, site, caller) {
        lanes = cursor.take_each(addresses, lanes, site.size.into());
    }
    let are_written = lanes == 0;
    while lanes != 0 {
        __scabbard_access(
            slot,
            site,
            caller,
            addresses[lanes.trailing_zeros() as usize],
        );
        lanes &= lanes - 1;
    }
    are_written.into()
}

#[unsafe(no_mangle)]
pub(crate) extern "C" fn __scabbard_access_range(
    slot: &'static ThreadSlot,
    site: &Site,
    caller: *const Frame,
    address: u64,
    size: u64,
) {
    with_state(|state| {
        state.recorder.set_slot(Some(slot));
        let mark = state.handoffs.resolve(Mark::from_code(site.mark));
        let position = position_of(site, caller);
        let addresses = address..address.saturating_add(size);
        if !is_refused(state, position, mark, addresses.clone()) {
            state.recorder.record(position, mark, addresses);
        }
    });
}

/// From bytes that are written, a copy is just a load and a store.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_copy(
    slot: &'static ThreadSlot,
    target: &Site,
    source: &Site,
    caller: *const Frame,
    to: u64,
    from: u64,
    size: u64,
) {
    let has_cursors = source.size != 0;
    if has_cursors && is_taken(slot, source, caller, from) {
        __scabbard_access(slot, target, caller, to);
        return;
    }
    let is_plain = with_state(|state| {
        if has_cursors && record_and_aim(state, slot, source, caller, Sweep::one(from), true) {
            return true;
        }
        state.recorder.set_slot(Some(slot));
        let position = position_of(source, caller);
        let load = Mark::from_code(source.mark);
        let store = Mark::from_code(target.mark);
        let read = from..from.saturating_add(size);
        let written = to..to.saturating_add(size);
        let may_read = !is_refused(state, position, load, read.clone());
        let may_write = !is_refused(state, position, store, written.clone());
        match (may_read, may_write) {
            (true, true) => state
                .recorder
                .record_copy(position, load.kind, to, from, size),
            (true, false) => state.recorder.record(position, load, read),
            (false, true) => state.recorder.record(position, store, written),
            (false, false) => {}
        }
        false
    });
    if is_plain == Some(true) {
        __scabbard_access(slot, target, caller, to);
    }
}
