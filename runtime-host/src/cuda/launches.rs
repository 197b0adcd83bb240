//! Kernel launches, and which device follows each.

use scabbard_api::Vendor;
use scabbard_api::gpu::{GpuCall, GpuFunction, Launch, LaunchKind, Parameter};
use scabbard_recorder::allocations;
use scabbard_recorder::names::WorkName;
use scabbard_trace::WorkKind;

use super::context::CallContext;
use super::overlaps::NextKernel;
use super::streams::Streams;
use super::{Sequel, queries};
use crate::call::ProgramCall;
use crate::devices::cpu::overlap;
use crate::devices::gpu::GpuLaunch;
use crate::devices::kernels::{self, InstrumentedKernel};
use crate::devices::{AfterEnqueue, Cpu, Device, Opaque, vendor};
use crate::ffi::read_word;
use crate::process;
use crate::thread::{State, with_state};

/// For any call that takes a kernel. [`kernels`] says why the vendor knows it by another handle.
pub(super) fn use_private_handle(call: ProgramCall, function: &GpuFunction) {
    if kernels::any_has_the_gpus_recorder()
        && let Some(position) = function.position(Parameter::Kernel)
        && let Some(handle) = kernels::private_handle(call.arguments.get(position))
    {
        call.arguments.set(position, handle);
    }
}

pub(super) fn launch(
    state: &mut State,
    context: CallContext,
    function: &GpuFunction,
    launch: Launch,
) -> Sequel {
    // The event must not cover the kernel, so this cannot wait for the call to succeed.
    if let Some(event) = launch.start_event {
        state.end_stretch();
        record_event(state, context, launch, event);
    }
    let after = match kernels::find(launch.kernel) {
        Some(kernel) => instrumented(state, context, function, launch, kernel),
        None if launch.kind == LaunchKind::Prebuilt => {
            let words = argument_words(context.device.vendor, launch);
            prebuilt(state, context, launch, words)
        }
        None => prebuilt(state, context, launch, Vec::new()),
    };
    Box::new(move |state, succeeded| {
        after(succeeded);
        if succeeded && let Some(event) = launch.stop_event {
            record_event(state, context, launch, event);
            move_past_compaction(context, launch, event);
        }
    })
}

fn record_event(state: &mut State, context: CallContext, launch: Launch, event: u64) {
    let queue = context.queue(state, launch.stream);
    Streams::get().record_event(state.id(), queue, event);
}

/// Whoever waits for the event must find the kernel's records, which are sent after the kernel.
fn move_past_compaction(context: CallContext, launch: Launch, event: u64) {
    let sends_records = kernels::find(launch.kernel).is_some_and(|it| it.has_the_gpus_recorder);
    if sends_records && let Some(imports) = vendor::imports(context.device.vendor) {
        imports.call_quietly("EventRecord", &[event, launch.stream.handle()]);
    }
}

/// CUDA's only such events are reached while their kernel is still running. They are taken to follow
/// it, which may hide a race.
pub(super) fn report_early_event(call: ProgramCall, vendor: Vendor, decoded: &GpuCall) {
    if let GpuCall::Launch(launch) = decoded
        && launch.stop_event.is_some()
        && vendor == Vendor::Cuda
    {
        let what = "the order of an event that a launch reaches before the kernel has ended";
        with_state(|_| call.position.make_incomplete(what));
    }
}

/// Such a kernel need not follow its stream's order. What it does follow is modelled only for CUDA
/// on the CPU device.
fn report_early_start(context: CallContext, launch: Launch) {
    if launch.may_start_early {
        let what = match context.device.vendor {
            Vendor::Cuda => {
                "the overlap of a programmatic dependent launch with the kernel before it"
            }
            Vendor::Hip => "the overlap of a launch in any order with the kernel before it",
        };
        context.call.position.make_incomplete(what);
    }
}

