//! MPI, OpenSHMEM, NVSHMEM, NCCL and RCCL, in one small set of operations. The static analysis and
//! the runtime both read it.

mod abi;
mod basic_types;
pub mod fortran;
mod handles;
mod mpi;
mod nccl;
mod shmem;

pub use abi::{Combiner, MpiAbi, Predefined, Topology};
pub use basic_types::{Operator, TypeClass, halves_of_pair};
pub use handles::{HandleChange, HandleKind};
pub(crate) use mpi::interposed;
pub use nccl::element_size as nccl_element_size;
pub use shmem::KernelLauncher;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    Mpi,
    Shmem,
    Nvshmem,
    Nccl,
}

/// Who gives a collective its data, and who gets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    Barrier,
    Broadcast,
    Scatter,
    Gather,
    Reduce,
    AllGather,
    AllReduce,
    AllToAll,
    ReduceScatter,
    Scan,
    /// Among the neighbours in a topology. If it `gathers`, they are all sent the same block.
    Neighbours {
        gathers: bool,
    },
    /// Every member gives to every other, but its own arguments do not say which bytes.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Init,
    Finalize,
    Abort,
    /// These give their answer in `Out`, or else return it.
    Rank,
    Size,
    /// To `To`, from `From`, or both.
    Message,
    /// Finds a message, unless its `Flag` is clear. If it `takes` it, a later call with no `From`
    /// gets the data.
    Probe {
        takes: bool,
    },
    Collective(Pattern),
    /// Of `Request`, or of `Count` of them, or of those that `Index` or `Done` says. With a `Flag`,
    /// only if that is set.
    Complete,
    /// Finds out that requests are complete, as [`Self::Complete`] does, but leaves them to be
    /// waited for or freed.
    Inspect,
    /// Reads `Send` or writes `Recv`, with no other process taking part: packing, a local reduction
    /// or a file's I/O.
    Buffers,
    /// Sets up a message of `Partitions` parts, each of which is handed over by itself.
    Partitioned,
    /// Says that some of such a request's parts may be sent, or asks whether one has arrived.
    Partition,
    /// Opens a file, closes it, or is another collective call on it that has no buffer.
    OnFile,
    Start,
    FreeRequest,
    Cancel,
    /// With the members that a `Colour` or a `Group` picks, or all of them if `is_whole`.
    NewCommunicator {
        is_whole: bool,
    },
    FreeCommunicator,
    GroupOf,
    Subgroup {
        includes: bool,
    },
    /// `Count` blocks of `Block` elements, or one block of `Count`.
    NewType,
    FreeType,
    Allocate,
    /// Every process allocates the same, and can then reach the others'.
    AllocateSymmetric,
    NewWindow,
    FreeWindow,
    /// Adds memory to a dynamic window.
    Attach,
    /// One-sided. With an `Op` that does nothing, it only reads.
    Remote {
        reads: bool,
        writes: bool,
        is_atomic: bool,
    },
    /// Completes the window's or context's operations, to `To` or to all.
    Flush {
        is_local: bool,
    },
    /// A flush, and then a barrier.
    Fence,
    /// Puts before it are delivered before those after it.
    Order,
    Lock,
    Unlock,
    Post,
    BeginAccess,
    EndAccess,
    EndExposure,
    /// Waits for, or looks at, a flag that another process sets.
    Watch,
    /// Involves no other process and owns no memory.
    Local {
        varies: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    Blocking,
    Request,
    /// Each start of its request does it.
    Persistent,
    /// Until its window or context is flushed.
    Implicit,
    Stream,
}

macro_rules! roles {
    ($($role:ident)*) => {
        /// What an argument is for.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Role { $($role),* }

        impl Role {
            fn named(name: &str) -> Self {
                match name {
                    "_" => Self::Unused,
                    $(stringify!($role) => Self::$role,)*
                    _ => panic!("a row names the role `{name}`"),
                }
            }
        }
    };
}
roles!(
    Unused Send Recv Both Count SendCount RecvCount Type SendType RecvType SendCounts SendOffsets
    SendTypes RecvCounts RecvOffsets RecvTypes To From Tag RecvTag Comm Root Op Request Status Flag
    Index Indices Done Out Window Offset TargetCount TargetType Compare Base BaseOut Bytes Unit
    Exclusivity Group Colour Key Level Block Stride Remote Signal Context Stream First LogStride
    Members SendStride RecvStride Assertion RequestValue File Packed Position
    Partitions Last Matched Blocks Types Session Info
);

