//! Chooses edits that hold together. Each is tried on top of all that have been accepted, so of two
//! waits that cover each other, only one goes.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use scabbard_findings::NamedStream;
use scabbard_trace::WaitKind;

use super::outline::Step;
use super::rehearsal::{Edits, Outcome, WaitEdit, rehearse};
use super::subjects::{Change, SubjectId, SubjectKind, Subjects};
use crate::Inconsistent;
use crate::clock::ClockSlot;

/// The search may replay the whole outline so many times, and so many steps more. That keeps its
/// time near the time of the run.
const MOST_REPLAYS: usize = 40;
const SPARE_STEPS: usize = 10_000_000;

pub(super) struct Search<'a> {
    steps: &'a [Step],
    accepted: Edits<'a>,
    steps_left: usize,
    /// Some edit was not tried, for lack of time.
    pub(super) was_cut_short: bool,
}

impl<'a> Search<'a> {
    pub(super) fn new(steps: &'a [Step], redundant: &'a [Option<SubjectId>]) -> Self {
        Self {
            steps,
            accepted: Edits {
                waits: FxHashMap::default(),
                redundant,
                skipped: FxHashSet::default(),
            },
            steps_left: MOST_REPLAYS * steps.len() + SPARE_STEPS,
            was_cut_short: false,
        }
    }

    /// Withdraws the advice on each copy or fill whose waiting something relies on.
    pub(super) fn confirm_transfers(
        &mut self,
        subjects: &mut Subjects,
    ) -> Result<(), Inconsistent> {
        let mut candidates: Vec<_> = subjects.ids().collect();
        candidates.retain(|id| {
            let is_a_gpus = matches!(subjects[*id].kind, SubjectKind::Copy | SubjectKind::Fill);
            is_a_gpus && subjects[*id].change.is_some()
        });
        candidates.sort_by_key(|id| std::cmp::Reverse(subjects[*id].cost));
        for id in candidates {
            self.accepted.skipped.insert(id);
            if !matches!(self.try_edits()?, Some(Outcome::Holds { .. })) {
                self.accepted.skipped.remove(&id);
                subjects[id].change = None;
            }
        }
        Ok(())
    }

    /// `candidates` are in the order of preference. `streams` are those that the program created.
    pub(super) fn judge_waits(
        &mut self,
        candidates: &[SubjectId],
        streams: &FxHashMap<ClockSlot, Arc<NamedStream>>,
        subjects: &mut Subjects,
    ) -> Result<(), Inconsistent> {
        let mut to_narrow = Vec::new();
        for &id in candidates {
            self.accepted.waits.insert(id, WaitEdit::Remove);
            let outcome = self.try_edits()?;
            if let Some(Outcome::Holds { .. }) = outcome {
                subjects[id].change = Some(Change::Remove);
                continue;
            }
            self.accepted.waits.remove(&id);
            if subjects[id].kind == SubjectKind::Wait(WaitKind::Device)
                && let Some(Outcome::Lacks(slot)) = outcome
                && let Some(stream) = streams.get(&slot)
            {
                to_narrow.push((id, stream));
            }
        }
        for (id, stream) in to_narrow {
            self.accepted.waits.insert(id, WaitEdit::Narrow(stream.id));
            match self.try_edits()? {
                Some(Outcome::Holds { shortened }) if shortened.contains(&id) => {
                    subjects[id].change = Some(Change::Narrow(stream.clone()));
                }
                _ => _ = self.accepted.waits.remove(&id),
            }
        }
        Ok(())
    }

    /// `None` if there is no time left.
    fn try_edits(&mut self) -> Result<Option<Outcome>, Inconsistent> {
        if self.steps_left == 0 {
            self.was_cut_short = true;
            return Ok(None);
        }
        let (outcome, steps_taken) = rehearse(self.steps, &self.accepted)?;
        self.steps_left = self.steps_left.saturating_sub(steps_taken);
        Ok(Some(outcome))
    }
}
