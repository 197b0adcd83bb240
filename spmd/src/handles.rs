//! Communicators, groups, datatypes and windows. A handle that a call makes is the address of an
//! object of its own.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use scabbard_api::Memory;
use scabbard_api::spmd::{Kind, Model, MpiAbi, Predefined, SpmdCall, nccl_element_size};

use crate::abi::abi_of;
use crate::messages::Action;
use crate::pending::Use;
use crate::program::LinkedProgram;
use crate::value::{Ranks, Scalar, Value, each, hash, only};

/// A communicator, a team or a group.
#[derive(Clone)]
pub(crate) struct RankGroup {
    pub(crate) id: u64,
    pub(crate) members: Rc<[usize]>,
    /// False if it may have more members, or another order.
    pub(crate) is_exact: bool,
}

impl RankGroup {
    pub(crate) fn ranks(&self) -> Ranks {
        self.members
            .iter()
            .fold(0, |ranks, member| ranks | only(*member))
    }

    pub(crate) fn member(&self, index: Scalar) -> Option<usize> {
        if !self.is_exact {
            return None;
        }
        let index = usize::try_from(index.as_number()?).ok()?;
        self.members.get(index).copied()
    }

    pub(crate) fn is_within(&self, ranks: Ranks) -> bool {
        self.ranks() & !ranks == 0
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Datatype {
    /// `None` if it matches any.
    pub(crate) basic: Option<Scalar>,
    pub(crate) size: u64,
    pub(crate) count: u64,
    /// If it has gaps, the elements before the first.
    pub(crate) first_block: Option<u64>,
}

#[derive(Clone)]
pub(crate) struct KnownWindow {
    pub(crate) group: Option<RankGroup>,
    pub(crate) base: Value,
    pub(crate) unit: Value,
}

pub(crate) struct Handles<'a> {
    program: &'a LinkedProgram<'a>,
    pub(crate) abi: MpiAbi,
    pub(crate) world: RankGroup,
    pub(crate) thread_level: Option<i64>,
    /// With no `main`, a communicator that comes from outside is taken for the world.
    pub(crate) is_a_library: bool,
    pub(crate) has_synchronous_sends: bool,
    pub(crate) groups: FxHashMap<u64, RankGroup>,
    pub(crate) types: FxHashMap<u64, Datatype>,
    pub(crate) windows: FxHashMap<u64, KnownWindow>,
    /// What each start of a persistent request does, by its handle and rank.
    pub(crate) persistent: FxHashMap<(u64, usize), (Rc<str>, Vec<Use>)>,
    /// The same, for the pairing of messages.
    pub(crate) persistent_steps: FxHashMap<(u64, usize), Vec<Action>>,
    /// The program has messages, and all of them are seen.
    pub(crate) pairs_messages: bool,
    /// Some collective has a count for each rank.
    pub(crate) has_vector_collectives: bool,
    /// The objects that hold a test's flag, or a request that has been tested.
    pub(crate) answer_objects: FxHashSet<u64>,
    /// The objects into which calls have stored requests.
    pub(crate) request_objects: FxHashSet<u64>,
    /// The objects that a GPU API has allocated or registered.
    pub(crate) gpu_memory: FxHashMap<u64, Memory>,
    /// The streams and events that take no part in the order that the legacy default stream adds.
    pub(crate) apart_from_legacy: FxHashSet<u64>,
    /// What OpenMP's runtime keeps from one call to the next.
    pub(crate) wanted_threads: Option<i64>,
    pub(crate) chunk: [Value; 2],
    /// Every set of ranks that has made a collective call.
    pub(crate) collectives: std::collections::BTreeSet<Ranks>,
}

impl<'a> Handles<'a> {
    pub(crate) fn new(program: &'a LinkedProgram<'a>, world: Ranks) -> Self {
        Self {
            program,
            abi: abi_of(program),
            world: RankGroup {
                id: 0,
                members: each(world).collect(),
                is_exact: true,
            },
            thread_level: None,
            is_a_library: program.on_the_host("main").is_none(),
            has_synchronous_sends: program
                .globals()
                .any(|(_, global)| global.call.is_some_and(|call| call.is_synchronous)),
            groups: FxHashMap::default(),
            types: FxHashMap::default(),
            windows: FxHashMap::default(),
            persistent: FxHashMap::default(),
            persistent_steps: FxHashMap::default(),
            pairs_messages: program.calls(Kind::Message)
                && program.on_the_host("main").is_some()
                && !program.starts_threads(),
            has_vector_collectives: false,
            answer_objects: FxHashSet::default(),
            request_objects: FxHashSet::default(),
            gpu_memory: FxHashMap::default(),
            apart_from_legacy: FxHashSet::default(),
            wanted_threads: None,
            chunk: Default::default(),
            collectives: [world].into(),
        }
    }

    pub(crate) fn knows(&self, object: u64) -> bool {
        self.groups.contains_key(&object)
            || self.types.contains_key(&object)
            || self.windows.contains_key(&object)
    }

    fn predefined(&self, handle: Scalar) -> Option<Predefined<'a>> {
        if let Some(number) = handle.as_number() {
            return Some(Predefined::Number(number));
        }
        let variable = self.program.global(handle.object)?;
        Some(Predefined::Variable(variable.name))
    }

    pub(crate) fn is(&self, handle: Scalar, wanted: Predefined) -> bool {
        self.predefined(handle) == Some(wanted)
    }

    pub(crate) fn value_of(&self, handle: Predefined) -> Scalar {
        match handle {
            Predefined::Number(number) => Scalar::number(number),
            Predefined::Variable(name) => self
                .program
                .on_the_host(name)
                .map_or(Scalar::number(-1), Scalar::address),
        }
    }

    pub(crate) fn group(&self, model: Model, handle: Scalar, rank: usize) -> Option<RankGroup> {
        let is_made_here = handle.object != 0 && self.program.global(handle.object).is_none();
        let is_the_world = match model {
            Model::Mpi => self.is(handle, self.abi.world()),
            Model::Nvshmem => handle.as_number() == Some(0),
            // It is a variable of the library's.
            Model::Shmem => !is_made_here && handle.as_number().is_none_or(|number| number == 0),
            Model::Nccl => false,
        };
        if is_the_world || (self.is_a_library && handle.term != 0) {
            Some(self.world.clone())
        } else if model == Model::Mpi && self.is(handle, self.abi.own_communicator()) {
            Some(RankGroup {
                id: 1,
                members: [rank].into(),
                is_exact: true,
            })
        } else {
            self.groups.get(&handle.object).cloned()
        }
    }

    pub(crate) fn datatype(&self, call: &SpmdCall, handle: Option<Scalar>) -> Option<Datatype> {
        let basic = |basic, size| Datatype {
            basic,
            size,
            count: 1,
            first_block: None,
        };
        let Some(handle) = handle else {
            return call
                .element
                .map(|(name, size)| basic(Some(Scalar::number(hash(name) as i64)), size));
        };
        if call.model == Model::Nccl {
            return Some(basic(
                Some(handle),
                nccl_element_size(handle.as_number()? as u64)?,
            ));
        }
        if let Some(derived) = self.types.get(&handle.object) {
            return Some(*derived);
        }
        let size = self.predefined(handle)?.type_size()?;
        let is_raw = self
            .abi
            .raw_types()
            .into_iter()
            .any(|raw| self.is(handle, raw));
        Some(basic(if is_raw { None } else { Some(handle) }, size))
    }
}
