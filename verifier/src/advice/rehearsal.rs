//! Replays an outline as if some advice had been taken, to see whether every need is still met.
//!
//! A user may take only some of the advice. Keeping a wait only adds order, but keeping a transfer
//! also keeps its needs. So a *skipped* transfer is given the worst of both: it still has its needs,
//! and others still need it, but the order that it gives counts only towards those needs.

use rustc_hash::{FxHashMap, FxHashSet};
use scabbard_trace::{Actor, QueueId, ThreadId, Work};

use super::outline::{Need, Step, TransferId};
use super::subjects::SubjectId;
use crate::Inconsistent;
use crate::clock::{Clock, ClockSlot, Tick};
use crate::order::HappensBefore;

#[derive(Clone, Copy)]
pub(super) enum WaitEdit {
    Remove,
    Narrow(QueueId),
}

pub(super) struct Edits<'a> {
    pub(super) waits: FxHashMap<SubjectId, WaitEdit>,
    /// For each transfer, its line if it is one of that line's redundant executions.
    pub(super) redundant: &'a [Option<SubjectId>],
    /// The lines whose redundant executions are taken out.
    pub(super) skipped: FxHashSet<SubjectId>,
}

pub(super) enum Outcome {
    Holds {
        /// The narrowed waits that at some time left out work that they used to wait for.
        shortened: FxHashSet<SubjectId>,
    },
    /// The first need that is not met is of this thread or queue.
    Lacks(ClockSlot),
    /// A narrowed wait's stream does not exist at one of its executions.
    LacksItsStream,
}

/// A call that has been edited, while a thread is in it.
enum EditedCall {
    RemovedWait,
    /// With what its stream had when it began.
    NarrowedWait(SubjectId, Clock),
    /// With what it would have waited for so far.
    SkippedTransfer(TransferId, Clock),
}

/// A skipped transfer whose call has returned.
struct Returned {
    /// Where its thread was then.
    slot: ClockSlot,
    tick: Tick,
    awaited: Clock,
}

struct Rehearsal<'a> {
    edits: &'a Edits<'a>,
    order: HappensBefore,
    inside: FxHashMap<ThreadId, EditedCall>,
    /// The order that a queue was given for a skipped transfer. Its next work would be given it.
    put_off: FxHashMap<QueueId, Clock>,
    /// What each skipped transfer's work would come after, beyond its queue's earlier work.
    before_skipped_work: FxHashMap<Actor, Clock>,
    returned: FxHashMap<TransferId, Returned>,
    shortened: FxHashSet<SubjectId>,
}

/// Also gives the number of steps that it took.
pub(super) fn rehearse(steps: &[Step], edits: &Edits) -> Result<(Outcome, usize), Inconsistent> {
    let mut rehearsal = Rehearsal {
        edits,
        order: HappensBefore::default(),
        inside: FxHashMap::default(),
        put_off: FxHashMap::default(),
        before_skipped_work: FxHashMap::default(),
        returned: FxHashMap::default(),
        shortened: FxHashSet::default(),
    };
    for (index, step) in steps.iter().enumerate() {
        match *step {
            Step::Require { actor, need } => {
                if !rehearsal.meets(actor, need)? {
                    return Ok((Outcome::Lacks(need.slot), index));
                }
            }
            Step::EnterWait(thread, subject) => {
                if rehearsal.enter_wait(thread, subject).is_err() {
                    return Ok((Outcome::LacksItsStream, index));
                }
            }
            _ => rehearsal.take(step)?,
        }
    }
    let shortened = rehearsal.shortened;
    Ok((Outcome::Holds { shortened }, steps.len()))
}

