//! What a collective holds, what must match, and the order that its data implies.
//!
//! Only a barrier is promised to order all its members. In any other collective, a rank follows
//! just those whose data it gets, however the library happens to carry it out.

use scabbard_api::spmd::{Model, Pattern, Role, Timing};
use scabbard_trace::Stage;

use super::buffers::CallBuffer;
use super::call::JobCall;
use super::events::number_for;
use super::library::Mpi;
use super::operations::{Exchange, Operation};
use super::rounds::Round;
use super::{balance, blocks, groups, world};

pub(super) fn plan(call: JobCall, pattern: Pattern) -> Option<Operation> {
    let Some(group) = groups::of(call) else {
        call.report_unknown_buffers("the buffers, on an unknown communicator, of");
        return None;
    };
    let is_mpi = call.model() == Model::Mpi;
    if is_mpi && !group.is_agreed && group.peers.len() > 1 {
        call.report_gap(
            "whether the ranks agree, on a communicator whose creation was not seen, on",
        );
    }
    let stage = match call.description.timing {
        Timing::Blocking => Stage::Blocking,
        _ => Stage::NonBlocking,
    };
    let mut round = Round::unordered(call, &group, stage);
    let buffers = match (group.own, pattern) {
        (Some(own), Pattern::Neighbours { gathers }) => {
            plan_among_neighbours(call, own, gathers, &mut round)
        }
        (Some(own), _) => plan_among_members(call, own, pattern, &mut round),
        (None, _) if is_mpi => plan_between_sides(call, pattern, &mut round),
        (None, _) => {
            call.report_unknown_buffers("the buffers, on a team that this rank is not in, of");
            return None;
        }
    };
    if is_mpi {
        round.balance = balance::of(call, &group, pattern);
    }
    Some(Operation {
        name: call.name(),
        buffers,
        exchange: Exchange::Collective(round),
    })
}

/// For data that only some of the group get from `member`.
fn channel_of(round: &Round, member: u32) -> u64 {
    number_for((round.group.id, member))
}

fn plan_among_members(
    call: JobCall,
    own: u32,
    pattern: Pattern,
    round: &mut Round,
) -> Vec<CallBuffer> {
    let members = round.group.peers.len() as u64;
    let root = call.int(Role::Root).map(|root| root as u32);
    let is_root = root == Some(own);
    let [sent, mut received] = pattern.blocks(is_root, members);
    // With two buffers, a broadcast fills the root's too, but for OpenSHMEM's oldest.
    if pattern == Pattern::Broadcast && !call.has(Role::Both) && !call.has(Role::LogStride) {
        received = 1;
    }

    round.agreed.root = root;
    round.agreed.operator = operator_of(call);
    if let Some(block) = blocks::common_block(call, [sent, received]) {
        round.agreed.bytes = Some(block.size);
        if block.is_distinct {
            round.agreed.element = block.element.map(|element| element.ty);
        }
    }
    // A library may return at once if there is no data.
    if round.agreed.bytes != Some(0) && call.description.timing != Timing::Stream {
        order_by_data(round, pattern, own, is_root);
    }

    if pattern == Pattern::ReduceScatter {
        blocks::of_reduce_scatter(call, own, members)
    } else {
        blocks::of_members(call, [sent, received], members)
    }
}

fn operator_of(call: JobCall) -> Option<u64> {
    let handle = call.handle(Role::Op)?;
    match call.model() {
        Model::Mpi => Some(Mpi::get().operator(handle)),
        _ => Some((handle as u32).into()),
    }
}

fn order_by_data(round: &mut Round, pattern: Pattern, own: u32, is_root: bool) {
    let shared = round.group.id;
    match pattern {
        Pattern::Broadcast | Pattern::Scatter if is_root => round.posted = Some(shared),
        Pattern::Broadcast | Pattern::Scatter => round.awaited = vec![shared],
        Pattern::Gather | Pattern::Reduce if !is_root => round.posted = Some(shared),
        Pattern::Scan => {
            round.posted = Some(channel_of(round, own));
            round.awaited = (0..own).map(|member| channel_of(round, member)).collect();
        }
        _ => round.order_all(),
    }
}

/// Data goes from one side of an intercommunicator to the other.
fn plan_between_sides(call: JobCall, pattern: Pattern, round: &mut Round) -> Vec<CallBuffer> {
    let abi = Mpi::get().abi;
    let others = round.group.peers.len() as u64;
    let [sent, received] = match call.int(Role::Root) {
        Some(root) if root == abi.no_process() => [0, 0],
        Some(root) if root == abi.own_root() => {
            // The root takes no share itself.
            let [sent, received] = pattern.blocks(true, others);
            match pattern {
                Pattern::Broadcast | Pattern::Scatter => [sent, 0],
                _ => [0, received],
            }
        }
        _ => pattern.blocks(false, others),
    };
    let is_a_barrier = pattern == Pattern::Barrier;
    if sent > 0 || is_a_barrier {
        round.posted = Some(channel_of(round, round.group.leader));
    }
    if (received > 0 || is_a_barrier)
        && let Some(other_leader) = round.group.peer(0)
    {
        round.awaited = vec![channel_of(round, other_leader)];
    }
    if pattern == Pattern::ReduceScatter {
        let side = &round.group.side;
        let own = side.iter().position(|rank| Some(*rank) == world::rank());
        return blocks::of_reduce_scatter(call, own.unwrap_or(0) as u32, side.len() as u64);
    }
    blocks::of_members(call, [sent, received], others)
}

fn plan_among_neighbours(
    call: JobCall,
    own: u32,
    gathers: bool,
    round: &mut Round,
) -> Vec<CallBuffer> {
    let Some(neighbourhood) = blocks::of_neighbours(call, own, gathers) else {
        call.report_unknown_buffers("the buffers, on a communicator with no topology, of");
        return Vec::new();
    };
    round.posted = Some(channel_of(round, own));
    for source in neighbourhood.sources {
        round.awaited.push(channel_of(round, source));
    }
    neighbourhood.buffers
}
