//! Making and asking about communicators, groups and datatypes.

use rustc_hash::FxHashMap;
use scabbard_api::spmd::{Kind, Model, Role};

use super::Communication;
use crate::MOST_RANKS;
use crate::accesses::INT_BYTES;
use crate::handles::{Datatype, RankGroup};
use crate::machine::Machine;
use crate::value::{Scalar, Value, hash};

/// A datatype with this many elements, in a block or in all, is taken for unknown, so that sizes
/// cannot overflow.
const BLOCK_LIMIT: u64 = 1 << 24;
const ELEMENT_LIMIT: u64 = 1 << 32;

/// A group that has no handle yet.
#[derive(PartialEq, Eq, Hash)]
struct Membership {
    members: Vec<usize>,
    /// False if it may have more members, or another order.
    is_exact: bool,
}

impl Membership {
    fn of(group: &RankGroup) -> Self {
        Self {
            members: group.members.to_vec(),
            is_exact: group.is_exact,
        }
    }
}

/// The groups that one call has made, so that ranks with the same members get the same handle.
type MadeGroups = FxHashMap<Membership, u64>;

impl Machine<'_> {
    /// The ranks that the call is among, if they are known.
    pub(super) fn group_of(&self, call: Communication, rank: usize) -> Option<RankGroup> {
        if call.has(Role::Window) {
            let handle = call.get(Role::Window, rank)?;
            return self.handles.windows.get(&handle.object)?.group.clone();
        }
        if call.value(Role::LogStride).is_some() && !call.has(Role::Comm) {
            return self.active_set(call, rank);
        }
        match call.get(Role::Comm, rank) {
            Some(handle) => self.handles.group(call.row.model, handle, rank),
            None => Some(self.handles.world.clone()),
        }
    }

    /// Before teams, OpenSHMEM gave a set as its first member, its stride and its size.
    fn active_set(&self, call: Communication, rank: usize) -> Option<RankGroup> {
        let world = &self.handles.world;
        let count = call.number(Role::Members, rank)?;
        let mut members = Vec::new();
        for index in 0..count.min(MOST_RANKS.into()) {
            let first = call.number(Role::First, rank)?;
            let distance = index.checked_shl(call.number(Role::LogStride, rank)? as u32)?;
            members.push(world.member(Scalar::number(first + distance))?);
        }
        Some(RankGroup {
            members: members.into(),
            ..world.clone()
        })
    }

    pub(super) fn ask_of_communicator(&mut self, call: Communication) -> Value {
        let answer = Value::by_rank(self.state.ranks, |rank| self.rank_or_size(call, rank));
        let Some(out) = call.value(Role::Out) else {
            return answer;
        };
        self.store(out, INT_BYTES, &answer);
        Value::number(0)
    }

    fn rank_or_size(&self, call: Communication, rank: usize) -> Scalar {
        if let Some(group) = self.group_of(call, rank)
            && group.is_exact
        {
            if call.row.kind == Kind::Size {
                return Scalar::number(group.members.len() as i64);
            }
            if let Some(index) = group.members.iter().position(|member| *member == rank) {
                return Scalar::number(index as i64);
            }
        }
        // The members agree on an unknown size, and not on an unknown rank.
        let own = (call.row.kind == Kind::Rank).then_some(rank);
        let handle = call.get(Role::Comm, rank).unwrap_or_default();
        Scalar::unknown((handle, own), (handle.object, handle.likeness(), own))
    }

    /// The members of the communicator that the call makes for `rank`, if they are known.
    fn new_members(&self, call: Communication, rank: usize, is_whole: bool) -> Option<Membership> {
        let parent = self.group_of(call, rank)?;
        let are_all_here = parent.is_within(self.state.ranks);
        let are_numbers = |role, members: &[usize]| {
            members
                .iter()
                .all(|member| call.number(role, *member).is_some())
        };
        let mut new = Membership::of(&parent);
        if let Some(colour) = call.get(Role::Colour, rank) {
            if !are_all_here {
                return None;
            }
            new.is_exact &= are_numbers(Role::Colour, &new.members);
            let is_left_out = colour.as_number().is_some_and(|colour| colour < 0);
            new.members.retain(|member| {
                let theirs = call.get(Role::Colour, *member).map(Scalar::likeness);
                !is_left_out && theirs == Some(colour.likeness())
            });
        } else if let Some(group) = call.get(Role::Group, rank) {
            new = Membership::of(self.handles.groups.get(&group.object)?);
        } else if call.has(Role::First) {
            new.members.clear();
            for index in 0..call.number(Role::Members, rank)?.min(MOST_RANKS.into()) {
                let first = call.number(Role::First, rank)?;
                let distance = index.wrapping_mul(call.number(Role::Stride, rank)?);
                new.members
                    .push(parent.member(Scalar::number(first + distance))?);
            }
        } else {
            let may_have_fewer = call.has(Role::Members)
                && call.number(Role::Members, rank) != Some(new.members.len() as i64);
            if !is_whole || may_have_fewer {
                return None;
            }
        }
        if call.has(Role::Key) && are_all_here {
            new.is_exact &= are_numbers(Role::Key, &new.members);
            new.members
                .sort_by_key(|member| call.number(Role::Key, *member));
        }
        Some(new)
    }

    /// Returns the group's handle. `origin` tells it from other groups with the same members.
    fn register(&mut self, made: &mut MadeGroups, origin: u64, new: Membership) -> Scalar {
        if let Some(object) = made.get(&new) {
            return Scalar::address(*object);
        }
        let object = self.next_serial();
        let group = RankGroup {
            id: hash((origin, &new.members)),
            members: new.members[..].into(),
            is_exact: new.is_exact,
        };
        self.handles.groups.insert(object, group);
        made.insert(new, object);
        Scalar::address(object)
    }

    pub(super) fn make_communicator(&mut self, call: Communication, is_whole: bool, request: u64) {
        let mut made = MadeGroups::default();
        let serial = self.next_serial();
        let null = match call.row.model {
            Model::Mpi => self.handles.value_of(self.handles.abi.no_communicator()),
            Model::Nvshmem => Scalar::number(-1),
            Model::Shmem | Model::Nccl => Scalar::number(0),
        };
        let handle = Value::by_rank(self.state.ranks, |rank| {
            let parent = self.group_of(call, rank);
            if call.has(Role::Comm) {
                self.record_collective(call, rank, parent.as_ref(), None);
                self.add_collective_steps(call, rank, parent.as_ref(), Some(request));
            }
            // Ranks that make it at different lines must still get the same one.
            let are_all_here = parent.is_some_and(|parent| parent.is_within(self.state.ranks));
            let origin = if are_all_here { serial } else { 0 };
            match self.new_members(call, rank, is_whole) {
                Some(new) if new.members.contains(&rank) => self.register(&mut made, origin, new),
                Some(new) if new.is_exact => null,
                _ => Scalar::unknown(serial, 0),
            }
        });
        self.give_handle(call, Role::Out, &handle);
    }

    pub(super) fn make_group(&mut self, call: Communication) {
        let mut made = MadeGroups::default();
        let serial = self.next_serial();
        let handle = Value::by_rank(self.state.ranks, |rank| {
            let new = match call.row.kind {
                Kind::Subgroup { includes } => self.subgroup(call, rank, includes),
                _ => self.group_of(call, rank).as_ref().map(Membership::of),
            };
            match new {
                Some(new) => self.register(&mut made, serial, new),
                None => Scalar::unknown(serial, 0),
            }
        });
        self.give_handle(call, Role::Out, &handle);
    }

    /// The members that the call lists if it `includes` them, or else the rest.
    fn subgroup(&self, call: Communication, rank: usize, includes: bool) -> Option<Membership> {
        let whole = self
            .handles
            .groups
            .get(&call.get(Role::Group, rank)?.object)?;
        let list = call.get(Role::Indices, rank)?.as_pointer();
        let count = call.number(Role::Count, rank)?;
        if count > MOST_RANKS.into() {
            return None;
        }
        let mut listed = Vec::new();
        for index in 0..count {
            let entry = list.plus(index * INT_BYTES as i64).into();
            listed.push(whole.member(self.load(&entry, INT_BYTES).on(rank))?);
        }
        let mut new = Membership::of(whole);
        if includes {
            new.members = listed;
        } else {
            new.members.retain(|member| !listed.contains(member));
        }
        Some(new)
    }

    pub(super) fn make_type(&mut self, call: Communication) {
        let serial = self.next_serial();
        let handle = Value::by_rank(self.state.ranks, |rank| {
            let Some(datatype) = self.derived_type(call, rank) else {
                return Scalar::unknown(serial, 0);
            };
            let object = self.next_serial();
            self.handles.types.insert(object, datatype);
            Scalar::address(object)
        });
        self.give_handle(call, Role::Out, &handle);
    }

    fn derived_type(&self, call: Communication, rank: usize) -> Option<Datatype> {
        let old = self
            .handles
            .datatype(&call.row, call.get(Role::Type, rank))?;
        let blocks = u32::try_from(call.number(Role::Count, rank)?).ok()?;
        let block_length = match call.get(Role::Block, rank) {
            Some(length) => u32::try_from(length.as_number()?).ok()?,
            None => 1,
        };
        let block_elements = old.count.checked_mul(block_length.into())?;
        let count = block_elements.checked_mul(blocks.into())?;
        if block_elements >= BLOCK_LIMIT || count >= ELEMENT_LIMIT {
            return None;
        }
        let has_gaps =
            call.has(Role::Stride) && call.number(Role::Stride, rank) != Some(block_length.into());
        Some(Datatype {
            count,
            first_block: old.first_block.or(has_gaps.then_some(block_elements)),
            ..old
        })
    }
}