fn instrumented(
    state: &mut State,
    context: CallContext,
    function: &GpuFunction,
    mut launch: Launch,
    kernel: &'static InstrumentedKernel,
) -> AfterEnqueue {
    let name = match state.labels.last() {
        Some(label) => *label,
        None => kernel.name(),
    };
    if kernel.has_the_gpus_recorder || context.device.vendor == Vendor::Hip {
        report_early_start(context, launch);
    }
    if !kernel.has_the_gpus_recorder {
        return on_the_cpu_device(state, context, launch, name);
    }
    let enqueued = context.enqueue_named(state, launch.stream, WorkKind::Kernel, name);
    // The hidden arguments are put in front of an array, so a packed buffer is turned into one.
    let unpacked;
    if let Some((buffer, size)) = launch.packed_arguments
        && launch.arguments == 0
    {
        unpacked = match kernel.unpack(buffer, size) {
            Ok(addresses) => addresses,
            Err(why) => process::give_up(context.call.position, why),
        };
        launch.arguments = unpacked.as_ptr() as u64;
        let extra = function.position(Parameter::Extra);
        context.call.arguments.set(extra.expect("it was read"), 0);
    }
    let kernel_arguments = function
        .position(Parameter::KernelArguments)
        .expect("a launch's row has it");
    let launch = GpuLaunch {
        kernel,
        launch,
        call: context.call.arguments,
        kernel_arguments,
    };
    enqueued.gpu(false).launch(enqueued.work, launch)
}

fn on_the_cpu_device(
    state: &mut State,
    context: CallContext,
    launch: Launch,
    name: WorkName,
) -> AfterEnqueue {
    // Older GPUs ignore the attribute.
    let can_overlap = Cpu::is_in_use() && overlap::is_possible_for(launch.kernel);
    let mut overlap = None;
    let prepare = |state: &mut State, streams: &mut Streams, queue, device| {
        if can_overlap {
            let kernel = NextKernel {
                queue,
                device,
                place: streams.changes_of(queue),
                name,
                position: context.call.position,
                may_start_early: launch.may_start_early,
            };
            overlap = Some(streams.overlaps.prepare(state, kernel));
        }
    };
    let enqueued = context.enqueue_after(state, launch.stream, WorkKind::Kernel, name, prepare);
    let device = enqueued.device;
    Cpu { device }.launch(enqueued.work, overlap.into())
}

/// The kernel takes its place in its stream's order. Whatever it was given counts as written.
/// `words` are its arguments, or none if they are not known.
fn prebuilt(
    state: &mut State,
    context: CallContext,
    launch: Launch,
    words: Vec<u64>,
) -> AfterEnqueue {
    let position = context.call.position;
    let given_to_the_library = state.recorder.pass_unseen_to_work(position).to_vec();
    let is_left_out = state.recorder.leaves_out(position);
    let name = WorkName::of_call("<prebuilt>");
    let work = context
        .enqueue_named(state, launch.stream, WorkKind::PrebuiltKernel, name)
        .work;
    for allocation in words.iter().copied().filter_map(allocations::innermost) {
        allocation.assume_written_from(allocation.addresses.start);
    }
    position.note_unchecked("the accesses of a prebuilt kernel");

    let pointers = if is_left_out {
        Vec::new()
    } else if !words.is_empty() {
        words
    } else if !given_to_the_library.is_empty() {
        given_to_the_library
    } else {
        // The library may have been given its memory by any earlier call.
        allocations::all()
            .iter()
            .map(|allocation| allocation.addresses.start)
            .collect()
    };
    Opaque.launch(work, pointers)
}

/// Where the sizes of the arguments are not known, there are none. What the program passed to the
/// library has then been taken for written already.
fn argument_words(vendor: Vendor, launch: Launch) -> Vec<u64> {
    let mut buffers = Vec::new();
    if launch.arguments != 0 && vendor == Vendor::Cuda {
        for (index, size) in (0..).zip(queries::parameter_sizes(launch.kernel)) {
            buffers.push((read_word(launch.arguments + 8 * index, 8), size));
        }
    } else {
        buffers.extend(launch.packed_arguments);
    }
    let mut words = Vec::new();
    for (start, size) in buffers {
        words.extend((0..size / 8).map(|index| read_word(start + 8 * index, 8)));
    }
    words
}
