//! What a finding says.

use std::sync::Arc;

use scabbard_trace::{Access, AllocationId, Frame, MemoryKind, QueueId, QueueRole, Stamp, ThreadId, WorkKind};

/// All conflicts between one pair of source lines, or all unmatched reads of one line.
#[derive(Clone, Debug)]
pub struct Finding {
    pub kind: FindingKind,
    /// Pairs of stretches in conflict; for an unmatched read, stretches.
    pub count: u64,
    /// The rest describes the first instance of this `kind`. A race's two accesses are in the order of their issue.
    pub participants: Vec<Participant>,
    /// `None` for ordinary host memory.
    pub memory: Option<Arc<Memory>>,
    /// The first byte concerned: an offset into `memory`, or an address in ordinary host memory.
    pub offset: u64,
}

/// In order of severity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FindingKind {
    UnmatchedRead,
    /// Unordered, though this run is known to have had the accesses in the order of their issue.
    MissingSync,
    DataRace,
}

#[derive(Clone, Debug)]
pub struct Participant {
    pub place: Arc<Place>,
    pub access: Access,
    pub who: Who,
}

#[derive(Clone, Debug)]
pub enum Who {
    Thread(ThreadId),
    Work { kind: WorkKind, name: Arc<str>, stream: Arc<Stream>, thread: ThreadId, issued_at: Arc<Place>, issued: Stamp },
}

impl Who {
    pub fn stream(&self) -> Option<&Stream> {
        match self {
            Self::Thread(_) => None,
            Self::Work { stream, .. } => Some(stream),
        }
    }
}

#[derive(Debug)]
pub struct Stream {
    pub id: QueueId,
    pub device: u32,
    pub role: QueueRole,
    pub api: Arc<str>,
    pub created_at: Option<Arc<Place>>,
}

#[derive(Debug)]
pub struct Memory {
    /// The allocation that it is, or is part of, and where in that it starts.
    pub(crate) whole: AllocationId,
    pub(crate) start: u64,
    pub kind: MemoryKind,
    pub size: u64,
    pub name: Option<Arc<str>>,
    pub allocated_at: Option<Arc<Place>>,
}

#[derive(Debug)]
pub struct Place {
    /// Innermost first, and never empty.
    frames: Vec<Frame>,
    reported: usize,
}

impl Place {
    pub(crate) fn new(mut frames: Vec<Frame>) -> Self {
        if frames.is_empty() {
            frames.push(Frame { file: "<unknown>".into(), ..Frame::default() });
        }
        Self { reported: frames.iter().position(|frame| !frame.library).unwrap_or(0), frames }
    }

    /// A kernel that is all library code is reported where the user's code launched it.
    pub(crate) fn reached_by(self: Arc<Self>, who: &Who) -> Arc<Self> {
        match who {
            Who::Work { issued_at, .. } if !self.is_the_users() && issued_at.is_the_users() => {
                let inner = self.frames.iter().filter(|frame| frame.library);
                Arc::new(Self::new(inner.chain(&issued_at.frames).cloned().collect()))
            }
            _ => self,
        }
    }

    fn is_the_users(&self) -> bool {
        !self.frame().library && self.frame().line != 0
    }

    /// The innermost frame in the user's own code.
    pub fn frame(&self) -> &Frame {
        &self.frames[self.reported]
    }

    pub fn inline_chain(&self) -> &[Frame] {
        &self.frames
    }

    pub(crate) fn line(&self) -> (&str, u32) {
        (&self.frame().file, self.frame().line)
    }
}
