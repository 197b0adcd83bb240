//! Follows the hints that the runtime has left for advice.

use std::sync::Arc;

use scabbard_findings::SourcePlace;
use scabbard_trace::{
    Actor, CallSite, GuardKind, Hint, SiteId, Span, ThreadId, TransferHint, TransferSource,
    WaitKind,
};

use super::Adviser;
use crate::Inconsistent;
use crate::advice::outline::Step;
use crate::advice::subjects::{SubjectId, SubjectKind};

pub(super) struct OpenWait {
    pub(super) subject: SubjectId,
    /// With the calls that led to this execution.
    place: Arc<SourcePlace>,
}

impl Adviser {
    pub(super) fn take_hint(&mut self, hint: &Hint) -> Result<(), Inconsistent> {
        match *hint {
            Hint::RecordsForAdvice => self.has_records_for_advice = true,
            Hint::Filtered => self.obstacle = Some("some accesses were left out, as asked"),
            Hint::MapsMemory => {
                self.transfers.may_map_memory = true;
                self.transfers.lose_track_of_the_host();
                self.ranks.doubt();
            }
            Hint::WaitBegins { thread, call, kind } => self.begin_wait(thread, call, kind)?,
            Hint::WaitEnds {
                thread,
                microseconds,
            } => self.end_wait(thread, microseconds)?,
            Hint::ErrorCode { site, fate } => self.subjects.note_error_code(site, fate),
            Hint::Guard { actor, kind } => {
                match kind {
                    GuardKind::Unseen => self.transfers.lose_track_of_the_host(),
                    GuardKind::Clock => self.keep_the_latest_wait(actor),
                    GuardKind::Outside => {}
                }
                self.ranks.guard();
                self.guard(actor)?;
            }
            Hint::Timed(signal) => {
                self.keep_the_latest_wait(Actor::Signal(signal));
                self.guard(Actor::Signal(signal))?;
            }
            Hint::TransferBegins(ref transfer) => self.begin_transfer(transfer)?,
            Hint::TransferEnds {
                thread,
                has_succeeded,
            } => {
                if let Some(transfer) = self.transfers.end_call(thread) {
                    self.subjects[self.transfers.subject_of(transfer)].must_stay |= !has_succeeded;
                }
                self.outline.push(Step::Leave(thread))?;
            }
            Hint::Received {
                call,
                to,
                is_unchanged,
            } => {
                let subject = self
                    .subjects
                    .of_call(call, SubjectKind::Message, &self.catalog)?;
                self.transfers
                    .receive(subject, self.in_the_whole(to)?, is_unchanged);
            }
            Hint::Barriers {
                ref needless,
                ref needed,
            } => {
                self.count_kernel_barriers(needless, false)?;
                self.count_kernel_barriers(needed, true)?;
            }
            Hint::UnlistedBarriers => self.has_unlisted_barriers = true,
        }
        Ok(())
    }

    fn keep_the_latest_wait(&mut self, actor: Actor) {
        if let Some(&wait) = self.latest_waits.get(&actor) {
            self.subjects[wait].must_stay = true;
        }
    }

    fn begin_wait(
        &mut self,
        thread: ThreadId,
        call: CallSite,
        kind: WaitKind,
    ) -> Result<(), Inconsistent> {
        let kind = match kind {
            WaitKind::Barrier => SubjectKind::JobBarrier,
            _ => SubjectKind::Wait(kind),
        };
        let subject = self.subjects.of_call(call, kind, &self.catalog)?;
        let place = self.catalog.place(call.site)?;
        self.waiting.insert(thread, OpenWait { subject, place });
        if kind == SubjectKind::JobBarrier {
            self.ranks.enter_barrier(subject);
        }
        self.outline.push(Step::EnterWait(thread, subject))
    }

    fn end_wait(
        &mut self,
        thread: ThreadId,
        microseconds: Option<u64>,
    ) -> Result<(), Inconsistent> {
        let wait = self.waiting.remove(&thread);
        let wait = wait.ok_or(Inconsistent("a wait that never began ends"))?;
        self.outline.push(Step::Leave(thread))?;
        let subject = &mut self.subjects[wait.subject];
        subject.executions += 1;
        subject.cost = subject.cost.saturating_add(microseconds.unwrap_or(0));
        subject.must_stay |= microseconds.is_none();
        let is_a_barrier = subject.kind == SubjectKind::JobBarrier;
        if is_a_barrier && !self.ranks.leave_barrier() {
            subject.must_stay = true;
        }
        if !is_a_barrier {
            self.latest_waits
                .insert(Actor::Thread(thread), wait.subject);
        }
        let steps_before = self.outline.steps.len();
        self.outline.require_opaque_work(Actor::Thread(thread))?;
        let is_needed_at_once = self.outline.steps.len() > steps_before;
        // Other processes rely on the wait from the moment that it ends.
        let is_relied_on = is_needed_at_once || self.shares_memory;
        self.sequels.end_wait(thread, wait.subject, wait.place);
        if is_a_barrier || is_relied_on || !self.has_records_for_advice {
            self.sequels.interrupt(thread);
        }
        Ok(())
    }

    fn begin_transfer(&mut self, hint: &TransferHint) -> Result<(), Inconsistent> {
        let mut hint = hint.clone();
        hint.to = self.in_the_whole(hint.to)?;
        let kind = match &mut hint.source {
            TransferSource::Copy(from) => {
                *from = self.in_the_whole(*from)?;
                SubjectKind::Copy
            }
            TransferSource::Fill { .. } => SubjectKind::Fill,
        };
        let subject = self.subjects.of_call(hint.call, kind, &self.catalog)?;
        let transfer = self.transfers.begin_call(subject, &hint);
        self.outline
            .push(Step::EnterTransfer(hint.thread, transfer))
    }

    /// The parts of a pool count as the one allocation that they are.
    fn in_the_whole(&self, mut span: Span) -> Result<Span, Inconsistent> {
        let end = span.start.checked_add(span.size);
        if end.is_none_or(|it| it > scabbard_footprint::ADDRESS_LIMIT) {
            return Err(Inconsistent("a transfer is outside all memory"));
        }
        if let Some(memory) = self.catalog.memory(span.allocation)? {
            span.allocation = memory.whole;
        }
        Ok(span)
    }

    fn count_kernel_barriers(
        &mut self,
        sites: &[SiteId],
        are_needed: bool,
    ) -> Result<(), Inconsistent> {
        for &site in sites {
            let kind = SubjectKind::KernelBarrier;
            let id = self
                .subjects
                .named("__syncthreads".into(), site, kind, &self.catalog)?;
            let is_the_users = is_only_a_barrier(&*self.catalog.place(site)?);
            self.subjects[id].executions += 1;
            self.subjects[id].must_stay |= are_needed || !is_the_users;
        }
        Ok(())
    }
}

/// False for a barrier inside a library's larger routine, which the user cannot take out.
fn is_only_a_barrier(place: &SourcePlace) -> bool {
    let mut frames = place.inline_chain().iter().take_while(|it| it.library);
    frames.all(|it| {
        let name = it.function.rsplit("::").next().unwrap_or_default();
        name.contains("sync") || name.contains("barrier")
    })
}
