//! The collectives that have a count and an offset for each member, such as `MPI_Gatherv`.

use scabbard_api::spmd::{Kind, Pattern, Role};

use super::Communication;
use super::buffers::{BufferRoles, RECEIVED, SENT};
use crate::accesses::{INT_BYTES, POINTER_BYTES};
use crate::arithmetic::times;
use crate::handles::{Datatype, RankGroup};
use crate::history::{Exchange, Signature};
use crate::machine::Machine;
use crate::memory::Place;
use crate::pending::Use;
use crate::value::{Scalar, only};

/// The arrays that describe one buffer's blocks.
struct VectorRoles {
    counts: Role,
    offsets: Role,
    types: Role,
}

fn arrays_of(side: BufferRoles) -> VectorRoles {
    if side == SENT {
        VectorRoles {
            counts: Role::SendCounts,
            offsets: Role::SendOffsets,
            types: Role::SendTypes,
        }
    } else {
        VectorRoles {
            counts: Role::RecvCounts,
            offsets: Role::RecvOffsets,
            types: Role::RecvTypes,
        }
    }
}

impl Communication<'_> {
    /// A neighbourhood's blocks are by neighbour, and neighbours are not known.
    pub(super) fn has_a_count_for_each_member(&self) -> bool {
        let is_among_neighbours =
            matches!(self.row.kind, Kind::Collective(Pattern::Neighbours { .. }));
        !is_among_neighbours && (self.has(Role::SendCounts) || self.has(Role::RecvCounts))
    }

    /// In the large forms, counts and offsets are 64 bits wide.
    fn number_bytes(&self) -> u64 {
        if self.row.is_large {
            POINTER_BYTES
        } else {
            INT_BYTES
        }
    }
}

impl Machine<'_> {
    fn item(&self, array: Scalar, index: usize, bytes: u64, rank: usize) -> Scalar {
        let place = Place::new(array.as_pointer().plus(index as i64 * bytes as i64), bytes);
        self.state.memory.load(place, only(rank)).on(rank)
    }

    /// The type and count of the block for the member at `index`.
    fn block(
        &self,
        call: Communication,
        rank: usize,
        side: BufferRoles,
        index: usize,
    ) -> Option<(Datatype, Scalar)> {
        if call.number(side.pointer, rank) == Some(self.handles.abi.in_place()) {
            return None;
        }
        let roles = arrays_of(side);
        let Some(counts) = call.get(roles.counts, rank) else {
            return self.amount(call, rank, side);
        };
        let handle = match call.get(roles.types, rank) {
            Some(types) => self.item(types, index, self.handles.abi.handle_bytes(), rank),
            None => call.get(side.datatype, rank)?,
        };
        let datatype = self.handles.datatype(&call.row, Some(handle))?;
        Some((
            datatype,
            self.item(counts, index, call.number_bytes(), rank),
        ))
    }

    /// The blocks of one buffer whose places are known.
    fn blocks_in_use(
        &self,
        call: Communication,
        rank: usize,
        side: BufferRoles,
        members: usize,
    ) -> Vec<Use> {
        let roles = arrays_of(side);
        let (Some(start), Some(offsets)) =
            (call.get(side.pointer, rank), call.get(roles.offsets, rank))
        else {
            return Vec::new();
        };
        let mut uses = Vec::new();
        for index in 0..members {
            let Some((datatype, count)) = self.block(call, rank, side, index) else {
                continue;
            };
            let offset = self.item(offsets, index, call.number_bytes(), rank);
            // Offsets count whole types, whose extents are not known if they have gaps.
            let unit = if call.has(roles.types) {
                1
            } else if datatype.first_block.is_none() || offset.as_number() == Some(0) {
                datatype.size * datatype.count
            } else {
                continue;
            };
            if count.as_number().is_some() {
                let pointer = start.indexed(offset, unit, 0);
                uses.extend(self.bytes_at(pointer, datatype, count, rank, side == RECEIVED));
            }
        }
        uses
    }

    /// `sides` says whether the rank is certain to send, and to receive.
    pub(super) fn vector_uses(
        &self,
        call: Communication,
        rank: usize,
        group: &RankGroup,
        [sends, receives]: [bool; 2],
    ) -> Vec<Use> {
        if call.has(Role::Op) {
            return self
                .scattered_reduction_uses(call, rank, group)
                .unwrap_or_default();
        }
        let mut uses = Vec::new();
        for (side, is_used) in [(SENT, sends), (RECEIVED, receives)] {
            if is_used {
                uses.extend(self.blocks_in_use(call, rank, side, group.members.len()));
            }
        }
        uses
    }

    /// A reduce-scatter reads all the blocks, and writes the rank's own.
    fn scattered_reduction_uses(
        &self,
        call: Communication,
        rank: usize,
        group: &RankGroup,
    ) -> Option<Vec<Use>> {
        let counts = call.get(Role::SendCounts, rank)?;
        let datatype = self
            .handles
            .datatype(&call.row, call.get(Role::Type, rank))?;
        let mut total = Scalar::number(0);
        let mut own = Scalar::number(0);
        for (index, member) in group.members.iter().enumerate() {
            let count = self.item(counts, index, call.number_bytes(), rank);
            total = total.plus(count.as_number()?);
            if *member == rank {
                own = count;
            }
        }
        let read = self.bytes_at(call.get(Role::Send, rank)?, datatype, total, rank, false);
        let written = self.bytes_at(call.get(Role::Recv, rank)?, datatype, own, rank, true);
        Some(read.into_iter().chain(written).collect())
    }

    /// By rank of the world.
    pub(super) fn exchanges(
        &self,
        call: Communication,
        rank: usize,
        group: &RankGroup,
    ) -> Vec<Exchange> {
        if !group.is_exact || !call.has_a_count_for_each_member() || call.has(Role::Op) {
            return Vec::new();
        }
        let root = call
            .get(Role::Root, rank)
            .and_then(|root| group.member(root));
        let mut exchanges = vec![Exchange::default(); self.world.count_ones() as usize];
        for (index, member) in group.members.iter().enumerate() {
            let (sends, receives) = match call.row.kind {
                Kind::Collective(Pattern::Gather) => (root == Some(*member), root == Some(rank)),
                Kind::Collective(Pattern::Scatter) => (root == Some(rank), root == Some(*member)),
                _ => (true, true),
            };
            let signature = |side| {
                let (datatype, count) = self.block(call, rank, side, index)?;
                Some(Signature {
                    basic_type: datatype.basic?,
                    count: times(count, datatype.count),
                })
            };
            exchanges[*member] = Exchange {
                sent: signature(SENT).filter(|_| sends),
                received: signature(RECEIVED).filter(|_| receives),
            };
        }
        exchanges
    }
}
