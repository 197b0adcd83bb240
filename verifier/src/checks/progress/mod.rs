//! Deadlocks, and messages that do not match, from the ranks' ledgers.
//!
//! | Module | Its job |
//! | --- | --- |
//! | `pairing` | Which receive each send is for, and which collective calls are one |
//! | `unbuffered` | Replays the run as if MPI buffered nothing, and finds the cycles of waits |
//! | `hangs` | Which of the ranks that were still waiting at the end could never have gone on |
//! | `mismatches` | Compares the two ends of each message, and the members of each collective |
//! | `wildcards` | The other messages that a receive from any source could have got |
//! | `wording` | What a deadlock's finding says |
//!
//! Only this run's messages are known, so what the program would have done had a wildcard or a test
//! gone the other way is not checked.

mod hangs;
mod mismatches;
mod pairing;
mod unbuffered;
mod wildcards;
mod wording;

use scabbard_findings::{FindingKind, Sources};

use self::pairing::Pairing;
use super::{Check, JobDigests, Subject};
use crate::Report;

pub(super) struct Progress;

impl Check for Progress {
    fn subject(&self) -> Subject {
        Subject::OfJobs("deadlocks, mismatched messages")
    }

    fn compare_ranks(&mut self, job: &JobDigests, report: &mut Report, _sources: &Sources) {
        if !job.is_whole || job.ranks.iter().all(|rank| rank.ledger.entries.is_empty()) {
            return;
        }
        let pairing = Pairing::of(&job.ranks);
        if pairing.lacks_messages() {
            report.mark_incomplete(
                "deadlocks and mismatched messages, since some messages were not seen",
            );
            return;
        }
        let is_a_collective_mismatch =
            |finding: &scabbard_findings::Finding| finding.kind == FindingKind::CollectiveMismatch;
        let are_collectives_in_step = !report.findings.iter().any(is_a_collective_mismatch);

        let mut findings = mismatches::of_messages(&pairing);
        if are_collectives_in_step {
            findings.extend(mismatches::of_collectives(&pairing));
        }
        if findings.is_empty() && are_collectives_in_step {
            findings.extend(mismatches::truncations(&pairing));
        }
        let replay = unbuffered::replay(&pairing);
        for cycle in &replay.cycles {
            // Once collectives are out of step, their cycles would only say so again.
            if are_collectives_in_step
                || !cycle.iter().any(|link| pairing.is_collective(link.entry))
            {
                findings.push(wording::of_a_cycle(&pairing, cycle));
            }
        }
        findings.extend(wildcards::find(&pairing, &replay.order));

        let stuck = hangs::stuck_ranks(&pairing);
        if !stuck.is_empty() {
            findings.push(wording::of_a_hang(&pairing, &stuck));
        }
        report.add_findings(findings);
    }
}

/// Whether no rank of the job will ever go on.
///
/// Calls that disagree or are invalid need not return even though all their partners have come. So
/// a job whose ranks all wait after such an error is taken to hang too.
pub(crate) fn is_hung(job: &JobDigests, has_an_error: bool) -> bool {
    let mut waiting = 0;
    for rank in &job.ranks {
        if !rank.ledger.stalled.is_empty() {
            waiting += 1;
        } else if !rank.ledger.has_exited {
            return false;
        }
    }
    if !job.is_whole || waiting == 0 {
        return false;
    }
    let pairing = Pairing::of(&job.ranks);
    if has_an_error || !mismatches::of_collectives(&pairing).is_empty() {
        return true;
    }
    !pairing.lacks_messages() && hangs::stuck_ranks(&pairing).len() == waiting
}
