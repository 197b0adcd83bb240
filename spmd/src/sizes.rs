//! Finds the numbers of ranks that the program's own conditions call for.
//!
//! `if (rank == 6)` is never true among four ranks, so a job of seven is worth a look too. The rank
//! is told by its values, which are each rank's number. The size is told by being the job's size in
//! two jobs of different sizes.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use scabbard_summary::Operator;

use crate::MOST_RANKS;
use crate::arithmetic::compute;
use crate::machine::Machine;
use crate::program::UserSite;
use crate::value::{Scalar, Value};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    Rank,
    /// Or a number that only happens to equal it.
    Size,
}

/// For each condition, the least size at which it can go another way. `None` if there is none, or if
/// what it compares keeps changing.
pub(crate) type NamedSizes = FxHashMap<(UserSite, Subject), Option<i64>>;

impl Machine<'_> {
    fn subject_of(&self, value: &Value) -> Option<Subject> {
        let is_own_number = |rank: usize| value.on(rank).as_number() == Some(rank as i64);
        match value.same() {
            Some(scalar) if scalar.as_number() == Some(self.size()) => Some(Subject::Size),
            None if self.running().all(is_own_number) => Some(Subject::Rank),
            _ => None,
        }
    }

    fn size(&self) -> i64 {
        self.world.count_ones().into()
    }

    fn name_size(&mut self, subject: Subject, size: Option<i64>) {
        let known = self.named_sizes.entry((self.site, subject)).or_insert(size);
        if *known != size {
            *known = None;
        }
    }

    /// `constants` says which operands are written as numbers in the source.
    pub(crate) fn note_sizes_in(
        &mut self,
        operator: Operator,
        inputs: &[Value; 3],
        constants: [bool; 2],
    ) {
        let tests_equality = match operator {
            Operator::Compare(_, [if_less, _, if_greater]) => if_less == if_greater,
            Operator::Divide(_) | Operator::Remainder(_) => false,
            _ => return,
        };
        for (own, other) in [(0, 1), (1, 0)] {
            let number = inputs[other].same().and_then(Scalar::as_number);
            let Some(number) = number.filter(|_| constants[other] || tests_equality) else {
                continue;
            };
            if let Some(subject) = self.subject_of(&inputs[own]) {
                let size = self.least_size(operator, subject, number, own == 0);
                if constants[other] || size.is_none_or(|size| size <= MOST_RANKS.into()) {
                    self.name_size(subject, size);
                }
            } else if constants[other] {
                // A loop's counter equals the size only once.
                self.name_size(Subject::Size, None);
            }
        }
    }

    pub(crate) fn note_sizes_in_cases(&mut self, value: &Value, cases: impl Iterator<Item = i64>) {
        if let Some(highest) = cases.max()
            && highest >= self.size()
            && self.subject_of(value) == Some(Subject::Rank)
        {
            self.name_size(Subject::Rank, Some(highest.saturating_add(1)));
        }
    }

    fn least_size(
        &self,
        operator: Operator,
        subject: Subject,
        number: i64,
        is_first: bool,
    ) -> Option<i64> {
        // The highest rank is one less than the size.
        let shortfall = i64::from(subject == Subject::Rank);
        let highest = self.size() - shortfall;
        if !matches!(operator, Operator::Compare(..)) {
            let wraps_around = subject == Subject::Rank && is_first && number > highest;
            return (wraps_around && number < MOST_RANKS.into())
                .then_some(number.saturating_add(1));
        }
        let result_for = |own: i64| {
            let pair = if is_first {
                [own, number]
            } else {
                [number, own]
            };
            compute(operator, 64, [pair[0], pair[1], 0].map(Scalar::number))
        };
        // A smaller job has shown what a smaller size does, as the lower ranks have here.
        let is_new = |own: &i64| {
            *own > highest && (0..=highest).all(|seen| result_for(seen) != result_for(*own))
        };
        let least = [number, number.saturating_add(1)]
            .into_iter()
            .find(is_new)?;
        Some(least.saturating_add(shortfall))
    }
}

/// The sizes that these jobs' conditions call for, each with a condition that does.
pub(crate) fn called_for(jobs: &[NamedSizes]) -> BTreeMap<i64, UserSite> {
    let mut sizes = BTreeMap::new();
    for (key @ (site, subject), size) in jobs.iter().flatten() {
        let agreeing = jobs
            .iter()
            .filter(|job| matches!(job.get(key), Some(Some(_))));
        let is_sure = *subject == Subject::Rank || agreeing.count() > 1;
        if let Some(size) = size
            && is_sure
        {
            let first = sizes.entry(*size).or_insert(*site);
            *first = (*site).min(*first);
        }
    }
    sizes
}
