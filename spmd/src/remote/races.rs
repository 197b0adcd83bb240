//! Compares the accesses of each phase, once the program has been followed to its end.

use std::cell::OnceCell;

use rustc_hash::FxHashSet;

use super::timeline::NEVER;
use super::{ExposedAccess, ExposedMemory};
use crate::finding::{DraftFinding, FindingKind, Findings};
use crate::machine::Machine;
use crate::program::UserSite;
use crate::state::exclude_each_other;
use crate::value::{Scalar, only};

/// One call's accesses on one rank begin fewer than this many serial numbers apart.
const SERIALS_OF_ONE_CALL: u64 = 4;

impl ExposedAccess {
    fn atomic(&self) -> Option<u64> {
        self.remote.as_ref()?.atomic
    }

    /// Whether they race, unless something orders them.
    fn conflicts_with(&self, other: &Self) -> bool {
        let is_one_call = self.rank == other.rank
            && self.what.site == other.what.site
            && self.begun.abs_diff(other.begun) < SERIALS_OF_ONE_CALL;
        let are_atomic = self.atomic().is_some() && self.atomic() == other.atomic();
        !is_one_call
            && !are_atomic
            && self.what.conflicts_with(&other.what)
            && !exclude_each_other(&self.guards, &other.guards)
    }

    fn label(&self) -> String {
        let verb = self.what.verb();
        match &self.remote {
            Some(call) => format!("{verb} by `{}` on rank {}", call.name, self.rank),
            None => format!("{verb} by rank {}", self.rank),
        }
    }
}

impl ExposedMemory {
    /// `reached` keeps the acquires that come after `first`.
    fn orders(
        &self,
        (first, reached): (&ExposedAccess, &OnceCell<FxHashSet<(usize, u64)>>),
        second: &ExposedAccess,
        phase: Scalar,
    ) -> bool {
        let ended = self.ended(first);
        if ended == NEVER {
            return false;
        }
        if first.rank == second.rank {
            // Threads may be kept apart by means that are not followed, such as their own locks.
            return !self.timeline.precedes(second.begun, ended);
        }
        let reach = || {
            self.handoffs
                .reached_from((first.rank, ended), phase, &self.timeline)
        };
        let mut acquires = reached.get_or_init(reach).iter();
        acquires
            .any(|(rank, time)| *rank == second.rank && self.timeline.precedes(*time, second.begun))
    }

    fn locks_keep_apart(&self, first: &ExposedAccess, second: &ExposedAccess) -> bool {
        self.handoffs.has_exclusive_locks
            && first.rank != second.rank
            && first.is_under_a_lock
            && second.is_under_a_lock
    }

    /// `accesses` are to one object of one target.
    fn report_races_among(
        &self,
        accesses: &[ExposedAccess],
        phase: Scalar,
        findings: &mut Findings,
    ) {
        let reached = vec![OnceCell::new(); accesses.len()];
        let all = || accesses.iter().zip(&reached);
        for (first, after_first) in all().filter(|(access, _)| access.remote.is_some()) {
            for (second, after_second) in all() {
                let is_a_race = first.conflicts_with(second)
                    && !self.locks_keep_apart(first, second)
                    && !self.orders((first, after_first), second, phase)
                    && !self.orders((second, after_second), first, phase);
                if is_a_race {
                    let sites = [first.what.site, second.what.site];
                    let ranks = only(first.rank) | only(second.rank);
                    let draft =
                        || describe_race(first.target, sites, [first.label(), second.label()]);
                    findings.add(FindingKind::DataRace, &sites, ranks, draft);
                }
            }
        }
    }
}

impl Machine<'_> {
    pub(crate) fn report_remote_races(&mut self) {
        let mut groups: Vec<_> = self.exposure.accesses.iter().collect();
        groups.sort_by_key(|(_, accesses)| accesses[0].begun);
        for ((_, _, phase), accesses) in groups {
            self.exposure
                .report_races_among(accesses, *phase, &mut self.findings);
        }
    }
}

fn describe_race(
    target: usize,
    sites: [UserSite; 2],
    [first, second]: [String; 2],
) -> DraftFinding {
    DraftFinding {
        title: format!("nothing orders a {first} and a {second} of rank {target}'s memory"),
        places: vec![(sites[0], first), (sites[1], second)],
        parting: None,
        fix: "complete the first, and have the ranks synchronise, before the second".into(),
    }
}
