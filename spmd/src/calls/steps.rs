//! The steps that MPI's calls add to each rank's history, for `messages/` to replay.

use scabbard_api::spmd::{Role, Timing};

use super::Communication;
use super::buffers::{RECEIVED, SENT};
use crate::handles::RankGroup;
use crate::machine::Machine;
use crate::messages::{Action, Direction, Post, SendMode, Step};
use crate::value::{Ranks, Scalar, only};

fn is_negative(number: Scalar) -> bool {
    number.as_number().is_some_and(|number| number < 0)
}

impl Machine<'_> {
    pub(super) fn add_step(&mut self, rank: usize, name: &str, mut action: Action) {
        if !self.handles.pairs_messages {
            return;
        }
        // The order of threads' calls is not known.
        if self.team.is_some() {
            action = Action::Unknown;
        }
        let step = Step {
            name: name.into(),
            site: self.site,
            action,
        };
        self.state.steps.push(rank, step);
    }

    /// For a call that may send or receive anything.
    pub(crate) fn add_unknown_step(&mut self, name: &str) {
        for rank in self.running() {
            self.add_step(rank, name, Action::Unknown);
        }
    }

    /// The ranks that the argument with this role names. `None` if they are not known.
    pub(super) fn peers(&self, call: Communication, role: Role, rank: usize) -> Option<Ranks> {
        if self.names_no_process(call, role, rank) {
            return Some(0);
        }
        let group = self.group_of(call, rank).filter(|group| group.is_exact)?;
        let peer = call.get(role, rank)?;
        if role == Role::From && is_negative(peer) {
            return Some(group.ranks());
        }
        Some(only(group.member(peer)?))
    }

    /// `role` is `To` for the call's send, and `From` for its receive.
    fn post_of(&self, call: Communication, role: Role, rank: usize, request: u64) -> Option<Post> {
        let (direction, side, tag) = if role == Role::To {
            (
                Direction::Send(send_mode(call)),
                SENT,
                Some(call.get(Role::Tag, rank)?),
            )
        } else {
            let tag = call.get(Role::RecvTag, rank)?;
            (
                Direction::Receive,
                RECEIVED,
                (!is_negative(tag)).then_some(tag),
            )
        };
        Some(Post {
            request,
            communicator: self.group_of(call, rank)?.id,
            peers: self.peers(call, role, rank)?,
            direction,
            tag,
            contents: self.amount(call, rank, side),
        })
    }

    pub(super) fn add_message_steps(&mut self, call: Communication, rank: usize, request: u64) {
        let mut actions = Vec::new();
        for role in [Role::From, Role::To] {
            if call.has(role) && !self.names_no_process(call, role, rank) {
                let post = self.post_of(call, role, rank, request);
                actions.push(post.map_or(Action::Unknown, Action::Post));
            }
        }
        if call.row.timing == Timing::Persistent {
            self.handles
                .persistent_steps
                .insert((request, rank), actions);
            return;
        }
        self.add_posts(call, rank, request, actions);
    }

    /// `request` is `None` for a call that gives none.
    pub(super) fn add_collective_steps(
        &mut self,
        call: Communication,
        rank: usize,
        group: Option<&RankGroup>,
        request: Option<u64>,
    ) {
        if !call.is_mpi() || call.row.timing == Timing::Persistent {
            return;
        }
        let request = match request {
            Some(request) => request,
            None => self.next_serial(),
        };
        let action = match group {
            Some(group) if group.is_exact => Action::Post(Post {
                request,
                communicator: group.id,
                peers: group.ranks(),
                direction: Direction::Collective,
                tag: None,
                contents: None,
            }),
            _ => Action::Unknown,
        };
        self.add_posts(call, rank, request, vec![action]);
    }

    fn add_posts(&mut self, call: Communication, rank: usize, request: u64, posts: Vec<Action>) {
        for post in posts {
            self.add_step(rank, call.name, post);
        }
        if !call.has(Role::Request) {
            self.add_step(rank, call.name, Action::Wait(vec![request]));
        }
    }

    pub(super) fn add_steps_of_a_start(
        &mut self,
        call: Communication,
        rank: usize,
        handle: Scalar,
    ) {
        let actions = match self.handles.persistent_steps.get(&(handle.object, rank)) {
            Some(actions) if handle.term == 0 => actions.clone(),
            _ => vec![Action::Unknown],
        };
        for action in actions {
            self.add_step(rank, call.name, action);
        }
    }
}

fn send_mode(call: Communication) -> SendMode {
    if call.row.is_synchronous {
        SendMode::Synchronous
    } else if call.name.to_lowercase().contains("bsend") {
        SendMode::Buffered
    } else {
        SendMode::Standard
    }
}
