//! The buffers of a collective call, which have a block for each member that they serve.

use std::sync::Arc;

use scabbard_api::spmd::{Kind, Pattern, Role};

use super::buffers::{CallBuffer, RECEIVED, SENT};
use super::call::{JobCall, WORD_BYTES};
use super::datatypes;
use super::layout::TypeLayout;
use super::library::Mpi;

/// The arguments that describe one of the two buffers.
pub(super) struct Side {
    buffer: Role,
    count_and_type: [Role; 2],
    /// The arrays of a call in which each block has its own.
    counts: Role,
    offsets: Role,
    types: Role,
}

pub(super) const SENDING: Side = Side {
    buffer: Role::Send,
    count_and_type: SENT,
    counts: Role::SendCounts,
    offsets: Role::SendOffsets,
    types: Role::SendTypes,
};

pub(super) const RECEIVING: Side = Side {
    buffer: Role::Recv,
    count_and_type: RECEIVED,
    counts: Role::RecvCounts,
    offsets: Role::RecvOffsets,
    types: Role::RecvTypes,
};

impl Side {
    /// Whether each block has a count of its own.
    pub(super) fn varies(&self, call: JobCall) -> bool {
        call.has(self.counts)
    }

    /// One of the blocks, as if it were at the buffer's start. `None` if it is empty.
    pub(super) fn data(&self, call: JobCall, index: u64) -> Option<TypeLayout> {
        if !self.varies(call) {
            return datatypes::amount(call, self.count_and_type, None, 1);
        }
        let (layout, count) = self.type_and_count(call, index)?;
        Some(layout.times(0, count))
    }

    fn type_and_count(&self, call: JobCall, index: u64) -> Option<(Arc<TypeLayout>, u64)> {
        let count = call.item(self.counts, index, call.count_bytes())?;
        if count < 0 {
            datatypes::negative("count", count).report(call);
        }
        if count <= 0 {
            return None;
        }
        let [_, shared_type] = self.count_and_type;
        let ty = call
            .handle_at(self.types, index)
            .or(call.handle(shared_type));
        Some((datatypes::layout(call, ty)?, count as u64))
    }

    /// Where one of the blocks lies in the buffer. `None` if it is empty.
    fn block(&self, call: JobCall, index: u64) -> Option<TypeLayout> {
        if !call.has(self.counts) {
            let block = datatypes::amount(call, self.count_and_type, Some(Role::Stride), 1)?;
            return Some(block.times(block.extent * index as i64, 1));
        }
        let (layout, count) = self.type_and_count(call, index)?;
        // With a type for each block, offsets count bytes, and among neighbours they are as wide
        // as addresses.
        let is_among_neighbours = matches!(
            call.description.kind,
            Kind::Collective(Pattern::Neighbours { .. })
        );
        let start = if !call.has(self.types) {
            call.item(self.offsets, index, call.count_bytes())? * layout.extent
        } else if is_among_neighbours {
            call.item(self.offsets, index, WORD_BYTES)?
        } else {
            call.item(self.offsets, index, call.count_bytes())?
        };
        Some(layout.times(start, count))
    }

    fn whole(&self, call: JobCall, blocks: u64, members: u64) -> Option<CallBuffer> {
        if blocks == 0 || !call.has(self.counts) {
            return CallBuffer::of(call, self.buffer, blocks);
        }
        let mut parts = Vec::new();
        if !call.is_in_place(self.buffer) {
            for member in 0..members {
                parts.extend(self.block(call, member));
            }
        }
        CallBuffer::of_parts(call, self.buffer, &parts)
    }
}

/// For a rank that sends and receives so many blocks.
pub(super) fn of_members(
    call: JobCall,
    [sent, received]: [u64; 2],
    members: u64,
) -> Vec<CallBuffer> {
    let mut buffers = Vec::new();
    buffers.extend(SENDING.whole(call, sent, members));
    buffers.extend(RECEIVING.whole(call, received, members));
    buffers
}

/// Each member gives all the blocks, and gets its own. On an intercommunicator, `own` and `members`
/// are of this rank's side.
pub(super) fn of_reduce_scatter(call: JobCall, own: u32, members: u64) -> Vec<CallBuffer> {
    let share = |member| {
        call.item(Role::SendCounts, member, call.count_bytes())
            .unwrap_or(1) as u64
    };
    let all = (0..members).map(share).sum();
    let received = if call.is_in_place(Role::Send) {
        all
    } else {
        share(own.into())
    };
    let mut buffers = Vec::new();
    buffers.extend(CallBuffer::of(call, Role::Send, all));
    buffers.extend(CallBuffer::of(call, Role::Recv, received));
    buffers
}

/// One block, if they are all alike and this rank has any.
pub(super) fn common_block(call: JobCall, [sent, received]: [u64; 2]) -> Option<TypeLayout> {
    if call.has(Role::SendCounts) || call.has(Role::RecvCounts) {
        return None;
    }
    for (side, blocks) in [(SENDING, sent), (RECEIVING, received)] {
        if blocks > 0 && !call.is_in_place(side.buffer) {
            let block = datatypes::amount(call, side.count_and_type, None, 1);
            return Some(block.unwrap_or_default());
        }
    }
    None
}

pub(super) struct Neighbourhood {
    pub(super) buffers: Vec<CallBuffer>,
    /// The members that it gets data from.
    pub(super) sources: Vec<u32>,
}

/// Each member has a block for each of its neighbours in the communicator's topology. If it
/// `gathers`, it sends them all the same one.
pub(super) fn of_neighbours(call: JobCall, own: u32, gathers: bool) -> Option<Neighbourhood> {
    let [inward, outward] = Mpi::get().neighbours(call.handle(Role::Comm)?, own)?;

    // Beyond the edge of a grid, a neighbour's rank is negative, and its block is left alone.
    let mut sent = Vec::new();
    for (index, rank) in (0..).zip(outward) {
        if rank < 0 {
            continue;
        }
        if gathers {
            sent.extend(SENDING.block(call, 0));
            break;
        }
        sent.extend(SENDING.block(call, index));
    }
    let mut sources = Vec::new();
    let mut received = Vec::new();
    for (index, rank) in (0..).zip(inward) {
        if rank >= 0
            && let Some(block) = RECEIVING.block(call, index)
        {
            sources.push(rank as u32);
            received.push(block);
        }
    }

    let mut buffers = Vec::new();
    buffers.extend(CallBuffer::of_parts(call, Role::Send, &sent));
    buffers.extend(CallBuffer::of_parts(call, Role::Recv, &received));
    Some(Neighbourhood { buffers, sources })
}