impl Rehearsal<'_> {
    fn take(&mut self, step: &Step) -> Result<(), Inconsistent> {
        match *step {
            Step::EnterTransfer(thread, transfer) => {
                let line = self.edits.redundant[transfer.0 as usize];
                if line.is_some_and(|it| self.edits.skipped.contains(&it)) {
                    let call = EditedCall::SkippedTransfer(transfer, Clock::default());
                    self.inside.insert(thread, call);
                }
            }
            Step::Leave(thread) => self.leave(thread)?,
            Step::Order {
                from,
                to: Actor::Thread(thread),
            } if self.inside.contains_key(&thread) => self.leave_out_order(from, thread)?,
            Step::Order {
                from: from @ (Actor::Queue(_) | Actor::Signal(_)),
                to: Actor::Queue(queue),
            } if self.is_skipping_a_transfer() => {
                let known = self.order.release(from)?;
                self.put_off.entry(queue).or_default().join(&known);
            }
            Step::Enqueue {
                ref work,
                is_from_a_kernel: false,
            } if self.inside.contains_key(&work.thread) => self.enqueue_skipped(work)?,
            Step::Enqueue { ref work, .. } => {
                if let Some(known) = self.put_off.remove(&work.queue) {
                    self.order.learn(Actor::Queue(work.queue), &known)?;
                }
                step.apply_to(&mut self.order)?;
            }
            Step::Retire(actor) => {
                self.before_skipped_work.remove(&actor);
                step.apply_to(&mut self.order)?;
            }
            _ => step.apply_to(&mut self.order)?,
        }
        Ok(())
    }

    fn meets(&self, actor: Actor, need: Need) -> Result<bool, Inconsistent> {
        if self.knows(actor, need.slot, need.tick)? {
            return Ok(true);
        }
        // If the transfer is kept, so is its call's wait for it.
        match need.transfer.and_then(|it| self.returned.get(&it)) {
            Some(call) if call.awaited.get(need.slot) >= need.tick => {
                self.knows(actor, call.slot, call.tick)
            }
            _ => Ok(false),
        }
    }

    fn knows(&self, actor: Actor, slot: ClockSlot, tick: Tick) -> Result<bool, Inconsistent> {
        let if_it_is_kept = match actor {
            Actor::Thread(thread) => match self.inside.get(&thread) {
                Some(EditedCall::SkippedTransfer(_, awaited)) => Some(awaited),
                _ => None,
            },
            _ => self.before_skipped_work.get(&actor),
        };
        let would_know = if_it_is_kept.is_some_and(|clock| clock.get(slot) >= tick);
        Ok(would_know || self.order.knows(actor, slot, tick)?)
    }

    fn enter_wait(&mut self, thread: ThreadId, subject: SubjectId) -> Result<(), Inconsistent> {
        let call = match self.edits.waits.get(&subject) {
            None => return Ok(()),
            Some(WaitEdit::Remove) => EditedCall::RemovedWait,
            Some(WaitEdit::Narrow(queue)) => {
                EditedCall::NarrowedWait(subject, self.order.release(Actor::Queue(*queue))?)
            }
        };
        self.inside.insert(thread, call);
        Ok(())
    }

    fn leave(&mut self, thread: ThreadId) -> Result<(), Inconsistent> {
        let actor = Actor::Thread(thread);
        match self.inside.remove(&thread) {
            Some(EditedCall::NarrowedWait(_, known)) => self.order.learn(actor, &known)?,
            Some(EditedCall::SkippedTransfer(transfer, awaited)) => {
                let now = self.order.moment(actor)?;
                let call = Returned {
                    slot: now.slot,
                    tick: now.tick(),
                    awaited,
                };
                self.returned.insert(transfer, call);
            }
            Some(EditedCall::RemovedWait) | None => {}
        }
        Ok(())
    }

    fn is_skipping_a_transfer(&self) -> bool {
        let mut calls = self.inside.values();
        calls.any(|call| matches!(call, EditedCall::SkippedTransfer(..)))
    }

    /// It keeps its tick on its queue, so that all ticks keep their meaning.
    fn enqueue_skipped(&mut self, work: &Work) -> Result<(), Inconsistent> {
        let mut known = self.order.release(Actor::Thread(work.thread))?;
        if let Some(put_off) = self.put_off.get(&work.queue) {
            known.join(put_off);
        }
        self.before_skipped_work.insert(Actor::Work(work.id), known);
        self.order.enqueue_from_a_kernel(work)
    }

    fn leave_out_order(&mut self, from: Actor, thread: ThreadId) -> Result<(), Inconsistent> {
        let left_out = self.order.release(from)?;
        match self.inside.get_mut(&thread) {
            Some(EditedCall::SkippedTransfer(_, awaited)) => awaited.join(&left_out),
            Some(EditedCall::NarrowedWait(subject, known)) => {
                let mut covered = self.order.moment(Actor::Thread(thread))?.clock.clone();
                covered.join(known);
                if left_out.has_work_beyond(&covered) {
                    self.shortened.insert(*subject);
                }
            }
            Some(EditedCall::RemovedWait) | None => {}
        }
        Ok(())
    }
}
