//! What a process's trace says of the parallel job that it is a rank of.
//!
//! Groups, channels and spaces have the same number in every trace of a job.

use scabbard_footprint::ByteSet;
use serde::{Deserialize, Serialize};

use crate::{Actor, AllocationId, CallSite, NameId, ProgressEvent, SiteId, WorkId};

#[derive(Clone, Debug, PartialEq)]
pub enum JobEvent {
    Rank {
        rank: u32,
        size: u32,
    },
    /// One translation unit, for the static analysis. Only rank 0 has them.
    Summary(Vec<u8>),
    Collective {
        call: Collective,
        name: NameId,
        site: SiteId,
    },
    /// What `actor` knows now, whoever awaits this will.
    Post {
        actor: Actor,
        channel: u64,
        turn: Turn,
    },
    Await {
        actor: Actor,
        channel: u64,
        turn: Turn,
    },
    /// Other ranks can reach these bytes from now on. `ranks` of them have exposed the space
    /// together.
    Expose {
        space: u64,
        ranks: u32,
        exposure: Exposure,
    },
    Conceal {
        space: u64,
    },
    Remote {
        id: WorkId,
        actor: Actor,
        name: NameId,
        site: SiteId,
        access: RemoteAccess,
    },
    /// How remote accesses end, at their targets.
    Deliver {
        ids: Vec<WorkId>,
        actor: Actor,
        how: Delivery,
    },
    /// `actor` has read a flag, and so knows of the remote writes to it that began before `time`.
    Observe {
        actor: Actor,
        place: RemotePlace,
        time: u64,
    },
    Progress(ProgressEvent),
    Misuse(Box<Misuse>),
    /// The operator of the remote access that has just begun, if that is an accumulate.
    Operator {
        id: WorkId,
        name: NameId,
    },
    /// These addresses of ordinary memory are another rank's part of a space, which this one can
    /// load from and store to.
    Share {
        space: u64,
        rank: u32,
        start: u64,
        size: u64,
    },
    /// Ranks with the same id read their times from one clock. So do those with none.
    Clock {
        id: u64,
    },
    Meeting(Meeting),
    Use(ObjectUse),
}

/// A collective call that none of the ranks that have this event left before all had entered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Meeting {
    pub group: u64,
    pub number: u64,
    pub entered: u64,
    pub left: u64,
}

/// A call's use of something of MPI's that threads share. An exclusive one must be ordered with
/// every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ObjectUse {
    pub actor: Actor,
    pub call: CallSite,
    pub rule: ThreadRule,
    pub object: u64,
    pub is_exclusive: bool,
}

/// Why a call needs an object to itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadRule {
    /// The library takes one call at a time.
    Serialised,
    /// It ends the library.
    Ending,
    /// A group's collectives are matched by their order.
    Collectives,
    /// It frees a handle.
    Free,
    /// It receives the message that a probe has found.
    Probe,
}

/// A call that breaks its library's rules, as the runtime has judged and worded it.
#[derive(Clone, Debug, PartialEq)]
pub struct Misuse {
    pub kind: MisuseKind,
    /// It does no harm in practice.
    pub is_harmless: bool,
    pub title: String,
    /// The call comes first.
    pub labels: Vec<SiteLabel>,
    pub fix: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SiteLabel {
    pub site: SiteId,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MisuseKind {
    Forbidden,
    /// The two ends of a one-sided call describe different data.
    Mismatch,
    OutOfBounds,
    Threads,
    Leak,
}

/// Which posts on a channel an await is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Turn {
    /// All that have this number.
    Numbered(u64),
    /// The first post is for the first await, and so on, with each side sorted by this.
    InOrder(u64),
    /// All that have an earlier time, in nanoseconds. Only a lock or a flag leaves order to timing.
    At(u64),
    /// For an await among those in order: the post that the next of them is for.
    Next(u64),
}

/// What must be the same for all members of a group, or is not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Collective {
    pub group: u64,
    pub members: u32,
    pub stage: Stage,
    pub root: Option<u32>,
    pub operator: Option<u64>,
    pub element: Option<u64>,
    pub bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// Not a call on the group, but the rank's becoming a member.
    Joining,
    Blocking,
    NonBlocking,
    /// The rank will make no more.
    Ending,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exposure {
    pub allocation: AllocationId,
    /// As offsets into the allocation: displacement zero, and the bytes.
    pub base: u64,
    pub start: u64,
    pub size: u64,
    /// What a displacement counts.
    pub unit: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemotePlace {
    pub rank: u32,
    pub space: u64,
    pub displacement: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RemoteAccess {
    pub place: RemotePlace,
    /// Counted from `lead` bytes before the place.
    pub bytes: ByteSet,
    pub lead: u64,
    pub writes: bool,
    pub atomic: Option<Element>,
    /// A fence orders only the accesses of one context.
    pub context: u64,
    pub time: u64,
    /// An access that is delivered before this one.
    pub follows: Option<WorkId>,
    /// It races with nothing, but may still be a flag.
    pub is_left_out: bool,
}

/// Two atomic accesses need the same type, at the same boundaries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Element {
    pub ty: u64,
    pub size: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// They are complete.
    Now,
    /// They will be, before the context's later writes and atomics to the same rank.
    Fenced,
    /// They will be, when this numbered turn has been awaited.
    With { channel: u64, number: u64 },
}
