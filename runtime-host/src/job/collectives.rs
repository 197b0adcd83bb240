//! What a collective holds, what must match, and the order that its data implies.

use std::sync::Arc;

use scabbard_api::spmd::{Model, Pattern, Role, Timing};
use scabbard_trace::{Collective, JobEvent, Stage, Turn};

use super::buffers::{Buffer, RECEIVED, SENT};
use super::groups::Group;
use super::library::Mpi;
use super::requests::{Ending, Order, Plan};
use super::{After, Invocation, emit, number_for, then};
use crate::gpu;
use crate::position::Position;
use crate::thread::State;

#[derive(Clone)]
pub(super) struct Meeting {
    name: &'static str,
    group: Arc<Group>,
    call: Collective,
    /// The channels that it posts to and awaits.
    post: Option<u64>,
    awaited: Vec<u64>,
}

impl Meeting {
    pub(super) fn start(&self, state: &mut State, position: Position) -> Ending {
        if self.group.is_agreed {
            emit(JobEvent::Collective { call: self.call, name: gpu::name(self.name), site: position.site() });
        }
        if self.call.stage == Stage::Joining {
            return Ending::Nothing;
        }
        let turn = Turn::Numbered(self.group.next_collective());
        self.post.into_iter().for_each(|channel| emit(JobEvent::Post { actor: state.actor(), channel, turn }));
        Ending::Await(self.awaited.clone(), turn)
    }
}

/// For a call that must match, and orders nothing.
pub(super) fn announce(it: Invocation, group: &Arc<Group>, stage: Stage) -> Meeting {
    let (id, members) = (group.id, group.peers.len() as u32);
    let call = Collective { group: id, members, stage, root: None, operator: None, element: None, bytes: None };
    Meeting { name: it.name(), group: group.clone(), call, post: None, awaited: Vec::new() }
}

pub(super) fn barrier(state: &mut State, it: Invocation, group: Option<Arc<Group>>, stage: Stage) -> After {
    let group = group?;
    let ending = Meeting { post: Some(group.id), awaited: vec![group.id], ..announce(it, &group, stage) }
        .start(state, it.call.position);
    then(move |state, _| ending.finish(state, None))
}

/// Of a call that gives each member a count and a place of its own.
fn uneven(it: Invocation, role: Role, members: u64) -> Option<Buffer> {
    let [counts, offsets, types, ty] = match role {
        Role::Send => [Role::SendCounts, Role::SendOffsets, Role::SendTypes, Role::SendType],
        _ => [Role::RecvCounts, Role::RecvOffsets, Role::RecvTypes, Role::RecvType],
    };
    let width = if it.what.is_large { 8 } else { 4 };
    let part = |member| {
        let count = it.item(counts, member, width)?.try_into().ok().filter(|count| *count > 0)?;
        let layout = it.layout(it.handle_at(types, member).or(it.handle(ty)))?;
        Some(layout.times(it.item(offsets, member, width)? * if it.what.has(types) { 1 } else { layout.extent }, count))
    };
    it.buffer_of(role, (0..members).filter(|_| !it.is_in_place(role)).filter_map(part))
}

fn buffers(
    it: Invocation,
    pattern: Pattern,
    [sent, received]: [u64; 2],
    own: u32,
    members: u64,
) -> [Option<Buffer>; 2] {
    let is_in_place = it.is_in_place(Role::Send);
    if pattern == Pattern::ReduceScatter {
        let count =
            |member| it.item(Role::SendCounts, member, if it.what.is_large { 8 } else { 4 }).map_or(1, |it| it as u64);
        let all = (0..members).map(count).sum();
        return [it.buffer(Role::Send, all), it.buffer(Role::Recv, if is_in_place { all } else { count(own.into()) })];
    }
    [(Role::Send, Role::SendCounts, sent), (Role::Recv, Role::RecvCounts, received)].map(|(role, counts, blocks)| {
        match blocks {
            1.. if it.what.has(counts) => uneven(it, role, members),
            _ => it.buffer(role, blocks),
        }
    })
}

pub(super) fn plan(it: Invocation, pattern: Pattern) -> Option<Plan> {
    let Some(group) = it.group() else {
        return (it.note_buffers("the buffers, on an unknown communicator, of"), None).1;
    };
    let stage = if it.what.timing == Timing::Blocking { Stage::Blocking } else { Stage::NonBlocking };
    let mut meeting = announce(it, &group, stage);
    let Some(own) = group.own.filter(|_| pattern != Pattern::Other) else {
        if pattern == Pattern::Barrier {
            (meeting.post, meeting.awaited) = (Some(group.id), vec![group.id]);
        } else {
            it.note_buffers("the buffers of, and the order from,");
        }
        return Some(Plan { name: it.name(), buffers: Vec::new(), order: Order::Collective(meeting) });
    };
    let (root, members) = (it.int(Role::Root).map(|root| root as u32), group.peers.len() as u64);
    let mut blocks = pattern.blocks(root == Some(own), members);
    // With two buffers, a broadcast fills the root's too, but for OpenSHMEM's oldest.
    blocks[1] |= u64::from(pattern == Pattern::Broadcast && !it.what.has(Role::Both) && !it.what.has(Role::LogStride));

    let is_even = !it.what.has(Role::SendCounts) && !it.what.has(Role::RecvCounts);
    let sides = [(Role::Send, SENT, blocks[0]), (Role::Recv, RECEIVED, blocks[1])].into_iter();
    let side = sides
        .filter(|(role, _, blocks)| is_even && *blocks > 0 && !it.is_in_place(*role))
        .map(|(_, side, _)| side)
        .next();
    let block = side.map(|side| it.amount(side, Role::Remote, 1).unwrap_or_default());
    let operator =
        |handle| if it.what.model == Model::Mpi { Mpi::get().operator(handle) } else { (handle as u32).into() };
    (meeting.call.root, meeting.call.operator) = (root, it.handle(Role::Op).map(operator));
    meeting.call.bytes = block.as_ref().map(|it| it.size);
    meeting.call.element = block.filter(|it| it.is_distinct).and_then(|it| Some(it.element?.ty));

    // A library may return at once if there is no data.
    if meeting.call.bytes != Some(0) && it.what.timing != Timing::Stream {
        let of_member = |member: u32| number_for((group.id, member));
        let is_root = root == Some(own);
        (meeting.post, meeting.awaited) = match pattern {
            Pattern::Broadcast | Pattern::Scatter => {
                (is_root.then_some(group.id), Vec::from_iter((!is_root).then_some(group.id)))
            }
            Pattern::Gather | Pattern::Reduce => (Some(group.id), Vec::from_iter(is_root.then_some(group.id))),
            Pattern::Scan => (Some(of_member(own)), (0..own).map(of_member).collect()),
            _ => (Some(group.id), vec![group.id]),
        };
    }
    let buffers = buffers(it, pattern, blocks, own, members).into_iter().flatten().collect();
    Some(Plan { name: it.name(), buffers, order: Order::Collective(meeting) })
}
