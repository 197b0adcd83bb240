//! What a trace says for advice alone. None of it bears on a verdict.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Actor, AllocationId, CallSite, SignalId, SiteId, ThreadId};

/// If this is set, a run also records what advice on transfers and on kernels' barriers needs.
pub const ADVICE_VARIABLE: &str = "SCABBARD_ADVICE";

#[derive(Clone, Debug, PartialEq)]
pub enum Hint {
    /// From the first work on, all the host's accesses are recorded, even if nothing is pending.
    RecordsForAdvice,
    /// Some accesses are left out, as the user asked.
    Filtered,
    /// The order that the thread gains until its `WaitEnds` is this call's doing.
    WaitBegins {
        thread: ThreadId,
        call: CallSite,
        kind: WaitKind,
    },
    /// `microseconds` is how long it took. A wait that failed has none.
    WaitEnds {
        thread: ThreadId,
        microseconds: Option<u64>,
    },
    /// Without this, the program uses the error code of the wait at this site.
    ErrorCode { site: SiteId, fate: ErrorCodeFate },
    /// The actor does something whose outcome may depend on all that it has waited for.
    Guard { actor: Actor, kind: GuardKind },
    /// The program asks when this event was reached.
    Timed(SignalId),
    /// The work that the thread issues until its `TransferEnds` does this.
    TransferBegins(Box<TransferHint>),
    TransferEnds {
        thread: ThreadId,
        has_succeeded: bool,
    },
    /// A message has arrived.
    Received {
        call: CallSite,
        to: Span,
        /// Its bytes equal those of the last message that came there.
        is_unchanged: bool,
    },
    /// A verdict on each `__syncthreads` that one launch may have passed. The needless ones can all
    /// be removed at once.
    Barriers {
        needless: Vec<SiteId>,
        needed: Vec<SiteId>,
    },
    /// A launch may have passed barriers that are in no such list.
    UnlistedBarriers,
    /// Some ordinary memory may be a file's, or another process's too.
    MapsMemory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WaitKind {
    Device,
    Stream,
    Event,
    /// Of MPI or OpenSHMEM.
    Barrier,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ErrorCodeFate {
    Ignored,
    Unknown,
    /// The next call asks for the last error.
    AskedFor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GuardKind {
    /// It does input or output, or asks whether something has happened yet.
    Outside,
    /// It calls code that may use any of the host's memory without a record.
    Unseen,
    Clock,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TransferHint {
    pub thread: ThreadId,
    pub call: CallSite,
    pub to: Span,
    pub source: TransferSource,
    /// A side in ordinary memory holds what it did after its last transfer. True if there is no such
    /// side.
    pub is_unchanged: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransferSource {
    Copy(Span),
    /// The low `width` bytes of `value`, over and over.
    Fill {
        value: u32,
        width: u64,
    },
}

/// Neighbouring bytes, as offsets into a whole allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub allocation: AllocationId,
    pub start: u64,
    pub size: u64,
}

impl Span {
    /// Whether it is in ordinary host memory, where offsets are addresses.
    pub fn is_ordinary(self) -> bool {
        self.allocation == AllocationId::HOST
    }

    pub fn offsets(self) -> Range<u64> {
        self.start..self.start + self.size
    }
}
