//! What a kernel on the CPU device tells the detector of races inside kernels.
//!
//! Each kernel that writes memory has a *twin*: a second version, which calls the detector at its
//! accesses. A launch runs the twin unless it is proved to have no race.

use std::sync::atomic::AtomicU32;

use crate::Frame;
use crate::check::{Direction, Label};
use crate::cpu::{Frames, KernelEntry};

/// If this is set, the CPU device names each launch that is not proved to have no race.
pub const LIST_WATCHED_VARIABLE: &str = "SCABBARD_LIST_WATCHED";

#[repr(C)]
pub struct Twin {
    pub entry: KernelEntry,
    pub frames: Option<&'static Frames>,
    /// The address of what a proof starts from. Zero if there can be none.
    pub blueprint: usize,
    /// It numbers its accesses from zero, and has a flag for each.
    pub access_count: u32,
    /// If not zero, threads may be ordered by more than the barriers of their block and warp.
    pub has_handoffs: u32,
    /// If not zero, it may start work that those barriers do not order.
    pub has_async_work: u32,
    /// The address of a [`BlockBarrier`] for each `__syncthreads`, in its blueprint's order.
    pub barriers: usize,
    pub barrier_count: u32,
    /// If not zero, it calls code whose barriers are not among those.
    pub calls_other_code: u32,
}

#[repr(C)]
pub struct BlockBarrier {
    pub frame: *const Frame,
    /// If not zero, it only orders accesses that the blueprint has.
    pub can_be_judged: u32,
}

/// What the CPU device tells the tracing layer of the barriers of one launch.
#[repr(C)]
pub struct BarrierVerdict {
    pub frame: *const Frame,
    pub is_needless: bool,
}

/// Two accesses that are both stronger than plain do not race, if each reaches the other's thread.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strength {
    Plain,
    Volatile,
    /// A volatile load whose value is only a signal, such as a flag that is waited for.
    PolledVolatile,
    BlockAtomic,
    /// Within one launch, system scope is the same.
    DeviceAtomic,
}

/// The threads that an atomic operation or a fence is for.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Block,
    Device,
}

impl Strength {
    /// `None` for a plain access.
    #[inline]
    pub fn reach(self) -> Option<Reach> {
        match self {
            Self::Plain => None,
            Self::BlockAtomic => Some(Reach::Block),
            Self::Volatile | Self::PolledVolatile | Self::DeviceAtomic => Some(Reach::Device),
        }
    }

    #[inline]
    pub fn is_volatile(self) -> bool {
        matches!(self, Self::Volatile | Self::PolledVolatile)
    }
}

/// The order that an atomic operation or a fence asks for.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryOrder {
    Relaxed,
    Acquire,
    Release,
    Both,
}

impl MemoryOrder {
    pub fn acquires(self) -> bool {
        matches!(self, Self::Acquire | Self::Both)
    }

    pub fn releases(self) -> bool {
        matches!(self, Self::Release | Self::Both)
    }
}

/// All that is constant about a watched access.
#[repr(C)]
pub struct WatchedSite {
    pub frame: *const Frame,
    /// Of the variable that it is to, if the compiler can see which.
    pub label: Option<&'static Label>,
    /// That variable's. Zero for dynamic shared memory.
    pub variable_bytes: u64,
    /// Zero until the CPU device numbers it.
    pub id: AtomicU32,
    pub direction: Direction,
    pub strength: Strength,
    pub order: MemoryOrder,
    /// Not zero if its own line is in a library's header.
    pub is_in_a_library: u32,
    /// Not zero for an atomic update whose result is tested for some value, as a ticket is.
    pub takes_a_ticket: u32,
}

/// What can go wrong between the threads of one launch. The harmless ones come first.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Hazard {
    /// Two writes that nothing orders have stored the same value.
    SameValue,
    /// Only a shuffle or a vote comes between two lanes' accesses.
    PartedByAShuffle,
    /// The data is passed with a fence and a flag, but the model asks for one more fence.
    HalfFenced,
    /// Lanes of an AMD wavefront rely on moving in step, where that is known to work.
    LanesInStep,
    /// No proxy fence comes between a finished `cp.async` and the bulk copy or `wgmma` that uses its
    /// bytes.
    NoProxyFenceAfterACopy,
    /// The same after an ordinary write. This is the first that does harm.
    NoProxyFence,
    /// Lanes of one warp pass data with no barrier between.
    UnsyncedLanes,
    Race,
    /// A race with asynchronous work that has not been waited for.
    UnfinishedWork,
    /// A block's threads wait at different barriers.
    DifferentBarriers,
    /// A warp operation's mask names a lane that is waiting for something else.
    AbsentLane,
    /// A warp operation's mask leaves out a lane that calls it.
    CallerNotInMask,
    /// A barrier waits for more threads than can ever come.
    EndlessBarrier,
    /// Another block's shared memory is used when that block may have ended.
    EndedBlock,
    /// An instruction is given an address outside the shared memory of its block and cluster.
    OutsideSharedMemory,
    /// An instruction is given an address or a size that lacks the alignment that it needs.
    MisalignedOperand,
    /// An `mbarrier` gets more arrivals than its phase waits for, or has not been initialised.
    SurplusArrival,
    /// All the threads that are left wait for phases that nothing can end.
    EndlessPhase,
}

/// One thread's part in a hazard.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Party {
    pub frame: *const Frame,
    /// `None` at a barrier or a warp operation.
    pub site: Option<&'static WatchedSite>,
    pub block: [u32; 3],
    pub thread: [u32; 3],
}

/// What the CPU device tells the tracing layer of one hazard at one pair of lines.
#[repr(C)]
pub struct Incident {
    pub hazard: Hazard,
    /// The one that came upon it.
    pub party: Party,
    /// The same again if there is no other.
    pub other: Party,
    /// These four are of the first one's access.
    pub address: u64,
    pub size: u64,
    /// Of its variable, or else of the block's shared memory if it is in that. Otherwise zeros.
    pub variable_start: u64,
    pub variable_bytes: u64,
    /// The instances since it was last told.
    pub count: u64,
}

/// The builtins call functions with this prefix for what the CPU device does on a thread's behalf:
/// asynchronous work, barriers with phases, and accesses of a whole warp or to another block. A
/// proof knows none of these. The first argument of each is the call's [`Frame`].
pub const UNIT_PREFIX: &str = "__scabbard_cpu_unit_";

/// Whether that function can order one warp's threads after another's.
pub fn is_a_handoff_unit(name: &str) -> bool {
    let kinds = ["mbarrier", "cluster", "warpgroup"];
    name.strip_prefix(UNIT_PREFIX)
        .is_some_and(|rest| kinds.iter().any(|kind| rest.starts_with(kind)))
}
