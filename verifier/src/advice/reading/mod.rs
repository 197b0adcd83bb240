//! The pass over a trace that gathers all that advice rests on.

use std::path::Path;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use scabbard_findings::{NamedStream, Sources};
use scabbard_trace::{
    Actor, Call, Event, Footprint, JobEvent, MemoryKind, QueueRole, ThreadId, Work, WorkId,
    WorkKind,
};

use super::ProcessAdvice;
use super::choice::Search;
use super::dependences::Dependences;
use super::later::Sequels;
use super::outline::{Outline, Step, TransferId};
use super::ranks::RankWatch;
use super::subjects::{Change, SubjectId, SubjectKind, Subjects};
use super::transfers::Transfers;
use crate::Inconsistent;
use crate::catalog::Catalog;
use crate::clock::ClockSlot;

mod accesses;
mod hints;

/// An outline of this length takes about 250 MB.
const MOST_STEPS: usize = 4_000_000;

#[derive(Default)]
pub(crate) struct Adviser {
    catalog: Catalog,
    subjects: Subjects,
    outline: Outline,
    dependences: Dependences,
    transfers: Transfers,
    sequels: Sequels,
    ranks: RankWatch,
    /// The wait or the barrier that each thread is in.
    waiting: FxHashMap<ThreadId, hints::OpenWait>,
    /// Each thread's latest wait, until it issues more work. One that comes just before a reading of
    /// a clock is there for that, even if it found nothing to wait for. So is the latest wait before
    /// an event that is timed.
    latest_waits: FxHashMap<Actor, SubjectId>,
    /// The waits that at some time covered work that their thread had not waited for already.
    gave_order: FxHashSet<SubjectId>,
    /// The streams that the program has created.
    streams: FxHashMap<ClockSlot, Arc<NamedStream>>,
    live_threads: Vec<ThreadId>,
    has_several_threads: bool,
    /// The buffers of the calls that have not completed.
    held: FxHashMap<WorkId, Vec<Footprint>>,
    /// The latest copy of each stretch that has not ended.
    open: FxHashMap<Actor, Vec<Footprint>>,
    /// With other processes.
    shares_memory: bool,
    has_records_for_advice: bool,
    has_unlisted_barriers: bool,
    was_stopped: bool,
    obstacle: Option<&'static str>,
}

impl Adviser {
    pub(crate) fn see(&mut self, event: &Event) {
        if self.obstacle.is_some() {
            return;
        }
        if self.apply(event).is_err() {
            self.obstacle = Some("the trace is inconsistent");
        } else if self.outline.steps.len() > MOST_STEPS {
            self.obstacle = Some("the run is too long for that; `--stop-after` shortens it");
        }
    }

    fn apply(&mut self, event: &Event) -> Result<(), Inconsistent> {
        match *event {
            Event::Name { id, ref text } => self.catalog.add_name(id, text.clone()),
            Event::Site { id, ref frames } => self.catalog.add_site(id, frames.clone()),
            Event::Allocate(ref allocation) => {
                self.catalog.add_allocation(allocation)?;
                if allocation.kind == MemoryKind::Device {
                    self.transfers.device_memory.insert(allocation.id);
                }
            }
            Event::AllocatePart(ref part) => self.catalog.add_part(part)?,
            Event::Free { id } => {
                self.catalog.free(id);
                self.dependences.forget(id);
                self.transfers.free(id);
            }
            Event::StartThread { id } => {
                self.has_several_threads |= !self.live_threads.is_empty();
                self.live_threads.push(id);
                self.outline.push(Step::Start(Actor::Thread(id)))?;
            }
            Event::CreateQueue(ref queue) => {
                let actor = Actor::Queue(queue.id);
                self.catalog.add_queue(queue)?;
                self.outline.push(Step::Start(actor))?;
                if queue.role == QueueRole::Created && queue.site.is_some() {
                    let slot = self.outline.moment(actor)?.slot;
                    self.streams.insert(slot, self.catalog.stream(queue.id)?);
                }
            }
            Event::Enqueue(ref work) => self.enqueue(work)?,
            Event::Order { from, to } => self.order(from, to)?,
            Event::OrderAhead { from, to } => self.outline.push(Step::OrderAhead(from, to))?,
            Event::OrderEnd { from, to } => self.outline.push(Step::OrderEnd(from, to))?,
            Event::Fork { id, kernel } => self.outline.push(Step::Fork { id, kernel })?,
            Event::Retire(actor) => self.retire(actor)?,
            Event::Stretch(ref stretch) => {
                self.open.remove(&stretch.actor);
                self.note_sequel(stretch.actor, &stretch.footprints)?;
                self.add_accesses(stretch.actor, &stretch.footprints, None)?;
            }
            Event::Provisional(ref stretch) => {
                self.open.insert(stretch.actor, stretch.footprints.clone());
            }
            Event::Call(ref call) => self.begin_call(call)?,
            Event::Complete { id, by } => {
                let buffers = self.held.remove(&id).unwrap_or_default();
                if let Some(actor) = by {
                    self.add_accesses(actor, &buffers, Some(id))?;
                }
                self.ranks.complete(Some(id));
            }
            Event::Job(ref event) => self.see_job_event(event)?,
            Event::Share { .. } => {
                self.shares_memory = true;
                self.transfers.is_in_doubt = true;
                self.ranks.doubt();
            }
            Event::Send { actor, .. } => self.guard(actor)?,
            Event::Hint(ref hint) => self.take_hint(hint)?,
            Event::Unchecked { .. } => self.obstacle = Some("a part of the run was not checked"),
            Event::Stopped | Event::PartlyRun { .. } => self.was_stopped = true,
            Event::Module { .. } | Event::Identity(_) | Event::Map { .. } | Event::Label(_) => {}
            Event::Looked { .. } | Event::Fault { .. } | Event::FaultCount { .. } => {}
            Event::Receive { .. } | Event::Watched { .. } | Event::Incident { .. } => {}
            Event::End => {}
        }
        Ok(())
    }

