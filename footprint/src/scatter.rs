//! Bytes in no useful order, as bits in pages.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::bitmap::{next_ones, spread, word_masks};
use crate::builder::MAX_RUNS;
use crate::encoder::Encoder;
use crate::{ByteSet, Run};

const PAGE_WORDS: u64 = 64;
const PAGE_BYTES: u64 = PAGE_WORDS * 64;
/// A page with more separate ranges than this, and no rhythm, is kept as bits.
const MOST_RANGES: u32 = 16;

type Page = [u64; PAGE_WORDS as usize];

#[derive(Default)]
pub(crate) struct Scatter {
    places: FxHashMap<u64, usize>,
    /// Each with its number.
    pages: Vec<(u64, Page)>,
    latest: usize,
    /// Ranges of a page or more, which as bits would cost an eighth of their length.
    long: Vec<Range<u64>>,
    long_after_last_merge: usize,
}

impl Scatter {
    #[inline]
    fn set(&mut self, word: u64, bits: u64) {
        let number = word / PAGE_WORDS;
        if self.pages.get(self.latest).is_none_or(|(latest, _)| *latest != number) {
            self.latest = *self.places.entry(number).or_insert_with(|| {
                self.pages.push((number, [0; _]));
                self.pages.len() - 1
            });
        }
        self.pages[self.latest].1[(word % PAGE_WORDS) as usize] |= bits;
    }

    pub(crate) fn add(&mut self, run: Run) {
        if run.width() < PAGE_BYTES {
            return run.elements().flat_map(word_masks).for_each(|(word, bits)| self.set(word, bits));
        }
        self.long.extend(run.elements());
        if self.long.len() > 2 * self.long_after_last_merge + MAX_RUNS {
            self.merge_long();
        }
    }

    pub(crate) fn add_elements(&mut self, start: u64, shift: u32, words: impl Iterator<Item = u64>) {
        let (offset, mut solid) = (start % 64, start..start);
        for (index, elements) in (0..).zip(words).filter(|(_, elements)| *elements != 0) {
            let first = start + (index << shift) * 64;
            if elements == u64::MAX {
                if solid.end != first {
                    self.add(Run::solid(std::mem::replace(&mut solid, first..first)));
                }
                solid.end += 64 << shift;
                continue;
            }
            for part in 0..1 << shift {
                let bits = spread(elements >> (part * (64 >> shift)), shift);
                let halves = [bits << offset, bits.unbounded_shr(64 - offset as u32)];
                (first / 64 + part..)
                    .zip(halves)
                    .filter(|(_, bits)| *bits != 0)
                    .for_each(|(word, bits)| self.set(word, bits));
            }
        }
        self.add(Run::solid(solid));
    }

    fn merge_long(&mut self) {
        self.long.sort_unstable_by_key(|bytes| bytes.start);
        self.long.dedup_by(|next, kept| {
            let joins = next.start <= kept.end;
            if joins {
                kept.end = kept.end.max(next.end);
            }
            joins
        });
        self.long_after_last_merge = self.long.len();
    }

    pub(crate) fn finish(mut self) -> ByteSet {
        self.merge_long();
        let mut long = self.long.into_iter().peekable();
        let mut pages: Vec<_> = self.pages.iter_mut().collect();
        pages.sort_unstable_by_key(|(number, _)| *number);
        let mut encoder = Encoder::default();
        for (number, words) in pages {
            let page = *number * PAGE_BYTES..(*number + 1) * PAGE_BYTES;
            // What a long range has in this page joins its bits, and what it has beyond waits.
            while let Some(range) = long.peek_mut().filter(|range| range.start < page.end) {
                encoder.push(range.start..range.end.min(page.start));
                let inside = range.start.max(page.start)..range.end.min(page.end);
                word_masks(inside).for_each(|(word, bits)| words[(word % PAGE_WORDS) as usize] |= bits);
                range.start = page.end;
                long.next_if(|range| range.is_empty());
            }
            if is_irregular(words) {
                encoder.push_words(page.start / 64, words);
            } else {
                let ranges = std::iter::successors(next_ones(words, 0), |last| next_ones(words, last.end));
                ranges.for_each(|ones| encoder.push(page.start + ones.start..page.start + ones.end));
            }
        }
        long.for_each(|bytes| encoder.push(bytes));
        encoder.finish()
    }
}

/// Only the page's first few ranges are looked at for a rhythm. The answer changes nothing but size and speed.
fn is_irregular(words: &Page) -> bool {
    let starts: u32 = words.iter().map(|word| (word & !(word << 1)).count_ones()).sum();
    let mut ranges =
        std::iter::successors(next_ones(words, 0), |last| next_ones(words, last.end)).skip(1).map(Run::solid);
    starts > MOST_RANGES && ranges.next().is_some_and(|mut run| !ranges.take(8).all(|next| run.absorb(&next)))
}
