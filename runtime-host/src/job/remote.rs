//! Puts, gets and atomic operations on another rank's memory.
//!
//! Each is two things: a hold on buffers here, and an access at the target, which the verifier
//! checks against that rank's trace. NVSHMEM's accesses at the target are reported as unchecked.

use scabbard_api::spmd::{Model, MpiAbi, Role, Timing};
use scabbard_footprint::Builder;
use scabbard_recorder::{HeldCall, names};
use scabbard_trace::{JobEvent, MisuseKind, RemoteAccess, RemotePlace, WorkId};

use super::buffers::{self, CallBuffer, RECEIVED, SENT};
use super::call::{JobCall, OnReturn, on_return};
use super::clock::now;
use super::endings::Ending;
use super::events::{emit, number_for};
use super::layout::TypeLayout;
use super::library::{self, Mpi};
use super::misuse::{self, Complaint};
use super::{datatypes, epoch_rules, outstanding, requests, windows};
use crate::thread::State;

/// What a call does at its target.
#[derive(Clone, Copy)]
pub(super) struct RemoteEffect {
    pub(super) reads: bool,
    pub(super) writes: bool,
    pub(super) is_atomic: bool,
}

pub(super) fn reach_out(state: &mut State, call: JobCall, mut effect: RemoteEffect) -> OnReturn {
    let scope = windows::scope_of(call)?;
    let target = windows::target_of(call)?;
    let timing = call.description.timing;
    if call.model() == Model::Mpi {
        epoch_rules::check(call, scope, Some(target));
    }
    if let Some(operator) = call.handle(Role::Op)
        && Mpi::get().is(operator, MpiAbi::no_operation)
    {
        effect.writes = false;
    }
    let mut buffers = Vec::new();
    buffers.extend(CallBuffer::of(call, Role::Send, effect.writes.into()));
    buffers.extend(CallBuffer::of(call, Role::Compare, 1));
    buffers.extend(CallBuffer::of(call, Role::Recv, 1));
    if call.model() == Model::Nvshmem {
        report_unchecked_target(call);
    }
    let hold = match timing {
        Timing::Stream => return requests::put_on_a_stream(state, call, &buffers),
        Timing::Blocking => {
            buffers::use_at_once(state, call.name(), call.position(), &buffers);
            None
        }
        _ => Some(buffers::hold(state, call.name(), call.position(), &buffers)),
    };

    let place = windows::place_of(call, Role::Remote, target);
    let layout = datatypes::amount(
        call,
        [Role::TargetCount, Role::TargetType],
        Some(Role::Stride),
        1,
    );
    let mut data = None;
    if let (Some(place), Some(layout)) = (place, layout) {
        let id = access(state, call, scope, place, &layout, effect, None);
        data = Some(id);
        if call.model() == Model::Mpi {
            note_operator(call, id, effect);
            compare_ends(call, &layout, effect);
        }
    }
    let mut signal = None;
    if call.has(Role::Signal)
        && let Some(place) = windows::place_of(call, Role::Signal, target)
    {
        let layout = TypeLayout::basic(number_for("uint64"), size_of::<u64>() as u64);
        let sets = RemoteEffect {
            reads: false,
            writes: true,
            is_atomic: true,
        };
        signal = Some(access(state, call, scope, place, &layout, sets, data));
    }

    let fetch = if effect.reads { data } else { None };
    outstanding::add(scope, target, |operations| {
        operations.holds.extend(hold);
        if call.has(Role::Signal) {
            operations.signalling.extend(hold);
        }
        if let Some(id) = fetch {
            let flag = if effect.is_atomic { place } else { None };
            operations.fetches.insert(id, flag);
        } else {
            operations.writes.extend(data);
            operations.writes.extend(signal);
        }
    });
    let ending = match fetch {
        Some(id) => Ending::Fetch { scope, target, id },
        None => Ending::Nothing,
    };
    match hold {
        None => on_return(move |state, _| ending.finish(state, None)),
        Some(hold) if timing == Timing::Request => {
            on_return(move |state, result| requests::keep(state, call, 0, hold, ending, result))
        }
        Some(_) => None,
    }
}

fn note_operator(call: JobCall, id: WorkId, effect: RemoteEffect) {
    let operator = call
        .handle(Role::Op)
        .and_then(|it| Mpi::get().predefined_operator(it));
    if let Some(operator) = operator.filter(|_| effect.writes) {
        emit(JobEvent::Operator {
            id,
            name: names::fixed(operator.name),
        });
    }
}

/// The data must fit at its other end as a message must fit its receive.
fn compare_ends(call: JobCall, target: &TypeLayout, effect: RemoteEffect) {
    let here = |roles| datatypes::amount(call, roles, None, 1).unwrap_or_default();
    let mut ends = Vec::new();
    if effect.writes {
        ends.push([here(SENT), target.clone()]);
    }
    if effect.reads {
        ends.push([target.clone(), here(RECEIVED)]);
    }
    for [from, to] in ends {
        if from.sequence == to.sequence && from.size == to.size {
            continue;
        }
        let [given, room] = [from, to].map(|end| end.sequence.signature(end.size));
        if (given.bytes > room.bytes || given.first_difference(1, &room, 1).is_some())
            && !misuse::has_been_blamed()
        {
            let what = format!("moves {} into {}", given.describe(1), room.describe(1));
            let fix = "give the origin and the target the same sequence of predefined types";
            Complaint {
                kind: MisuseKind::Mismatch,
                ..Complaint::new(what, fix)
            }
            .report(call);
        }
    }
}

fn report_unchecked_target(call: JobCall) {
    let name = call.program.name;
    let what = format!("what other ranks do to the memory at the target of `{name}`");
    let has_other_ranks = library::world_membership(Model::Nvshmem).is_some_and(|own| own.size > 1);
    call.position().report_unchecked(what, has_other_ranks);
}

/// Writes the access to the trace. It reaches the target after the one that it `follows`.
fn access(
    state: &mut State,
    call: JobCall,
    scope: u64,
    place: RemotePlace,
    layout: &TypeLayout,
    effect: RemoteEffect,
    follows: Option<WorkId>,
) -> WorkId {
    let id = HeldCall::fresh_id();
    let lead = layout.lead();
    let mut bytes = Builder::default();
    layout.add_to(&mut bytes, lead);
    let access = RemoteAccess {
        place,
        bytes: bytes.finish(),
        lead,
        writes: effect.writes,
        atomic: if effect.is_atomic {
            layout.element
        } else {
            None
        },
        context: scope,
        time: now(),
        follows,
        is_left_out: state.recorder.leaves_out(call.position()),
    };
    emit(JobEvent::Remote {
        id,
        actor: state.actor(),
        name: names::fixed(call.name()),
        site: call.position().site(),
        access,
    });
    id
}
