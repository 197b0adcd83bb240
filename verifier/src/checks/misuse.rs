//! Calls that break MPI's rules. The runtime has judged and worded each, unless that takes another
//! rank's trace.

use scabbard_findings::{Finding, FindingKind, FindingLocation, Sources, merge_findings};
use scabbard_trace::{Misuse, MisuseKind};

use super::{Check, JobDigests, Subject};
use crate::catalog::Catalog;
use crate::{Inconsistent, Report, job};

pub(super) struct Misuses;

impl Check for Misuses {
    fn subject(&self) -> Subject {
        Subject::OfJobs("misuse of MPI")
    }

    fn compare_ranks(&mut self, job: &JobDigests, report: &mut Report, _sources: &Sources) {
        if job.is_whole {
            report.add_findings(job::find_overruns(&job.ranks));
        }
        fold_mismatches(&mut report.findings);
    }
}

/// A call with the wrong datatype disagrees both with its own buffer and with its partner. That is
/// one mistake, so the first becomes a note on the second.
fn fold_mismatches(findings: &mut Vec<Finding>) {
    let is_within_a_rank = |finding: &mut Finding| {
        finding.kind == FindingKind::MessageMismatch && finding.trace.is_some()
    };
    let within_ranks: Vec<_> = findings.extract_if(.., is_within_a_rank).collect();
    if within_ranks.is_empty() {
        return;
    }
    let mut kept = Vec::new();
    for own in within_ranks {
        let line = own.locations[0].place.line();
        let names_the_call = |other: &&mut Finding| {
            matches!(
                other.kind,
                FindingKind::MessageMismatch | FindingKind::CollectiveMismatch
            ) && !other.is_harmless
                && other
                    .locations
                    .iter()
                    .any(|location| location.place.line() == line)
        };
        match findings.iter_mut().find(names_the_call) {
            Some(other) => other.notes.push(own.title),
            None => kept.push(own),
        }
    }
    *findings = merge_findings(findings.drain(..).chain(kept));
}

pub(crate) fn finding_of(misuse: Misuse, catalog: &Catalog) -> Result<Finding, Inconsistent> {
    let mut locations = Vec::new();
    for label in misuse.labels {
        locations.push(FindingLocation::new(catalog.place(label.site)?, label.text));
    }
    if locations.is_empty() {
        return Err(Inconsistent("a misuse has no site"));
    }
    let kind = match misuse.kind {
        MisuseKind::Forbidden => FindingKind::ApiError,
        MisuseKind::Mismatch => FindingKind::MessageMismatch,
        MisuseKind::OutOfBounds => FindingKind::OutOfBounds,
        MisuseKind::Threads => FindingKind::ThreadSafety,
        MisuseKind::Leak => FindingKind::Leak,
    };
    let mut finding = Finding::new(kind, misuse.title, locations, misuse.fix);
    finding.is_harmless = misuse.is_harmless;
    Ok(finding)
}
