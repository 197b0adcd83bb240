//! Programmatic dependent launch, as the kernels are issued. `devices/cpu/overlap.rs` has the rest.
//!
//! A kernel overlaps only the kernel straight before it. Anything between the two, even an event,
//! is taken to keep them in order.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use scabbard_recorder::allocations::DeviceId;
use scabbard_recorder::counters::Fresh;
use scabbard_recorder::names::{self, WorkName};
use scabbard_recorder::{Position, activity, log};
use scabbard_trace::{Actor, Event, Queue, QueueId, QueueRole, WorkKind};

use crate::devices::cpu::overlap::{Overlap, Trigger};
use crate::thread::State;

/// By the queues of streams.
#[derive(Default)]
pub(super) struct Overlaps {
    /// The latest kernel's trigger, and its place on the stream.
    latest: FxHashMap<QueueId, (Arc<Trigger>, u64)>,
    /// The queue for what a stream's kernels do before they wait.
    early_queues: FxHashMap<QueueId, QueueId>,
}

/// A kernel that is about to be issued.
pub(super) struct NextKernel {
    pub(super) queue: QueueId,
    pub(super) device: DeviceId,
    /// One more than that of whatever is straight before it on the stream.
    pub(super) place: u64,
    pub(super) name: WorkName,
    pub(super) position: Position,
    pub(super) may_start_early: bool,
}

impl Overlaps {
    pub(super) fn prepare(&mut self, state: &mut State, kernel: NextKernel) -> Overlap {
        let stream = Actor::Queue(kernel.queue);
        let mut early = None;
        if let Some((earlier, place)) = self.latest.remove(&kernel.queue)
            && kernel.may_start_early
            && place + 1 == kernel.place
        {
            let queue = self.early_queue(&kernel);
            let work = state.issue_work(queue, WorkKind::Kernel, kernel.name, kernel.position);
            log::order(Actor::Queue(queue), stream);
            early = Some((work.into_part(), earlier));
        }
        let trigger = Trigger::new(early.is_some());
        log::order(stream, Actor::Signal(trigger.signal));
        if activity::has_several_threads() {
            state.precede(Actor::Signal(trigger.signal));
        }
        self.latest
            .insert(kernel.queue, (trigger.clone(), kernel.place));
        Overlap { trigger, early }
    }

    fn early_queue(&mut self, kernel: &NextKernel) -> QueueId {
        if let Some(queue) = self.early_queues.get(&kernel.queue) {
            return *queue;
        }
        let id = QueueId::fresh();
        log::emit(Event::CreateQueue(Queue {
            id,
            device: kernel.device.number,
            role: QueueRole::Early,
            api: names::fixed(kernel.device.vendor.prefix()),
            site: None,
        }));
        self.early_queues.insert(kernel.queue, id);
        id
    }

    /// The stream has been destroyed.
    pub(super) fn forget(&mut self, queue: QueueId) {
        self.latest.remove(&queue);
        if let Some(early) = self.early_queues.remove(&queue) {
            log::retire(Actor::Queue(early));
        }
    }
}
