//! The paths through a cursor that take no lock, and aiming it.
//!
//! A cursor accepts the next address along a stride, a repeat of the latest access, and any address
//! in its window. Instrumented code has the commonest of these tests inline.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use scabbard_abi::{Cursor, MarkKind, element_shift};
use scabbard_footprint::word_masks;

use super::window::Window;
use crate::allocations::Shadow;

/// `count` accesses, each `stride` after the one before.
#[derive(Clone, Copy)]
pub struct Sweep {
    pub start: u64,
    pub stride: u64,
    pub count: u64,
}

impl Sweep {
    #[inline]
    pub fn one(address: u64) -> Self {
        Self {
            start: address,
            stride: 0,
            count: 1,
        }
    }

    /// The same addresses, in ascending order and each once. `None` if they wrap around.
    #[inline]
    pub fn ascending(start: u64, stride: i64, count: u64) -> Option<Self> {
        let end = start.checked_add_signed(stride.checked_mul(count as i64 - 1)?)?;
        Some(Self {
            start: start.min(end),
            stride: stride.unsigned_abs(),
            count: if stride == 0 { 1 } else { count },
        })
    }

    #[inline]
    pub fn last(self) -> u64 {
        self.start + self.stride * (self.count - 1)
    }
}

/// A longer sweep is better off as a run than as bits.
pub(super) const MOST_STRIDED_BITS: u64 = 64;

/// A cursor of the calling thread's.
#[derive(Clone, Copy)]
pub struct Aimed<'a>(pub &'a Cursor);

