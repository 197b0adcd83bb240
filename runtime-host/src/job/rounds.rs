//! One rank's part in one collective call.
//!
//! All members make a group's collective calls in the same order, so the calls are matched by
//! count.

use std::sync::Arc;

use scabbard_api::spmd::{Kind, Model, Role, Timing};
use scabbard_recorder::{Position, names};
use scabbard_trace::{Balance, Collective, JobEvent, Meeting, Operation, Stage, Turn};

use super::call::JobCall;
use super::endings::Ending;
use super::events::{emit, post_to};
use super::groups::Group;
use super::{clock, progress};
use crate::thread::State;

#[derive(Clone)]
pub(super) struct Round {
    name: &'static str,
    pub(super) group: Arc<Group>,
    /// What the members must agree on.
    pub(super) agreed: Collective,
    pub(super) balance: Option<Balance>,
    /// It takes part in the search for deadlocks.
    may_block: bool,
    /// If it orders all its members, they also wait for each other in fact.
    is_timed: bool,
    /// The channel that it posts to when it starts.
    pub(super) posted: Option<u64>,
    /// The channels that it awaits when it ends.
    pub(super) awaited: Vec<u64>,
}

impl Round {
    /// For a call that must match, and orders nothing.
    pub(super) fn unordered(call: JobCall, group: &Arc<Group>, stage: Stage) -> Self {
        let is_nccls_work =
            call.model() == Model::Nccl && call.description.timing == Timing::Stream;
        let agreed = Collective {
            group: group.id,
            members: group.peers.len() as u32,
            stage,
            root: None,
            operator: None,
            element: None,
            bytes: None,
        };
        Self {
            name: call.name(),
            group: group.clone(),
            agreed,
            balance: None,
            may_block: (call.model() == Model::Mpi || is_nccls_work) && group.is_agreed,
            // A library may let a rank through these early, if it has nothing to complete.
            is_timed: stage == Stage::Blocking
                && !(call.model() == Model::Mpi && call.has(Role::Window))
                && call.description.kind != Kind::FreeWindow,
            posted: None,
            awaited: Vec::new(),
        }
    }

    /// No member leaves before all have come.
    pub(super) fn order_all(&mut self) {
        self.posted = Some(self.group.id);
        self.awaited = vec![self.group.id];
    }

    pub(super) fn start(&self, state: &mut State, position: Position) -> Ending {
        if self.group.is_agreed {
            emit(JobEvent::Collective {
                call: self.agreed,
                name: names::fixed(self.name),
                site: position.site(),
            });
        }
        if self.agreed.stage == Stage::Joining {
            debug_assert!(self.posted.is_none() && self.awaited.is_empty());
            return Ending::Nothing;
        }
        if self.may_block {
            let operation = match self.agreed.stage {
                Stage::Ending => Operation::Finish,
                _ => Operation::Collective {
                    group: self.group.id,
                    members: (self.group.peers.len() + self.group.side.len()) as u32,
                    balance: self.balance,
                },
            };
            progress::begin(progress::call_site(self.name, position), operation);
        }
        let number = self.group.next_collective();
        let turn = Turn::Numbered(number);
        if let Some(channel) = self.posted {
            post_to(state, channel, turn);
        }
        let group = self.group.id;
        let orders_all = self.posted == Some(group) && self.awaited == [group];
        if orders_all && self.is_timed && clock::is_in_use() {
            let entered = clock::now();
            return Ending::Meeting(Meeting {
                group,
                number,
                entered,
                left: entered,
            });
        }
        Ending::Await(self.awaited.clone(), turn)
    }
}

/// Starts a barrier, if the group is known. The caller finishes it once the call has returned.
#[must_use]
pub(super) fn barrier(
    state: &mut State,
    call: JobCall,
    group: Option<Arc<Group>>,
    stage: Stage,
) -> Ending {
    let Some(group) = group else {
        return Ending::Nothing;
    };
    let mut round = Round::unordered(call, &group, stage);
    round.order_all();
    round.start(state, call.position())
}
