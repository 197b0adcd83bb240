//! Races on memory that a rank exposes to others.

use scabbard_findings::Sources;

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
        faults.races.report(report, sources);
        report.add_findings(faults.clashes);
        if faults.has_shared_atomics {
            report.mark_incomplete("the ranks' own loads and stores of a shared window, since they order them with atomics");
        }
    }
}
