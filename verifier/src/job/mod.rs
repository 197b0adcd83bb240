//! Checks across the ranks of a job, once each rank's own trace has been replayed and has left a
//! [`Digest`].

mod alignment;
mod clock;
mod digest;
mod ledger;
mod matching;
mod overruns;
mod schedule;
mod shared_objects;
mod sightings;
mod timing;
mod windows;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use digest::Digest;
pub(crate) use digest::{CollectiveCall, Digester};
pub(crate) use ledger::{Entry, Ledger, LedgerWait};
pub(crate) use overruns::find_overruns;
use scabbard_findings::{Level, Sources};
use scabbard_trace::{Event, JobEvent};
pub(crate) use schedule::find_races;
pub(crate) use shared_objects::SharedObjects;

use crate::Report;
use crate::checks::{self, Check, JobDigests};
use crate::{MappedTrace, OpenError, Options};

/// More missing ranks than this are only counted.
const MOST_NAMED: usize = 16;

impl Report {
    /// Whether the traces must be replayed again, with [`crate::Options::keeps_all_order`].
    pub fn needs_all_order(&self) -> bool {
        self.digests.iter().any(|digest| digest.is_exposed_early)
    }

    /// To be called once every trace's report has been merged, in the order of their runs.
    pub fn check_across_ranks(&mut self) {
        let sources = Sources::default();
        for job in self.take_jobs() {
            for mut check in checks::all() {
                check.compare_ranks(&job, self, &sources);
            }
        }
    }

    /// A script may run several jobs. A rank's second trace is then the second job's.
    fn take_jobs(&mut self) -> Vec<JobDigests> {
        let mut jobs = BTreeMap::<_, BTreeMap<_, _>>::new();
        let mut seen = BTreeMap::<_, u32>::new();
        for digest in std::mem::take(&mut self.digests) {
            let earlier = seen.entry((digest.size, digest.rank)).or_default();
            jobs.entry((digest.size, *earlier))
                .or_default()
                .insert(digest.rank, digest);
            *earlier += 1;
        }
        let mut all = Vec::new();
        for ((size, _), ranks) in jobs {
            let is_whole = ranks.len() >= size as usize;
            if !is_whole {
                self.mark_incomplete(name_missing_ranks(&ranks, size));
            }
            all.push(JobDigests {
                ranks: ranks.into_values().collect(),
                is_whole,
            });
        }
        all
    }
}

/// Whether the latest job of `size` ranks, which may still be writing these traces, will never go
/// on. It replays only the events that bear on that.
pub fn is_hung(traces: &[PathBuf], size: u32) -> Result<bool, OpenError> {
    let mut report = Report::default();
    for path in traces {
        let trace = MappedTrace::open(path)?;
        let events = trace.events(&|_| {})?;
        let wanted = events.filter(|event| event.as_ref().is_ok_and(bears_on_progress));
        report.merge(crate::verify(wanted, Options::default()));
    }
    let jobs = report.take_jobs();
    let Some(job) = jobs.iter().rfind(|job| job.ranks[0].size == size) else {
        return Ok(false);
    };
    // Another job's errors say nothing of this one.
    if jobs.len() > 1 {
        report.findings.clear();
    }
    checks::collectives::Collectives.compare_ranks(job, &mut report, &Sources::default());
    let has_an_error = report
        .findings
        .iter()
        .any(|finding| finding.level() == Level::Error);
    Ok(checks::progress::is_hung(job, has_an_error))
}

fn bears_on_progress(event: &Event) -> bool {
    match event {
        Event::Name { .. } | Event::Site { .. } => true,
        Event::Job(event) => matches!(
            event,
            JobEvent::Rank { .. }
                | JobEvent::Collective { .. }
                | JobEvent::Progress(_)
                | JobEvent::Misuse(_)
        ),
        _ => false,
    }
}

fn name_missing_ranks(present: &BTreeMap<u32, Digest>, size: u32) -> String {
    let absent = (0..size)
        .filter(|rank| !present.contains_key(rank))
        .take(MOST_NAMED);
    let absent: Vec<_> = absent.map(|rank| rank.to_string()).collect();
    let more = size as usize - present.len() - absent.len();
    let noun = if absent.len() == 1 { "rank" } else { "ranks" };
    let rest = if more > 0 {
        format!(" and {more} more")
    } else {
        String::new()
    };
    format!(
        "there is no trace of {noun} {}{rest}, of {size}",
        absent.join(", ")
    )
}
