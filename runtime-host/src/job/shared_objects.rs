//! Tells the trace what each call needs to itself while other threads may be in MPI too.
//!
//! Even `MPI_THREAD_MULTIPLE` leaves it to the program to order some calls: two collectives on one
//! communicator, a handle's use and its free, a probe's receive and another thread's. Whether two
//! calls happen to overlap is only timing. So each is written as a use of an *object*, shared or
//! exclusive, and the verifier reports the exclusive ones that nothing orders with another.
//!
//! A prebuilt library may order its threads in ways that are not seen, so its calls are left out.

use std::cell::Cell;

use scabbard_abi::{Mark, MarkKind};
use scabbard_api::spmd::{HandleChange, HandleKind, Kind, Role, Timing};
use scabbard_footprint::ByteSet;
use scabbard_recorder::{Position, activity};
use scabbard_trace::{JobEvent, ObjectUse, ThreadRule};

use super::call::JobCall;
use super::events::{emit, number_for};
use super::{handles, progress, threads};
use crate::call::CallOrigin;
use crate::thread::State;

thread_local! {
    /// This thread's latest call that was not local, if that was a test or the like.
    static LATEST_POLL: Cell<Option<Position>> = const { Cell::new(None) };
    /// That call was a probe, which found a message and left it.
    static HAS_PROBED: Cell<bool> = const { Cell::new(false) };
}

const HANDLES: [(Role, HandleKind); 8] = [
    (Role::Comm, HandleKind::Communicator),
    (Role::Window, HandleKind::Window),
    (Role::File, HandleKind::File),
    (Role::Info, HandleKind::Info),
    (Role::Op, HandleKind::Operator),
    (Role::SendType, HandleKind::Datatype),
    (Role::RecvType, HandleKind::Datatype),
    (Role::TargetType, HandleKind::Datatype),
];

#[derive(PartialEq)]
struct Need {
    rule: ThreadRule,
    object: u64,
    is_exclusive: bool,
}

/// For a call of MPI that is about to be made, while its handles are still known.
pub(super) fn before(state: &mut State, call: JobCall) {
    let level = threads::level().unwrap_or(0);
    if level < threads::SERIALIZED
        || !activity::has_other_callers()
        || call.program.origin != CallOrigin::Instrumented
    {
        return;
    }
    let mut needs = Vec::new();
    if !call.is_local() {
        if is_a_repeated_poll(call) {
            return;
        }
        needs.push(need_of_the_library(call, level));
    }
    if level == threads::MULTIPLE {
        needs.extend(need_of_a_collective(call));
        needs.extend(need_after_a_probe(call));
        add_needs_of_handles(call, &mut needs);
    }
    if needs.is_empty() {
        return;
    }
    state.end_stretch();
    for need in needs {
        emit(JobEvent::Use(ObjectUse {
            actor: state.actor(),
            call: progress::call_site(call.name(), call.position()),
            rule: need.rule,
            object: need.object,
            is_exclusive: need.is_exclusive,
        }));
    }
    if level == threads::MULTIPLE {
        record_new_request(state, call);
    }
}

pub(super) fn after_success(call: JobCall) {
    if !call.is_local() {
        let is_a_probe = call.description.kind == Kind::Probe { takes: false };
        HAS_PROBED.set(is_a_probe && !call.has_answered_no());
    }
}

/// A loop that spins on a test would otherwise fill the trace.
fn is_a_repeated_poll(call: JobCall) -> bool {
    let is_a_poll = call.has(Role::Flag) || call.has(Role::Done);
    let own = Some(call.position()).filter(|_| is_a_poll);
    LATEST_POLL.replace(own) == own && is_a_poll
}

fn need_of_the_library(call: JobCall, level: i64) -> Need {
    let is_the_end = call.description.kind == Kind::Finalize;
    Need {
        rule: if is_the_end {
            ThreadRule::Ending
        } else {
            ThreadRule::Serialised
        },
        object: number_for("library"),
        is_exclusive: is_the_end || level == threads::SERIALIZED,
    }
}

fn need_of_a_collective(call: JobCall) -> Option<Need> {
    let (role, kind) = match call.description.kind {
        Kind::Collective(_) | Kind::NewCommunicator { .. } | Kind::NewWindow | Kind::OnFile => {
            (Role::Comm, HandleKind::Communicator)
        }
        Kind::Fence => (Role::Window, HandleKind::Window),
        _ => return None,
    };
    let handle = call.handle(role)?;
    let serial = handles::serial_of(kind, handle);
    Some(Need {
        rule: ThreadRule::Collectives,
        object: number_for(("collectives", kind, handle, serial)),
        is_exclusive: true,
    })
}

/// Another thread that does the same may take the message that this one has found.
fn need_after_a_probe(call: JobCall) -> Option<Need> {
    if call.description.kind != Kind::Message || !HAS_PROBED.get() {
        return None;
    }
    let envelope = (
        call.handle(Role::Comm)?,
        call.int(Role::From)?,
        call.int(Role::RecvTag)?,
    );
    Some(Need {
        rule: ThreadRule::Probe,
        object: number_for(("probe", envelope)),
        is_exclusive: true,
    })
}

fn add_needs_of_handles(call: JobCall, needs: &mut Vec<Need>) {
    let mut add = |kind, handle: Option<u64>, is_exclusive| {
        let Some(serial) = handle.and_then(|handle| handles::serial_of(kind, handle)) else {
            return;
        };
        let need = Need {
            rule: ThreadRule::Free,
            object: serial,
            is_exclusive,
        };
        if !needs.contains(&need) {
            needs.push(need);
        }
    };
    for (role, kind) in HANDLES {
        add(kind, call.handle(role), false);
    }
    // A library may give several threads the same group, each with a reference of its own.
    if let Some(HandleChange::Frees(kind)) = call.description.handle_change
        && kind != HandleKind::Group
    {
        add(kind, call.handle_at(Role::Out, 0), true);
    }
}

/// The variable that gets a request is memory like any other, so the check for races sees to it.
fn record_new_request(state: &mut State, call: JobCall) {
    let Some(address) = call.get(Role::Request) else {
        return;
    };
    if call.description.timing != Timing::Request {
        return;
    }
    let bytes: ByteSet = std::iter::once(address..address + call.handle_bytes()).collect();
    for piece in bytes.pieces() {
        let store = Mark::plain(MarkKind::Store);
        state.recorder.record_piece(call.position(), store, piece);
    }
    state.attribute_to_call(call.name(), call.position());
}
