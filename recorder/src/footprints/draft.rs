//! A footprint that is still growing. It also keeps its allocation's record of written bytes up to
//! date, and notes the reads that find a gap there.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use scabbard_abi::MarkKind;
use scabbard_footprint::{Builder, ByteSet, Piece, Run};
use scabbard_trace::{Access, AllocationId, Footprint, SiteId, Stamp};

use crate::allocations::{Allocation, Shadow};
use crate::counters;
use crate::position::Position;

/// How far ahead of a cursor the bytes are checked for having been written.
const LOOK_AHEAD: u64 = 2 << 10;

pub(super) struct Draft {
    pub(super) position: Position,
    pub(super) access: Access,
    /// `None` for ordinary host memory, which always counts as written.
    pub(super) allocation: Option<Arc<Allocation>>,
    /// The address that its offsets count from.
    pub(super) base: u64,
    first_touch: Stamp,
    pub(super) bytes: Builder,
    pub(super) unwritten: Builder,
    /// The bytes that other threads have recorded. They fill the gaps between its own, so all are
    /// merged only at the end.
    taken_over: Vec<Piece>,
    /// Those that came merged already. Mostly there are then no others.
    merged: ByteSet,
}

impl Draft {
    pub(super) fn new(
        position: Position,
        access: Access,
        allocation: Option<Arc<Allocation>>,
    ) -> Self {
        Self {
            position,
            access,
            base: allocation
                .as_ref()
                .map_or(0, |allocation| allocation.origin),
            allocation,
            first_touch: counters::now(),
            bytes: Builder::default(),
            unwritten: Builder::default(),
            taken_over: Vec::new(),
            merged: ByteSet::default(),
        }
    }

    pub(super) fn footprint(&self, site: SiteId, bytes: Builder, unwritten: Builder) -> Footprint {
        let mut bytes = bytes.finish();
        if !self.taken_over.is_empty() {
            bytes = ByteSet::from_unordered([bytes.pieces(), &self.taken_over].concat());
        }
        if bytes.is_empty() {
            bytes = self.merged.clone();
        } else if !self.merged.is_empty() {
            bytes = bytes.union(&self.merged);
        }
        Footprint {
            site,
            access: self.access,
            allocation: self
                .allocation
                .as_ref()
                .filter(|allocation| !allocation.is_ordinary())
                .map_or(AllocationId::HOST, |allocation| allocation.id),
            first_touch: self.first_touch,
            bytes,
            unwritten: unwritten.finish(),
        }
    }

    pub(super) fn take_footprint(&mut self, site: SiteId) -> Footprint {
        let bytes = std::mem::take(&mut self.bytes);
        let unwritten = std::mem::take(&mut self.unwritten);
        self.footprint(site, bytes, unwritten)
    }

    /// `other` is of the same site and allocation.
    pub(super) fn take_over(&mut self, other: Self) {
        self.first_touch = self.first_touch.min(other.first_touch);
        let bytes = other.bytes.finish();
        self.taken_over.extend_from_slice(bytes.pieces());
        for piece in other.unwritten.finish().pieces() {
            self.unwritten.add_piece(piece);
        }
    }

    #[inline]
    fn offsets(&self, addresses: Range<u64>) -> Range<u64> {
        addresses.start - self.base..addresses.end - self.base
    }

    /// For an access that neither depends on what has been written, nor changes that.
    pub(super) fn add_bytes(&mut self, addresses: Range<u64>) {
        self.bytes.add(self.offsets(addresses));
    }

    #[inline]
    pub(super) fn add(&mut self, kind: MarkKind, addresses: Range<u64>) {
        let bytes = self.offsets(addresses);
        self.bytes.add(bytes.clone());
        let Some(allocation) = &self.allocation else {
            return;
        };
        let shadow = &allocation.shadow;
        if self.access.reads() {
            match kind {
                MarkKind::Load | MarkKind::Update => {
                    for gap in shadow.gaps(bytes.clone()) {
                        self.unwritten.add(gap);
                    }
                }
                // A struct may have padding, so it counts only if none of it is written.
                MarkKind::LoadValue if shadow.first_gap(bytes.clone()).as_ref() == Some(&bytes) => {
                    self.unwritten.add(bytes.clone());
                }
                _ => {}
            }
        }
        if self.access.writes() {
            shadow.mark_written(bytes);
        }
    }

