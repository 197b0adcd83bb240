//! Merges accesses as they happen. Memory follows the bytes touched, never the number of accesses.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::bitmap::{next_ones, word_masks};
use crate::encoder::Encoder;
use crate::{ByteSet, Piece, Run};

const PAGE_WORDS: u64 = 64;
const PAGE_BYTES: u64 = PAGE_WORDS * 64;
/// More closed runs than this are taken for scatter, and go to the pages.
const MAX_RUNS: usize = 32;

#[derive(Default)]
pub struct Builder {
    open: Option<Run>,
    closed: Vec<Run>,
    scatter: Option<Box<Scatter>>,
}

impl Builder {
    #[inline]
    pub fn add(&mut self, bytes: Range<u64>) {
        if !bytes.is_empty() {
            self.add_run(Run::solid(bytes));
        }
    }

    #[inline]
    pub fn add_run(&mut self, run: Run) {
        if !self.open.as_mut().is_some_and(|open| open.absorb(&run))
            && let Some(finished) = self.open.replace(run)
        {
            self.close(finished);
        }
    }

    pub fn add_piece(&mut self, piece: &Piece) {
        match piece {
            Piece::Run(run) => self.add_run(*run),
            Piece::Bitmap(_) => piece.ranges().for_each(|bytes| self.add(bytes)),
        }
    }

    /// The distance to the next access, if the latest ones, of `width` bytes each, look like a sweep.
    pub fn stride(&self, width: u64) -> Option<u64> {
        let open = self.open?;
        match open.count() {
            1 => (open.width() > width).then_some(width),
            2 => None,
            _ => Some(open.stride()),
        }
    }

    fn close(&mut self, run: Run) {
        if let Some(scatter) = &mut self.scatter {
            scatter.add(run);
        } else if !self.closed.last_mut().is_some_and(|last| last.absorb(&run)) {
            self.closed.push(run);
            if self.closed.len() > MAX_RUNS {
                self.scatter_closed_runs();
            }
        }
    }

    fn scatter_closed_runs(&mut self) {
        let scatter = self.scatter.get_or_insert_default();
        self.closed.drain(..).for_each(|run| scatter.add(run));
    }

    pub fn finish(mut self) -> ByteSet {
        if let Some(open) = self.open.take() {
            self.close(open);
        }
        self.closed.sort_unstable_by_key(Run::start);
        self.closed.dedup_by(|next, kept| kept.absorb(next));
        if !self.closed.is_sorted_by(|earlier, later| earlier.end() <= later.start()) {
            self.scatter_closed_runs();
        }
        match self.scatter {
            Some(scatter) => scatter.finish(),
            None => ByteSet { pieces: self.closed.into_iter().map(Piece::Run).collect() },
        }
    }
}

#[derive(Default)]
struct Scatter {
    pages: FxHashMap<u64, Box<[u64; PAGE_WORDS as usize]>>,
    /// Ranges of a page or more, which as bits would cost an eighth of their length.
    long: Vec<Range<u64>>,
    long_after_last_merge: usize,
}

impl Scatter {
    fn add(&mut self, run: Run) {
        if run.width() >= PAGE_BYTES {
            self.long.extend(run.elements());
            if self.long.len() > 2 * self.long_after_last_merge + MAX_RUNS {
                self.merge_long();
            }
            return;
        }
        for (word, mask) in run.elements().flat_map(word_masks) {
            let page = self.pages.entry(word / PAGE_WORDS).or_insert_with(|| Box::new([0; _]));
            page[(word % PAGE_WORDS) as usize] |= mask;
        }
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

    fn finish(mut self) -> ByteSet {
        self.merge_long();
        let mut long = self.long.into_iter().peekable();
        let mut pages: Vec<_> = self.pages.into_iter().collect();
        pages.sort_unstable_by_key(|(number, _)| *number);
        let mut encoder = Encoder::default();
        for (number, words) in pages {
            for ones in std::iter::successors(next_ones(&*words, 0), |last| next_ones(&*words, last.end)) {
                let bytes = number * PAGE_BYTES + ones.start..number * PAGE_BYTES + ones.end;
                while let Some(earlier) = long.next_if(|long| long.start <= bytes.start) {
                    encoder.push(earlier);
                }
                encoder.push(bytes);
            }
        }
        long.for_each(|bytes| encoder.push(bytes));
        encoder.finish()
    }
}
