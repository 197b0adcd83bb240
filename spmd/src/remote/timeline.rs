//! The order of one rank's own events. Their times say it, except among OpenMP's threads, which
//! are interpreted one after the other.

use rustc_hash::FxHashMap;

use crate::threads::{TeamMoment, TeamOrder};

/// When an operation that is never completed ends.
pub(super) const NEVER: u64 = u64::MAX;

#[derive(Default)]
pub(super) struct Timeline {
    /// For each time within a parallel region: the region's number, and the moment there.
    moments: FxHashMap<u64, (usize, TeamMoment)>,
    /// Of the regions that have ended.
    regions: Vec<TeamOrder>,
}

impl Timeline {
    pub(super) fn note(&mut self, time: u64, moment: TeamMoment) {
        self.moments.insert(time, (self.regions.len(), moment));
    }

    pub(super) fn end_region(&mut self, order: TeamOrder) {
        self.regions.push(order);
    }

    pub(super) fn is_on_the_first_thread(&self, time: u64) -> bool {
        let moment = self.moments.get(&time);
        moment.is_none_or(|(_, moment)| moment.is_on_the_first_thread())
    }

    /// Or is the same. A region must have ended before two of its times are compared.
    pub(super) fn precedes(&self, first: u64, second: u64) -> bool {
        match (self.moments.get(&first), self.moments.get(&second)) {
            (Some((region, first)), Some((same, second))) if region == same => {
                self.regions[*region].precedes(*first, *second)
            }
            _ => first <= second,
        }
    }
}
