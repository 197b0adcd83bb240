//! A host thread's waits. Each covers only what was enqueued before it began.

use scabbard_api::gpu::{Awaited, StreamName};
use scabbard_recorder::allocations::DeviceId;
use scabbard_recorder::counters::Fresh;
use scabbard_recorder::{activity, log};
use scabbard_trace::{Actor, SignalId};

use super::context::CallContext;
use super::streams::{Streams, WaitTarget};
use super::{Sequel, processes, queries};
use crate::devices::{self, vendor};
use crate::thread::State;

pub(super) struct Wait {
    target: WaitTarget,
    /// What it covers, where more may be enqueued before it ends.
    snapshot: Option<Actor>,
}

impl Wait {
    /// With one thread nothing can be enqueued meanwhile, so a query that fails costs the trace nothing.
    pub(super) fn begin(target: WaitTarget) -> Self {
        if activity::has_other_callers() {
            Self::begin_now(target)
        } else {
            Self {
                target,
                snapshot: None,
            }
        }
    }

    /// For a call that itself enqueues something that it does not wait for.
    pub(super) fn begin_now(target: WaitTarget) -> Self {
        let snapshot = Actor::Signal(SignalId::fresh());
        Streams::get().order_before(target, snapshot);
        Self {
            target,
            snapshot: Some(snapshot),
        }
    }

    pub(super) fn end(self, state: &mut State, succeeded: bool) {
        if succeeded {
            devices::drain();
            if let Some(snapshot) = self.snapshot {
                state.follow(snapshot);
            } else {
                debug_assert!(
                    state.recorder.is_empty(),
                    "the stretch ends when a call succeeds"
                );
                let mut streams = Streams::get();
                streams.order_before(self.target, state.actor());
                streams.note_wait(self.target);
            }
            if let WaitTarget::Event(event) = self.target {
                processes::follow_event(event, state.actor());
            }
            processes::tell_other_hosts(state);
        }
        if let Some(snapshot) = self.snapshot {
            log::retire(snapshot);
        }
    }
}

pub(super) fn wait(state: &mut State, context: CallContext, awaited: Awaited) -> Sequel {
    let target = match awaited {
        Awaited::Device | Awaited::Context(0) => WaitTarget::Device(context.device),
        Awaited::Context(handle) => {
            let number = queries::device_of_context(handle).unwrap_or(context.device.number);
            WaitTarget::Device(DeviceId {
                number,
                ..context.device
            })
        }
        Awaited::Stream(stream) => WaitTarget::Queue(context.queue(state, stream)),
        Awaited::Event(event) => WaitTarget::Event(event),
    };
    let wait = Wait::begin(target);
    Box::new(move |state, succeeded| wait.end(state, succeeded))
}

/// The program says that the stream is idle. What tracing itself put there may not be, yet.
pub(super) fn claim(state: &mut State, context: CallContext, stream: StreamName) -> Sequel {
    if let Some(imports) = vendor::imports(context.device.vendor) {
        imports.call_quietly("StreamSynchronize", &[stream.handle()]);
    }
    wait(state, context, Awaited::Stream(stream))
}
