//! A bit for each place in a range at which one site, which touches it in no useful order, may start an access.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use scabbard_abi::element_shift;
use scabbard_footprint::{Bitmap, Builder, ones};

/// A window is opened once the slow path has cost about as much as clearing and scanning it will.
const WORDS_FOR_A_MISS: u64 = 48;
const FEWEST_MISSES: u64 = 12;

pub(super) struct Window {
    pub(super) addresses: Range<u64>,
    size: u64,
    pub(super) words: Box<[AtomicU64]>,
}

/// The accesses that the fast path has turned down since the last window was opened.
#[derive(Default)]
pub(super) struct Misses {
    count: u64,
    span: Option<Range<u64>>,
}

impl Misses {
    pub(super) fn add(&mut self, addresses: Range<u64>) {
        self.count += 1;
        self.span = Some(hull(self.span.take().unwrap_or(addresses.clone()), &addresses));
    }

    /// A window that would have spared them, with room to spare, if it is worth having. It starts on an element.
    pub(super) fn window(
        &mut self,
        old: Option<&Window>,
        region: &Range<u64>,
        origin: u64,
        size: u64,
    ) -> Option<Window> {
        let (span, shift) = (self.span.clone().filter(|_| self.count >= FEWEST_MISSES)?, element_shift(size));
        let is_affordable = |it: &Range<u64>| ((it.end - it.start) >> shift) / 64 <= self.count * WORDS_FOR_A_MISS;
        let padded = |it: Range<u64>| {
            let room = it.end - it.start;
            it.start.saturating_sub(room).max(region.start)..it.end.saturating_add(room).min(region.end)
        };
        let grown = old.map(|old| padded(hull(span.clone(), &old.addresses)));
        let Some(chosen) = [Some(region.clone()), grown, old.is_none().then(|| padded(span))]
            .into_iter()
            .flatten()
            .find(is_affordable)
        else {
            // Forget now and then, lest one stray address keep the rest out for ever.
            self.span.take_if(|_| self.count.is_power_of_two());
            return None;
        };
        *self = Self::default();
        let addresses = origin + (chosen.start - origin).next_multiple_of(1 << shift)..chosen.end;
        let words =
            Box::new_zeroed_slice((addresses.end.checked_sub(addresses.start + size)? >> shift) as usize / 64 + 1);
        // SAFETY: zero is a valid `AtomicU64`.
        Some(Window { addresses, size, words: unsafe { words.assume_init() } })
    }
}

fn hull(first: Range<u64>, second: &Range<u64>) -> Range<u64> {
    first.start.min(second.start)..first.end.max(second.end)
}

impl Window {
    pub(super) fn elements(&self) -> u64 {
        ((self.addresses.end - self.addresses.start - self.size) >> element_shift(self.size)) + 1
    }

    /// Its cursor must have been closed.
    pub(super) fn empty_into(mut self, bytes: &mut Builder, origin: u64) {
        if crate::process::is_finishing() {
            // At exit one thread ends the stretches of others, which may be just about to set a bit.
            return Box::leak(Box::new(self)).copy_into(bytes, origin);
        }
        let words: Vec<_> = std::mem::take(&mut self.words).into_iter().map(AtomicU64::into_inner).collect();
        self.add(&words, bytes, origin);
    }

    pub(super) fn copy_into(&self, bytes: &mut Builder, origin: u64) {
        self.add(&self.words.iter().map(|word| word.load(Relaxed)).collect::<Vec<_>>(), bytes, origin);
    }

    fn add(&self, words: &[u64], bytes: &mut Builder, origin: u64) {
        let (start, shift) = (self.addresses.start - origin, element_shift(self.size));
        if self.size.is_power_of_two() && shift <= Bitmap::MAX_SHIFT {
            bytes.add_elements(start, shift, words);
        } else {
            ones(words)
                .for_each(|it| bytes.add(start + (it.start << shift)..start + ((it.end - 1) << shift) + self.size));
        }
    }
}
