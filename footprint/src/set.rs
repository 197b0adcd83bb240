//! A finished set, and the operations on sets.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::encoder::Encoder;
use crate::{ADDRESS_LIMIT, Builder, Piece, Run};

/// An exact set of byte positions. `==` compares the pieces; compare [`ByteSet::ranges`] for the
/// bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ByteSet {
    /// Ascending, with disjoint spans.
    pub(crate) pieces: Vec<Piece>,
}

fn merge_neighbours(pieces: &mut Vec<Piece>) {
    pieces.sort_by_cached_key(|piece| piece.span().start);
    // The first pass may complete a row, which the second adds to the rows before it.
    for _ in 0..2 {
        pieces.dedup_by(|next, kept| match (kept, next) {
            (Piece::Run(kept), Piece::Run(next)) => kept.widen(next) || kept.absorb(next),
            _ => false,
        });
    }
}

/// Any two ranges of one length make a run, whatever lies between them.
fn split_pairs(pieces: &mut Vec<Piece>) {
    let mut seconds = Vec::new();
    for piece in pieces.iter_mut() {
        if let Piece::Run(run) = piece
            && run.count() == 2
        {
            seconds.push(Piece::Run(Run::solid(run.last_start()..run.end())));
            *run = Run::solid(run.start()..run.start() + run.width());
        }
    }
    pieces.extend(seconds);
}

impl ByteSet {
    /// Whether the pieces ascend, with disjoint spans.
    pub fn are_in_order(pieces: &[Piece]) -> bool {
        pieces.is_sorted_by(|earlier, later| earlier.span().end <= later.span().start)
    }

    /// `None` unless they are in order.
    pub fn from_pieces(pieces: Vec<Piece>) -> Option<Self> {
        Self::are_in_order(&pieces).then_some(Self { pieces })
    }

    /// The pieces may overlap, and come in any order. Sorted, runs that lie side by side or end to end
    /// merge into a few.
    pub fn from_unordered(mut pieces: Vec<Piece>) -> Self {
        merge_neighbours(&mut pieces);
        if !Self::are_in_order(&pieces) {
            split_pairs(&mut pieces);
            merge_neighbours(&mut pieces);
        }
        if Self::are_in_order(&pieces) {
            return Self { pieces };
        }
        let mut builder = Builder::default();
        for piece in &pieces {
            builder.add_piece(piece);
        }
        builder.finish()
    }

    pub fn pieces(&self) -> &[Piece] {
        &self.pieces
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    pub fn bitmap_words(&self) -> usize {
        let mut words = 0;
        for piece in &self.pieces {
            if let Piece::Bitmap(bitmap) = piece {
                words += bitmap.words().len();
            }
        }
        words
    }

    /// The number of bytes.
    pub fn len(&self) -> u64 {
        self.pieces.iter().map(Piece::len).sum()
    }

    /// From the first byte to just past the last.
    pub fn span(&self) -> Option<Range<u64>> {
        Some(self.pieces.first()?.span().start..self.pieces.last()?.span().end)
    }

    /// The bytes as ascending ranges, with a gap between each and the next.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        let mut parts = self.pieces.iter().flat_map(Piece::ranges).peekable();
        std::iter::from_fn(move || {
            let mut whole = parts.next()?;
            while let Some(more) = parts.next_if(|part| part.start == whole.end) {
                whole.end = more.end;
            }
            Some(whole)
        })
    }

    fn pieces_from(&self, from: u64) -> &[Piece] {
        let before = self
            .pieces
            .partition_point(|piece| piece.span().end <= from);
        &self.pieces[before..]
    }

    /// The lowest byte that is in both sets.
    pub fn first_common(&self, other: &Self) -> Option<u64> {
        let (few, many) = if self.pieces.len() <= other.pieces.len() {
            (self, other)
        } else {
            (other, self)
        };
        for piece in &few.pieces {
            let span = piece.span();
            for near in many.pieces_from(span.start) {
                if near.span().start >= span.end {
                    break;
                }
                if let Some(byte) = piece.first_common(near) {
                    return Some(byte);
                }
            }
        }
        None
    }

    /// The bytes of this set that are not in `other`.
    pub fn without(&self, other: &Self) -> Self {
        let mut rest = Encoder::default();
        for mut bytes in self.ranges() {
            while let Some(piece) = other.pieces_from(bytes.start).first()
                && let Some(hole) = piece.next_range(bytes.start)
                && hole.start < bytes.end
            {
                rest.push(bytes.start..hole.start);
                bytes.start = hole.end;
            }
            rest.push(bytes);
        }
        rest.finish()
    }

    /// `distance` may wrap around, to move them down. `None` if any would leave the addresses.
    pub fn moved_by(&self, distance: u64) -> Option<Self> {
        let mut runs = Vec::new();
        for piece in &self.pieces {
            let span = piece.span();
            let start = span.start.wrapping_add(distance);
            if start.checked_add(span.end - span.start)? > ADDRESS_LIMIT {
                return None;
            }
            if let Piece::Run(run) = piece {
                runs.push(Piece::Run(run.starting_at(start)));
            }
        }
        if runs.len() == self.pieces.len() && Self::are_in_order(&runs) {
            return Some(Self { pieces: runs });
        }
        // A bitmap's words are aligned to where it lies, so it must be built anew.
        let mut moved = Builder::default();
        for piece in &self.pieces {
            moved.add_moved_piece(piece, distance);
        }
        Some(moved.finish())
    }

    pub fn union(&self, other: &Self) -> Self {
        let mut both = Builder::default();
        for piece in self.pieces.iter().chain(&other.pieces) {
            both.add_piece(piece);
        }
        both.finish()
    }
}

impl FromIterator<Range<u64>> for ByteSet {
    fn from_iter<Ranges: IntoIterator<Item = Range<u64>>>(ranges: Ranges) -> Self {
        let mut builder = Builder::default();
        for bytes in ranges {
            builder.add(bytes);
        }
        builder.finish()
    }
}