    fn enqueue(&mut self, work: &Work) -> Result<(), Inconsistent> {
        let is_from_a_kernel = self.catalog.role_of(work.queue)? == QueueRole::Nested;
        let actor = Actor::Work(work.id);
        self.sequels.interrupt(work.thread);
        self.latest_waits.remove(&Actor::Thread(work.thread));
        self.latest_waits.remove(&Actor::Queue(work.queue));
        self.outline.push(Step::Enqueue {
            work: work.clone(),
            is_from_a_kernel,
        })?;
        let mut transfer = None;
        if work.kind == WorkKind::Transfer {
            // Those that have no hint count too, since advice must hold for the whole line.
            let name = self.catalog.name(work.name)?;
            let kind = SubjectKind::Copy;
            let subject = self.subjects.named(name, work.site, kind, &self.catalog)?;
            self.subjects[subject].executions += 1;
            transfer = self
                .transfers
                .of_thread(work.thread)
                .filter(|_| !is_from_a_kernel);
        }
        if let Some(transfer) = transfer {
            self.transfers.enqueue(work.id, transfer);
        }
        self.outline.note_work(work.id, transfer)?;
        match work.kind {
            WorkKind::Kernel | WorkKind::Transfer => return Ok(()),
            WorkKind::Callback => {}
            WorkKind::PrebuiltKernel | WorkKind::LeftOut => self.transfers.is_in_doubt = true,
        }
        self.outline.mark_as_opaque(actor)?;
        self.outline.require_everything(actor)
    }

    fn order(&mut self, from: Actor, to: Actor) -> Result<(), Inconsistent> {
        if let Actor::Thread(thread) = from {
            self.sequels.interrupt(thread);
            if let Actor::Queue(queue) = to {
                self.outline.push(Step::Mark(queue))?;
            }
        }
        let Actor::Thread(thread) = to else {
            // An event's record goes from its thread to its stream, and from there to its signal.
            if let Some(&wait) = self.latest_waits.get(&from) {
                self.latest_waits.insert(to, wait);
            }
            return self.outline.push(Step::Order { from, to });
        };
        self.sequels.interrupt(thread);
        let Some(wait) = self.waiting.get(&thread) else {
            self.outline.push(Step::Order { from, to })?;
            return self.outline.require_opaque_work(to);
        };
        // A wait that is narrowed gives its order only as it ends, so its needs are added there.
        let before = self.outline.moment(to)?.clock.clone();
        self.outline.push(Step::Order { from, to })?;
        if self.outline.moment(to)?.clock.has_work_beyond(&before) {
            self.gave_order.insert(wait.subject);
        }
        Ok(())
    }

    fn retire(&mut self, actor: Actor) -> Result<(), Inconsistent> {
        self.latest_waits.remove(&actor);
        match actor {
            Actor::Thread(thread) => {
                self.guard(actor)?;
                self.live_threads.retain(|it| *it != thread);
            }
            Actor::Work(id) => self.transfers.end_work(id),
            Actor::Queue(_) | Actor::Signal(_) => {}
        }
        self.outline.push(Step::Retire(actor))
    }

