//! Writes a job's events to the trace.
//!
//! Ranks order each other through *channels*. One posts to a channel and another awaits it, and a
//! *turn* tells the verifier which post goes with which await.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use scabbard_recorder::log;
use scabbard_trace::{Event, JobEvent, Turn};

use crate::thread::State;

static HAS_COMMUNICATED: AtomicBool = AtomicBool::new(false);

/// True even where there are no ranks, as with NCCL in one process.
pub(crate) fn has_communicated() -> bool {
    HAS_COMMUNICATED.load(Relaxed)
}

pub(super) fn emit(event: JobEvent) {
    HAS_COMMUNICATED.store(true, Relaxed);
    log::emit(Event::Job(event));
}

pub(super) fn post_to(state: &mut State, channel: u64, turn: Turn) {
    let actor = state.actor();
    emit(JobEvent::Post {
        actor,
        channel,
        turn,
    });
}

pub(super) fn await_on(state: &mut State, channel: u64, turn: Turn) {
    let actor = state.actor();
    emit(JobEvent::Await {
        actor,
        channel,
        turn,
    });
}

/// The same on every rank.
pub(super) fn number_for(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}
