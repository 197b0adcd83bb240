//! Races on memory that a rank exposes to others.

use scabbard_findings::{Finding, Sources, Unchecked};

use super::{Check, JobDigests, Subject};
use crate::{Report, job};

pub(super) struct RemoteRaces;

impl Check for RemoteRaces {
    fn subject(&self) -> Subject {
        Subject::OfJobs("races on communication buffers and windows")
    }

    fn compare_ranks(&mut self, job: &JobDigests, report: &mut Report, sources: &Sources) {
        // A missing rank may have ordered any two accesses.
        if !job.is_whole {
            return;
        }
        let faults = job::find_races(&job.ranks);
        let mut found = Report::default();
        faults.races.report(&mut found, sources);
        found.add_findings(faults.clashes);
        report.unchecked.append(&mut found.unchecked);
        if faults.are_in_doubt {
            report
                .unchecked
                .extend(found.findings.iter().map(as_a_doubt));
        } else {
            report.add_findings(found.findings);
        }
        if faults.has_shared_atomics {
            report.mark_incomplete("the ranks' own loads and stores of a shared window, since they order them with atomics");
        }
    }
}

fn as_a_doubt(finding: &Finding) -> Unchecked {
    let mut lines = Vec::new();
    for (file, line) in finding.identity().lines {
        lines.push(format!("{file}:{line}"));
    }
    let what = format!(
        "whether the accesses at {} race, since ranks on different machines used a lock or a flag \
         too close together to tell which came first. A run on one machine will tell",
        lines.join(" and ")
    );
    Unchecked {
        what,
        place: None,
        fatal: true,
    }
}
