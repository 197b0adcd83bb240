//! Finds the waits, barriers and transfers that a run did not need.
//!
//! The unit of advice is a line of the source, a *subject*, and advice must hold for all that
//! line's executions. One pass over the trace (`reading`) boils it down to an *outline*: its
//! ordering events, and what each actor must come after for the run to have gone as it did. The
//! outline is then replayed with one more subject taken out each time (`choice`), so whatever is
//! advised holds together with all the rest.
//!
//! | Module | Job |
//! | --- | --- |
//! | `subjects` | The lines, with their executions and costs |
//! | `dependences` | Which earlier accesses a new one conflicts with |
//! | `outline`, `rehearsal`, `choice` | The outline, its replay with edits, and the search |
//! | `later` | Waits that could move down past the host's own work |
//! | `contents`, `transfers` | What memory is known to hold, and which transfers add nothing |
//! | `ranks` | A job's barriers |
//! | `wording` | The notes |
//!
//! It errs towards silence. A wait stays if anything that could not be checked comes after it, and
//! the order of two accesses to one byte is kept even where both are atomic.

mod choice;
mod contents;
mod dependences;
mod later;
mod outline;
mod ranks;
mod reading;
mod rehearsal;
mod subjects;
mod transfers;
mod wording;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use scabbard_findings::{Level, Sources, Unchecked};
use serde::{Deserialize, Serialize};

use self::ranks::RankPhases;
pub(crate) use self::reading::Adviser;
use self::subjects::{Subject, SubjectKind};
use crate::Report;

/// What one process's trace says, until those of all processes have been compared.
#[derive(Debug, Serialize, Deserialize)]
pub struct ProcessAdvice {
    subjects: Vec<Subject>,
    phases: Option<RankPhases>,
    /// Why there can be no advice at all.
    obstacle: Option<String>,
    /// What was not looked for.
    gaps: Vec<String>,
}

impl Report {
    /// To be called last, once the findings are all known.
    pub fn give_advice(&mut self) {
        let mut processes = std::mem::take(&mut self.advice_of_processes);
        self.advice = Some(Vec::new());
        if let Some(obstacle) = self.obstacle_to_advice(&processes) {
            self.add_note(format!("what is needless, since {obstacle}"));
            return;
        }
        ranks::judge_barriers(&mut processes);

        let mut lines = BTreeMap::<_, Subject>::new();
        for process in processes {
            for gap in process.gaps {
                self.add_note(gap);
            }
            for subject in process.subjects {
                match lines.entry(subject.key()) {
                    Entry::Vacant(entry) => _ = entry.insert(subject),
                    Entry::Occupied(entry) => entry.into_mut().merge(subject),
                }
            }
        }
        // After a race or a memory error, what memory holds is not known.
        let has_findings = self.findings.iter().any(|it| it.level() > Level::Note);
        let mut subjects: Vec<_> = lines.into_values().collect();
        if has_findings {
            subjects.retain(|it| matches!(it.kind, SubjectKind::Wait(_)));
        }
        subjects.sort_by_key(|it| std::cmp::Reverse(it.weight()));
        let sources = Sources::default();
        let notes = subjects.iter().filter_map(|it| wording::note(it, &sources));
        self.advice = Some(notes.collect());
    }

    fn obstacle_to_advice(&self, processes: &[ProcessAdvice]) -> Option<String> {
        if !self.is_complete() {
            return Some("the check is incomplete".into());
        }
        processes.iter().find_map(|it| it.obstacle.clone())
    }

    fn add_note(&mut self, what: String) {
        if !self.unchecked.iter().any(|it| it.what == what) {
            self.unchecked.push(Unchecked {
                what,
                place: None,
                fatal: false,
            });
        }
    }
}
