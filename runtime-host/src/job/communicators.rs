//! The calls that make and free communicators and teams.

use std::sync::{Arc, LazyLock, Mutex};

use rustc_hash::FxHashMap;
use scabbard_api::spmd::{Model, Role};
use scabbard_recorder::lock;
use scabbard_trace::Stage;

use super::call::{JobCall, OnReturn, SUCCESS, on_return};
use super::endings::Ending;
use super::events::number_for;
use super::groups::{self, Group};
use super::library::Guarded;
use super::rounds::Round;
use super::{buffers, failures, nccl, requests};
use crate::ffi::read_word;
use crate::thread::State;

/// The number of the next group that `parent` has with these members.
pub(super) fn next_id(members: u64, parent: Option<&Group>) -> u64 {
    static MADE: LazyLock<Mutex<FxHashMap<u64, u64>>> = LazyLock::new(Mutex::default);
    let kind = number_for((members, parent.map(|parent| parent.id)));
    let mut made = lock(&MADE);
    let count = made.entry(kind).or_default();
    let id = number_for((kind, *count));
    *count += 1;
    id
}

pub(super) fn make(state: &mut State, call: JobCall) -> OnReturn {
    let is_blocking = !call.has(Role::Request);
    let mut parent = if call.has(Role::Comm) {
        groups::of(call)
    } else {
        None
    };
    if let Some(parent) = &parent {
        let stage = if is_blocking {
            Stage::Blocking
        } else {
            Stage::NonBlocking
        };
        Round::unordered(call, parent, stage).start(state, call.position());
    }
    // The two sides of a new intercommunicator come from different parents.
    if call.program.name.ends_with("Intercomm_create") {
        parent = None;
    }
    on_return(move |state, result| {
        if result != SUCCESS {
            return;
        }
        let Some(handle) = call.handle_at(Role::Out, 0) else {
            return;
        };
        if nccl::is_in_a_group(call) {
            let out = call.get(Role::Out).unwrap_or(0);
            let call = call.without_arguments();
            nccl::after_the_group(move |state| {
                // A split gives its handle only now.
                let handle = if handle == 0 {
                    read_word(out, 8)
                } else {
                    handle
                };
                let group = groups::ask_library(call, Some(handle));
                join(state, call, handle, group, parent.as_deref());
            });
            return;
        }
        let parent = parent.as_deref();
        let group = if is_blocking {
            groups::ask_library(call, Some(handle))
        } else {
            let hold = buffers::hold(state, call.name(), call.position(), &[]);
            requests::keep(state, call, 0, hold, Ending::Nothing, result);
            // Nothing may be asked of a duplicate until its request is complete.
            parent.map(|parent| parent.copy_as(parent.id))
        };
        if call.model() == Model::Mpi && is_blocking && group.is_some() {
            failures::guard(Guarded::Communicator(handle));
        }
        join(state, call, handle, group, parent);
    })
}

fn join(
    state: &mut State,
    call: JobCall,
    handle: u64,
    group: Option<Group>,
    parent: Option<&Group>,
) {
    let Some(mut group) = group else {
        groups::remember(call.model(), handle, None);
        return;
    };
    group.id = next_id(group.id, parent);
    let group = Arc::new(group);
    Round::unordered(call, &group, Stage::Joining).start(state, call.position());
    groups::remember(call.model(), handle, Some(group));
}

pub(super) fn free(call: JobCall) -> OnReturn {
    groups::forget(call.model(), call.handle_at(Role::Out, 0)?);
    None
}
