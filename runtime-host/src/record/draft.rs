//! A footprint that is still growing.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use scabbard_abi::MarkKind;
use scabbard_footprint::{Builder, Piece, Run};
use scabbard_trace::{Access, AllocationId, Footprint, SiteId, Stamp};

use super::allocations::Allocation;
use super::shadow::Shadow;
use crate::position::Position;

/// How far ahead a sweep's bytes are checked for having been written.
const LOOK_AHEAD: u64 = 2 << 10;

pub(super) struct Draft {
    pub(super) position: Position,
    pub(super) access: Access,
    pub(super) allocation: Option<Arc<Allocation>>,
    /// Where offsets count from.
    pub(super) base: u64,
    pub(super) first_touch: Stamp,
    pub(super) bytes: Builder,
    pub(super) unwritten: Builder,
}

impl Draft {
    pub(super) fn footprint(&self, site: SiteId, bytes: Builder, unwritten: Builder) -> Footprint {
        Footprint {
            site,
            access: self.access,
            allocation: self.allocation.as_ref().map_or(AllocationId::HOST, |allocation| allocation.id),
            first_touch: self.first_touch,
            bytes: bytes.finish(),
            unwritten: unwritten.finish(),
        }
    }

    #[inline]
    pub(super) fn add(&mut self, kind: MarkKind, addresses: Range<u64>) {
        let bytes = addresses.start - self.base..addresses.end - self.base;
        self.bytes.add(bytes.clone());
        let Some(shadow) = self.allocation.as_ref().map(|allocation| &allocation.shadow) else { return };
        match kind {
            _ if !self.access.reads() => {}
            MarkKind::Load | MarkKind::Update => shadow.gaps(bytes.clone()).for_each(|gap| self.unwritten.add(gap)),
            MarkKind::LoadValue if shadow.first_gap(bytes.clone()).as_ref() == Some(&bytes) => {
                self.unwritten.add(bytes.clone());
            }
            _ => {}
        }
        if self.access.writes() {
            shadow.mark_written(bytes);
        }
    }

    pub(super) fn add_piece(&mut self, piece: &Piece) {
        let shadow_is_settled = |allocation: &Arc<Allocation>| {
            !self.access.writes() || allocation.written_up_to.load(Relaxed) >= piece.span().end - self.base
        };
        match piece {
            Piece::Run(run) if self.allocation.as_ref().is_none_or(shadow_is_settled) => {
                let shifted = Run::new(run.start() - self.base, run.width(), run.stride(), run.count());
                self.bytes.add_run(shifted.expect("it only moves down"));
            }
            _ => piece.ranges().for_each(|addresses| self.add(MarkKind::LoadToMove, addresses)),
        }
    }

    pub(super) fn add_writes(&mut self, run: Run) {
        self.bytes.add_run(run);
        if let Some(allocation) = self.allocation.as_ref().filter(|it| it.written_up_to.load(Relaxed) < run.end()) {
            run.elements().for_each(|bytes| allocation.shadow.mark_written(bytes));
        }
    }

    /// Whether there is no byte left that nothing has written.
    pub(super) fn is_settled(&self) -> bool {
        self.allocation.as_ref().is_none_or(|allocation| allocation.is_fully_written())
    }

    #[inline]
    pub(super) fn is_written(&self, run: Run) -> bool {
        let is_whole = |shadow: &Shadow| run.elements().all(|bytes| shadow.first_unwritten(bytes).is_none());
        self.is_settled() || self.allocation.as_ref().is_some_and(|allocation| is_whole(&allocation.shadow))
    }

    /// An address up to which all is written, from `from`.
    pub(super) fn written_end(&self, from: u64, region_end: u64) -> u64 {
        let Some(allocation) = self.allocation.as_ref().filter(|_| !self.is_settled()) else { return region_end };
        let end = region_end.min(from + LOOK_AHEAD);
        allocation.shadow.first_unwritten(from - self.base..end - self.base).map_or(end, |offset| self.base + offset)
    }

    /// The shadow and its origin, unless all of `addresses` is written.
    pub(super) fn unwritten_in(&self, addresses: &Range<u64>) -> Option<(&Shadow, u64)> {
        let shadow = &self.allocation.as_ref().filter(|_| !self.is_settled())?.shadow;
        shadow.first_unwritten(addresses.start - self.base..addresses.end - self.base).map(|_| (shadow, self.base))
    }
}
