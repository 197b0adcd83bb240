//! The one-sided operations that have been started, and are not complete yet.
//!
//! Each completes twice: here, when its buffer may be used again, and at its target, when it has
//! been *delivered*. They are kept by *scope* (the window, or OpenSHMEM's context) and by target,
//! since those are what a flush names. Where either is `None`, all are meant.

use std::collections::BTreeMap;
use std::sync::Mutex;

use scabbard_recorder::lock;
use scabbard_trace::{Delivery, JobEvent, RemotePlace, WorkId};

use super::buffers;
use super::clock::now;
use super::events::emit;
use crate::thread::State;

/// One scope's operations on one target.
#[derive(Default)]
pub(super) struct Outstanding {
    /// Those that hold a buffer.
    pub(super) holds: Vec<WorkId>,
    /// Those of them whose target may answer their signal.
    pub(super) signalling: Vec<WorkId>,
    /// Over at the target once they are over here. An atomic one may have seen a flag.
    pub(super) fetches: BTreeMap<WorkId, Option<RemotePlace>>,
    pub(super) writes: Vec<WorkId>,
    /// How many of the writes a fence has followed.
    fenced: usize,
}

impl Outstanding {
    fn is_empty(&self) -> bool {
        self.holds.is_empty() && self.fetches.is_empty() && self.writes.is_empty()
    }
}

/// How far a flush takes its operations.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Completion {
    Here,
    AtTheTarget,
}

static OUTSTANDING: Mutex<BTreeMap<(u64, u32), Outstanding>> = Mutex::new(BTreeMap::new());

pub(super) fn add(scope: u64, target: u32, add_to: impl FnOnce(&mut Outstanding)) {
    add_to(lock(&OUTSTANDING).entry((scope, target)).or_default());
}

/// Forgets those that `visit` leaves empty.
fn for_each(scope: Option<u64>, target: Option<u32>, mut visit: impl FnMut(&mut Outstanding)) {
    debug_assert!(
        scope.is_some() || target.is_none(),
        "a target is named only within a scope"
    );
    let first = (scope.unwrap_or(0), target.unwrap_or(0));
    let last = (scope.unwrap_or(u64::MAX), target.unwrap_or(u32::MAX));
    let mut all = lock(&OUTSTANDING);
    let mut emptied = Vec::new();
    for (key, operations) in all.range_mut(first..=last) {
        visit(operations);
        if operations.is_empty() {
            emptied.push(*key);
        }
    }
    for key in emptied {
        all.remove(&key);
    }
}

fn deliver(state: &mut State, ids: Vec<WorkId>, how: Delivery) {
    if !ids.is_empty() {
        let actor = state.actor();
        emit(JobEvent::Deliver { ids, actor, how });
    }
}

fn release_all(state: &mut State, holds: Vec<WorkId>) {
    for hold in holds {
        buffers::release(hold, Some(state.actor()));
    }
}

/// The thread has read these places, and so follows whoever set a flag there.
pub(super) fn observe(state: &mut State, places: impl IntoIterator<Item = RemotePlace>) {
    for place in places {
        emit(JobEvent::Observe {
            actor: state.actor(),
            place,
            time: now(),
        });
    }
}

pub(super) fn finish_fetch(state: &mut State, scope: u64, target: u32, id: WorkId) {
    let fetch = match lock(&OUTSTANDING).get_mut(&(scope, target)) {
        Some(operations) => operations.fetches.remove(&id),
        None => None,
    };
    if let Some(flag) = fetch {
        deliver(state, vec![id], Delivery::Now);
        observe(state, flag);
    }
}

/// Returns the flags that will have been read by the time that the call returns.
pub(super) fn flush(
    state: &mut State,
    scope: Option<u64>,
    target: Option<u32>,
    completion: Completion,
) -> Vec<RemotePlace> {
    let mut holds = Vec::new();
    let mut delivered = Vec::new();
    let mut flags = Vec::new();
    for_each(scope, target, |operations| {
        holds.append(&mut operations.holds);
        operations.signalling.clear();
        for (id, flag) in std::mem::take(&mut operations.fetches) {
            delivered.push(id);
            flags.extend(flag);
        }
        if completion == Completion::AtTheTarget {
            delivered.append(&mut operations.writes);
            operations.fenced = 0;
        }
    });
    release_all(state, holds);
    deliver(state, delivered, Delivery::Now);
    flags
}

/// The scope's writes so far reach their targets before its later ones.
pub(super) fn fence(state: &mut State, scope: u64) {
    let mut ids = Vec::new();
    for_each(Some(scope), None, |operations| {
        ids.extend(&operations.writes[operations.fenced..]);
        operations.fenced = operations.writes.len();
    });
    deliver(state, ids, Delivery::Fenced);
}

pub(super) fn deliver_writes(state: &mut State, scope: u64, target: u32, how: Delivery) {
    let mut ids = Vec::new();
    for_each(Some(scope), Some(target), |operations| {
        ids.append(&mut operations.writes);
        operations.fenced = 0;
    });
    deliver(state, ids, how);
}

/// A flag that this rank has seen may be the answer to a signal, which frees that put's buffer.
pub(super) fn release_signalling(state: &mut State) {
    let mut answered = Vec::new();
    for_each(None, None, |operations| {
        answered.append(&mut operations.signalling)
    });
    release_all(state, answered);
}
