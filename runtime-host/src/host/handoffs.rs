//! Releases and acquires, through a signal for each address that has been released.

use std::sync::{LazyLock, Mutex};

use rustc_hash::{FxHashMap, FxHashSet};
use scabbard_abi::Handoff;
use scabbard_trace::{Actor, Event, SignalId};

use crate::counters::Fresh;
use crate::thread::{IN_GPU_CALL, State, with_state};
use crate::{lock, log, process};

/// A signal, and how often it has been released.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Released(SignalId, u64);

static SIGNALS: LazyLock<Mutex<FxHashMap<u64, Released>>> = LazyLock::new(Mutex::default);

/// One thread's or kernel's side of its hand-offs.
#[derive(Default)]
pub(crate) struct Handoffs {
    /// So that a spin, or a lock that one thread takes again and again, acquires only what is new.
    known: FxHashMap<u64, Released>,
    /// What came before the latest release fence.
    fenced: Option<SignalId>,
    /// What relaxed reads have seen since the latest acquire fence.
    glimpsed: Option<SignalId>,
    /// The reader-writer locks held for writing.
    pub(super) write_locks: FxHashSet<u64>,
}

impl Drop for Handoffs {
    fn drop(&mut self) {
        [self.fenced, self.glimpsed].into_iter().flatten().for_each(|id| log::emit(Event::Retire(Actor::Signal(id))));
    }
}

pub(crate) fn hand_off(handoff: Handoff, address: u64) {
    if !process::is_quiet() && !IN_GPU_CALL.get() {
        with_state(|state| apply(state, handoff, address));
    }
}

fn apply(state: &mut State, handoff: Handoff, address: u64) {
    match handoff {
        Handoff::Release => {
            state.end_stretch();
            let actor = state.actor();
            let released = release(actor, address);
            // The actor knows its own release, but only if it knew all before that is there nothing new.
            if let Some(known) = state.handoffs.known.get_mut(&address).filter(|known| known.1 + 1 == released.1) {
                known.1 += 1;
            }
        }
        Handoff::RelaxedWrite => _ = state.handoffs.fenced.map(|fenced| release(Actor::Signal(fenced), address)),
        Handoff::ReleaseFence => {
            state.end_stretch();
            log::order(state.actor(), Actor::Signal(*state.handoffs.fenced.get_or_insert_with(SignalId::fresh)));
        }
        Handoff::Acquire => {
            if let Some(released) = news(state, address) {
                state.handoffs.known.insert(address, released);
                acquire(state, released.0);
            }
        }
        Handoff::RelaxedRead => {
            if let Some(Released(signal, _)) = news(state, address) {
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

fn news(state: &State, address: u64) -> Option<Released> {
    lock(&SIGNALS).get(&address).copied().filter(|released| state.handoffs.known.get(&address) != Some(released))
}

fn acquire(state: &mut State, signal: SignalId) {
    state.end_stretch();
    log::order(Actor::Signal(signal), state.actor());
}

pub(super) fn release(from: Actor, address: u64) -> Released {
    let mut signals = lock(&SIGNALS);
    let released = signals.entry(address).or_insert_with(|| Released(SignalId::fresh(), 0));
    released.1 += 1;
    log::order(from, Actor::Signal(released.0));
    *released
}

/// The object at `address` is gone, and whatever comes there next has no history.
pub(super) fn forget(address: u64) {
    if process::has_several_threads() {
        with_state(|state| {
            state.handoffs.known.remove(&address);
            let forgotten = lock(&SIGNALS).remove(&address);
            forgotten.into_iter().for_each(|Released(signal, _)| log::emit(Event::Retire(Actor::Signal(signal))));
        });
    }
}
