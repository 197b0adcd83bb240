//! The pass over a trace's events.
//!
//! A race is two accesses to one byte that nothing orders. The trace has no single accesses, only
//! the *footprints* of each *stretch*: the bytes that a kernel, a copy, or a thread between two
//! ordering events touched. So the pass keeps a vector clock for each thread, stream and piece of
//! work (`order/`), and remembers the footprints that something still to come may be unordered
//! with (`history.rs`). Each new footprint is compared with those, and the checks are told of each
//! unordered pair.
//!
//! It sees only the code that this run executed, and nothing inside one stretch. But the verdict
//! does not depend on which access came first this time.

use std::error::Error;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use scabbard_findings::{SourcePlace, Sources, Unchecked, Who};
use scabbard_trace::{
    Actor, AllocationId, Call, Event, Fault, FaultId, FaultKind, JobEvent, QueueRole, ReadError,
    Stamp, Stretch, WorkId,
};

use crate::calls::UnfinishedCalls;
use crate::catalog::Catalog;
use crate::checks::{self, Check, Subject, Unordered};
use crate::clock::{Clock, Moment};
use crate::coverage::CodeThatRan;
use crate::history::History;
use crate::job::{Digester, SharedObjects};
use crate::lines::LineIds;
use crate::order::HappensBefore;
use crate::processes::SharerNotes;
use crate::touch::{TouchOrigin, TracedTouch};
use crate::{Checked, Inconsistent, Report, faults};

/// In touches. Below this, folding saves nothing worth its time.
const LONG_HISTORY: usize = 256;
/// Keeps a tiny history from being swept at every event.
const SWEEP_SLACK: usize = 8;

#[derive(Clone, Copy, Default, Hash)]
pub struct Options {
    /// Leaves out races on the pageable side of asynchronous copies, which most machines make
    /// synchronous.
    pub ignore_pageable_copies: bool,
    /// Makes a finding of a kernel's use of ordinary host memory.
    pub has_a_discrete_gpu: bool,
    /// Keeps the order between ranks from the start, and not only once this one exposes memory.
    pub keeps_all_order: bool,
    /// Also looks for waits and transfers that the run did not need.
    pub gives_advice: bool,
}

pub fn verify(
    events: impl IntoIterator<Item = Result<Event, ReadError>>,
    options: Options,
) -> Report {
    let mut replay = Replay {
        options,
        job: Digester::new(options.keeps_all_order),
        checks: checks::all(),
        ..Replay::default()
    };
    let outcome = replay.apply_all(events);
    // Even after damage, what the open stretches had touched is checked.
    let ending = replay.end_open_stretches();
    let damage = outcome.and(ending.map_err(Into::into)).err();
    replay.forget(None);
    let mut report = replay.report;
    report.memory_coverage.conclude(CodeThatRan {
        kernels: report.checked.kernels > 0,
        target_regions: replay.has_target_regions,
    });
    report.sharers.extend(replay.sharing.finish(&replay.order));
    let digest = replay.job.finish(&replay.catalog, &replay.order);
    let sources = Sources::default();
    for check in &mut replay.checks {
        check.conclude(&mut report, &sources);
        match check.subject() {
            Subject::OfEveryRun(subject) => report.subjects.push(subject.into()),
            Subject::OfJobs(subject) if digest.is_some() => report.subjects.push(subject.into()),
            Subject::OfJobs(_) | Subject::None => {}
        }
    }
    if let Some(digest) = digest {
        report.belong_to(digest);
    }
    let mut unfinished = replay.catalog.unfinished_work();
    if report.was_stopped {
        excuse_unfinished_work(&mut report, &replay.catalog, &replay.partly_run);
        unfinished = 0;
    }
    if let Some(why) = damage {
        report.mark_incomplete(why);
    } else if let Some(why) = why_incomplete(&report.checked, unfinished) {
        report.mark_incomplete(why);
    }
    report
}

/// In a run that was stopped on purpose, such work is only left out of what was checked. A kernel
/// still counts if the device has said that it got some way.
fn excuse_unfinished_work(report: &mut Report, catalog: &Catalog, partly_run: &[WorkId]) {
    let checked = &mut report.checked;
    let had_kernels = checked.kernels > 0;
    for kind in catalog.kinds_of_unfinished_work() {
        if let Some(count) = checked.count_of(kind) {
            *count -= 1;
        }
    }
    // One may have ended while the trace was being closed.
    for work in partly_run {
        if catalog.is_unfinished(*work) {
            checked.kernels += 1;
            checked.partial_kernels += 1;
        }
    }
    checked.watched_kernels = checked.watched_kernels.min(checked.kernels);
    if checked.kernels == 0 && (had_kernels || checked.calls == 0) {
        report.mark_incomplete("the run was stopped before any kernel was known to have got far");
    }
}

