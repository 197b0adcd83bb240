//! MPI's files. Those who open one together are a group, with collective calls of its own.

use std::sync::{Arc, LazyLock, Mutex};

use rustc_hash::FxHashMap;
use scabbard_api::spmd::{Role, Timing};
use scabbard_recorder::lock;
use scabbard_trace::Stage;

use super::call::{JobCall, OnReturn, SUCCESS, on_return};
use super::communicators;
use super::groups::{self, Group};
use super::operations::{Exchange, Operation};
use super::rounds::Round;
use crate::thread::State;

/// By handle.
static OPEN: LazyLock<Mutex<FxHashMap<u64, Arc<Group>>>> = LazyLock::new(Mutex::default);

/// For a call with buffers, which need not be on a file.
pub(super) fn plan_transfer(call: JobCall) -> Operation {
    let mut operation = Operation::of_buffers_alone(call);
    if call.description.is_collective_transfer
        && let Some(handle) = call.handle(Role::File)
        && let Some(group) = lock(&OPEN).get(&handle)
    {
        let stage = match call.description.timing {
            Timing::Blocking => Stage::Blocking,
            _ => Stage::NonBlocking,
        };
        operation.exchange = Exchange::Collective(Round::unordered(call, group, stage));
    }
    operation
}

/// For a collective call with no buffers.
pub(super) fn take_part(state: &mut State, call: JobCall) -> OnReturn {
    let group = if call.has(Role::Comm) {
        groups::of(call)?
    } else if let Some(handle) = call.handle(Role::File) {
        lock(&OPEN).get(&handle)?.clone()
    } else {
        lock(&OPEN).remove(&call.handle_at(Role::Out, 0)?)?
    };
    Round::unordered(call, &group, Stage::Blocking).start(state, call.position());
    if !call.has(Role::Comm) {
        return None;
    }
    let own = Arc::new(group.copy_as(communicators::next_id(group.id, Some(&group))));
    on_return(move |state, result| {
        if let Some(handle) = call.handle_at(Role::Out, 0).filter(|_| result == SUCCESS) {
            Round::unordered(call, &own, Stage::Joining).start(state, call.position());
            lock(&OPEN).insert(handle, own);
        }
    })
}
