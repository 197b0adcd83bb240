//! What an operation's completion tells the thread.

use std::sync::Arc;

use scabbard_trace::{Amount, CallSite, JobEvent, Meeting, Operation, Turn, WorkId};

use super::events::{await_on, emit, number_for};
use super::groups::Group;
use super::progress::{self, OperationId};
use super::{clock, outstanding, world};
use crate::thread::State;

/// Each end of a message works this out for itself. The ranks are those of the world.
pub(super) fn message_channel(group: &Group, from: Option<u32>, to: Option<u32>, tag: i64) -> u64 {
    number_for((group.id, from, to, tag))
}

#[derive(Clone, Copy)]
pub(super) struct Envelope {
    pub(super) source: i64,
    pub(super) tag: i64,
}

/// What a status says of a receive.
#[derive(Clone, Copy)]
pub(super) enum Receipt {
    /// With the message's length in bytes, if that is known.
    Matched(Envelope, Option<u64>),
    Cancelled,
}

#[derive(Clone)]
pub(super) struct Receive {
    pub(super) group: Arc<Group>,
    pub(super) wanted: Envelope,
    pub(super) room: Option<Amount>,
    /// Once it has begun.
    pub(super) operation: Option<OperationId>,
}

impl Receive {
    /// Every MPI's wildcards are negative.
    pub(super) fn has_a_wildcard(&self) -> bool {
        self.wanted.source < 0 || self.wanted.tag < 0
    }

    /// Tells the trace that it has begun. Unless it `takes` the message, it is only a probe.
    pub(super) fn begun(&self, call: CallSite, takes: bool) -> Self {
        let operation = Operation::Receive {
            group: self.group.id,
            from: self.group.peer(self.wanted.source),
            tag: u64::try_from(self.wanted.tag).ok(),
            takes,
            amount: self.room,
        };
        let mut begun = self.clone();
        if self.group.is_agreed {
            begun.operation = Some(progress::begin(call, operation));
        }
        begun
    }

    fn note_wildcard(&self, receipt: Option<Receipt>) {
        if self.has_a_wildcard()
            && let Some(operation) = self.operation
            && let Some(Receipt::Matched(envelope, _)) = receipt
            && let Some(from) = self.group.peer(envelope.source)
        {
            progress::note_match(operation, from, envelope.tag as u64);
        }
    }

    fn channel(&self, receipt: Option<Receipt>) -> Option<u64> {
        let envelope = match receipt {
            Some(Receipt::Cancelled) => return None,
            Some(Receipt::Matched(envelope, _)) => envelope,
            None => self.wanted,
        };
        let from = self.group.peer(envelope.source);
        Some(message_channel(
            &self.group,
            from,
            world::rank(),
            envelope.tag,
        ))
    }
}

#[derive(Clone)]
pub(super) enum Ending {
    Nothing,
    /// It follows what was posted to these channels.
    Await(Vec<u64>, Turn),
    /// It follows all who posted to the meeting's group, and the time of that is wanted.
    Meeting(Meeting),
    Receive(Receive, Turn),
    /// A remote read has been made.
    Fetch {
        scope: u64,
        target: u32,
        id: WorkId,
    },
}

impl Ending {
    /// `receipt` is what the status says, if there is one.
    pub(super) fn finish(self, state: &mut State, receipt: Option<Receipt>) {
        match self {
            Self::Nothing => {}
            Self::Await(channels, turn) => {
                for channel in channels {
                    await_on(state, channel, turn);
                }
            }
            Self::Meeting(meeting) => {
                let left = clock::now();
                emit(JobEvent::Meeting(Meeting { left, ..meeting }));
                await_on(state, meeting.group, Turn::Numbered(meeting.number));
            }
            Self::Receive(receive, turn) => {
                receive.note_wildcard(receipt);
                if let Some(channel) = receive.channel(receipt) {
                    await_on(state, channel, turn);
                }
            }
            Self::Fetch { scope, target, id } => {
                outstanding::finish_fetch(state, scope, target, id)
            }
        }
    }

    pub(super) fn needs_a_status(&self) -> bool {
        matches!(self, Self::Receive(receive, _) if receive.has_a_wildcard())
    }
}