/// Why a trace that is whole still cannot show that the run was clean.
fn why_incomplete(checked: &Checked, unfinished: usize) -> Option<String> {
    if checked.modules == 0 {
        Some("none of the program's code was instrumented".into())
    } else if checked.kernels == 0 && checked.prebuilt_kernels > 0 {
        Some("kernels were launched, but none of them was instrumented".into())
    } else if checked.kernels + checked.transfers + checked.calls == 0 && checked.left_out > 0 {
        Some("every launch and transfer was left out".into())
    } else if unfinished > 0 {
        Some(format!(
            "{unfinished} launches or transfers never completed"
        ))
    } else {
        None
    }
}

#[derive(Default)]
struct Replay {
    options: Options,
    has_ignored_any: bool,
    has_target_regions: bool,
    catalog: Catalog,
    order: HappensBefore,
    history: History,
    pending: UnfinishedCalls,
    /// The latest copy of each stretch that has not ended.
    open: FxHashMap<Actor, Stretch>,
    /// The calls that have not completed.
    calls: FxHashMap<WorkId, (Arc<str>, Arc<SourcePlace>)>,
    partly_run: Vec<WorkId>,
    job: Digester,
    shared_objects: SharedObjects,
    sharing: SharerNotes,
    checks: Vec<Box<dyn Check>>,
    lines: LineIds,
    stretches: u64,
    load_after_last_sweep: usize,
    report: Report,
}

impl Replay {
    fn apply_all(
        &mut self,
        events: impl IntoIterator<Item = Result<Event, ReadError>>,
    ) -> Result<(), Box<dyn Error>> {
        for event in events {
            self.apply(event?)?;
        }
        Ok(())
    }

    fn apply(&mut self, event: Event) -> Result<(), Inconsistent> {
        let checked = &mut self.report.checked;
        match event {
            Event::Module { .. } => checked.modules += 1,
            Event::Identity(module) => self.report.modules.push(module),
            Event::Name { id, text } => self.catalog.add_name(id, text),
            Event::Site { id, frames } => self.catalog.add_site(id, frames),
            Event::Allocate(allocation) => self.catalog.add_allocation(&allocation)?,
            Event::AllocatePart(part) => self.catalog.add_part(&part)?,
            Event::Map { id, host_address } => {
                let memory = self.catalog.memory(id)?;
                let memory = memory.ok_or(Inconsistent("ordinary memory is mapped to itself"))?;
                for check in &mut self.checks {
                    check.see_mapping(&memory, host_address);
                }
            }
            Event::Free { id } => {
                self.catalog.free(id);
                for check in &mut self.checks {
                    check.see_free(id);
                }
            }
            Event::StartThread { id } => {
                checked.threads += 1;
                self.order.start(Actor::Thread(id))?;
            }
            Event::CreateQueue(queue) => {
                checked.streams += u64::from(!matches!(
                    queue.role,
                    QueueRole::Unordered | QueueRole::Region | QueueRole::Early | QueueRole::Nested
                ));
                self.has_target_regions |= queue.role == QueueRole::Region;
                self.catalog.add_queue(&queue)?;
                self.order.start(Actor::Queue(queue.id))?;
            }
            Event::Enqueue(work) => {
                let role = self.catalog.role_of(work.queue)?;
                if role != QueueRole::Early
                    && let Some(count) = checked.count_of(work.kind)
                {
                    *count += 1;
                }
                self.catalog.add_work(&work)?;
                if role == QueueRole::Nested {
                    self.order.enqueue_from_a_kernel(&work)?;
                } else {
                    self.order.enqueue(&work)?;
                }
            }
            Event::Order { from, to } => self.order.order(from, to)?,
            Event::OrderAhead { from, to } => self.order.order_ahead(from, to)?,
            Event::OrderEnd { from, to } => self.order.order_end(from, to)?,
            Event::Fork { id, kernel } => {
                self.catalog.add_strand(id, kernel)?;
                self.order.fork(id, kernel)?;
            }
            Event::Stretch(stretch) => {
                self.open.remove(&stretch.actor);
                self.add_stretch(stretch)?;
            }
            Event::Provisional(stretch) => {
                self.open.insert(stretch.actor, stretch);
            }
            Event::Call(call) => {
                checked.calls += 1;
                self.begin(call)?;
            }
            Event::Complete { id, by } => {
                self.complete(id, by)?;
                self.sweep_now_and_then();
            }
            Event::Job(JobEvent::Misuse(misuse)) => {
                let finding = checks::misuse::finding_of(*misuse, &self.catalog)?;
                self.report.add_findings(vec![finding]);
            }
            Event::Job(JobEvent::Use(new)) => {
                let findings = self.shared_objects.add(new, &self.catalog, &self.order)?;
                self.report.add_findings(findings);
            }
            Event::Job(event) => self.job.apply(event, &self.catalog, &mut self.order)?,
            Event::Share {
                id,
                identity,
                is_owner,
            } => {
                self.sharing.share(id, identity, is_owner, &self.history);
            }
            Event::Send {
                actor,
                channel,
                time,
            } => {
                self.sharing.send(&mut self.order, actor, channel, time)?;
            }
            Event::Receive {
                actor,
                channel,
                time,
            } => {
                self.sharing
                    .receive(&mut self.order, actor, channel, time)?;
            }
            Event::Retire(actor) => {
                self.catalog.retire(actor);
                self.order.retire(actor)?;
                self.sweep_now_and_then();
            }
            Event::Unchecked { what, site, fatal } => {
                let place = site.map(|id| self.catalog.place(id)).transpose()?;
                self.report.unchecked.push(Unchecked { what, place, fatal });
            }
            Event::Looked { check, code } => self.report.memory_coverage.claim(check, code),
            Event::Fault { id, fault } => self.add_fault(id, *fault)?,
            Event::Watched { .. } => self.report.checked.watched_kernels += 1,
            Event::Incident { id, incident } => {
                let incident = faults::resolve_incident(*incident, &self.catalog)?;
                for check in &mut self.checks {
                    check.see_incident(id, &incident);
                }
            }
            Event::FaultCount { id, count } => {
                for check in &mut self.checks {
                    check.see_fault_count(id, count);
                }
            }
            Event::Stopped => self.report.was_stopped = true,
            Event::PartlyRun { work } => self.partly_run.push(work),
            Event::Label(_) | Event::Hint(_) | Event::End => {}
        }
        Ok(())
    }

