//! A call, with what its thread makes of it, and how such a call puts work on a stream.

use scabbard_abi::{Mark, MarkKind};
use scabbard_api::Vendor;
use scabbard_api::gpu::StreamName;
use scabbard_recorder::allocations::DeviceId;
use scabbard_recorder::names::WorkName;
use scabbard_recorder::work::IssuedWork;
use scabbard_trace::{QueueId, ThreadId, WorkKind};

use super::streams::{StreamKey, Streams};
use super::variables;
use crate::call::{CallOrigin, ProgramCall};
use crate::devices::{Cpu, Gpu};
use crate::ffi::read_word;
use crate::process;
use crate::thread::State;

#[derive(Clone, Copy)]
pub(super) struct CallContext {
    pub(super) call: ProgramCall,
    /// The thread's current device.
    pub(super) device: DeviceId,
}

/// Work that has its place on a stream, and has yet to be given to a device.
#[derive(Clone, Copy)]
pub(super) struct Enqueued {
    pub(super) work: IssuedWork,
    /// The stream's, which need not be the current one.
    pub(super) device: DeviceId,
    stream: StreamName,
}

impl Enqueued {
    /// `is_awaited` says that the call returns only once the work is done.
    pub(super) fn gpu(self, is_awaited: bool) -> Gpu {
        Gpu {
            device: self.device,
            stream: self.stream.handle(),
            is_awaited,
        }
    }
}

impl CallContext {
    pub(super) fn new(state: &State, call: ProgramCall, vendor: Vendor) -> Self {
        Self {
            call,
            device: DeviceId {
                vendor,
                number: state.device,
            },
        }
    }

    pub(super) fn is_prebuilt(self) -> bool {
        self.call.origin == CallOrigin::Prebuilt
    }

    /// For a call that is modelled only there. On a GPU a prebuilt library's is its own affair, and
    /// the program's ends the run.
    pub(super) fn is_followed_on_the_cpu_device(self) -> bool {
        if !Cpu::is_in_use() && !self.is_prebuilt() {
            let name = self.call.name;
            let why = format!("the call `{name}` is supported only on the CPU device");
            process::give_up(self.call.position, &why);
        }
        Cpu::is_in_use()
    }

    /// A word that the call has stored. That is recorded too, since a kernel may read the place.
    pub(super) fn output(self, state: &mut State, address: u64) -> u64 {
        state.recorder.record(
            self.call.position,
            Mark::plain(MarkKind::Store),
            address..address + 8,
        );
        read_word(address, 8)
    }

    pub(super) fn key(self, thread: ThreadId, stream: StreamName) -> StreamKey {
        match stream {
            StreamName::Legacy => StreamKey::Legacy(self.device),
            StreamName::PerThread => StreamKey::PerThread(self.device, thread),
            StreamName::Created(handle) => StreamKey::Created(handle),
        }
    }

    /// The stream, as the trace knows it.
    pub(super) fn queue(self, state: &mut State, stream: StreamName) -> QueueId {
        let key = self.key(state.id(), stream);
        Streams::get().find(key, self.device, self.call.position)
    }

    /// It calls the runtime API, which from inside a library's own could deadlock.
    pub(super) fn locate_variables(self) {
        if !self.is_prebuilt() {
            variables::locate_all(self.device);
        }
    }

    /// This comes before the call, since the work may run, and even complete, before that returns.
    pub(super) fn enqueue_named(
        self,
        state: &mut State,
        stream: StreamName,
        kind: WorkKind,
        name: WorkName,
    ) -> Enqueued {
        self.enqueue_after(state, stream, kind, name, |_, _, _, _| {})
    }

    /// The same. `prepare` is called just before the work is issued, with its queue and its device.
    pub(super) fn enqueue_after(
        self,
        state: &mut State,
        stream: StreamName,
        kind: WorkKind,
        name: WorkName,
        prepare: impl FnOnce(&mut State, &mut Streams, QueueId, DeviceId),
    ) -> Enqueued {
        // Other threads' launches should not wait while a long stretch is merged.
        state.end_stretch();
        self.locate_variables();
        let key = self.key(state.id(), stream);
        let mut streams = Streams::get();
        let queue = streams.find(key, self.device, self.call.position);
        let device = streams.prepare_for_work(queue);
        prepare(state, &mut streams, queue, device);
        let work = state.issue_work(queue, kind, name, self.call.position);
        Enqueued {
            work,
            device,
            stream,
        }
    }

    /// For work that goes by the name of its call.
    pub(super) fn enqueue(self, state: &mut State, stream: StreamName, kind: WorkKind) -> Enqueued {
        self.enqueue_named(state, stream, kind, WorkName::of_call(self.call.name))
    }
}
