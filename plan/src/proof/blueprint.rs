//! What the compiler writes down about a kernel, for proofs about its launches.

use serde::{Deserialize, Serialize};

use crate::format::{Node, NodeId};

/// Variables get made-up addresses, which lie above all real ones. Those in shared memory come last.
pub(super) const GLOBAL_VARIABLES: u64 = 1 << 60;
pub(super) const SHARED_VARIABLES: u64 = 2 << 60;
pub(super) const END_OF_MEMORY: u64 = 3 << 60;
pub(super) const ROOM_FOR_A_VARIABLE: u64 = 1 << 36;

/// Each variable of a kernel must have a `number` of its own.
pub fn made_up_address(number: u32, is_shared: bool) -> u64 {
    let start = if is_shared {
        SHARED_VARIABLES
    } else {
        GLOBAL_VARIABLES
    };
    let offset = (u64::from(number) + 1) * ROOM_FOR_A_VARIABLE;
    debug_assert!(offset < SHARED_VARIABLES - GLOBAL_VARIABLES);
    start + offset
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Blueprint {
    /// Each refers only to earlier ones.
    pub nodes: Vec<Node>,
    pub inputs: Vec<Input>,
    /// The inputs that accesses' pointers come from.
    pub pointers: Vec<Input>,
    pub kinds: Vec<AccessKind>,
    /// For each access, an index into `kinds`.
    pub accesses: Vec<u32>,
    pub actions: Vec<Action>,
}

/// Something that a launch gives.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Input {
    /// At most eight bytes of one.
    Argument {
        number: u32,
        offset: u32,
        size: u8,
    },
    /// The same, of a variable in constant memory.
    Constant {
        name: String,
        offset: u32,
        size: u8,
    },
    /// That of a device variable. Only a plan has these.
    Address {
        name: String,
    },
    WarpSize,
    DynamicSharedBytes,
}

/// All that is known of an access, whatever its address.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AccessKind {
    pub writes: bool,
    pub atomic: Option<Atomic>,
    /// It stays inside one of these.
    pub objects: Vec<Object>,
    /// Which barrier may be the latest that its thread has passed. `None` is the kernel's start.
    pub follows: Vec<Option<BarrierNumber>>,
}

/// It is aligned to its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Atomic {
    pub size: u64,
    pub is_for_its_block_only: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Object {
    /// Whatever this one of [`Blueprint::pointers`] points into.
    PointedTo(u32),
    /// With its [`made_up_address`].
    Variable(u64),
    AllGlobalMemory,
    AllSharedMemory,
}

/// The copies of a barrier in an unrolled loop have the same one.
pub type BarrierNumber = u32;

/// A guard says whether an action is taken, in one round of the loop around it or else in the
/// kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    Accesses {
        guard: NodeId,
        accesses: Vec<PlacedAccess>,
    },
    Barrier {
        guard: NodeId,
        number: BarrierNumber,
    },
    Loop(Repetition),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PlacedAccess {
    /// An index into [`Blueprint::accesses`].
    pub number: u32,
    pub address: NodeId,
    pub size: NodeId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Repetition {
    /// That of its counter. `None` if it is nested too deeply to have one.
    pub dimension: Option<u8>,
    /// Whether it has a first round.
    pub guard: NodeId,
    /// Whether another round follows this one.
    pub repeats: NodeId,
    pub carried: Vec<CarriedVariable>,
    pub actions: Vec<Action>,
}

/// One that does not move by a fixed step, such as a stride that is halved.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CarriedVariable {
    pub number: u8,
    pub first: NodeId,
    /// As at the end of the round before.
    pub next: NodeId,
}

pub(super) fn has_barriers(actions: &[Action]) -> bool {
    actions.iter().any(|action| match action {
        Action::Accesses { .. } => false,
        Action::Barrier { .. } => true,
        Action::Loop(inner) => has_barriers(&inner.actions),
    })
}

impl Blueprint {
    /// Whether it can matter to a race that two threads are in one block.
    pub(super) fn tells_blocks_apart(&self) -> bool {
        let is_shared = |object: &Object| match *object {
            Object::Variable(address) => address >= SHARED_VARIABLES,
            other => other == Object::AllSharedMemory,
        };
        let is_for_a_block = |kind: &AccessKind| {
            kind.atomic.is_some_and(|it| it.is_for_its_block_only)
                || kind.objects.iter().any(is_shared)
        };
        has_barriers(&self.actions) || self.kinds.iter().any(is_for_a_block)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("a blueprint is plain data")
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}
