//! A footprint that is still growing.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use scabbard_abi::MarkKind;
use scabbard_footprint::{Builder, Piece, Run};
use scabbard_trace::{Access, Stamp};

use super::allocations::Allocation;
use crate::position::Position;

/// How far ahead a sweep's bytes are checked for having been written.
const LOOK_AHEAD: u64 = 16 << 10;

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

    /// The fast path leaves the shadow alone, so a sweep may run only over bytes that are written already.
    pub(super) fn sweep_end(&self, kind: MarkKind, from: u64, region_end: u64) -> u64 {
        let Some(allocation) = self.allocation.as_ref().filter(|_| kind != MarkKind::LoadToMove) else {
            return region_end;
        };
        let end = region_end.min(from + LOOK_AHEAD);
        allocation.shadow.first_unwritten(from - self.base..end - self.base).map_or(end, |offset| self.base + offset)
    }
}