    fn begin_call(&mut self, call: &Call) -> Result<(), Inconsistent> {
        let fills_a_buffer = call.footprints.iter().any(|it| it.access.writes());
        if fills_a_buffer && self.transfer_of(call.actor).is_none() {
            let name = self.catalog.name(call.name)?;
            let kind = SubjectKind::Message;
            let subject = self.subjects.named(name, call.site, kind, &self.catalog)?;
            self.subjects[subject].executions += 1;
        }
        self.held.insert(call.id, call.footprints.clone());
        self.add_accesses(call.actor, &call.footprints, Some(call.id))
    }

    /// The transfer whose doing the actor's present accesses are.
    fn transfer_of(&self, actor: Actor) -> Option<TransferId> {
        match actor {
            Actor::Thread(thread) => self.transfers.of_thread(thread),
            Actor::Work(work) => self.transfers.of_work(work),
            Actor::Queue(_) | Actor::Signal(_) => None,
        }
    }

    fn see_job_event(&mut self, event: &JobEvent) -> Result<(), Inconsistent> {
        self.ranks.see(event);
        match *event {
            // Another rank may rely on all that this one has waited for.
            JobEvent::Post { actor, .. } | JobEvent::Remote { actor, .. } => self.guard(actor)?,
            JobEvent::Expose { .. } | JobEvent::Share { .. } => self.transfers.is_in_doubt = true,
            _ => {}
        }
        Ok(())
    }

    /// The actor does something that may rely on all that it has waited for.
    fn guard(&mut self, actor: Actor) -> Result<(), Inconsistent> {
        match actor {
            Actor::Thread(thread) => self.sequels.interrupt(thread),
            Actor::Work(_) => self.outline.mark_as_opaque(actor)?,
            Actor::Queue(_) | Actor::Signal(_) => {}
        }
        self.outline.require_everything(actor)
    }

    pub(crate) fn finish(mut self, trace: &Path) -> ProcessAdvice {
        let mut gaps = Vec::new();
        if self.obstacle.is_none() && self.judge(&mut gaps).is_err() {
            self.obstacle = Some("the trace is inconsistent");
        }
        if !self.has_records_for_advice {
            gaps.push(
                "whether transfers and kernels' barriers are needed, or waits could come later, \
                 since the trace was made without `--advice`"
                    .into(),
            );
        }
        let phases = self.ranks.finish();
        let mut subjects = self.subjects.finish();
        for subject in &mut subjects {
            subject.ranks.extend(phases.as_ref().map(|it| it.rank));
            subject.trace = trace.into();
        }
        ProcessAdvice {
            subjects,
            phases,
            obstacle: self.obstacle.map(String::from),
            gaps,
        }
    }

    fn judge(&mut self, gaps: &mut Vec<String>) -> Result<(), Inconsistent> {
        for (actor, footprints) in std::mem::take(&mut self.open) {
            if !footprints.is_empty() {
                self.add_accesses(actor, &footprints, None)?;
            }
        }
        for thread in self.live_threads.clone() {
            self.guard(Actor::Thread(thread))?;
        }
        if self.was_stopped {
            self.ranks.doubt();
        }
        let redundant = self.transfers.judge(&mut self.subjects, !self.was_stopped);
        let mut search = Search::new(&self.outline.steps, &redundant);
        search.confirm_transfers(&mut self.subjects)?;

        let mut waits: Vec<_> = self.subjects.ids().collect();
        waits.retain(|id| {
            matches!(self.subjects[*id].kind, SubjectKind::Wait(_)) && !self.subjects[*id].must_stay
        });
        // Of two waits that cover each other, the one that found nothing left to wait for goes.
        waits.sort_by_key(|id| self.gave_order.contains(id));
        search.judge_waits(&waits, &self.streams, &mut self.subjects)?;
        if search.was_cut_short {
            gaps.push("whether some waits and transfers are needed, for lack of time".into());
        }

        let sources = Sources::default();
        for id in self.subjects.ids() {
            let subject = &mut self.subjects[id];
            if subject.must_stay || subject.change.is_some() {
                continue;
            }
            if subject.kind == SubjectKind::KernelBarrier && !self.has_unlisted_barriers {
                subject.change = Some(Change::Remove);
            } else if let Some(line) = self
                .sequels
                .better_line(id, subject.place.frame(), &sources)
            {
                subject.change = Some(Change::Move(line));
            }
        }
        Ok(())
    }
}
