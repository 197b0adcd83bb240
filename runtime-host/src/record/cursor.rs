//! The fast path: one site's guess at its next access.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// Only its own thread advances a cursor. The fields are atomic so that the exit handler may read them.
#[derive(Default)]
pub(crate) struct Cursor {
    next: AtomicU64,
    stride: AtomicU64,
    /// An access that starts here or later needs the slow path, even if it was guessed.
    limit: AtomicU64,
    ignored_start: AtomicU64,
    ignored_length: AtomicU64,
    /// The site's track in this stretch, counting from one.
    pub(super) track: AtomicUsize,
}

impl Cursor {
    /// True if the access needs nothing more: it continues the sweep, repeats the last access, or is of no interest.
    #[inline(always)]
    pub(crate) fn advance(&self, address: u64) -> bool {
        let (next, stride) = (self.next.load(Relaxed), self.stride.load(Relaxed));
        if address == next && address < self.limit.load(Relaxed) {
            self.next.store(next + stride, Relaxed);
            return true;
        }
        address == next - stride
            || address.wrapping_sub(self.ignored_start.load(Relaxed)) < self.ignored_length.load(Relaxed)
    }

    /// `latest` has been recorded, and accesses are expected at each `stride` after it, below `limit`.
    pub(super) fn aim(&self, latest: u64, stride: u64, limit: u64) {
        self.next.store(latest + stride, Relaxed);
        self.stride.store(stride, Relaxed);
        self.limit.store(limit, Relaxed);
    }

    /// Ends the sweep, and returns its latest access and its stride.
    pub(super) fn stop(&self) -> (u64, u64) {
        let (next, stride) = (self.next.load(Relaxed), self.stride.load(Relaxed));
        self.aim(0, 0, 0);
        (next.wrapping_sub(stride), stride)
    }

    pub(super) fn ignore(&self, addresses: Range<u64>) {
        self.ignored_start.store(addresses.start, Relaxed);
        self.ignored_length.store(addresses.end - addresses.start, Relaxed);
    }
}