    fn add_fault(&mut self, id: FaultId, fault: Fault) -> Result<(), Inconsistent> {
        if fault.kind == FaultKind::HostMemoryOnDevice && !self.options.has_a_discrete_gpu {
            self.report.needs_unified_memory = true;
            return Ok(());
        }
        let fault = faults::resolve(fault, &self.catalog)?;
        for check in &mut self.checks {
            check.see_fault(id, &fault);
        }
        Ok(())
    }

    fn add_stretch(&mut self, stretch: Stretch) -> Result<(), Inconsistent> {
        for touch in self.check(self.catalog.who(stretch.actor)?, stretch)? {
            self.job.note(&touch, &touch.origin.moment.clock);
            self.sharing.note(&touch);
            self.history.remember(touch);
        }
        self.sweep_now_and_then();
        Ok(())
    }

    fn end_open_stretches(&mut self) -> Result<(), Inconsistent> {
        let mut stretches: Vec<_> = std::mem::take(&mut self.open).into_values().collect();
        stretches.retain(|stretch| !stretch.footprints.is_empty());
        stretches.sort_by_key(|stretch| stretch.ended);
        for stretch in stretches {
            self.add_stretch(stretch)?;
        }
        Ok(())
    }

    fn begin(&mut self, call: Call) -> Result<(), Inconsistent> {
        let name = self.catalog.name(call.name)?;
        let place = self.catalog.place(call.site)?;
        self.calls.insert(call.id, (name.clone(), place));
        let who = Who::Call {
            name,
            issued: call.issued,
        };
        let stretch = Stretch {
            actor: call.actor,
            ended: Stamp(u64::MAX),
            footprints: call.footprints,
        };
        let touches = self.check(who, stretch)?;
        self.pending.add(call.id, touches);
        // What the actor does next does not come before the call.
        self.order.release(call.actor)?;
        Ok(())
    }

