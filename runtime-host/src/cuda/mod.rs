//! Turns CUDA's and HIP's calls into neutral events.
//!
//! `api/` has decoded each call by now. This module keeps the state that gives it its meaning: the
//! streams, events, graphs and libraries' handles. It says what each piece of work comes after, and
//! then leaves that work to a device.

mod callbacks;
mod communication;
mod context;
mod contexts;
mod failures;
mod graphs;
mod handles;
mod images;
mod launches;
mod mappings;
mod memory;
mod misuse;
pub(crate) mod modules;
mod overlaps;
mod processes;
mod queries;
mod routines;
mod streams;
mod transfers;
mod values;
mod variables;
mod waits;

use std::ffi::c_int;

use scabbard_api::Vendor;
use scabbard_api::gpu::{GpuCall, GpuFunction, StreamKind, StreamName};
use scabbard_recorder::Position;
use scabbard_recorder::allocations::{self, DeviceId};
use scabbard_trace::{Actor, QueueRole};

pub(crate) use self::communication::{Communication, allocator_behind, communicate};
use self::context::CallContext;
use self::streams::{StreamKey, Streams, WaitTarget};
pub(crate) use self::streams::{queue_of_stream, thread_ends};
use self::waits::Wait;
use crate::advice;
use crate::call::{AfterCall, CallOrigin, ProgramCall};
use crate::devices::{self, Cpu, faults, kernels, last_error, vendor};
use crate::memory_errors::leaks;
use crate::process;
use crate::thread::{LibraryScope, State, with_state};

/// What is left to do once a call has returned. It takes whether that succeeded.
pub(crate) type Sequel = Box<dyn FnOnce(&mut State, bool)>;

fn on_success(effect: impl FnOnce(&mut State) + 'static) -> Sequel {
    Box::new(|state, succeeded| {
        if succeeded {
            effect(state);
        }
    })
}

fn nothing() -> Sequel {
    Box::new(|_, _| {})
}

pub(crate) fn decode(program_call: ProgramCall, function: &GpuFunction) -> GpuCall {
    match function.decode(&program_call.arguments.decodable(Cpu::is_in_use())) {
        GpuCall::Library(call) => handles::as_a_copy(&call).unwrap_or(GpuCall::Library(call)),
        other => other,
    }
}

/// The stream that a call puts something on, or waits for.
fn stream_of(call: &GpuCall) -> Option<StreamName> {
    match call {
        GpuCall::Library(call) => handles::stream_of(call),
        _ => call.stream(),
    }
}

pub(crate) fn before(
    program_call: ProgramCall,
    function: &GpuFunction,
    call: GpuCall,
) -> Option<AfterCall> {
    misuse::begin_call(program_call.origin);
    advice::begin_call(matches!(call, GpuCall::ReadLastError { .. }));
    launches::report_early_event(program_call, function.vendor, &call);
    processes::before_call(&call);
    if let Some(status) = graphs::intercept(program_call, function.vendor, &call) {
        program_call.arguments.answer(status);
        if let Some(last_error) = vendor::last_error(function.vendor) {
            let _inside = LibraryScope::enter();
            last_error.note_answer(status);
        }
        if status != 0 {
            with_state(|state| {
                let context = CallContext::new(state, program_call, function.vendor);
                misuse::note_failure(state, context, status, None);
            });
        }
        return None;
    }
    if let GpuCall::RegisterImage { wrapper } = call {
        return Some(Box::new(move |handle| images::add(handle as u64, wrapper)));
    }
    if let GpuCall::FindVariable { .. } = call {
        modules::redirect_variable_lookup(program_call);
    }
    launches::use_private_handle(program_call, function);
    let inside = LibraryScope::enter();
    let sets_the_last_error = !matches!(
        call,
        GpuCall::ClaimWait { .. } | GpuCall::ReadLastError { .. }
    );
    let is_a_wait = matches!(call, GpuCall::Wait { .. });
    let role = failures::role_of(&call);
    let changes_nothing = matches!(
        call,
        GpuCall::Nothing { out: None } | GpuCall::Start | GpuCall::ReadLastError { .. }
    );
    let begun = with_state(|state| {
        let context = CallContext::new(state, program_call, function.vendor);
        let uses_streams = stream_of(&call).is_some() || matches!(call, GpuCall::Wait { .. });
        if program_call.origin == CallOrigin::Prebuilt && uses_streams {
            state.recorder.pass_unseen_to_work(program_call.position);
        }
        let freed = misuse::see_call(state, context, &call);
        (context, freed, apply(state, context, function, call))
    });
    let Some((context, freed, sequel)) = begun else {
        process::refuse_unrecorded_gpu_call();
        return Some(Box::new(move |_| drop(inside)));
    };

    Some(Box::new(move |result| {
        let succeeded = result == 0;
        if sets_the_last_error {
            last_error::forget_if_overwritten(context.device.vendor);
        }
        note_any_fault(context, result as c_int, is_a_wait);
        with_state(|state| {
            // A call that fails orders nothing, so polling costs the trace nothing.
            if succeeded && !changes_nothing {
                state.end_stretch();
            }
            sequel(state, succeeded);
            devices::pending::report_any_fault();
            let is_accounted_for = failures::note_outcome(context, role, succeeded);
            if !is_accounted_for {
                misuse::note_failure(state, context, result as i32, freed);
            }
        });
        drop(inside);
    }))
}

fn note_any_fault(context: CallContext, status: c_int, is_a_wait: bool) {
    let may_be_a_refusal = context.device.vendor == Vendor::Hip && status == faults::LAUNCH_FAILURE;
    if is_a_wait || !may_be_a_refusal {
        faults::note(status);
    }
}

