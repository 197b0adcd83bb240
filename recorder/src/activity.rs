//! What the process is doing, as far as that decides what is worth recording.
//!
//! Fast paths read these flags with no lock. Each errs towards recording too much.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::screen::{self, Reason};

static IS_RECORDING: AtomicBool = AtomicBool::new(false);
static IS_FINISHING: AtomicBool = AtomicBool::new(false);
static HAS_HAD_SEVERAL_THREADS: AtomicBool = AtomicBool::new(false);
static UNJOINED_THREADS: AtomicU64 = AtomicU64::new(0);
static WORK_HANDS_OFF: AtomicBool = AtomicBool::new(false);
static WORK_USES_HOST_MEMORY: AtomicBool = AtomicBool::new(false);

/// False before the trace is opened, and in a forked child.
#[inline]
pub fn is_recording() -> bool {
    IS_RECORDING.load(Relaxed)
}

pub fn set_recording(is_recording: bool) {
    IS_RECORDING.store(is_recording, Relaxed);
}

/// The trace is being closed, though other threads may still be running.
pub fn is_finishing() -> bool {
    IS_FINISHING.load(Relaxed)
}

pub fn note_finishing() {
    IS_FINISHING.store(true, Relaxed);
}

/// A thread that has been joined no longer counts: all that is still to come follows it.
#[inline]
pub fn has_several_threads() -> bool {
    UNJOINED_THREADS.load(Relaxed) > 0
}

#[inline]
pub fn has_had_several_threads() -> bool {
    HAS_HAD_SEVERAL_THREADS.load(Relaxed)
}

/// It counts as a caller, until [`note_join`] or [`remove_caller`].
pub fn note_second_thread() {
    HAS_HAD_SEVERAL_THREADS.store(true, Relaxed);
    UNJOINED_THREADS.fetch_add(1, Relaxed);
    add_caller();
}

/// For a thread that still counted as a caller.
pub fn note_join() {
    UNJOINED_THREADS.fetch_sub(1, Relaxed);
    remove_caller();
}

/// Whether a second thread may issue work or make an MPI call, or may have made one that the first
/// has not waited for. A thread that has been joined cannot, nor one that is idle in OpenMP's pool,
/// nor a team that only computes.
#[inline]
pub fn has_other_callers() -> bool {
    screen::callers() > 0
}

/// For a thread or a team. The stretch of each thread that is running must end before it goes on.
pub fn add_caller() {
    screen::add_caller();
}

/// The calling thread has waited for all that one of them did.
pub fn remove_caller() {
    screen::remove_caller();
}

/// Some work has been issued that no thread has waited for.
#[inline]
pub fn is_work_pending() -> bool {
    screen::has(Reason::PendingWork)
}

pub fn set_work_pending(is_pending: bool) {
    screen::set(Reason::PendingWork, is_pending);
}

/// All work has been waited for, and all work and calls to come will follow what is running now. So
/// that can race only with calls that are pending.
#[inline]
pub fn is_quiet() -> bool {
    !has_other_callers() && !is_work_pending()
}

/// Some of the program's work releases or acquires, as a host function may.
pub fn note_work_that_hands_off() {
    WORK_HANDS_OFF.store(true, Relaxed);
}

/// Whether anything but the calling thread could acquire what it releases, or the reverse. Later
/// threads and work come after all that it has done anyway.
#[inline]
pub fn has_company() -> bool {
    has_several_threads() || (WORK_HANDS_OFF.load(Relaxed) && is_work_pending())
}

/// Whether a kernel, a transfer or a call has touched ordinary host memory yet.
pub fn work_uses_host_memory() -> bool {
    WORK_USES_HOST_MEMORY.load(Relaxed)
}

pub(crate) fn note_work_in_host_memory() {
    WORK_USES_HOST_MEMORY.store(true, Relaxed);
}
