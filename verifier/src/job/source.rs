//! Sets the static analysis's findings beside the run's. It comes last, so a flaw in it can hide nothing.

use std::collections::BTreeSet;

use scabbard_spmd::Kind;
use scabbard_summary::Summary;

use super::Digest;
use crate::{Diagnosis, Evidence, Report, Unchecked};

/// The analysis takes time in proportion to the ranks, so a larger job is analysed as its usual small ones.
const MOST_RANKS: u32 = 16;

pub(super) fn cross_check(ranks: &[Digest], report: &mut Report) {
    let Some(first) = ranks.first().filter(|it| !it.summaries.is_empty()) else { return };
    let summaries: Option<Vec<_>> = first.summaries.iter().map(|bytes| Summary::from_bytes(bytes)).collect();
    let analysis = summaries.map(|it| scabbard_spmd::analyse(&it, Some(first.size).filter(|size| *size <= MOST_RANKS)));
    let failure = analysis.as_ref().map_or(Some("its summaries cannot be read"), |it| it.failure.as_deref());
    let note = |why| Unchecked { what: format!("all of the source, since {why}"), place: None, fatal: false };
    report.unchecked.extend(failure.map(note));

    for what in analysis.into_iter().flat_map(|it| it.findings) {
        let (kind, lines) = what.identity();
        let mut is_shown = false;
        for race in report.findings.iter_mut().filter(|it| kind == Kind::Race && it.participants.len() == 2) {
            let theirs: BTreeSet<_> = race
                .participants
                .iter()
                .map(|it| it.place.line())
                .map(|(file, line)| (file.to_owned(), line))
                .collect();
            if theirs == lines {
                (race.evidence, is_shown) = (Evidence::Both, true);
            }
        }
        // A run sees the call that a rank made in the place of the one that it skipped.
        let is_the_same =
            |it: &&mut Diagnosis| it.what.kind == kind && !it.is_a_note() && !it.what.identity().1.is_disjoint(&lines);
        for diagnosis in report.diagnoses.iter_mut().filter(is_the_same) {
            (diagnosis.evidence, diagnosis.what.branch, is_shown) = (Evidence::Both, what.branch.clone(), true);
        }
        if !is_shown {
            let is_reached = ranks.iter().any(|rank| !rank.lines.is_disjoint(&lines));
            report.add_diagnosis(Diagnosis { evidence: Evidence::Static { reached: Some(is_reached) }, ..what.into() });
        }
    }
}
