//! One footprint in its context, and the rules for a pair of them.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use rayon::prelude::*;
use scabbard_findings::{NamedMemory, Occasion, Participant, SourcePlace, Who};
use scabbard_footprint::ByteSet;
use scabbard_trace::{Access, AccessKind, AllocationId, QueueId, Scope, Stamp, WorkKind};

use crate::clock::{ClockPoint, Moment};
use crate::lines::LineId;
use crate::repeats::Repeats;

/// In pieces and words of bitmaps. Fewer are compared sooner than another core would wake.
const WORK_TO_SHARE: usize = 100_000;

/// What the footprints of one stretch share.
pub(crate) struct TouchOrigin {
    pub(crate) serial: u64,
    pub(crate) who: Who,
    pub(crate) moment: Moment,
    /// Where its thread was when it issued the work, or made the call or the accesses.
    pub(crate) issue: ClockPoint,
    pub(crate) ended: Stamp,
    /// Only for a strand's stretch.
    pub(crate) end_of_kernel: Option<ClockPoint>,
    /// What the stretch read depends on timing, so the state that its copies carried means nothing.
    pub(crate) read_in_a_race: Cell<bool>,
    /// The unwritten bytes that its copies left behind.
    pub(crate) carried: Vec<(AllocationId, ByteSet)>,
    /// The lines whose unmatched reads are counted already.
    pub(crate) counted: RefCell<Vec<LineId>>,
    pub(crate) repeats: RefCell<Repeats>,
}

impl TouchOrigin {
    pub(crate) fn new(
        serial: u64,
        who: Who,
        moment: Moment,
        issue: ClockPoint,
        ended: Stamp,
    ) -> Self {
        Self {
            serial,
            who,
            moment,
            issue,
            ended,
            end_of_kernel: None,
            read_in_a_race: Cell::new(false),
            carried: Vec::new(),
            counted: RefCell::default(),
            repeats: RefCell::default(),
        }
    }
}

/// The bytes of one allocation that one site touched in one way during one stretch.
pub(crate) struct TracedTouch {
    pub(crate) origin: Rc<TouchOrigin>,
    pub(crate) place: Arc<SourcePlace>,
    pub(crate) line: LineId,
    pub(crate) access: Access,
    pub(crate) allocation: AllocationId,
    pub(crate) memory: Option<Arc<NamedMemory>>,
    pub(crate) first_touch: Stamp,
    pub(crate) bytes: ByteSet,
    /// Bytes read before any write, less those that an unordered write has been found for.
    pub(crate) unmatched: ByteSet,
}

impl TracedTouch {
    /// Whether this, which has just arrived, comes before `old`. A kernel's footprints may arrive
    /// late, but nothing that is recorded already can come after a call that has only just begun.
    pub(crate) fn is_known_to(&self, old: &Self) -> bool {
        let is_a_call = matches!(self.origin.who, Who::Call { .. });
        let clock = &old.origin.moment.clock;
        // That clock may be older than the strand's slot.
        let end_of_kernel = self.origin.end_of_kernel;
        let knows_the_kernel = end_of_kernel.is_some_and(|end| end.is_known_to(clock));
        !is_a_call && (self.origin.moment.precedes(clock) || knows_the_kernel)
    }

    pub(crate) fn queue(&self) -> Option<QueueId> {
        self.origin.who.stream().map(|stream| stream.id)
    }

    pub(crate) fn is_on_a_host_thread(&self) -> bool {
        matches!(self.origin.who, Who::Thread(_))
    }

    fn is_host_code(&self) -> bool {
        matches!(
            self.origin.who,
            Who::Thread(_)
                | Who::Work {
                    kind: WorkKind::Callback,
                    ..
                }
        )
    }

    pub(crate) fn is_a_pageable_transfer(&self) -> bool {
        self.memory.is_none()
            && matches!(
                self.origin.who,
                Who::Work {
                    kind: WorkKind::Transfer,
                    ..
                }
            )
    }

    /// The first byte on which two unordered touches race, given that one of them writes.
    pub(crate) fn races_with(&self, other: &Self) -> Option<u64> {
        if self.may_race_with(other) {
            self.bytes.first_common(&other.bytes)
        } else {
            None
        }
    }

    /// The same for many, which are shared among the cores if they are large.
    pub(crate) fn races_with_each<'a>(
        &self,
        others: impl Iterator<Item = &'a Self>,
    ) -> Vec<Option<u64>> {
        let mut sets = Vec::new();
        for other in others {
            sets.push(self.may_race_with(other).then_some(&other.bytes));
        }
        let bytes = &self.bytes;
        let first_common = |other: Option<&ByteSet>| bytes.first_common(other?);
        let work = sets.len() * (bytes.pieces().len() + bytes.bitmap_words());
        if work >= WORK_TO_SHARE {
            sets.into_par_iter().map(first_common).collect()
        } else {
            sets.into_iter().map(first_common).collect()
        }
    }

    fn may_race_with(&self, other: &Self) -> bool {
        let is_left_out = [self.access, other.access].contains(&Access::LEFT_OUT);
        if (self.is_on_a_host_thread() && other.is_on_a_host_thread())
            || is_left_out
            || self.is_atomic_with(other)
        {
            return false;
        }
        // A callback and a thread may well give the same stream or lock to a library, which is made
        // for that.
        let is_unseen = [self.access, other.access].contains(&Access::UNSEEN);
        !(is_unseen && self.memory.is_none() && self.is_host_code() && other.is_host_code())
    }

    fn is_atomic_with(&self, other: &Self) -> bool {
        let polls_a_counter = |load: Access, update: Access| {
            load == Access {
                kind: AccessKind::Read,
                atomic: Some(Scope::Flag),
            } && update.kind == AccessKind::Update
                && !matches!(update.atomic, Some(Scope::Flag | Scope::DeviceFlag))
        };
        let covers_both = match self.access.atomic.min(other.access.atomic) {
            None | Some(Scope::Block) => false,
            Some(Scope::Device | Scope::DeviceFlag) => {
                self.device().is_some() && self.device() == other.device()
            }
            Some(Scope::System | Scope::Flag) => true,
        };
        covers_both
            && !polls_a_counter(self.access, other.access)
            && !polls_a_counter(other.access, self.access)
    }

    pub(crate) fn device(&self) -> Option<u32> {
        match &self.origin.who {
            Who::Work {
                kind: WorkKind::Kernel,
                stream,
                ..
            } => Some(stream.device),
            _ => None,
        }
    }

    /// A host access is issued when it is made. On a tie, its reading of the clock came before the
    /// tick.
    pub(crate) fn issue_order(&self) -> (Stamp, bool) {
        match self.origin.who {
            Who::Thread(_) => (self.first_touch, false),
            Who::Work { issued, .. } | Who::Call { issued, .. } => (issued, true),
        }
    }

    pub(crate) fn participant(&self) -> Participant {
        let occasion = match self.origin.who {
            Who::Thread(id) => Occasion::Stretch(id, self.origin.ended),
            Who::Work { issued, .. } | Who::Call { issued, .. } => Occasion::Issue(issued),
        };
        Participant {
            place: self.place.clone(),
            access: self.access,
            who: self.origin.who.clone(),
            rank: None,
            occasion,
        }
    }
}
