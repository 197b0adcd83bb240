//! What the interpreter sees at each call and access, gathered over all the times that it comes
//! there.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use scabbard_api::spmd::{Kind, Model, Role, SpmdCall, Timing};
use scabbard_summary::BlockId;

use crate::accesses::POINTER_BYTES;
use crate::machine::Machine;
use crate::pending::Use;
use crate::program::UserSite;
use crate::value::{Scalar, Value, hash, is_a_known_object};

#[derive(Default)]
pub(crate) struct Observations {
    /// These two are by their functions' ids.
    pub(super) reached_blocks: FxHashSet<(u64, BlockId)>,
    /// The heads of the loops that had more rounds than are followed one by one.
    pub(super) long_loops: FxHashSet<(u64, BlockId)>,
    /// By site and name, since all the calls in a macro have one site.
    pub(super) calls: FxHashMap<(UserSite, String), ObservedCall>,
    pub(super) accesses: FxHashMap<UserSite, ObservedAccess>,
    /// A store through an unknown pointer may have changed a pointer that seems to be known.
    pub(super) may_have_missed_a_pointer: bool,
    /// The blocking calls that have had each object for a buffer, and whether they write it.
    buffers: FxHashMap<u64, BTreeSet<(UserSite, bool)>>,
}

/// Each flag is set if it was so on any rank, at any time.
#[derive(Default)]
pub(super) struct ObservedCall {
    /// Hashes of an argument's values, in order. If two calls always run together and have the same
    /// hash, they were given the same each time.
    pub(super) communicators: u64,
    /// Of the buffer that receives, with its count, type and root.
    pub(super) results: u64,
    pub(super) is_in_a_parallel_region: bool,
    /// Some members of its communicator may be at another call in the source.
    pub(super) may_be_apart: bool,
    pub(super) may_move_nothing: bool,
    pub(super) has_a_wildcard: bool,
    /// The memory that it uses is not all known.
    pub(super) has_unknown_buffers: bool,
    pub(super) may_be_in_place: bool,
}

#[derive(Default)]
pub(super) struct ObservedAccess {
    pub(super) is_to_unknown_memory: bool,
    /// The calls that it could race with, if they did not block.
    pub(super) rivals: BTreeSet<UserSite>,
}

/// One rank's arguments.
struct Arguments<'a> {
    row: SpmdCall,
    values: &'a [Value],
    rank: usize,
}

impl Arguments<'_> {
    fn get(&self, role: Role) -> Option<Scalar> {
        Some(self.values.get(self.row.position(role)?)?.on(self.rank))
    }

    fn number(&self, role: Role) -> Option<i64> {
        self.get(role)?.as_number()
    }
}

impl Observations {
    /// Each job numbers its objects anew.
    pub(super) fn forget_objects(&mut self) {
        self.buffers.clear();
    }

    fn add_buffers(&mut self, site: UserSite, arguments: &Arguments, seen: &mut ObservedCall) {
        let roles = [
            (Role::Send, false),
            (Role::Recv, true),
            (Role::Status, true),
        ];
        for (role, writes) in roles {
            // A number is null, or a constant such as `MPI_STATUS_IGNORE`.
            let Some(pointer) = arguments.get(role).filter(|it| it.as_number().is_none()) else {
                continue;
            };
            if is_a_known_object(pointer.object) {
                let calls = self.buffers.entry(pointer.object).or_default();
                calls.insert((site, writes));
            } else {
                seen.has_unknown_buffers = true;
            }
        }
    }
}