    fn complete(&mut self, id: WorkId, by: Option<Actor>) -> Result<(), Inconsistent> {
        let (name, place) = self
            .calls
            .remove(&id)
            .ok_or(Inconsistent("a call that never began completes"))?;
        let touches = self.pending.take(id);
        let Some(actor) = by else {
            for check in &mut self.checks {
                check.see_abandoned_call(&name, &place);
            }
            return Ok(());
        };
        let now = self.order.moment(actor)?;
        let Some(first) = touches.first() else {
            return Ok(());
        };
        let begun = first.origin.clone();
        // It knows only what it did at its issue, and is known only to those who know of its end.
        let mut moment = Moment {
            slot: now.slot,
            clock: begun.moment.clock.clone(),
        };
        moment.clock.set(now.slot, now.tick());
        let origin = Rc::new(TouchOrigin::new(
            begun.serial,
            begun.who.clone(),
            moment,
            begun.issue,
            begun.ended,
        ));
        for mut touch in touches {
            touch.origin = origin.clone();
            self.job.note(&touch, &begun.moment.clock);
            self.history.remember(touch);
        }
        Ok(())
    }

    fn check(&mut self, who: Who, stretch: Stretch) -> Result<Vec<TracedTouch>, Inconsistent> {
        let mut touches = self.touches(who, stretch)?;
        let count = touches.len();
        touches.retain(|touch| {
            !(self.options.ignore_pageable_copies && touch.is_a_pageable_transfer())
        });
        if touches.len() < count && !self.has_ignored_any {
            self.has_ignored_any = true;
            let what = "the pageable side of asynchronous copies, as asked".into();
            self.report.unchecked.push(Unchecked {
                what,
                place: None,
                fatal: false,
            });
        }
        for check in &mut self.checks {
            check.begin_stretch();
        }
        for new in &mut touches {
            let mut compare = |new: &mut TracedTouch, old: &mut TracedTouch, race| {
                let mut pair = Unordered { new, old, race };
                for check in &mut self.checks {
                    check.see_unordered(&mut pair);
                }
            };
            self.history.for_each_rival(new, &mut compare);
            self.pending.for_each_rival(new, |new, old| {
                let race = new.races_with(old);
                compare(new, old, race);
                race.is_some()
            });
        }
        for check in &mut self.checks {
            check.see_stretch(&touches);
        }
        Ok(touches)
    }

    fn touches(
        &mut self,
        who: Who,
        mut stretch: Stretch,
    ) -> Result<Vec<TracedTouch>, Inconsistent> {
        self.stretches += 1;
        let mut memories = Vec::with_capacity(stretch.footprints.len());
        let mut carried = Vec::new();
        for footprint in &mut stretch.footprints {
            let memory = self.catalog.memory(footprint.allocation)?;
            // The parts of a pool are compared as the one allocation that they are.
            footprint.allocation = memory
                .as_ref()
                .map_or(AllocationId::HOST, |memory| memory.whole);
            memories.push(memory);
            if !footprint.access.reads() && !footprint.unwritten.is_empty() {
                let unwritten = std::mem::take(&mut footprint.unwritten);
                carried.push((footprint.allocation, unwritten));
            }
        }
        let moment = self.order.moment(stretch.actor)?.clone();
        let issue = self.order.issue(stretch.actor)?;
        let mut origin = TouchOrigin::new(self.stretches, who, moment, issue, stretch.ended);
        origin.carried = carried;
        origin.end_of_kernel = self.order.end_of_kernel(stretch.actor);
        let origin = Rc::new(origin);
        let mut touches = Vec::with_capacity(memories.len());
        for (footprint, memory) in stretch.footprints.into_iter().zip(memories) {
            let place = self.catalog.place(footprint.site)?.reached_by(&origin.who);
            touches.push(TracedTouch {
                origin: origin.clone(),
                line: self.lines.of(&place),
                place,
                access: footprint.access,
                allocation: footprint.allocation,
                memory,
                first_touch: footprint.first_touch,
                bytes: footprint.bytes,
                unmatched: footprint.unwritten,
            });
        }
        Ok(touches)
    }

    /// A sweep costs as much as there is to remember, so it waits until that has doubled.
    fn sweep_now_and_then(&mut self) {
        let load = |replay: &Self| replay.history.len() + replay.order.retired_slots();
        let limit = 2 * self.load_after_last_sweep + self.catalog.unfinished_work() + SWEEP_SLACK;
        if load(self) > limit {
            self.forget(self.order.frontier().as_ref());
            if self.history.len() > LONG_HISTORY {
                self.history.fold_repeats(&self.order.unrecorded());
            }
            if !self.job.pins_slots() && !self.sharing.pins_slots() && self.calls.is_empty() {
                self.order.recycle_slots(self.history.slots());
            }
            self.load_after_last_sweep = load(self);
        }
    }

    /// Lets go of the touches that come before `frontier`, or of all.
    fn forget(&mut self, frontier: Option<&Clock>) {
        let settled = self.history.forget(frontier);
        for check in &mut self.checks {
            check.see_settled(&settled);
        }
    }
}
