//! Finds quickly which of many sets of bytes may overlap a new one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use scabbard_footprint::{ByteSet, Piece};

/// Disjoint ranges, as start and end.
#[derive(Default)]
pub(crate) struct Spans(BTreeMap<u64, u64>);

impl Spans {
    pub(crate) fn add(&mut self, mut span: Range<u64>) {
        while let Some((&start, &end)) = self.0.range(..=span.end).next_back()
            && end >= span.start
        {
            if start <= span.start && span.end <= end {
                return;
            }
            span = span.start.min(start)..span.end.max(end);
            self.0.remove(&start);
        }
        self.0.insert(span.start, span.end);
    }

    pub(crate) fn meets(&self, span: &Range<u64>) -> bool {
        self.0
            .range(..span.end)
            .next_back()
            .is_some_and(|(_, end)| *end > span.start)
    }
}

/// Sets that are filed alike. A column of a matrix spans nearly all of it, so one strided run is
/// filed by where it lies within its stride. Any other set is filed by its span.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Shelf {
    stride: Option<u64>,
    /// A power of two that no range here exceeds, so a search need not start further back.
    longest: u64,
}

/// Each set has a label, which need not be its own.
pub(crate) struct PlaceIndex<Label> {
    /// The start and the end of each range, in its shelf's terms, and its label.
    shelves: BTreeMap<Shelf, BTreeSet<(u64, u64, Label)>>,
}

impl<Label> Default for PlaceIndex<Label> {
    fn default() -> Self {
        Self {
            shelves: BTreeMap::new(),
        }
    }
}

/// The remainders of all the bytes when divided by `stride`, if they are one range.
fn remainders(bytes: &ByteSet, stride: u64) -> Option<Range<u64>> {
    let [Piece::Run(run)] = bytes.pieces() else {
        return None;
    };
    let start = run.start() % stride;
    let keeps_step = run.count() == 1 || run.stride() % stride == 0;
    (keeps_step && start + run.width() <= stride).then(|| start..start + run.width())
}

/// A label's default must be the least of all.
impl<Label: Copy + Default + Ord> PlaceIndex<Label> {
    pub(crate) fn add(&mut self, bytes: &ByteSet, label: Label) {
        let Some(mut range) = bytes.span() else {
            return;
        };
        let mut stride = None;
        if let [Piece::Run(run)] = bytes.pieces()
            && run.count() > 1
            && let Some(within) = remainders(bytes, run.stride())
        {
            stride = Some(run.stride());
            range = within;
        }
        let longest = (range.end - range.start).next_power_of_two();
        let shelf = self.shelves.entry(Shelf { stride, longest }).or_default();
        shelf.insert((range.start, range.end, label));
    }

    /// The labels of all the sets that share a byte with `bytes`, and perhaps of others. `None` if
    /// finding them would take more than `most_steps`.
    pub(crate) fn near(&self, bytes: &ByteSet, most_steps: usize) -> Option<BTreeSet<Label>> {
        let span = bytes.span().unwrap_or_default();
        let mut steps_left = most_steps.checked_sub(self.shelves.len())?;
        let mut found = BTreeSet::new();
        for (shelf, ranges) in &self.shelves {
            let wanted = match shelf.stride {
                Some(stride) => remainders(bytes, stride).unwrap_or(0..stride),
                None => span.clone(),
            };
            let earliest = wanted.start.saturating_sub(shelf.longest);
            let candidates = (earliest, 0, Label::default())..(wanted.end, 0, Label::default());
            for (_, end, label) in ranges.range(candidates) {
                steps_left = steps_left.checked_sub(1)?;
                if *end > wanted.start {
                    found.insert(*label);
                }
            }
        }
        Some(found)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use scabbard_footprint::Run;

    use super::*;

    fn sets() -> impl Strategy<Value = ByteSet> {
        let stride = prop_oneof![Just(8u64), Just(16), Just(48), 1..70u64];
        let run =
            (0..400u64, 1..9u64, stride, 1..6u64).prop_map(|(start, width, stride, count)| {
                Piece::Run(Run::new(start, width, stride, count).unwrap())
            });
        prop::collection::vec(run, 1..3).prop_map(ByteSet::from_unordered)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: RngSeed::Fixed(3),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_set_that_overlaps_is_missed(old in prop::collection::vec(sets(), 0..40), new in sets()) {
            let mut index = PlaceIndex::default();
            for (label, bytes) in old.iter().enumerate() {
                index.add(bytes, label);
            }
            let near = index.near(&new, usize::MAX).unwrap();
            for (label, bytes) in old.iter().enumerate() {
                prop_assert!(near.contains(&label) || bytes.first_common(&new).is_none());
            }
        }
    }

    #[test]
    fn one_column_is_found_among_many_in_a_few_steps() {
        let column = |number: u64| {
            let run = Run::new(4 * number, 4, 4000, 32).unwrap();
            ByteSet::from_unordered(vec![Piece::Run(run)])
        };
        let mut index = PlaceIndex::default();
        for number in 0..1000 {
            index.add(&column(number), number);
        }
        assert_eq!(index.near(&column(700), 5), Some([700].into()));
    }
}
