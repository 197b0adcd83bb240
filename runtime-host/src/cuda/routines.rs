//! A math library's routine, as work on the stream that its handle is bound to.

use scabbard_abi::MarkKind;
use scabbard_abi::cpu::LIBRARY_ENTRY;
use scabbard_api::gpu::libraries::{Library, LibraryCall};
use scabbard_recorder::{Position, allocations};
use scabbard_routines::{Footprint, Operand, Refusal, Usage, Work};
use scabbard_trace::{Access, WorkKind};

use super::context::{CallContext, Enqueued};
use super::handles::{self, HostsView};
use super::streams::WaitTarget;
use super::waits::Wait;
use super::{Sequel, misuse, on_success, transfers};
use crate::devices::{Accesses, AfterEnqueue, Cpu, DescribedAccess, Device, kernels};
use crate::ffi::symbols::find_once;
use crate::memory_errors::{Suspect, buffers};
use crate::thread::State;

fn access_of(operand: &Operand) -> Access {
    match operand.usage {
        Usage::Write => Access::WRITE,
        Usage::Read | Usage::Carry => Access::READ,
    }
}

fn described(position: Position, operand: &Operand) -> DescribedAccess {
    let writes = operand.usage == Usage::Write;
    let mut access = DescribedAccess::one_sided(position, writes, operand.side, operand.shape);
    if operand.usage == Usage::Read {
        access.read = MarkKind::Load;
    }
    access
}

pub(super) fn enqueue(state: &mut State, context: CallContext, call: &LibraryCall) -> Sequel {
    let work = match handles::work_of(call) {
        Ok(work) => work,
        Err(refusal) => return give_up_on(context, call, refusal),
    };
    let Footprint {
        operands,
        is_estimated,
        has_a_gap,
    } = work.footprint(None);
    let mut on_the_stream = Vec::new();
    let mut during_the_call = Vec::new();
    let mut is_misused = false;
    for operand in &operands {
        if misuse::check_box(
            state,
            context,
            access_of(operand),
            operand.side,
            operand.shape,
        ) {
            allocations::assume_written_from(operand.side.address);
            is_misused = true;
        } else if operand.is_during_the_call {
            during_the_call.push(described(context.call.position, operand));
        } else {
            on_the_stream.push(described(context.call.position, operand));
        }
    }
    if work.steps.is_empty() {
        return transfers::finish(context, Box::new(|_| {}), None, during_the_call);
    }

    let enqueued = context.enqueue(state, work.stream, WorkKind::Transfer);
    let mut wait = None;
    if work.is_awaited {
        wait = Some(Wait::begin(WaitTarget::Queue(enqueued.work.queue)));
    }
    let after = if !is_the_cpu_devices(call) {
        if has_a_gap {
            context.call.position.make_incomplete(format!(
                "the matrices of `{}`, whose addresses are in device memory",
                context.call.name
            ));
        }
        // Only a receipt can tell when another's library is done.
        let gpu = enqueued.gpu(work.is_awaited);
        gpu.transfer(enqueued.work, on_the_stream)
    } else if is_estimated && !is_misused {
        on_the_cpu(enqueued, found_when_it_runs(context, enqueued, work))
    } else {
        on_the_cpu(enqueued, Accesses::Known(on_the_stream))
    };
    transfers::finish(context, after, wait, during_the_call)
}

/// A library that shares our view will fail the call, and then there is nothing to miss.
fn give_up_on(context: CallContext, call: &LibraryCall, refusal: Refusal) -> Sequel {
    let words = call.words.clone();
    on_success(move |_| {
        for word in words {
            allocations::assume_written_from(word);
        }
        let why = match refusal {
            Refusal::Invalid => "its sizes, plan or descriptors are not known".to_owned(),
            Refusal::Unsupported(what) => format!("there is no description of {what}"),
        };
        let what = format!("what `{}` touches, since {why}", context.call.name);
        context.call.position.make_incomplete(what);
    })
}

/// Whether the call reaches the CPU device's own library, which says when the work runs.
fn is_the_cpu_devices(call: &LibraryCall) -> bool {
    call.function.library != Library::Annotations
        && Cpu::is_in_use()
        && !kernels::any_has_the_gpus_recorder()
        && find_once(LIBRARY_ENTRY).is_some()
}

fn on_the_cpu(enqueued: Enqueued, accesses: Accesses) -> AfterEnqueue {
    let device = enqueued.device;
    Cpu { device }.routine(enqueued.work, accesses)
}

fn found_when_it_runs(context: CallContext, enqueued: Enqueued, work: Work) -> Accesses {
    let call = Suspect {
        actor: enqueued.work.actor(),
        name: context.call.name,
        position: context.call.position,
    };
    Accesses::Late(Box::new(move || {
        let mut accesses = Vec::new();
        for operand in work.footprint(Some(&HostsView)).operands {
            let span = buffers::span_of(operand.side, operand.shape);
            if span.is_some_and(|span| buffers::check(call, access_of(&operand), span)) {
                allocations::assume_written_from(operand.side.address);
            } else if !operand.is_during_the_call {
                accesses.push(described(call.position, &operand));
            }
        }
        accesses
    }))
}