#[derive(Clone, Copy, Debug)]
pub struct SpmdCall {
    pub model: Model,
    pub kind: Kind,
    pub timing: Timing,
    /// The type that its name gives, and its size.
    pub element: Option<(&'static str, u64)>,
    /// Its counts have 64 bits.
    pub is_large: bool,
    /// A send that completes only once its receive has begun.
    pub is_synchronous: bool,
    /// A send that never waits for its receive.
    pub is_buffered: bool,
    /// A transfer to or from a file that all who opened it make together.
    pub is_collective_transfer: bool,
    /// What it does to the handle at `Out`.
    pub handle_change: Option<HandleChange>,
    roles: &'static [Role],
}

impl SpmdCall {
    fn new(model: Model, kind: Kind, timing: Timing, roles: &str) -> Self {
        let roles = roles
            .split_whitespace()
            .map(Role::named)
            .collect::<Vec<_>>()
            .leak();
        Self {
            model,
            kind,
            timing,
            element: None,
            is_large: model != Model::Mpi,
            is_synchronous: false,
            is_buffered: false,
            is_collective_transfer: false,
            handle_change: None,
            roles,
        }
    }

    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    /// A call that has no argument for one side uses the one for both.
    pub fn position(&self, role: Role) -> Option<usize> {
        use Role::*;
        let shared = match role {
            Send | Recv => Both,
            SendCount | RecvCount | TargetCount => Count,
            SendType | RecvType | TargetType => Type,
            RecvTag => Tag,
            _ => role,
        };
        [role, shared]
            .into_iter()
            .find_map(|wanted| self.roles.iter().position(|role| *role == wanted))
    }
}

impl Pattern {
    /// How many blocks a member sends and receives, where one block is what its count says.
    pub fn blocks(self, is_root: bool, members: u64) -> [u64; 2] {
        let if_root = |count| if is_root { count } else { 0 };
        match self {
            Self::Barrier | Self::Other => [0, 0],
            // The rest depends on who the neighbours are.
            Self::Neighbours { gathers } => [gathers.into(), 0],
            Self::Broadcast => [if_root(1), 1 - if_root(1)],
            Self::Scatter => [if_root(members), 1],
            Self::Gather => [1, if_root(members)],
            Self::Reduce => [1, if_root(1)],
            Self::AllGather => [1, members],
            Self::AllReduce | Self::Scan => [1, 1],
            Self::AllToAll => [members, members],
            Self::ReduceScatter => [members, 1],
        }
    }

    /// Whether no member can finish before all have begun.
    pub fn is_a_barrier(self) -> bool {
        matches!(
            self,
            Self::Barrier
                | Self::AllGather
                | Self::AllReduce
                | Self::AllToAll
                | Self::ReduceScatter
        )
    }
}

pub fn describe(name: &str) -> Option<SpmdCall> {
    mpi::describe(name)
        .or_else(|| shmem::describe(name))
        .or_else(|| nccl::describe(name))
}

pub fn is_of_nccl(name: &str) -> bool {
    name.strip_prefix("nccl")
        .is_some_and(|rest| rest.starts_with(char::is_uppercase))
}

pub fn is_of_a_known_family(name: &str) -> bool {
    is_of_nccl(name)
        || name == shmem::NVSHMEM_START
        || [
            "MPI_",
            "PMPI_",
            "MPIX_",
            "shmem_",
            "shmemx_",
            "nvshmem_",
            "nvshmemx_",
        ]
        .iter()
        .any(|prefix| name.starts_with(prefix))
}

/// Whether a program can do nothing with its library if this call fails.
pub fn starts_a_library(name: &str, call: SpmdCall) -> bool {
    call.kind == Kind::Init || name.starts_with("ncclCommInit") || name == "ncclGetUniqueId"
}

/// Of a call with no description: whether it may use memory after it has returned, or reach another
/// rank's. The arguments of any other tell what it can touch.
pub fn reaches_beyond_its_arguments(name: &str) -> bool {
    let words = if name.contains("shmem") {
        "put get atomic signal _nbi _on_stream _ptr"
    } else {
        "_enqueue"
    };
    let only_asks = [
        "get_config",
        "info_get",
        "get_uniqueid",
        "get_team",
        "get_version",
    ];
    words.split(' ').any(|word| name.contains(word))
        && !only_asks.iter().any(|word| name.contains(word))
}

fn find<Row: Copy>(rows: &[(&str, Row, &'static str)], name: &str) -> Option<(Row, &'static str)> {
    for (names, row, roles) in rows {
        if names.split(' ').any(|listed| listed == name) {
            return Some((*row, *roles));
        }
    }
    None
}
