//! Turns footprints into needs, and tells the other parts of advice of them.

use scabbard_trace::{Actor, AllocationId, Footprint, WorkId};

use super::Adviser;
use crate::Inconsistent;
use crate::advice::dependences::Touch;
use crate::advice::later::HostAccess;

impl Adviser {
    fn touch_of<'a>(&self, footprint: &'a Footprint) -> Result<Touch<'a>, Inconsistent> {
        let memory = self.catalog.memory(footprint.allocation)?;
        Ok(Touch {
            allocation: memory.map_or(AllocationId::HOST, |it| it.whole),
            bytes: &footprint.bytes,
            writes: footprint.access.writes(),
        })
    }

    /// `call` is the one whose buffers they are, if any.
    pub(super) fn add_accesses(
        &mut self,
        actor: Actor,
        footprints: &[Footprint],
        call: Option<WorkId>,
    ) -> Result<(), Inconsistent> {
        if matches!(actor, Actor::Queue(_)) {
            self.obstacle = Some("a stream has made calls of its own");
        }
        let mut accesses = Vec::with_capacity(footprints.len());
        for footprint in footprints {
            // A buffer may be freed before its call completes, which is a finding of its own.
            if let Ok(touch) = self.touch_of(footprint) {
                accesses.push((touch, footprint.access));
            }
        }
        let transfer = self.transfer_of(actor);
        let is_work = matches!(actor, Actor::Work(_));
        let moment = self.outline.moment(actor)?;
        let mut needs = self.outline.unrecorded_work_before(moment);
        // The needs are on work that is under way if a flag has passed on order from it.
        let is_early = needs.iter().any(|it| it.tick == it.tick.completed());
        if is_early || (is_work && self.outline.is_out_of_turn(moment)) {
            self.transfers.is_in_doubt = true;
        }
        for (touch, _) in &accesses {
            self.dependences.find_needs(touch, moment, &mut needs);
        }
        for (touch, _) in &accesses {
            self.ranks.touch(actor, touch, call);
            // All work comes after what the only thread did before issuing it.
            if is_work || self.has_several_threads {
                self.dependences.remember(touch, moment, transfer);
            }
        }
        self.outline.require(actor, needs, transfer);

        // Ordinary memory can be put to another use with no record, as when a function returns.
        if is_work
            && accesses
                .iter()
                .any(|(it, _)| it.allocation == AllocationId::HOST)
        {
            self.outline.mark_as_opaque(actor)?;
        }
        if let Some(transfer) = transfer.filter(|_| is_work) {
            self.transfers.begin_work(transfer);
        }
        if let (Actor::Thread(thread), Some(_)) = (actor, call) {
            self.sequels.interrupt(thread);
        }
        self.transfers.add_accesses(&accesses, call.is_some());
        Ok(())
    }

    /// To be called before the accesses are added.
    pub(super) fn note_sequel(
        &mut self,
        actor: Actor,
        footprints: &[Footprint],
    ) -> Result<(), Inconsistent> {
        let Actor::Thread(thread) = actor else {
            return Ok(());
        };
        if !self.sequels.has_just_waited(thread) {
            return Ok(());
        }
        let moment = self.outline.moment(actor)?;
        let mut accesses = Vec::new();
        for footprint in footprints {
            let mut needs = Vec::new();
            let touch = self.touch_of(footprint)?;
            self.dependences.find_needs(&touch, moment, &mut needs);
            accesses.push(HostAccess {
                place: self.catalog.place(footprint.site)?,
                bytes: footprint.bytes.len(),
                needs_the_wait: !needs.iter().all(|it| self.outline.is_assured(thread, it)),
            });
        }
        self.sequels.add_stretch(thread, &accesses);
        Ok(())
    }
}