    pub(super) fn add_piece(&mut self, piece: &Piece) {
        self.bytes.add_moved_piece(piece, self.base.wrapping_neg());
        self.note_if_written(piece);
    }

    /// All of it must lie in this draft's region.
    pub(super) fn add_set(&mut self, addresses: &ByteSet) {
        let offsets = addresses.moved_by(self.base.wrapping_neg());
        let offsets = offsets.expect("it is inside its region");
        self.merged = if self.merged.is_empty() {
            offsets
        } else {
            self.merged.union(&offsets)
        };
        for piece in addresses.pieces() {
            self.note_if_written(piece);
        }
    }

    fn note_if_written(&self, piece: &Piece) {
        if self.access.writes()
            && let Some(allocation) = &self.allocation
            && !allocation.is_fully_written()
            && allocation.written_up_to.load(Relaxed) < piece.span().end - self.base
        {
            for addresses in piece.ranges() {
                allocation.shadow.mark_written(self.offsets(addresses));
            }
        }
    }

    /// `run` is of offsets.
    pub(super) fn add_writes(&mut self, run: Run) {
        self.bytes.add_run(run);
        if let Some(allocation) = &self.allocation
            && allocation.written_up_to.load(Relaxed) < run.end()
        {
            for bytes in run.elements() {
                allocation.shadow.mark_written(bytes);
            }
        }
    }

    pub(super) fn unwritten_addresses(&self, addresses: Range<u64>) -> Vec<Range<u64>> {
        let Some(allocation) = &self.allocation else {
            return Vec::new();
        };
        let gaps = allocation.shadow.gaps(self.offsets(addresses));
        gaps.map(|gap| self.base + gap.start..self.base + gap.end)
            .collect()
    }

    /// Notes the whole elements among `addresses` that are unwritten.
    pub(super) fn add_early_read(&mut self, addresses: Range<u64>, first_element: u64, size: u64) {
        if !self.access.reads() {
            return;
        }
        for gap in self.unwritten_addresses(addresses) {
            let start = first_element + (gap.start - first_element).next_multiple_of(size);
            let end = gap.end - (gap.end - first_element) % size;
            if start < end {
                self.unwritten.add(self.offsets(start..end));
            }
        }
    }

    /// A copy has put unwritten bytes here.
    pub(super) fn carry_unwritten(&mut self, addresses: Range<u64>) {
        let Some(allocation) = &self.allocation else {
            return;
        };
        // Code that is not instrumented may write the rest at any time.
        let end = addresses.end.min(allocation.assumed_from.load(Relaxed));
        if end <= addresses.start {
            return;
        }
        let bytes = self.offsets(addresses.start..end);
        allocation.shadow.mark_unwritten(bytes.clone());
        allocation.written_up_to.fetch_min(bytes.start, Relaxed);
        self.unwritten.add(bytes);
    }

    /// `None` once there is no byte left that nothing has written.
    #[inline]
    fn unsettled_shadow(&self) -> Option<&Shadow> {
        let allocation = self.allocation.as_ref()?;
        if allocation.is_fully_written() {
            None
        } else {
            Some(&allocation.shadow)
        }
    }

    pub(super) fn is_settled(&self) -> bool {
        self.unsettled_shadow().is_none()
    }

    /// `run` is of offsets.
    #[inline]
    pub(super) fn is_written(&self, run: Run) -> bool {
        let Some(shadow) = self.unsettled_shadow() else {
            return true;
        };
        run.elements()
            .all(|bytes| shadow.first_unwritten(bytes).is_none())
    }

    /// An address up to which all is written, from `from`.
    pub(super) fn written_end(&self, from: u64, region_end: u64) -> u64 {
        let Some(shadow) = self.unsettled_shadow() else {
            return region_end;
        };
        let end = region_end.min(from + LOOK_AHEAD);
        shadow
            .first_unwritten(self.offsets(from..end))
            .map_or(end, |offset| self.base + offset)
    }

    /// The shadow and the address that it counts from, unless all of `addresses` is written.
    pub(super) fn unwritten_in(&self, addresses: &Range<u64>) -> Option<(&Shadow, u64)> {
        let shadow = self.unsettled_shadow()?;
        shadow.first_unwritten(self.offsets(addresses.clone()))?;
        Some((shadow, self.base))
    }
}
