//! What a trace says. Nothing here depends on a vendor.

use scabbard_footprint::ByteSet;
use serde::{Deserialize, Serialize};

use crate::{
    AllocationId, CheckedCode, Fault, FaultId, Hint, JobEvent, MemoryCheck, ModuleIdentity, NameId,
    QueueId, SignalId, SiteId, Stamp, ThreadId, WorkId,
};

/// Stands for all the unseen ways in which one process's host code may wait for another's.
pub const HOSTS_CHANNEL: u64 = 0;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// An instrumented translation unit was loaded.
    Module {
        source: String,
    },
    /// Follows its `Module`, for a metadata file to be checked against.
    Identity(ModuleIdentity),
    Name {
        id: NameId,
        text: String,
    },
    /// A place in the program, innermost frame first.
    Site {
        id: SiteId,
        frames: Vec<Frame>,
    },
    Allocate(Allocation),
    AllocatePart(Part),
    /// The allocation is a device's copy of the ordinary memory from this address on.
    Map {
        id: AllocationId,
        host_address: u64,
    },
    /// No later footprint names this allocation.
    Free {
        id: AllocationId,
    },
    StartThread {
        id: ThreadId,
    },
    CreateQueue(Queue),
    Enqueue(Work),
    /// What `from` has done or learnt so far comes before what `to` does next. A signal orders an
    /// actor into a [`SignalId`], and a wait orders it out again. For a queue, "so far" is all work
    /// enqueued so far.
    Order {
        from: Actor,
        to: Actor,
    },
    /// As `Order` from work, but it also covers what `from` touches until its next `Order`.
    OrderAhead {
        from: WorkId,
        to: SignalId,
    },
    /// As `Order` from work that has ended, but it covers all that work's strands too.
    OrderEnd {
        from: WorkId,
        to: SignalId,
    },
    /// Some of a running kernel's blocks become a *strand*: an actor of its own, which begins where
    /// the kernel does, and is over when that is. Strands of one kernel are never compared.
    Fork {
        id: WorkId,
        kernel: WorkId,
    },
    Stretch(Stretch),
    /// A stretch that has not ended. It counts only if its actor has no later stretch, of either
    /// kind.
    Provisional(Stretch),
    /// A thread has ended, work has completed, a queue is destroyed, or a signal is reset.
    Retire(Actor),
    /// Something that the run did not check. If `fatal`, the run cannot be called clean.
    Unchecked {
        what: String,
        site: Option<SiteId>,
        fatal: bool,
    },
    /// A call takes hold of its buffers.
    Call(Call),
    /// It lets go of them, and `by` knows that. With no one, communication has ended without it.
    Complete {
        id: WorkId,
        by: Option<Actor>,
    },
    Job(JobEvent),
    /// Other processes can reach the allocation from now on, and know it by `identity`. Only its
    /// owner's free ends it for them.
    Share {
        id: AllocationId,
        identity: u64,
        is_owner: bool,
    },
    /// Order between processes that share memory. `time` is in nanoseconds.
    Send {
        actor: Actor,
        channel: u64,
        time: u64,
    },
    /// It follows the channel's latest `Send`, or on [`HOSTS_CHANNEL`], all of them so far.
    Receive {
        actor: Actor,
        channel: u64,
        time: u64,
    },
    /// The recorder makes this check of all such code.
    Looked {
        check: MemoryCheck,
        code: CheckedCode,
    },
    Fault {
        id: FaultId,
        fault: Box<Fault>,
    },
    /// The threads of this launch are checked against each other.
    Watched {
        work: WorkId,
    },
    Incident {
        id: FaultId,
        incident: Box<crate::KernelIncident>,
    },
    /// How many instances a fault or an incident has had so far, with the first.
    FaultCount {
        id: FaultId,
        count: u64,
    },
    Label(Label),
    Hint(Hint),
    /// The user has had the run end here, so work may be unfinished.
    Stopped,
    /// Some of this kernel's blocks had ended, or passed many barriers, when the run was stopped.
    PartlyRun {
        work: WorkId,
    },
    /// The last event of a whole trace.
    End,
}

impl Event {
    /// Roughly the bytes of memory that it takes.
    pub fn weight(&self) -> usize {
        let footprints = match self {
            Self::Stretch(stretch) | Self::Provisional(stretch) => &stretch.footprints[..],
            Self::Call(call) => &call.footprints[..],
            _ => &[],
        };
        let mut weight = size_of::<Self>() + size_of_val(footprints);
        for footprint in footprints {
            for set in [&footprint.bytes, &footprint.unwritten] {
                weight += size_of_val(set.pieces()) + size_of::<u64>() * set.bitmap_words();
            }
        }
        weight
    }
}

