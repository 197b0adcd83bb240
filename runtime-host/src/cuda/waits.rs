//! A host thread's waits. Each covers only what was enqueued before it began.

use scabbard_api::Arg;
use scabbard_api::gpu::{Awaited, StreamName};
use scabbard_recorder::allocations::DeviceId;
use scabbard_recorder::counters::Fresh;
use scabbard_recorder::{activity, log};
use scabbard_trace::{Actor, GuardKind, Hint, SignalId, WaitKind};

use super::context::CallContext;
use super::streams::{Streams, WaitTarget};
use super::{Sequel, processes, queries};
use crate::advice::{self, TimedWait};
use crate::call::CallOrigin;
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

/// For a wait that advice may be given on.
pub(super) fn timed_wait(state: &mut State, context: CallContext, awaited: Awaited) -> Sequel {
    if advice::is_a_librarys_call() {
        return wait(state, context, awaited);
    }
    let kind = match awaited {
        Awaited::Device | Awaited::Context(_) => WaitKind::Device,
        Awaited::Stream(_) => WaitKind::Stream,
        Awaited::Event(_) => WaitKind::Event,
    };
    let timed = TimedWait::begin(state, context.call.name, context.call.position, kind);
    let sequel = wait(state, context, awaited);
    Box::new(move |state, succeeded| {
        sequel(state, succeeded);
        timed.end(succeeded);
    })
}

/// For a query, whose answer may be due to an earlier wait, and for a wait that is not the program's.
pub(super) fn guarded_wait(state: &mut State, context: CallContext, awaited: Awaited) -> Sequel {
    let sequel = wait(state, context, awaited);
    let is_a_graphs = context.call.origin == CallOrigin::Graph;
    Box::new(move |state, succeeded| {
        if succeeded && !is_a_graphs {
            advice::write_guard(state, GuardKind::Outside);
        }
        sequel(state, succeeded);
    })
}

/// The call asks for the time between two events, and fails unless both have been reached.
pub(super) fn note_timing(state: &mut State, context: CallContext) {
    for event in [Arg(1), Arg(2)] {
        let signal = Streams::get().signal_of(context.call.arguments.get(event));
        if let Some(signal) = signal {
            log::hint(Hint::Timed(signal));
        }
    }
    advice::write_guard(state, GuardKind::Clock);
}

fn wait(state: &mut State, context: CallContext, awaited: Awaited) -> Sequel {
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
    guarded_wait(state, context, Awaited::Stream(stream))
}
