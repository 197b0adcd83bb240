//! A bit for each element of a range that one site touches in no useful order.

use std::ops::Range;
use std::sync::atomic::AtomicU64;

use scabbard_footprint::Builder;

/// A window is opened once the slow path has cost about as much as clearing and scanning it will.
const WORDS_FOR_A_MISS: u64 = 48;
const FEWEST_MISSES: u64 = 12;
const LARGEST_ELEMENT: u64 = 64;

pub(super) struct Window {
    pub(super) addresses: Range<u64>,
    shift: u32,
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
        let span = self
            .span
            .clone()
            .filter(|_| self.count >= FEWEST_MISSES && size.is_power_of_two() && size <= LARGEST_ELEMENT)?;
        let is_affordable = |it: &Range<u64>| (it.end - it.start) / size / 64 <= self.count * WORDS_FOR_A_MISS;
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
        let addresses = origin + (chosen.start - origin).next_multiple_of(size)..chosen.end;
        let words = Box::new_zeroed_slice((addresses.end.checked_sub(addresses.start)? / size).div_ceil(64) as usize);
        // SAFETY: zero is a valid `AtomicU64`.
        Some(Window { addresses, shift: size.trailing_zeros(), words: unsafe { words.assume_init() } })
    }
}

fn hull(first: Range<u64>, second: &Range<u64>) -> Range<u64> {
    first.start.min(second.start)..first.end.max(second.end)
}

impl Window {
    pub(super) fn elements(&self) -> u64 {
        (self.addresses.end - self.addresses.start) >> self.shift
    }

    /// Its cursor must have been closed.
    pub(super) fn empty_into(self, bytes: &mut Builder, origin: u64) {
        let words = self.words.iter().map(|word| word.load(std::sync::atomic::Ordering::Relaxed));
        bytes.add_elements(self.addresses.start - origin, self.shift, words);
        // At exit one thread ends the stretches of others, which may be just about to set a bit.
        if crate::process::is_finishing() {
            std::mem::forget(self.words);
        }
    }
}
