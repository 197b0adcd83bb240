//! Races between processes that share device memory.
//!
//! Each trace is replayed alone, and leaves a [`Sharer`]: its accesses to shared memory, and the
//! order that it *sends* and *receives*. Interprocess events give exact order.
//!
//! How one process's host code waits for another's cannot be seen, since it may use a socket, a file
//! or its own shared memory. So whatever work one process had waited for is taken to come before all
//! that any other issued later in this run. That hides a race if the hosts only happened to run in
//! that order, and never invents one.

mod knowledge;
mod races;

use rustc_hash::FxHashMap;
use scabbard_findings::{NamedMemory, Participant};
use scabbard_footprint::ByteSet;
use scabbard_trace::{Access, Actor, AllocationId};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

use crate::clock::{Clock, ClockSlot, Tick};
use crate::history::History;
use crate::order::HappensBefore;
use crate::touch::TracedTouch;
use crate::{Inconsistent, Report};

/// What is kept of one process.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Sharer {
    accesses: Vec<SharedAccess>,
    steps: Vec<Step>,
}

#[derive(Debug, Serialize, Deserialize)]
struct SharedAccess {
    identity: u64,
    participant: Participant,
    memory: Option<Arc<NamedMemory>>,
    bytes: ByteSet,
    slot: ClockSlot,
    clock: Clock,
}

#[derive(Debug, Serialize, Deserialize)]
struct Step {
    channel: u64,
    time: u64,
    action: StepAction,
}

#[derive(Debug, Serialize, Deserialize)]
enum StepAction {
    Send(Clock),
    /// At this point of the process's run.
    Receive(ClockSlot, Tick),
}

/// Builds a [`Sharer`] during a replay.
#[derive(Default)]
pub(crate) struct SharerNotes {
    sharer: Sharer,
    /// With the identity of each, and whether this process owns it.
    shared: FxHashMap<AllocationId, (u64, bool)>,
    /// The steps whose clocks are still held, with the numbers of those.
    unsettled: Vec<(usize, usize)>,
}

impl SharerNotes {
    /// Another process may know a slot's old owner, so it cannot be given to a new one.
    pub(crate) fn pins_slots(&self) -> bool {
        !self.sharer.steps.is_empty()
    }

    /// Earlier accesses that nothing has waited for are still in `history`, and count too.
    pub(crate) fn share(
        &mut self,
        id: AllocationId,
        identity: u64,
        is_owner: bool,
        history: &History,
    ) {
        if self.shared.insert(id, (identity, is_owner)).is_none() {
            for touch in history.touches_of(id) {
                self.note(touch);
            }
        }
    }

    pub(crate) fn note(&mut self, touch: &TracedTouch) {
        let Some(&(identity, is_owner)) = self.shared.get(&touch.allocation) else {
            return;
        };
        if touch.access == Access::LEFT_OUT || (touch.access == Access::FREE && !is_owner) {
            return;
        }
        self.sharer.accesses.push(SharedAccess {
            identity,
            participant: touch.participant(),
            memory: touch.memory.clone(),
            bytes: touch.bytes.clone(),
            slot: touch.origin.moment.slot,
            clock: touch.origin.moment.clock.clone(),
        });
    }

    pub(crate) fn send(
        &mut self,
        order: &mut HappensBefore,
        actor: Actor,
        channel: u64,
        time: u64,
    ) -> Result<(), Inconsistent> {
        let clock = order.release(actor)?;
        // A queue's work may not have run yet.
        if let Actor::Queue(_) = actor {
            let held = order.hold(clock.clone());
            self.unsettled.push((self.sharer.steps.len(), held));
        }
        self.sharer.steps.push(Step {
            channel,
            time,
            action: StepAction::Send(clock),
        });
        Ok(())
    }

    pub(crate) fn receive(
        &mut self,
        order: &mut HappensBefore,
        actor: Actor,
        channel: u64,
        time: u64,
    ) -> Result<(), Inconsistent> {
        let (slot, tick) = order.advance(actor)?;
        self.sharer.steps.push(Step {
            channel,
            time,
            action: StepAction::Receive(slot, tick),
        });
        Ok(())
    }

    /// `None` if the process has shared nothing.
    pub(crate) fn finish(mut self, order: &HappensBefore) -> Option<Sharer> {
        if self.sharer.steps.is_empty() {
            return None;
        }
        for (step, held) in self.unsettled {
            self.sharer.steps[step].action = StepAction::Send(order.held(held).clone());
        }
        Some(self.sharer)
    }
}

impl Report {
    /// To be called once every trace's report has been merged.
    pub fn check_across_processes(&mut self) {
        let sharers = std::mem::take(&mut self.sharers);
        if sharers.len() > 1 {
            races::report(&sharers, self);
            self.subjects.push("races between processes".into());
        }
    }
}