fn apply(state: &mut State, context: CallContext, function: &GpuFunction, call: GpuCall) -> Sequel {
    let device = context.device;
    match call {
        GpuCall::Nothing { out: None } if context.call.name.contains("EventElapsedTime") => {
            waits::note_timing(state, context);
            nothing()
        }
        GpuCall::Nothing { out: None }
        | GpuCall::Start
        | GpuCall::Graph(_)
        | GpuCall::ValueBatch { .. } => nothing(),
        GpuCall::ReadLastError { clears } => {
            if let Some(last_error) = vendor::last_error(device.vendor)
                && let Some(error) = last_error.read_displaced(clears)
            {
                context.call.arguments.answer(error);
            }
            nothing()
        }
        GpuCall::RegisterImage { .. } | GpuCall::FindEntryPoint { .. } => nothing(),
        GpuCall::Nothing { out: Some(out) } | GpuCall::CreateEvent { out, .. } => {
            on_success(move |state| {
                context.output(state, out);
            })
        }
        GpuCall::RegisterVariable {
            image,
            symbol,
            name,
            size,
        } => on_success(move |_| variables::add(device.vendor, image, symbol, name, size)),
        GpuCall::RegisterManagedVariable { out, name, size } => {
            memory::add_managed_variable(context, out, name, size)
        }
        GpuCall::FindVariable {
            out,
            size_out,
            name,
        } => memory::find_variable(context, function, out, size_out, name),
        GpuCall::FindKernel {
            out,
            kernel,
            survives_a_reset,
        } => on_success(move |state| {
            let owner = if survives_a_reset { None } else { Some(device) };
            kernels::add_vendors_handle(context.output(state, out), kernel, owner);
            // Its launches may come through the driver, which is no place to ask for them.
            context.locate_variables();
        }),

        GpuCall::SetDevice { device } => on_success(move |state| state.device = device),
        GpuCall::ResetDevice { device: number } => reset(
            DeviceId {
                number: number.unwrap_or(device.number),
                ..device
            },
            context.call.position,
        ),
        GpuCall::CreateContext { out, device } => contexts::create(context, out, device),
        GpuCall::DestroyContext { context: handle } => contexts::destroy(device.vendor, handle),
        GpuCall::SwitchContext => contexts::switch(device.vendor),

        GpuCall::Allocate(allocate) => memory::allocate(context, function, allocate),
        GpuCall::Free { pointer, .. } => memory::free(context, pointer, true),
        GpuCall::FreeOnStream { pointer, stream } => {
            memory::free_on_stream(state, context, pointer, stream)
        }
        GpuCall::Register { pointer, size } => memory::register(context, pointer, size),
        GpuCall::MapHostMemory { out, pointer } => {
            on_success(move |state| allocations::add_alias(pointer, context.output(state, out)))
        }
        GpuCall::Unregister { pointer, waits } => memory::free(context, pointer, waits),

        GpuCall::CreateStream { out, flags } => {
            create_stream(context, out, StreamKind::of_flags(flags))
        }
        // These two act before the call, since another thread may be given the same handle as soon
        // as it returns.
        GpuCall::DestroyStream { stream } => {
            Streams::get().destroy(StreamKey::Created(stream));
            nothing()
        }
        GpuCall::DestroyEvent { event } => {
            Streams::get().destroy_event(event);
            processes::forget_event(event);
            nothing()
        }
        GpuCall::RecordEvent { event, stream, .. } => {
            let sending = processes::begin_record(event);
            on_success(move |state| {
                let queue = context.queue(state, stream);
                Streams::get().record_event(state.id(), queue, event);
                processes::end_record(sending, queue);
            })
        }
        GpuCall::StreamWaitsForEvent { stream, event } => on_success(move |state| {
            let queue = context.queue(state, stream);
            Streams::get().wait_for_event(queue, event);
            processes::follow_event(event, Actor::Queue(queue));
        }),
        GpuCall::Wait { awaited, polls } => {
            if polls || context.call.origin != CallOrigin::Instrumented {
                waits::guarded_wait(state, context, awaited)
            } else {
                waits::timed_wait(state, context, awaited)
            }
        }
        GpuCall::ClaimWait { stream } => waits::claim(state, context, stream),

        GpuCall::Launch(launch) => launches::launch(state, context, function, launch),
        GpuCall::Callback(callback) => callbacks::enqueue(state, context, function, callback),
        GpuCall::Transfer(transfer) => transfers::transfer(state, context, transfer),
        GpuCall::Value { stream, operation } => values::enqueue(state, context, stream, operation),
        GpuCall::Mapping(call) => mappings::apply(context, call),
        GpuCall::Library(call) if call.function.action.is_a_routine() => {
            routines::enqueue(state, context, &call)
        }
        GpuCall::Library(call) => on_success(move |_| handles::apply(&call)),
    }
}

fn create_stream(context: CallContext, out: u64, kind: StreamKind) -> Sequel {
    on_success(move |state| {
        let key = StreamKey::Created(context.output(state, out));
        let is_a_graphs = context.call.origin == CallOrigin::Graph;
        let role = if is_a_graphs {
            QueueRole::Graph
        } else {
            QueueRole::Created
        };
        Streams::get().create(
            key,
            context.device,
            kind,
            role,
            Some(context.call.position.site()),
        );
    })
}

fn reset(device: DeviceId, position: Position) -> Sequel {
    // A reset need not wait for work, so the runtime does.
    devices::pending::finish_work_in_flight();
    let wait = Wait::begin(WaitTarget::Device(device));
    Box::new(move |state, succeeded| {
        wait.end(state, succeeded);
        if succeeded {
            leaks::report(Some(device));
            allocations::remove_all_of(device, position.site());
            devices::gpu::forget_device(device);
            kernels::forget_device(device);
        }
    })
}
