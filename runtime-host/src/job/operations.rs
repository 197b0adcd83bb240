//! All that a call will do, worked out once from its arguments. A persistent request starts the
//! same operation many times.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;
use scabbard_api::spmd::Role;
use scabbard_recorder::{Position, lock};
use scabbard_trace::{CallSite, Turn};

use super::buffers::CallBuffer;
use super::call::JobCall;
use super::endings::{Ending, Receive};
use super::events::post_to;
use super::progress;
use super::rounds::Round;
use crate::thread::State;

pub(super) struct Operation {
    pub(super) name: &'static str,
    pub(super) buffers: Vec<CallBuffer>,
    pub(super) exchange: Exchange,
}

/// How an operation deals with other ranks.
pub(super) enum Exchange {
    None,
    Message(Message),
    Collective(Round),
}

/// A send, a receive, or both.
#[derive(Default)]
pub(super) struct Message {
    pub(super) send_channel: Option<u64>,
    pub(super) send: Option<scabbard_trace::Operation>,
    /// The send does not end before its receive has begun.
    pub(super) is_synchronous: bool,
    pub(super) receive: Option<Receive>,
    /// One from `MPI_PROC_NULL`.
    pub(super) empty_receive: Option<scabbard_trace::Operation>,
}

impl Operation {
    /// For a call that only uses its buffers.
    pub(super) fn of_buffers_alone(call: JobCall) -> Self {
        let mut buffers = Vec::new();
        buffers.extend(CallBuffer::of(call, Role::Send, 1));
        buffers.extend(CallBuffer::of(call, Role::Recv, 1));
        buffers.extend(CallBuffer::packed(call));
        Self {
            name: call.name(),
            buffers,
            exchange: Exchange::None,
        }
    }

    pub(super) fn start(&self, state: &mut State, position: Position) -> Ending {
        match &self.exchange {
            Exchange::None => Ending::Nothing,
            Exchange::Message(message) => {
                message.start(state, progress::call_site(self.name, position))
            }
            Exchange::Collective(round) => round.start(state, position),
        }
    }
}

impl Message {
    fn start(&self, state: &mut State, call: CallSite) -> Ending {
        for operation in [self.send, self.empty_receive].into_iter().flatten() {
            progress::begin(call, operation);
        }
        if let Some(channel) = self.send_channel {
            let number = begin_send(state, channel);
            if self.is_synchronous {
                return Ending::Await(vec![channel], Turn::Numbered(number));
            }
        }
        match &self.receive {
            Some(receive) => Ending::Receive(receive.begun(call, true), begin_receive(state)),
            None => Ending::Nothing,
        }
    }
}

/// Returns how many were sent on the channel before.
fn begin_send(state: &mut State, channel: u64) -> u64 {
    static SENT: LazyLock<Mutex<FxHashMap<u64, u64>>> = LazyLock::new(Mutex::default);
    // The lock keeps the sends in the trace in the order of their numbers. So the event need not
    // have the number, and equal events compress better.
    let mut sent = lock(&SENT);
    post_to(state, channel, Turn::InOrder(0));
    let count = sent.entry(channel).or_default();
    let earlier = *count;
    *count += 1;
    earlier
}

pub(super) fn next_receive_serial() -> u64 {
    static SERIALS: AtomicU64 = AtomicU64::new(0);
    SERIALS.fetch_add(1, Relaxed)
}

/// A receive cannot tell whether its sender will wait for it to begin, nor, with a wildcard, who
/// that is. So each says under its serial number that it has begun, and the verifier pairs that
/// with the send.
pub(super) fn begin_receive(state: &mut State) -> Turn {
    const NO_CHANNEL: u64 = 0;
    let serial = next_receive_serial();
    post_to(state, NO_CHANNEL, Turn::Next(serial));
    Turn::InOrder(serial)
}
