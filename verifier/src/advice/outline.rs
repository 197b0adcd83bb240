//! A run without its accesses: the ordering events, and what each actor needs of that order.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use scabbard_trace::{Actor, QueueId, SignalId, ThreadId, Work, WorkId};

use super::dependences::MOST_TRANSFERS_IN_A_ROW;
use super::subjects::SubjectId;
use crate::Inconsistent;
use crate::clock::{Clock, ClockSlot, Moment, Tick};
use crate::order::HappensBefore;

/// One execution of a copy or a fill that may turn out to be redundant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct TransferId(pub(super) u32);

/// A point that an actor must come after.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Need {
    pub(super) slot: ClockSlot,
    /// The transfer that is at that point, if one is.
    pub(super) transfer: Option<TransferId>,
    pub(super) tick: Tick,
}

pub(super) enum Step {
    Start(Actor),
    Enqueue {
        work: Work,
        is_from_a_kernel: bool,
    },
    Order {
        from: Actor,
        to: Actor,
    },
    /// Something that is no work has been put on the queue, such as an event. A thread may rely on
    /// its having been reached, as when it asks for the event's time.
    Mark(QueueId),
    OrderAhead(WorkId, SignalId),
    OrderEnd(WorkId, SignalId),
    Fork {
        id: WorkId,
        kernel: WorkId,
    },
    Retire(Actor),
    /// What the thread enqueues and learns from here to its `Leave` is the call's doing.
    EnterWait(ThreadId, SubjectId),
    EnterTransfer(ThreadId, TransferId),
    Leave(ThreadId),
    Require {
        actor: Actor,
        need: Need,
    },
}

impl Step {
    pub(super) fn apply_to(&self, order: &mut HappensBefore) -> Result<(), Inconsistent> {
        match *self {
            Self::Start(actor) => order.start(actor),
            Self::Enqueue {
                ref work,
                is_from_a_kernel: true,
            } => order.enqueue_from_a_kernel(work),
            Self::Enqueue { ref work, .. } => order.enqueue(work),
            Self::Order { from, to } => order.order(from, to),
            Self::Mark(queue) => order.advance(Actor::Queue(queue)).map(drop),
            Self::OrderAhead(from, to) => order.order_ahead(from, to),
            Self::OrderEnd(from, to) => order.order_end(from, to),
            Self::Fork { id, kernel } => order.fork(id, kernel),
            Self::Retire(actor) => order.retire(actor),
            Self::EnterWait(..) | Self::EnterTransfer(..) | Self::Leave(_) => Ok(()),
            Self::Require { .. } => Ok(()),
        }
    }
}

/// Each queue's pieces of work of some sort, by their first ticks.
#[derive(Default)]
struct WorkByQueue(BTreeMap<ClockSlot, BTreeSet<Tick>>);

impl WorkByQueue {
    fn add(&mut self, work: &Moment) {
        self.0.entry(work.slot).or_default().insert(work.tick());
    }

    fn remove(&mut self, slot: ClockSlot, tick: Tick) {
        if let Some(ticks) = self.0.get_mut(&slot) {
            ticks.remove(&tick);
            if ticks.is_empty() {
                self.0.remove(&slot);
            }
        }
    }

