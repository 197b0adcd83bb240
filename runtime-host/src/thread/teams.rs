//! What OpenMP's teams are doing, as far as MPI's levels of thread support depend on it.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static HAS_HAD_A_TEAM: AtomicBool = AtomicBool::new(false);

thread_local! {
    static OPEN_SINGLES: Cell<u32> = const { Cell::new(0) };
}

/// For a parallel region of the program's own, with more than one thread.
pub(crate) fn note_team() {
    HAS_HAD_A_TEAM.store(true, Relaxed);
}

pub(crate) fn has_had_a_team() -> bool {
    HAS_HAD_A_TEAM.load(Relaxed)
}

/// For a `single` construct of such a region.
pub(crate) fn enter_single() {
    OPEN_SINGLES.set(OPEN_SINGLES.get() + 1);
}

pub(crate) fn leave_single() {
    OPEN_SINGLES.set(OPEN_SINGLES.get().saturating_sub(1));
}

/// Whether another thread might have been given what this one is doing.
pub(crate) fn is_in_a_single() -> bool {
    OPEN_SINGLES.get() > 0
}
