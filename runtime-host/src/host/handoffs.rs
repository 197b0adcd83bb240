//! Releases and acquires, through a signal for each object that has been released.

use std::sync::{LazyLock, Mutex};

use rustc_hash::{FxHashMap, FxHashSet};
use scabbard_abi::{Atomicity, Handoff, Mark};
use scabbard_trace::{Actor, Event, SignalId, ThreadId};

use crate::counters::Fresh;
use crate::thread::{IN_GPU_CALL, State, with_state};
use crate::{lock, log, process};

/// What is released and acquired.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    Address(u64),
    /// Readers of a reader-writer lock do not order each other.
    Readers(u64),
    /// A handle would not do, since a new thread may get it as soon as this one is joined.
    EndOf(ThreadId),
    Freed(u64),
    OpenMp(u64),
    Dependence {
        address: u64,
        writes: bool,
    },
}

/// A signal, and how often it has been released.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Released(SignalId, u64);

static SIGNALS: LazyLock<Mutex<FxHashMap<Key, Released>>> = LazyLock::new(Mutex::default);

/// One thread's or kernel's side of its hand-offs.
#[derive(Default)]
pub(crate) struct Handoffs {
    /// So that a spin, or a lock that one thread takes again and again, acquires only what is new.
    known: FxHashMap<Key, Released>,
    /// What came before the latest release fence.
    fenced: Option<SignalId>,
    /// What relaxed reads have seen since the latest acquire fence.
    glimpsed: Option<SignalId>,
    /// The reader-writer locks held for writing.
    pub(super) write_locks: FxHashSet<u64>,
}

impl Handoffs {
    /// After a release fence, a write that may set a flag does.
    pub(crate) fn resolve(&self, mark: Mark) -> Mark {
        if mark.may_set_a_flag() && self.fenced.is_some() {
            Mark { atomicity: Atomicity::Volatile, ..mark }
        } else {
            mark
        }
    }
}

impl Drop for Handoffs {
    fn drop(&mut self) {
        [self.fenced, self.glimpsed].into_iter().flatten().for_each(|id| log::emit(Event::Retire(Actor::Signal(id))));
    }
}

pub(crate) fn hand_off(handoff: Handoff, key: Key) {
    // A fence also decides whether a later volatile store is a flag.
    let matters = process::has_company() || (handoff == Handoff::ReleaseFence && !process::is_quiet());
    if matters && !IN_GPU_CALL.get() {
        with_state(|state| apply(state, handoff, key));
    }
}

fn apply(state: &mut State, handoff: Handoff, key: Key) {
    match handoff {
        Handoff::Release => {
            state.end_stretch();
            let actor = state.actor();
            let released = release(actor, key);
            // The actor knows its own release, but only if it knew all before that is there nothing new.
            if let Some(known) = state.handoffs.known.get_mut(&key).filter(|known| known.1 + 1 == released.1) {
                known.1 += 1;
            }
        }
        Handoff::RelaxedWrite => _ = state.handoffs.fenced.map(|fenced| release(Actor::Signal(fenced), key)),
        Handoff::ReleaseFence => {
            state.end_stretch();
            log::order(state.actor(), Actor::Signal(*state.handoffs.fenced.get_or_insert_with(SignalId::fresh)));
        }
        Handoff::Acquire | Handoff::VolatileRead => {
            if let Some(released) = news(state, key) {
                state.handoffs.known.insert(key, released);
                acquire(state, released.0);
            }
        }
        Handoff::RelaxedRead => {
            if let Some(Released(signal, _)) = news(state, key) {
                let glimpsed = *state.handoffs.glimpsed.get_or_insert_with(SignalId::fresh);
                log::order(Actor::Signal(signal), Actor::Signal(glimpsed));
            }
        }
        Handoff::AcquireFence => {
            if let Some(glimpsed) = state.handoffs.glimpsed.take() {
                acquire(state, glimpsed);
                log::emit(Event::Retire(Actor::Signal(glimpsed)));
            }
        }
    }
}

fn news(state: &State, key: Key) -> Option<Released> {
    lock(&SIGNALS).get(&key).copied().filter(|released| state.handoffs.known.get(&key) != Some(released))
}

fn acquire(state: &mut State, signal: SignalId) {
    state.catch_up();
    log::order(Actor::Signal(signal), state.actor());
}

pub(super) fn release(from: Actor, key: Key) -> Released {
    let mut signals = lock(&SIGNALS);
    let released = signals.entry(key).or_insert_with(|| Released(SignalId::fresh(), 0));
    released.1 += 1;
    log::order(from, Actor::Signal(released.0));
    *released
}

/// The object is gone, and whatever comes there next has no history.
pub(super) fn forget(key: Key) {
    if !process::is_quiet() {
        with_state(|state| {
            state.handoffs.known.remove(&key);
            let forgotten = lock(&SIGNALS).remove(&key);
            forgotten.into_iter().for_each(|Released(signal, _)| log::emit(Event::Retire(Actor::Signal(signal))));
        });
    }
}