/// The program's own words for what it does. They are shown in reports, and never bear on a verdict.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Label {
    /// The thread's stretches and work are in this range, until it is closed.
    OpenRange { thread: ThreadId, name: NameId },
    /// The thread's latest open range of this name.
    CloseRange { thread: ThreadId, name: NameId },
    /// For a thread or a queue.
    NameActor { actor: Actor, name: NameId },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Actor {
    Thread(ThreadId),
    Queue(QueueId),
    Work(WorkId),
    Signal(SignalId),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Frame {
    pub file: String,
    pub function: String,
    pub line: u32,
    pub column: u32,
    /// In a system, vendor or library header.
    pub library: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Allocation {
    pub id: AllocationId,
    pub kind: MemoryKind,
    pub address: u64,
    pub size: u64,
    /// A variable's name.
    pub name: Option<NameId>,
    pub site: Option<SiteId>,
}

/// A piece of an allocation, such as a pool hands out. A footprint that names it has offsets into
/// the whole.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub id: AllocationId,
    pub whole: AllocationId,
    pub offset: u64,
    pub size: u64,
    pub name: Option<NameId>,
    pub site: SiteId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemoryKind {
    Device,
    Managed,
    Pinned,
    /// This and the rest are only for the object of a [`Fault`].
    Constant,
    Shared,
    /// Of one thread of a kernel.
    Local,
    /// From `malloc` or `new` in device code.
    DeviceHeap,
    Host,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Queue {
    pub id: QueueId,
    pub device: u32,
    pub role: QueueRole,
    /// The prefix of the API's calls, such as `cuda`, for wording a fix.
    pub api: NameId,
    pub site: Option<SiteId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueueRole {
    Default,
    PerThread,
    Created,
    /// One chain of a graph's nodes.
    Graph,
    /// One chain of the commands of a queue that does not keep them in order.
    Unordered,
    /// One OpenMP target region, or one of its copies.
    Region,
    /// What a stream's kernels do before they wait for the kernel before them. Each piece of work
    /// here is a part of a launch on that stream.
    Early,
    /// A kernel's own stream. Its work follows no thread.
    Nested,
}

/// Work comes after all that its thread has done, and after its queue's earlier work.
#[derive(Clone, Debug, PartialEq)]
pub struct Work {
    pub id: WorkId,
    pub thread: ThreadId,
    pub queue: QueueId,
    pub kind: WorkKind,
    /// The kernel, or the API call.
    pub name: NameId,
    pub site: SiteId,
    pub issued: Stamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WorkKind {
    Kernel,
    /// A copy, a fill or the like, made by the API itself.
    Transfer,
    Callback,
    /// A kernel that was not instrumented. It has no footprints.
    PrebuiltKernel,
    /// Work of any kind that the user asked to leave out.
    LeftOut,
}

/// It comes after all that its actor has done, and is not ordered with any other call until it
/// completes.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub id: WorkId,
    pub actor: Actor,
    pub name: NameId,
    pub site: SiteId,
    pub issued: Stamp,
    pub footprints: Vec<Footprint>,
}

/// What a thread or a piece of work touched between two of its ordering events.
#[derive(Clone, Debug, PartialEq)]
pub struct Stretch {
    /// A thread, or work.
    pub actor: Actor,
    /// No access came later than this.
    pub ended: Stamp,
    pub footprints: Vec<Footprint>,
}

/// The bytes of one allocation that one site touched in one way.
#[derive(Clone, Debug, PartialEq)]
pub struct Footprint {
    pub site: SiteId,
    pub access: Access,
    pub allocation: AllocationId,
    /// No access came earlier than this.
    pub first_touch: Stamp,
    /// Offsets into the allocation.
    pub bytes: ByteSet,
    /// For a read or an update, the bytes loaded before anything had written them.
    /// For a write, the bytes that it copied from memory that nothing had written.
    pub unwritten: ByteSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Access {
    pub kind: AccessKind,
    pub atomic: Option<Scope>,
}

impl Access {
    pub const READ: Self = Self {
        kind: AccessKind::Read,
        atomic: None,
    };
    pub const WRITE: Self = Self {
        kind: AccessKind::Write,
        atomic: None,
    };
    pub const LEFT_OUT: Self = Self {
        kind: AccessKind::LeftOutWrite,
        atomic: None,
    };
    pub const FREE: Self = Self {
        kind: AccessKind::Free,
        atomic: None,
    };
    pub const UNSEEN: Self = Self {
        kind: AccessKind::Unseen,
        atomic: None,
    };

    pub fn reads(self) -> bool {
        matches!(self.kind, AccessKind::Read | AccessKind::Update)
    }

    pub fn writes(self) -> bool {
        self.kind != AccessKind::Read
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum AccessKind {
    Read,
    Write,
    /// An atomic read-modify-write.
    Update,
    /// A write by code that the user asked to leave out. It races with nothing, but no read of it
    /// is unmatched.
    LeftOutWrite,
    /// The end of the memory's life. It races as a write does.
    Free,
    /// Code that is not instrumented was given these bytes, and may have read or written any of
    /// them. Where a write would race, the run could not be checked.
    Unseen,
}

/// The threads with respect to which an access is atomic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Scope {
    Block,
    Device,
    /// A write that sets a flag after a device-scope fence. It is as [`Self::Device`], except that
    /// a volatile load may poll it even if it is an update.
    DeviceFlag,
    System,
    /// A volatile load, or a write that sets a flag after a system fence. It is as good as
    /// [`Self::System`], except that such a load races with an update that came after no fence.
    Flag,
}
