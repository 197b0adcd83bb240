//! Sends, receives and probes.
//!
//! Messages between two ranks with one tag cannot overtake each other, so they are matched by
//! count. Only MPI's messages order their ranks.

use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;
use scabbard_api::spmd::{Model, Role};
use scabbard_recorder::lock;
use scabbard_trace::{NO_RANK, ProgressEvent, SendMode, Turn};

use super::buffers::{CallBuffer, RECEIVED, SENT};
use super::call::{JobCall, OnReturn, SUCCESS, on_return};
use super::endings::{Ending, Envelope, Receive, message_channel};
use super::library::Mpi;
use super::operations::{self, Exchange, Message, Operation};
use super::progress::{self, OperationId};
use super::statuses::Statuses;
use super::{datatypes, groups, world};

/// The receives that probes have begun, by the handles of their messages.
static PROBED: LazyLock<Mutex<FxHashMap<u64, OperationId>>> = LazyLock::new(Mutex::default);

/// `None` for `MPI_PROC_NULL` too.
fn peer(call: JobCall, role: Role) -> Option<i64> {
    let rank = call.int(role)?;
    if call.model() == Model::Mpi && rank == Mpi::get().abi.no_process() {
        return None;
    }
    Some(rank)
}

/// Messages match only if they have the same `series`, which is zero unless they are partitioned.
pub(super) fn message_of(call: JobCall, series: u32) -> Message {
    let mut message = Message {
        is_synchronous: call.description.is_synchronous,
        ..Message::default()
    };
    if call.model() != Model::Mpi || !call.has(Role::Comm) {
        return message;
    }
    let Some(group) = groups::of(call) else {
        return message;
    };
    if !group.is_agreed {
        progress::note(ProgressEvent::Unseen);
    }
    let in_series = |tag: i64| tag | i64::from(series) << u32::BITS;
    if let (Some(to), Some(tag)) = (peer(call, Role::To), call.int(Role::Tag).map(in_series)) {
        let to = group.peer(to);
        message.send_channel = Some(message_channel(&group, world::rank(), to, tag));
        if let Some(to) = to.filter(|_| group.is_agreed) {
            message.send = Some(scabbard_trace::Operation::Send {
                group: group.id,
                to,
                tag: tag as u64,
                mode: mode_of(call),
                amount: datatypes::amount_of_message(call, SENT),
            });
        }
    }
    // It does nothing, but may be why another rank hangs.
    if call.has(Role::To) && peer(call, Role::To).is_none() {
        message.send = Some(scabbard_trace::Operation::Send {
            group: group.id,
            to: NO_RANK,
            tag: call.int(Role::Tag).unwrap_or(0) as u64,
            mode: SendMode::Buffered,
            amount: None,
        });
    }
    // And this may be why a message is never received.
    if call.has(Role::From) && call.has(Role::Recv) && peer(call, Role::From).is_none() {
        message.empty_receive = Some(scabbard_trace::Operation::Receive {
            group: group.id,
            from: Some(NO_RANK),
            tag: u64::try_from(call.int(Role::RecvTag).unwrap_or(0)).ok(),
            takes: false,
            amount: None,
        });
    }
    if let (Some(source), Some(tag)) = (
        peer(call, Role::From),
        call.int(Role::RecvTag).map(in_series),
    ) {
        message.receive = Some(Receive {
            group,
            wanted: Envelope { source, tag },
            room: datatypes::amount_of_message(call, RECEIVED),
            operation: None,
        });
    }
    message
}

fn mode_of(call: JobCall) -> SendMode {
    if call.description.is_synchronous {
        SendMode::Synchronous
    } else if call.description.is_buffered {
        SendMode::Buffered
    } else {
        SendMode::Standard
    }
}

fn accept_probed_message(call: JobCall) {
    if let Some(handle) = call.handle_at(Role::Matched, 0)
        && let Some(amount) = datatypes::amount_of_message(call, RECEIVED)
    {
        let probed = lock(&PROBED).remove(&handle);
        if let Some(operation) = probed {
            progress::accept(
                operation,
                amount,
                progress::call_site(call.name(), call.position()),
            );
        }
    }
}

pub(super) fn plan(call: JobCall) -> Operation {
    let sends = peer(call, Role::To).is_some();
    // The receive of a message that a probe has taken names no source.
    let receives = peer(call, Role::From).is_some() || !call.has(Role::From);
    let mut buffers = Vec::new();
    buffers.extend(CallBuffer::of(call, Role::Send, sends.into()));
    buffers.extend(CallBuffer::of(call, Role::Recv, receives.into()));
    let exchange = Exchange::Message(message_of(call, 0));
    accept_probed_message(call);
    Operation {
        name: call.name(),
        buffers,
        exchange,
    }
}

/// If it `takes` the message, no other receive can match that.
pub(super) fn probe(call: JobCall, takes: bool) -> OnReturn {
    let mut receive = message_of(call, 0).receive?;
    let site = progress::call_site(call.name(), call.position());
    // A probe that does not block has begun nothing unless it finds a message.
    let blocks = !call.has(Role::Flag);
    if blocks {
        receive = receive.begun(site, takes);
    }
    let statuses = if receive.has_a_wildcard() {
        Statuses::provide(call, 1)
    } else {
        None
    };
    on_return(move |state, result| {
        if result != SUCCESS || call.has_answered_no() {
            return;
        }
        if !blocks {
            receive = receive.begun(site, takes);
            progress::close_wait(site, &progress::take_begun(), false);
        }
        if let (Some(handle), Some(operation)) =
            (call.handle_at(Role::Matched, 0), receive.operation)
        {
            lock(&PROBED).insert(handle, operation);
        }
        let turn = if takes {
            operations::begin_receive(state)
        } else {
            Turn::Next(operations::next_receive_serial())
        };
        let receipt = statuses.map(|statuses| statuses.receipt(0));
        Ending::Receive(receive, turn).finish(state, receipt);
    })
}
