//! Merges a program's accesses into footprints, and writes them to its trace.
//!
//! This crate knows nothing of GPUs' calls, MPI or threads' libraries. `runtime-host` tells it what
//! has happened, and it calls nothing there.
//!
//! Its locks are taken in this order, after any of the runtime's:
//!
//! 1. the freed allocations, the table of live ones, and an allocation's parts;
//! 2. a thread's backlog;
//! 3. the tables of sites, call chains and names, the tallies of faults, and the progress of work;
//! 4. the trace's file, and then the threads' buffers of events.

pub mod activity;
pub mod allocations;
pub mod bounds;
pub mod counters;
pub mod faults;
pub mod filter;
mod footprints;
pub mod log;
pub mod names;
mod position;
pub mod screen;
pub mod watched;
pub mod work;

use std::sync::{Mutex, MutexGuard};

pub use footprints::{
    AccessIdentity, Aimed, Backlog, CursorSite, HeldCall, Misuse, ObjectKey, Recorder, Sweep,
    emit_stretch,
};
pub use position::{Position, copy_text};

/// A panic cannot leave the runtime, since its entry points abort, so no lock is ever poisoned.
pub fn lock<Value>(mutex: &Mutex<Value>) -> MutexGuard<'_, Value> {
    mutex.lock().expect("a panic aborts")
}