    /// The latest on each other queue that `moment` comes after, in whole or in part.
    fn find_needs(&self, moment: &Moment, needs: &mut Vec<Need>) {
        for (slot, known) in moment.clock.ticks() {
            let ticks = self.0.get(&slot).filter(|_| slot != moment.slot);
            if let Some(latest) = ticks.and_then(|it| it.range(..=known).next_back()) {
                needs.push(Need {
                    slot,
                    tick: latest.completed().min(known),
                    transfer: None,
                });
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Outline {
    pub(super) steps: Vec<Step>,
    /// As it was in the run, up to the last step.
    order: HappensBefore,
    /// Work whose accesses have not all arrived, and where each piece began.
    unfinished: WorkByQueue,
    beginnings: FxHashMap<WorkId, (ClockSlot, Tick)>,
    /// Work whose conflicts may not show in footprints. All that came after it must stay so.
    opaque: WorkByQueue,
    /// By the last ticks of their work.
    transfers: FxHashMap<(ClockSlot, Tick), TransferId>,
    /// What each thread has needed so far, whichever transfers go.
    required: FxHashMap<ThreadId, Clock>,
}

impl Outline {
    pub(super) fn moment(&self, actor: Actor) -> Result<&Moment, Inconsistent> {
        self.order.moment(actor)
    }

    pub(super) fn push(&mut self, step: Step) -> Result<(), Inconsistent> {
        step.apply_to(&mut self.order)?;
        if let Step::Retire(Actor::Work(id)) = step
            && let Some((slot, tick)) = self.beginnings.remove(&id)
        {
            self.unfinished.remove(slot, tick);
        }
        self.steps.push(step);
        Ok(())
    }

    /// For work that has just been enqueued.
    pub(super) fn note_work(
        &mut self,
        id: WorkId,
        transfer: Option<TransferId>,
    ) -> Result<(), Inconsistent> {
        let moment = self.order.moment(Actor::Work(id))?;
        self.unfinished.add(moment);
        self.beginnings.insert(id, (moment.slot, moment.tick()));
        if let Some(transfer) = transfer {
            let end = (moment.slot, moment.tick().completed());
            self.transfers.insert(end, transfer);
        }
        let mut needs = Vec::new();
        self.opaque.find_needs(moment, &mut needs);
        self.require(Actor::Work(id), needs, transfer);
        Ok(())
    }

    pub(super) fn mark_as_opaque(&mut self, work: Actor) -> Result<(), Inconsistent> {
        self.opaque.add(self.order.moment(work)?);
        Ok(())
    }

    /// For a thread that has just learnt something.
    pub(super) fn require_opaque_work(&mut self, actor: Actor) -> Result<(), Inconsistent> {
        let moment = self.order.moment(actor)?;
        let mut needs = Vec::new();
        self.opaque.find_needs(moment, &mut needs);
        self.unfinished.find_needs(moment, &mut needs);
        self.require(actor, needs, None);
        Ok(())
    }

    /// What `moment` comes after, of the work whose accesses are still to arrive. It may conflict
    /// with any of that.
    pub(super) fn unrecorded_work_before(&self, moment: &Moment) -> Vec<Need> {
        let mut needs = Vec::new();
        self.unfinished.find_needs(moment, &mut needs);
        needs
    }

    /// Whether `work` has overtaken earlier work on its own queue, in the trace.
    pub(super) fn is_out_of_turn(&self, work: &Moment) -> bool {
        let earliest = self.unfinished.0.get(&work.slot).and_then(BTreeSet::first);
        earliest.is_some_and(|it| it.completed() < work.tick())
    }

    /// The actor does something that may rely on all that it comes after.
    pub(super) fn require_everything(&mut self, actor: Actor) -> Result<(), Inconsistent> {
        let (own_slot, clock) = match actor {
            Actor::Signal(_) => (None, self.order.release(actor)?),
            _ => {
                let moment = self.order.moment(actor)?;
                (Some(moment.slot), moment.clock.clone())
            }
        };
        let mut needs = Vec::new();
        for (slot, mut tick) in clock.ticks() {
            if Some(slot) == own_slot {
                continue;
            }
            for _ in 0..MOST_TRANSFERS_IN_A_ROW {
                let Some(&transfer) = self.transfers.get(&(slot, tick)) else {
                    break;
                };
                needs.push(Need {
                    slot,
                    tick,
                    transfer: Some(transfer),
                });
                tick = tick.previous_completed();
            }
            needs.push(Need {
                slot,
                tick,
                transfer: None,
            });
        }
        self.require(actor, needs, None);
        Ok(())
    }

    /// Whether the thread meets this need whatever advice is taken.
    pub(super) fn is_assured(&self, thread: ThreadId, need: &Need) -> bool {
        let required = self.required.get(&thread);
        need.tick <= required.map_or(Tick::default(), |it| it.get(need.slot))
    }

    /// `owner` is the transfer whose needs they are, if any.
    pub(super) fn require(
        &mut self,
        actor: Actor,
        mut needs: Vec<Need>,
        owner: Option<TransferId>,
    ) {
        // The latest of each sort comes first, and is the one that is kept.
        needs.sort_unstable_by(|first, second| second.cmp(first));
        needs.dedup_by_key(|need| (need.slot, need.transfer));
        for need in needs {
            if let Actor::Thread(thread) = actor {
                if self.is_assured(thread, &need) {
                    continue;
                }
                if need.transfer.is_none() && owner.is_none() {
                    let required = self.required.entry(thread).or_default();
                    required.set(need.slot, need.tick);
                }
            }
            self.steps.push(Step::Require { actor, need });
        }
    }
}
