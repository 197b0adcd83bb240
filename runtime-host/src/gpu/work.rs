//! Enqueues work, and chooses how it is followed.

use scabbard_api::{Arg, Configuration, LEGACY_STREAM, PER_THREAD_STREAM};
use scabbard_trace::{Actor, Event, NameId, QueueId, Stamp, Stretch, Work, WorkId, WorkKind};

use super::streams::{Handle, Streams};
use super::transfers::Transfer;
use super::vendor::Dim3;
use super::{After, Context, DeviceId, cpu, device, symbols};
use crate::counters::{self, Fresh};
use crate::log;
use crate::position::Position;
use crate::record::Recorder;
use crate::thread::State;

/// A stream, as the trace and as the vendor know it.
#[derive(Clone, Copy)]
pub(super) struct Destination {
    pub(super) queue: QueueId,
    stream: u64,
}

/// Work whose `Enqueue` is in the trace.
#[derive(Clone, Copy)]
pub(crate) struct Issued {
    pub(super) id: WorkId,
    pub(super) kind: WorkKind,
    pub(super) queue: QueueId,
    /// Means the same to the calls that lack a per-thread suffix.
    pub(super) stream: u64,
    pub(super) device: DeviceId,
    pub(super) position: Position,
    pub(super) stamp: Stamp,
}

impl Issued {
    pub(super) fn retire(self) {
        log::emit(Event::Retire(Actor::Work(self.id)));
    }

    /// The call failed.
    pub(super) fn abandon(self) {
        self.retire();
        if self.kind == WorkKind::Kernel {
            self.position.report_unchecked("a kernel whose launch failed".into(), false);
        }
    }
}

impl Context {
    pub(super) fn destination(self, state: &mut State, raw: u64) -> Destination {
        let handle = Handle::new(raw, self.per_thread, self.device, state.id());
        let stream = match raw {
            0 if self.per_thread => PER_THREAD_STREAM,
            // Not every HIP knows this name for it.
            LEGACY_STREAM => 0,
            _ => raw,
        };
        Destination { queue: Streams::get().find(handle, self.device, self.call.position), stream }
    }

    pub(super) fn launch_destination(self, state: &mut State, configuration: Configuration) -> Destination {
        let raw = match configuration {
            Configuration::Arguments { stream, .. } => self.get(stream),
            Configuration::Struct(pointer) => self.call.arguments.field(pointer, Configuration::STREAM_OFFSET),
        };
        self.destination(state, raw)
    }

    /// The event comes before the call, since the work may run, and even complete, before the call returns.
    pub(super) fn enqueue(self, state: &mut State, to: Destination, kind: WorkKind, name: NameId) -> Issued {
        state.end_stretch();
        let (thread, position, Destination { queue, stream }) = (state.id(), self.call.position, to);
        if !self.call.prebuilt {
            symbols::locate_variables(self.device);
        }
        let mut streams = Streams::get();
        streams.prepare(queue);
        streams.note_work(queue);
        let (id, stamp) = (WorkId::fresh(), counters::tick());
        log::emit(Event::Enqueue(Work { id, thread, queue, kind, name, site: position.site(), issued: stamp }));
        Issued { id, kind, queue, stream, device: streams.device_of(queue).unwrap_or(self.device), position, stamp }
    }
}

pub(super) fn launch(
    state: &mut State,
    it: Context,
    kernel: Arg,
    arguments: Arg,
    configuration: Configuration,
) -> After {
    let (to, handle) = (it.launch_destination(state, configuration), it.get(kernel));
    let instrumented = symbols::instrumented(handle);
    if instrumented.is_none() && !cpu::is_in_use() {
        return super::prebuilt::launch(state, it, to, Vec::new());
    }
    let issued = it.enqueue(state, to, WorkKind::Kernel, symbols::kernel_name(handle));
    let Some(kernel) = instrumented else { return cpu::observe(issued, None) };
    let [xy, z] = match configuration {
        Configuration::Arguments { block, .. } => [it.get(block), it.get(Arg(block.0 + 1))],
        Configuration::Struct(pointer) => {
            [0, 8].map(|at| it.call.arguments.field(pointer, Configuration::BLOCK_OFFSET + at))
        }
    };
    device::launch(it, issued, kernel, arguments, Dim3([xy as u32, (xy >> 32) as u32, z as u32]))
}

pub(super) fn follow_transfer(it: Context, issued: Issued, transfer: Transfer, is_awaited: bool) -> After {
    if cpu::is_in_use() && !symbols::has_instrumented_kernels() {
        cpu::observe(issued, Some(transfer))
    } else if !it.call.prebuilt {
        device::follow_transfer(issued, transfer, is_awaited)
    } else {
        // Calling the runtime API from inside a library's own could deadlock, so nothing tells when this completes.
        Box::new(move |_, succeeded| {
            let mut recorder = Recorder::default();
            succeeded.then(|| transfer.record_without_carrying(&mut recorder));
            let (actor, ended) = (Actor::Work(issued.id), Stamp(u64::MAX));
            recorder.finish(|footprints| log::emit(Event::Stretch(Stretch { actor, ended, footprints })));
            issued.retire();
        })
    }
}

pub(crate) fn finish_work_in_flight() {
    cpu::drain();
    device::finish_work_in_flight();
}
