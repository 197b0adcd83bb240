//! Turns an address that is linear over a cell into runs of bytes.

use scabbard_footprint::{ByteSet, Piece, Run};

use crate::budget::{Budget, TooCostly};
use crate::cell::Cell;
use crate::linear::Linear;

/// So many pieces are merged before more are added, which bounds the memory that they take.
const MOST_PIECES: usize = 1 << 20;
/// Runs along the shortest stride do not interleave, which makes them cheap to merge. That is not
/// worth having a great many runs that are shorter than this.
const SHORTEST_GOOD_RUN: u64 = 16;
const COST_OF_A_PIECE: u64 = 50;

#[derive(Clone, Copy)]
struct Repeat {
    stride: u64,
    count: u64,
}

/// The bytes that one site has touched so far.
#[derive(Default)]
pub(crate) struct Runs {
    pieces: Vec<Piece>,
    added_since_the_merge: usize,
}

impl Runs {
    /// Every address must be exact, and below `ADDRESS_LIMIT` by at least `width`.
    pub(crate) fn add(
        &mut self,
        address: Linear,
        width: u64,
        cell: &Cell,
        budget: &mut Budget,
    ) -> Result<(), TooCostly> {
        let mut start = address.corner;
        let mut repeats = Vec::new();
        for (slope, side) in address.slopes.into_iter().zip(cell.sides) {
            start += slope.min(0) * i128::from(side.count - 1);
            repeats.push(Repeat {
                stride: slope.unsigned_abs() as u64,
                count: side.count,
            });
        }
        let (width, mut repeats) = folded(width, repeats);
        let along = match repeats.first() {
            None => Repeat {
                stride: 0,
                count: 1,
            },
            Some(first) if first.count >= SHORTEST_GOOD_RUN => repeats.remove(0),
            Some(_) => {
                repeats.sort_by_key(|repeat| std::cmp::Reverse(repeat.count));
                repeats.remove(0)
            }
        };
        let copies = repeats.iter().map(|repeat| repeat.count);
        budget.spend(copies.fold(COST_OF_A_PIECE, u64::saturating_mul))?;
        self.add_copies(start as u64, width, along, &repeats);
        Ok(())
    }

    fn add_copies(&mut self, start: u64, width: u64, along: Repeat, copies: &[Repeat]) {
        if let Some((outermost, inner)) = copies.split_last() {
            for index in 0..outermost.count {
                self.add_copies(start + index * outermost.stride, width, along, inner);
            }
            return;
        }
        let run = Run::new(start, width, along.stride, along.count);
        self.pieces.extend(run.map(Piece::Run));
        self.added_since_the_merge += 1;
        if self.added_since_the_merge == MOST_PIECES {
            self.pieces = std::mem::take(self).finish().pieces().to_vec();
        }
    }

    pub(crate) fn finish(self) -> ByteSet {
        ByteSet::from_unordered(self.pieces)
    }
}

/// Gives the same bytes with as few repeats as it can, by ascending stride. One that leaves no gaps
/// widens the element, and one that continues another lengthens that.
fn folded(mut width: u64, mut repeats: Vec<Repeat>) -> (u64, Vec<Repeat>) {
    repeats.sort_unstable_by_key(|repeat| repeat.stride);
    let mut kept: Vec<Repeat> = Vec::new();
    for next in repeats {
        let is_continued = |earlier: &&mut Repeat| {
            next.stride % earlier.stride == 0 && next.stride / earlier.stride <= earlier.count
        };
        if next.stride <= width {
            width += next.stride * (next.count - 1);
        } else if let Some(earlier) = kept.iter_mut().find(is_continued) {
            earlier.count += next.stride / earlier.stride * (next.count - 1);
        } else {
            kept.push(next);
        }
    }
    (width, kept)
}
