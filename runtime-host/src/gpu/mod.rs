//! Turns CUDA's and HIP's calls into neutral events, following their descriptions in `api/`.

mod callbacks;
mod cpu;
mod device;
mod prebuilt;
mod streams;
mod symbols;
mod transfers;
mod vendor;
mod waits;
mod work;

use scabbard_abi::{Mark, MarkKind};
use scabbard_api::{Arg, Awaited, GpuCall, Memory, NON_BLOCKING_FLAG, Operation, Vendor};
use scabbard_trace::{QueueId, WorkKind};

pub(crate) use self::cpu::is_in_use as is_on_the_cpu_device;
pub(crate) use self::streams::thread_ends;
use self::streams::{Handle, Streams};
pub(crate) use self::symbols::add_instrumented_kernel;
pub(crate) use self::vendor::{Imports, register_imports};
use self::waits::{Target, Wait};
pub(crate) use self::work::finish_work_in_flight;
use crate::calls::Call;
use crate::record::allocations::{self, Source};
use crate::thread::State;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct DeviceId {
    vendor: Vendor,
    number: u32,
}

/// Takes whether the call succeeded.
pub(crate) type After = Box<dyn FnOnce(&mut State, bool)>;

/// A call, with what the calling thread makes of its arguments.
#[derive(Clone, Copy)]
pub(crate) struct Context {
    call: Call,
    device: DeviceId,
    per_thread: bool,
}

impl Context {
    fn get(self, arg: Arg) -> u64 {
        self.call.arguments.get(arg)
    }

    fn text(self, arg: Arg) -> String {
        self.call.arguments.text(arg).to_string_lossy().into_owned()
    }

    /// Also records the call's store there, which may be to memory that a kernel reads.
    fn output(self, state: &mut State, arg: Arg) -> u64 {
        state.recorder.record(self.call.position, Mark::plain(MarkKind::Store), self.get(arg)..self.get(arg) + 8);
        state.end_stretch();
        self.call.arguments.output(arg)
    }

    fn queue(self, state: &mut State, stream: Arg) -> QueueId {
        self.destination(state, self.get(stream)).queue
    }

    fn allocate(self, memory: Memory, address: u64, size: u64) {
        let source = if self.call.prebuilt { Source::PrebuiltCall } else { Source::Call };
        allocations::add(memory, self.device, address, size, source(self.call.position.site()));
    }
}

fn on_success(effect: impl FnOnce(&mut State) + 'static) -> After {
    Box::new(|state, succeeded| {
        if succeeded {
            state.end_stretch();
            effect(state);
        }
    })
}

pub(crate) fn before(state: &mut State, call: Call, description: GpuCall) -> After {
    let device = DeviceId { vendor: description.vendor, number: state.device };
    let it = Context { call, device, per_thread: description.per_thread };
    match description.operation {
        Operation::Nothing { out: None } => Box::new(|_, _| {}),
        Operation::Nothing { out: Some(out) } => on_success(move |state| _ = it.output(state, out)),
        Operation::RegisterKernel { handle, name } => {
            Box::new(move |_, _| symbols::add_kernel(it.get(handle), it.text(name)))
        }
        Operation::RegisterVariable { symbol, name, size } => {
            on_success(move |_| symbols::add_variable(device.vendor, it.get(symbol), it.text(name), it.get(size)))
        }
        Operation::RegisterManagedVariable { out, name, size } => on_success(move |_| {
            let address = it.call.arguments.output(out);
            allocations::add(Memory::Managed, device, address, it.get(size), Source::Variable(&it.text(name)));
        }),
        Operation::SetDevice { device } => on_success(move |state| state.device = it.get(device) as u32),
        Operation::Allocate { memory, out, size } => {
            on_success(move |state| it.allocate(memory, it.output(state, out), it.get(size)))
        }
        Operation::AllocateRows { out, pitch_out, rows } => on_success(move |state| {
            it.allocate(Memory::Device, it.output(state, out), it.output(state, pitch_out) * it.get(rows));
        }),
        Operation::Free { pointer } => match allocations::find(it.get(pointer)) {
            Ok(allocation) => {
                Wait::begin(Target::Device(allocation.device)).then(move || allocations::remove(&allocation))
            }
            Err(_) => on_success(|_| {}),
        },
        Operation::ResetDevice => {
            // A reset need not wait for work, so the runtime does.
            device::finish_work_in_flight();
            Wait::begin(Target::Device(device)).then(move || {
                allocations::remove_all_of(device);
                device::forget_device(device);
            })
        }
        Operation::CreateStream { out, flags } => on_success(move |state| {
            let non_blocking = flags.is_some_and(|flags| it.get(flags) as u32 & NON_BLOCKING_FLAG != 0);
            let handle = Handle::Created(it.output(state, out));
            Streams::get().create(handle, device, non_blocking, Some(call.position.site()));
        }),
        // Before the call, since another thread may be given the same handle as soon as it returns.
        Operation::DestroyStream { stream } => {
            Streams::get().destroy(Handle::Created(it.get(stream)));
            on_success(|_| {})
        }
        Operation::DestroyEvent { event } => {
            Streams::get().destroy_event(it.get(event));
            on_success(|_| {})
        }
        Operation::RecordEvent { event, stream } => on_success(move |state| {
            let queue = it.queue(state, stream);
            Streams::get().record_event(state.id(), queue, it.get(event));
        }),
        Operation::StreamWaitsForEvent { stream, event } => on_success(move |state| {
            let queue = it.queue(state, stream);
            Streams::get().wait_for_event(queue, it.get(event));
        }),
        Operation::Wait(awaited) => {
            let target = match awaited {
                Awaited::Device => Target::Device(device),
                Awaited::Stream(stream) => Target::Queue(it.queue(state, stream)),
                Awaited::Event(event) => Target::Event(it.get(event)),
            };
            Wait::begin(target).then(|| {})
        }
        Operation::Launch { kernel, arguments, configuration } => {
            work::launch(state, it, kernel, arguments, configuration)
        }
        Operation::LaunchPrebuilt { kernel, arguments, extra, configuration } => {
            let to = it.launch_destination(state, configuration);
            prebuilt::launch(state, it, to, prebuilt::argument_words(it, kernel, arguments, extra))
        }
        Operation::Callback { stream, function, data, takes_status } => {
            let to = it.destination(state, it.get(stream));
            let issued = it.enqueue(state, to, WorkKind::Callback, symbols::name(call.name));
            callbacks::redirect(it, issued, function, data, takes_status)
        }
        Operation::Copy { to, from, width, rows, issue } => {
            transfers::before(state, it, to, Some(from), (it.get(width), rows), issue)
        }
        Operation::Fill { to, width, unit, rows, issue } => {
            transfers::before(state, it, to, None, (it.get(width).saturating_mul(unit), rows), issue)
        }
    }
}
