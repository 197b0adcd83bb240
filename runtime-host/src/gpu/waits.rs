//! A host thread's waits. Each covers only what was enqueued before it began.

use scabbard_trace::{Actor, Event, QueueId, SignalId};

use super::streams::Streams;
use super::{After, DeviceId};
use crate::counters::Fresh;
use crate::thread::State;
use crate::{log, process};

#[derive(Clone, Copy)]
pub(super) enum Target {
    Device(DeviceId),
    Queue(QueueId),
    Event(u64),
}

pub(super) struct Wait {
    target: Target,
    snapshot: Option<Actor>,
}

impl Wait {
    /// With one thread nothing can be enqueued meanwhile, so a query that fails costs the trace nothing.
    pub(super) fn begin(target: Target) -> Self {
        if process::has_several_threads() { Self::begin_now(target) } else { Self { target, snapshot: None } }
    }

    /// For a call that itself enqueues something that it does not wait for.
    pub(super) fn begin_now(target: Target) -> Self {
        let snapshot = Actor::Signal(SignalId::fresh());
        Streams::get().order_before(target, snapshot);
        Self { target, snapshot: Some(snapshot) }
    }

    pub(super) fn end(self, state: &mut State, succeeded: bool) {
        if succeeded {
            state.end_stretch();
            // What the work wrote must be known before this thread reads it.
            super::device::drain();
            match self.snapshot {
                Some(snapshot) => log::order(snapshot, state.actor()),
                None => {
                    let mut streams = Streams::get();
                    streams.order_before(self.target, state.actor());
                    streams.note_wait(self.target);
                }
            }
        }
        self.snapshot.into_iter().for_each(|snapshot| log::emit(Event::Retire(snapshot)));
    }

    pub(super) fn then(self, effect: impl FnOnce() + 'static) -> After {
        Box::new(|state, succeeded| {
            self.end(state, succeeded);
            if succeeded {
                effect();
            }
        })
    }
}
