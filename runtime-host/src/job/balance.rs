//! Lets the verifier tell whether each block of a collective has the same signature at both its
//! ends, with no list of them in the trace.
//!
//! Each member adds up a checksum of every block that it sends, and takes away one for every block
//! that it receives. A block's checksum depends on its sender, its receiver and its signature, so
//! the members' sums cancel only if the ends agree.

use scabbard_api::spmd::{Pattern, Role};
use scabbard_trace::Balance;

use super::blocks::{RECEIVING, SENDING, Side};
use super::call::JobCall;
use super::events::number_for;
use super::groups::Group;
use super::library::Mpi;
use super::{misuse, world};

/// A block's size, and the checksum of its types.
type BlockSums = (u64, Option<u64>);

/// One block that this member sends or receives.
struct Transfer {
    /// The other end's place in the group.
    peer: usize,
    /// The arguments that describe it, and its index among their blocks.
    side: &'static Side,
    index: usize,
}

fn sums_of(call: JobCall, side: &Side, index: usize) -> BlockSums {
    match side.data(call, index as u64) {
        Some(block) if block.size > 0 => (block.size, block.sequence.checksum()),
        _ => (0, Some(0)),
    }
}

/// Each block counts with `sign`, which is 1 for those that are sent and -1 for the rest.
fn add(balance: &mut Balance, call: JobCall, group: &Group, transfers: &[Transfer], sign: i64) {
    let own = world::rank().unwrap_or(0);
    let mut common = None;
    for transfer in transfers {
        let (bytes, types) = match common {
            Some(sums) => sums,
            None => sums_of(call, transfer.side, transfer.index),
        };
        if !transfer.side.varies(call) {
            common = Some((bytes, types));
        }
        let peer = group.peers[transfer.peer];
        let ends = if sign > 0 { (own, peer) } else { (peer, own) };
        let weight = (number_for(ends) | 1).wrapping_mul(sign as u64);
        balance.bytes = balance.bytes.wrapping_add(weight.wrapping_mul(bytes));
        balance.types = balance
            .types
            .zip(types)
            .map(|(sum, types)| sum.wrapping_add(weight.wrapping_mul(types)));
    }
}

/// `None` for a call whose members must simply give the same count and type.
pub(super) fn of(call: JobCall, group: &Group, pattern: Pattern) -> Option<Balance> {
    let [mut sent, mut received] = transfers_of(call, group, pattern)?;
    // In place, or with one buffer, a member's own block goes nowhere.
    if call.has(Role::Both) || call.is_in_place(Role::Send) || call.is_in_place(Role::Recv) {
        sent.retain(|transfer| Some(transfer.peer as u32) != group.own);
        received.retain(|transfer| Some(transfer.peer as u32) != group.own);
    }
    let mut balance = Balance {
        bytes: 0,
        types: Some(0),
    };
    add(&mut balance, call, group, &sent, 1);
    add(&mut balance, call, group, &received, -1);
    if misuse::has_been_blamed() {
        None
    } else {
        Some(balance)
    }
}

/// The blocks that it sends, and those that it receives.
fn transfers_of(call: JobCall, group: &Group, pattern: Pattern) -> Option<[Vec<Transfer>; 2]> {
    let own = group.own.map(|own| own as usize);
    // With an `index`, every peer's block is that one.
    let with_all = |side, index: Option<usize>| -> Vec<Transfer> {
        let peers = 0..group.peers.len();
        peers
            .map(|peer| Transfer {
                peer,
                side,
                index: index.unwrap_or(peer),
            })
            .collect()
    };
    let root = call.int(Role::Root);
    let is_root = root == Some(Mpi::get().abi.own_root())
        || (root.is_some() && root == group.own.map(i64::from));
    let at_root = |side| {
        if is_root {
            with_all(side, None)
        } else {
            Vec::new()
        }
    };
    let with_root = |side| match root.and_then(|root| usize::try_from(root).ok()) {
        Some(peer) => vec![Transfer {
            peer,
            side,
            index: 0,
        }],
        None => Vec::new(),
    };
    let is_in_place = call.is_in_place(Role::Send);
    Some(match pattern {
        Pattern::Broadcast | Pattern::Scatter => [at_root(&SENDING), with_root(&RECEIVING)],
        Pattern::Gather => [with_root(&SENDING), at_root(&RECEIVING)],
        Pattern::AllGather if is_in_place => {
            [with_all(&RECEIVING, own), with_all(&RECEIVING, None)]
        }
        Pattern::AllToAll if is_in_place => {
            [with_all(&RECEIVING, None), with_all(&RECEIVING, None)]
        }
        Pattern::AllGather | Pattern::AllToAll => {
            [with_all(&SENDING, None), with_all(&RECEIVING, None)]
        }
        Pattern::ReduceScatter if call.has(Role::SendCounts) => {
            [with_all(&SENDING, None), with_all(&SENDING, Some(own?))]
        }
        Pattern::Neighbours { .. } => {
            let [inward, outward] = Mpi::get().neighbours(call.handle(Role::Comm)?, group.own?)?;
            [
                with_neighbours(&outward, &SENDING),
                with_neighbours(&inward, &RECEIVING),
            ]
        }
        _ => return None,
    })
}

fn with_neighbours(ranks: &[i32], side: &'static Side) -> Vec<Transfer> {
    let mut transfers = Vec::new();
    for (index, rank) in ranks.iter().enumerate() {
        // Beyond the edge of a grid, a neighbour's rank is negative.
        if let Ok(peer) = usize::try_from(*rank) {
            transfers.push(Transfer { peer, side, index });
        }
    }
    transfers
}
