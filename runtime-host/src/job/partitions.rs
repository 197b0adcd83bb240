//! The buffers of partitioned messages.
//!
//! A sender gives up each part when it says that the part is ready. A receiver gives up all at the
//! start, and gets each back when it hears that the part has arrived. Completion returns the rest.

use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;
use scabbard_api::spmd::Role;
use scabbard_recorder::lock;
use scabbard_trace::WorkId;

use super::buffers::{self, CallBuffer, SENT};
use super::call::{JobCall, OnReturn, SUCCESS, on_return};
use super::operations::{Exchange, Operation};
use super::{datatypes, groups, messages};
use crate::thread::State;

pub(super) struct Parts {
    name: &'static str,
    buffers: Vec<CallBuffer>,
    /// By part.
    holds: FxHashMap<usize, WorkId>,
}

#[derive(Default)]
struct Partitioned {
    by_request: FxHashMap<u64, Parts>,
    /// How many have been set up for each group, destination, source and tag.
    counts: FxHashMap<(Option<u64>, [Option<i64>; 3]), u32>,
}

static ALL: LazyLock<Mutex<Partitioned>> = LazyLock::new(Mutex::default);

pub(super) fn plan(call: JobCall) -> (Operation, Parts) {
    let role = if call.has(Role::Send) {
        Role::Send
    } else {
        Role::Recv
    };
    let mut buffers = Vec::new();
    if let Some(part) = datatypes::amount(call, SENT, None, 1) {
        for index in 0..call.int(Role::Partitions).unwrap_or(0) {
            buffers.extend(CallBuffer::of_parts(
                call,
                role,
                &[part.times(index * part.extent, 1)],
            ));
        }
    }
    // The two ends are matched in the order in which they were set up, not started.
    let envelope = (
        groups::of(call).map(|group| group.id),
        [Role::To, Role::From, Role::Tag].map(|role| call.int(role)),
    );
    let series = {
        let mut all = lock(&ALL);
        let count = all.counts.entry(envelope).or_default();
        *count += 1;
        *count
    };
    let name = call.name();
    let operation = Operation {
        name,
        buffers: Vec::new(),
        exchange: Exchange::Message(messages::message_of(call, series)),
    };
    (
        operation,
        Parts {
            name,
            buffers,
            holds: FxHashMap::default(),
        },
    )
}

pub(super) fn keep(request: u64, parts: Parts) {
    lock(&ALL).by_request.insert(request, parts);
}

pub(super) fn forget(request: u64) {
    lock(&ALL).by_request.remove(&request);
}

fn hold(state: &mut State, call: JobCall, request: u64, index: usize) -> Option<()> {
    let (name, buffer) = {
        let all = lock(&ALL);
        let parts = all.by_request.get(&request)?;
        (parts.name, parts.buffers.get(index)?.clone())
    };
    let hold = buffers::hold(state, name, call.position(), &[buffer]);
    lock(&ALL)
        .by_request
        .get_mut(&request)?
        .holds
        .insert(index, hold);
    Some(())
}

/// Does nothing for a request of another sort.
pub(super) fn start(state: &mut State, call: JobCall, request: u64) {
    let received = match lock(&ALL).by_request.get(&request) {
        Some(parts) => parts.buffers.iter().filter(|buffer| buffer.writes).count(),
        None => 0,
    };
    for index in 0..received {
        hold(state, call, request, index);
    }
}

pub(super) fn finish(state: &mut State, request: u64) {
    let holds = match lock(&ALL).by_request.get_mut(&request) {
        Some(parts) => std::mem::take(&mut parts.holds),
        None => return,
    };
    for hold in holds.into_values() {
        buffers::release(hold, Some(state.actor()));
    }
}

/// For `MPI_Pready`, its kin, and `MPI_Parrived`.
pub(super) fn hand_over(state: &mut State, call: JobCall) -> OnReturn {
    let request = call.handle(Role::RequestValue)?;
    if call.has(Role::Flag) {
        let index = call.int(Role::First)? as usize;
        return on_return(move |state, result| {
            if result == SUCCESS && !call.has_answered_no() {
                let hold = lock(&ALL)
                    .by_request
                    .get_mut(&request)
                    .and_then(|parts| parts.holds.remove(&index));
                if let Some(hold) = hold {
                    buffers::release(hold, Some(state.actor()));
                }
            }
        });
    }
    if let Some(first) = call.int(Role::First) {
        for index in first..=call.int(Role::Last).unwrap_or(first) {
            hold(state, call, request, index as usize)?;
        }
    }
    for place in 0..call.count(Role::Count).unwrap_or(0) {
        hold(
            state,
            call,
            request,
            call.int_at(Role::Indices, place)? as usize,
        )?;
    }
    None
}