impl Aimed<'_> {
    /// True if the access needs nothing more.
    #[inline(always)]
    pub fn take(self, address: u64, size: u64, kind: impl FnOnce() -> MarkKind) -> bool {
        let Self(cursor) = self;
        if cursor.advance(address) || address == cursor.repeated.load(Relaxed) {
            return true;
        }
        let element = cursor.element(address, size);
        let is_inside = element < cursor.window_elements.load(Relaxed)
            || (element < cursor.unwritten_elements.load(Relaxed)
                && self.settle(address..address + size, kind()));
        if is_inside {
            self.set(element / 64, 1 << (element % 64));
        }
        is_inside
    }

    /// The same for each of `addresses` whose bit is set in `lanes`, but only within a window that
    /// is all written. Gives the lanes that are left.
    #[inline]
    pub fn take_each(self, addresses: &[u64], mut lanes: u64, size: u64) -> u64 {
        let start = self.0.window_start.load(Relaxed);
        let elements = self.0.window_elements.load(Relaxed);
        let shift = element_shift(size);
        let mut left = 0;
        while lanes != 0 {
            let lane = lanes.trailing_zeros();
            let element = addresses[lane as usize]
                .wrapping_sub(start)
                .rotate_right(shift);
            if element < elements {
                self.set(element / 64, 1 << (element % 64));
            } else {
                left |= 1 << lane;
            }
            lanes &= lanes - 1;
        }
        left
    }

    /// The same for a row of elements from `first` on, of which `lanes` has a bit for each. Gives
    /// whether it has taken all.
    #[inline]
    pub fn take_row(self, first: u64, lanes: u64, size: u64) -> bool {
        let start = self.0.element(first, size);
        let last = start.saturating_add(lanes.ilog2().into());
        let is_inside = last < self.0.window_elements.load(Relaxed) && size.is_power_of_two();
        if is_inside {
            let bits = u128::from(lanes) << (start % 64);
            self.set(start / 64, bits as u64);
            if last / 64 > start / 64 {
                self.set(last / 64, (bits >> 64) as u64);
            }
        }
        is_inside
    }

    /// The same for many. A window with unwritten bytes in it is left to the slow path.
    #[inline]
    pub fn take_sweep(self, sweep: Sweep, size: u64) -> bool {
        let Self(cursor) = self;
        let Sweep {
            start,
            stride,
            count,
        } = sweep;
        let step = cursor.stride.load(Relaxed);
        let continues = start == cursor.next.load(Relaxed) && (count == 1 || stride == step);
        if continues && sweep.last() < cursor.limit.load(Relaxed) {
            cursor.next.store(sweep.last() + step, Relaxed);
            return true;
        }

        let first = cursor.element(start, size);
        let last = cursor.element(sweep.last(), size);
        if first.max(last) >= cursor.window_elements.load(Relaxed) {
            return count == 1 && start == cursor.repeated.load(Relaxed);
        }
        let is_ignored = cursor.word_mask.load(Relaxed) == 0;
        if is_ignored {
            return true;
        }
        if count == 1 || stride == 1 << element_shift(size) {
            for (word, bits) in word_masks(first..last + 1) {
                self.set(word, bits);
            }
            return true;
        }
        // A stride that is no whole number of elements becomes too large to fit.
        let elements = stride.rotate_right(element_shift(size));
        let fits = count <= MOST_STRIDED_BITS && elements <= last - first;
        if fits {
            for element in (first..=last).step_by(elements as usize) {
                self.set(element / 64, 1 << (element % 64));
            }
        }
        fits
    }

    #[inline(always)]
    fn set(self, word: u64, bits: u64) {
        // SAFETY: the word is inside the window, which is closed before its words are freed.
        let word = unsafe {
            &*self
                .0
                .words
                .load(Relaxed)
                .add((word & self.0.word_mask.load(Relaxed)) as usize)
        };
        word.store(word.load(Relaxed) | bits, Relaxed);
    }

    /// Notes a write, or sees that a read is matched.
    #[inline]
    fn settle(self, addresses: Range<u64>, kind: MarkKind) -> bool {
        // SAFETY: the site's draft holds the allocation for as long as the window is open.
        let shadow = unsafe { &*self.0.shadow.load(Relaxed).cast::<Shadow>() };
        let origin = self.0.origin.load(Relaxed);
        let bytes = addresses.start - origin..addresses.end - origin;
        if kind == MarkKind::Store {
            shadow.mark_written(bytes);
            return true;
        }
        shadow.first_unwritten(bytes).is_none()
    }

    /// Accesses are expected from `next` on, at each `stride`, below `limit`.
    pub(super) fn aim(self, next: u64, stride: u64, limit: u64) {
        self.0.next.store(next, Relaxed);
        self.0.stride.store(stride, Relaxed);
        self.0.limit.store(limit, Relaxed);
    }

    /// Ends the sweep, and returns the access that it expected next, and its stride.
    pub(super) fn stop(self) -> (u64, u64) {
        let reached = (self.0.next.load(Relaxed), self.0.stride.load(Relaxed));
        self.aim(0, 0, 0);
        reached
    }

    pub(super) fn close_window(self) {
        self.0.window_elements.store(0, Relaxed);
        self.0.unwritten_elements.store(0, Relaxed);
        self.0.repeated.store(0, Relaxed);
    }

    /// Makes it accept all of `addresses`, and note none. `address` is one of the accesses, and shows how they are aligned.
    pub(super) fn ignore(self, addresses: Range<u64>, address: u64, size: u64) {
        let shift = element_shift(size);
        let start = address - ((address - addresses.start) >> shift << shift);
        self.close_window();
        self.0.window_start.store(start, Relaxed);
        self.0.word_mask.store(0, Relaxed);
        // With no shadow, this field is free for the bits that nobody reads.
        self.0.words.store(
            std::ptr::from_ref::<AtomicU64>(&self.0.origin).cast_mut(),
            Relaxed,
        );
        self.0
            .window_elements
            .store(((addresses.end - size - start) >> shift) + 1, Relaxed);
    }

    /// `unwritten` is the shadow and its origin, if the window holds bytes that nothing has written.
    pub(super) fn open(self, window: &Window, unwritten: Option<(&Shadow, u64)>) {
        self.close_window();
        self.0.window_start.store(window.addresses.start, Relaxed);
        self.0.word_mask.store(u64::MAX, Relaxed);
        self.0
            .words
            .store(window.words.as_ptr().cast_mut(), Relaxed);
        if let Some((shadow, origin)) = unwritten {
            self.0
                .shadow
                .store(std::ptr::from_ref(shadow).cast_mut().cast(), Relaxed);
            self.0.origin.store(origin, Relaxed);
            self.0.unwritten_elements.store(window.elements(), Relaxed);
        } else {
            self.0.window_elements.store(window.elements(), Relaxed);
        }
    }
}