impl Machine<'_> {
    pub(crate) fn observe_block(&mut self, block: BlockId) {
        if let Some(observations) = &mut self.observations
            && let Some(function) = self.stack.last()
        {
            observations.reached_blocks.insert((*function, block));
        }
    }

    pub(crate) fn observe_a_long_loop(&mut self, head: BlockId) {
        if let Some(observations) = &mut self.observations
            && let Some(function) = self.stack.last()
        {
            observations.long_loops.insert((*function, head));
        }
    }

    /// For the program's own accesses. Only those that follow a call matter to it, and by then its
    /// buffers are known.
    pub(crate) fn observe_access(&mut self, access: Use) {
        let Some(observations) = &mut self.observations else {
            return;
        };
        let object = access.place.start.object;
        if !is_a_known_object(object) {
            let seen = observations.accesses.entry(access.site).or_default();
            seen.is_to_unknown_memory = true;
            observations.may_have_missed_a_pointer |=
                access.writes && access.place.size >= POINTER_BYTES && self.kernel.is_none();
        } else if let Some(calls) = observations.buffers.get(&object) {
            let seen = observations.accesses.entry(access.site).or_default();
            for (call, call_writes) in calls {
                if access.writes || *call_writes {
                    seen.rivals.insert(*call);
                }
            }
        }
    }

    pub(crate) fn observe_call(&mut self, name: &str, row: SpmdCall, values: &[Value]) {
        if row.model != Model::Mpi {
            return;
        }
        let Some(mut observations) = self.observations.take() else {
            return;
        };
        let key = (self.site, name.to_owned());
        let mut seen = observations.calls.remove(&key).unwrap_or_default();
        seen.is_in_a_parallel_region |= self.team.is_some();
        for rank in self.running() {
            let arguments = Arguments { row, values, rank };
            self.observe_peers(&arguments, &mut seen);
            self.observe_data(&arguments, &mut seen);
            let has_buffers = matches!(row.kind, Kind::Message | Kind::Collective(_));
            if has_buffers && row.timing == Timing::Blocking {
                observations.add_buffers(self.site, &arguments, &mut seen);
            }
        }
        observations.calls.insert(key, seen);
        self.observations = Some(observations);
    }

    fn observe_peers(&self, arguments: &Arguments, seen: &mut ObservedCall) {
        let rank = arguments.rank;
        let handle = arguments.get(Role::Comm);
        seen.communicators = hash((seen.communicators, rank, handle));

        let group = handle.and_then(|handle| self.handles.group(Model::Mpi, handle, rank));
        let are_all_here = group.is_some_and(|it| it.is_exact && it.is_within(self.state.ranks));
        seen.may_be_apart |= !are_all_here || self.state.parting().is_some();

        if arguments.row.has(Role::From) {
            let no_process = self.handles.abi.no_process();
            let source = arguments.number(Role::From);
            let tag = arguments.number(Role::RecvTag);
            seen.has_a_wildcard |= source.is_some_and(|source| source < 0 && source != no_process);
            seen.has_a_wildcard |= tag.is_some_and(|tag| tag < 0);
        }
    }

    fn observe_data(&self, arguments: &Arguments, seen: &mut ObservedCall) {
        let result = [Role::Recv, Role::RecvCount, Role::RecvType, Role::Root];
        let result = result.map(|role| arguments.get(role));
        seen.results = hash((seen.results, arguments.rank, result));

        let datatype_at = |role| self.handles.datatype(&arguments.row, arguments.get(role));
        let has_elements = datatype_at(Role::RecvType).is_some_and(|it| it.size * it.count > 0);
        let count = arguments.number(Role::RecvCount);
        seen.may_move_nothing |= !has_elements || count.is_none_or(|count| count <= 0);

        let sent = arguments.get(Role::Send);
        let received = arguments.get(Role::Recv);
        if let Some(sent) = sent
            && let Some(received) = received
        {
            seen.may_be_in_place |= sent.object == 0 || sent.object == received.object;
        }
        // A type that is not known may reach any memory, and so may the program's own operator.
        let sends_a_buffer = sent.is_some_and(|pointer| pointer.as_number().is_none());
        seen.has_unknown_buffers |= datatype_at(Role::RecvType).is_none()
            || (sends_a_buffer && datatype_at(Role::SendType).is_none())
            || arguments.get(Role::Op).is_some_and(|it| it.term != 0);
    }
}
