//! Which bytes a communication call uses, and for how long.

use scabbard_api::spmd::{Role, Timing};
use scabbard_summary::Definition;

use super::Communication;
use crate::accesses::size_of;
use crate::arithmetic::times;
use crate::handles::Datatype;
use crate::machine::Machine;
use crate::memory::{Place, UNKNOWN_SIZE};
use crate::pending::{Owner, Use};
use crate::value::{Scalar, Value, only};

/// The arguments that describe one of a call's buffers.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct BufferRoles {
    pub(super) pointer: Role,
    count: Role,
    pub(super) datatype: Role,
}

pub(super) const SENT: BufferRoles = BufferRoles {
    pointer: Role::Send,
    count: Role::SendCount,
    datatype: Role::SendType,
};
pub(super) const RECEIVED: BufferRoles = BufferRoles {
    pointer: Role::Recv,
    count: Role::RecvCount,
    datatype: Role::RecvType,
};
/// What a compare-and-swap expects to find.
pub(super) const COMPARED: BufferRoles = BufferRoles {
    pointer: Role::Compare,
    ..SENT
};
/// The other rank's side of a one-sided call.
pub(super) const AT_THE_TARGET: BufferRoles = BufferRoles {
    pointer: Role::Remote,
    count: Role::TargetCount,
    datatype: Role::TargetType,
};

impl Communication<'_> {
    /// Whether the stride with this role may leave gaps between elements.
    pub(super) fn is_strided(&self, role: Role, rank: usize) -> bool {
        self.get(role, rank)
            .is_some_and(|stride| stride.as_number() != Some(1))
    }
}

impl Machine<'_> {
    /// The type, and how many of it. A call with no count takes one. `None` if it has a count for
    /// each rank.
    pub(super) fn amount(
        &self,
        call: Communication,
        rank: usize,
        side: BufferRoles,
    ) -> Option<(Datatype, Scalar)> {
        let counts = if side.count == Role::SendCount {
            Role::SendCounts
        } else {
            Role::RecvCounts
        };
        let is_a_reduce_scatter = call.has(Role::SendCounts) && call.has(Role::Op);
        if call.has(counts) || is_a_reduce_scatter {
            return None;
        }
        let datatype = self
            .handles
            .datatype(&call.row, call.get(side.datatype, rank))?;
        let count = call.get(side.count, rank).unwrap_or(Scalar::number(1));
        Some((datatype, count))
    }

    /// Of a type with gaps, only the first block is known to be used.
    pub(super) fn bytes_at(
        &self,
        pointer: Scalar,
        datatype: Datatype,
        count: Scalar,
        rank: usize,
        writes: bool,
    ) -> Option<Use> {
        let bytes = match datatype.first_block {
            Some(block) => Scalar::number((block * datatype.size) as i64),
            None => times(count, datatype.size * datatype.count),
        };
        let place = Place::new(pointer, size_of(bytes));
        let is_empty = place.size == 0 || count.as_number().is_some_and(|count| count <= 0);
        if place.start.object == 0 || is_empty {
            return None;
        }
        let is_whole = pointer.term == 0
            && pointer.number == 0
            && self.size_of_object(pointer.object, rank) == Some(bytes);
        Some(Use {
            place,
            writes,
            is_whole,
            site: self.site,
        })
    }

    /// Only as much of the buffer as is known to be used. A block is what the call's count says.
    pub(super) fn buffer(
        &self,
        call: Communication,
        rank: usize,
        side: BufferRoles,
        blocks: u64,
    ) -> Option<Use> {
        let (mut datatype, count) = self.amount(call, rank, side)?;
        let pointer = call.get(side.pointer, rank)?;
        let stride = if side == SENT {
            Role::SendStride
        } else {
            Role::RecvStride
        };
        if call.is_strided(stride, rank) {
            datatype.first_block = Some(1);
        }
        self.bytes_at(
            pointer,
            datatype,
            times(count, blocks),
            rank,
            side == RECEIVED,
        )
    }

    /// `sides` has each buffer's number of blocks.
    pub(super) fn buffers(
        &self,
        call: Communication,
        rank: usize,
        sides: &[(BufferRoles, u64)],
    ) -> Vec<Use> {
        sides
            .iter()
            .filter_map(|(side, blocks)| self.buffer(call, rank, *side, *blocks))
            .collect()
    }

    pub(crate) fn size_of_object(&self, object: u64, rank: usize) -> Option<Scalar> {
        match self.program.global(object).map(|global| global.definition) {
            Some(Definition::Variable { size, .. }) => Some(Scalar::number(*size as i64)),
            _ => self.sizes.get(&object).map(|size| size.on(rank)),
        }
    }

    /// Puts `data` in the buffer that receives, however much of it may be used.
    pub(super) fn deliver(&mut self, call: Communication, rank: usize, blocks: u64, data: &Value) {
        let size = match self.amount(call, rank, RECEIVED) {
            Some((datatype, count)) if datatype.first_block.is_none() => {
                size_of(times(count, blocks * datatype.size * datatype.count))
            }
            _ => UNKNOWN_SIZE,
        };
        if blocks > 0
            && let Some(to) = call.value(Role::Recv)
        {
            self.store_for(only(rank), to, size, data);
        }
    }

    /// Makes the call's uses of its buffers, and keeps them for as long as its timing says.
    pub(super) fn own(
        &mut self,
        call: Communication,
        rank: usize,
        uses: Vec<Use>,
        request: u64,
        mut owners: Vec<Owner>,
    ) {
        if call.row.timing == Timing::Persistent {
            self.handles
                .persistent
                .insert((request, rank), (call.name.into(), uses));
            return;
        }
        if call.row.timing == Timing::Stream {
            let stream = call.get(Role::Stream, rank).unwrap_or_default();
            self.enqueue(rank, call.name, stream, &uses);
            return;
        }
        for new in &uses {
            self.make_use(only(rank), *new, Some(call.name));
        }
        if let Some(out) = call.get(Role::Request, rank) {
            let place = Place::new(out, self.handles.abi.handle_bytes());
            self.handles.request_objects.insert(place.start.object);
            owners.insert(0, Owner::Request(request, place));
        }
        if call.row.timing != Timing::Blocking && self.follows_operations() {
            self.begin(rank, call.name, owners, &uses);
        }
    }
}
