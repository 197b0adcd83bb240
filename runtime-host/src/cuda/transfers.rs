//! Copies and fills.

use scabbard_api::gpu::{Blocking, Movement, Placement, Transfer, Unreadable};
use scabbard_api::{Memory, Strides};
use scabbard_recorder::activity;
use scabbard_recorder::allocations::{self, DeviceId};
use scabbard_trace::{Access, Actor, WorkKind};

use super::context::{CallContext, Enqueued};
use super::streams::{Streams, WaitTarget};
use super::waits::Wait;
use super::{Sequel, misuse, nothing, variables};
use crate::advice::transfers::HintedTransfer;
use crate::call::CallOrigin;
use crate::devices::{AfterEnqueue, Cpu, DescribedAccess, Device, Opaque, kernels};
use crate::memory_errors::downloads;
use crate::process;
use crate::thread::State;

/// `None` if the call will fail.
pub(super) fn locate(context: CallContext, transfer: Transfer) -> Option<Movement> {
    if transfer.movement == Err(Unreadable::TextureArray) {
        process::give_up(
            context.call.position,
            "copies to and from texture arrays are not supported",
        );
    }
    let address_of = |symbol, offset: u64| match variables::locate(context.device, symbol) {
        Some(address) => Ok(offset.wrapping_add(address)),
        None => Err(()),
    };
    transfer.movement.ok()?.locate(address_of).ok()
}

fn placement_of(side: Strides) -> Placement {
    match allocations::find(side.address) {
        Ok(allocation) => Placement {
            memory: allocation.memory,
            device: allocation.device.number,
        },
        Err(_) => Placement {
            memory: Memory::Pageable,
            device: 0,
        },
    }
}

/// Returns whether either side has been reported.
fn check_sides(state: &mut State, context: CallContext, movement: Movement) -> bool {
    let shape = movement.shape;
    let mut is_misused = misuse::check_box(state, context, Access::WRITE, movement.to, shape);
    if let Some(source) = movement.source() {
        is_misused |= misuse::check_box(state, context, Access::READ, source, shape);
    }
    is_misused
}

pub(super) fn transfer(state: &mut State, context: CallContext, transfer: Transfer) -> Sequel {
    context.locate_variables();
    // An empty transfer neither waits nor orders.
    let Some(movement) = locate(context, transfer).filter(|movement| !movement.shape.is_empty())
    else {
        return nothing();
    };
    let is_misused = check_sides(state, context, movement);
    let position = context.call.position;
    let target = placement_of(movement.to);
    let source = movement.source().map(placement_of);
    let rules = transfer.rules(
        context.device.vendor,
        movement.shape.bytes(),
        target,
        source,
    );
    let blocking = if context.call.origin == CallOrigin::Graph {
        Blocking::No
    } else {
        rules.blocking
    };
    let device_of = |placement: Placement| DeviceId {
        number: placement.device,
        ..context.device
    };

    // A call that blocks is done with pageable memory when it returns, so that side is no part of the
    // stream's work.
    let mut on_the_stream = DescribedAccess::moving(
        position,
        Some(movement.to),
        movement.source(),
        movement.shape,
    );
    let mut during_the_call = DescribedAccess::moving(position, None, None, movement.shape);
    if is_misused {
        // It is reported only as that, and not again by each read of what it failed to write.
        allocations::assume_written_from(movement.to.address);
        on_the_stream = during_the_call;
    } else if blocking != Blocking::No {
        if target.memory == Memory::Pageable {
            during_the_call.to = on_the_stream.to.take();
        }
        if source.is_some_and(|source| source.memory == Memory::Pageable) {
            during_the_call.from = on_the_stream.from.take();
        }
    } else if [Some(target), source]
        .iter()
        .flatten()
        .any(|side| side.memory == Memory::Pageable)
    {
        allocations::note_sharing_with_the_host();
    }

    let queue = context.queue(state, transfer.stream);
    let serialised = match source {
        Some(source) if rules.serialises_devices => {
            vec![device_of(target), device_of(source), context.device]
        }
        _ => Vec::new(),
    };
    let is_plain = serialised.is_empty() && !transfer.issue.holds_back_target && !is_misused;
    let mut hinted = None;
    if is_plain && context.call.origin == CallOrigin::Instrumented {
        let blocks = blocking != Blocking::No;
        hinted = HintedTransfer::begin(state, context.call.name, position, movement, blocks);
    }
    for device in &serialised {
        Streams::get().order_before(WaitTarget::Device(*device), Actor::Queue(queue));
    }
    let mut wait = None;
    if blocking == Blocking::UntilStaged {
        wait = Some(Wait::begin_now(WaitTarget::Queue(queue)));
    }
    let enqueued = context.enqueue(state, transfer.stream, WorkKind::Transfer);
    for device in &serialised {
        Streams::get().hold_back(*device, queue);
    }
    if transfer.issue.holds_back_target && target.memory == Memory::Device {
        Streams::get().hold_back_legacy_stream(device_of(target), queue, position);
    }
    let after = give_to_a_device(
        context,
        enqueued,
        on_the_stream,
        blocking == Blocking::UntilDone,
    );
    if blocking == Blocking::UntilDone {
        wait = Some(Wait::begin(WaitTarget::Queue(queue)));
    }
    let sequel = finish(context, after, wait, vec![during_the_call]);
    let is_a_download = during_the_call.to.is_some() && blocking == Blocking::UntilDone;
    let is_flat = movement.shape.bytes() == movement.shape.width;
    let downloaded = on_the_stream.from.filter(|_| is_a_download && is_flat);
    Box::new(move |state, succeeded| {
        sequel(state, succeeded);
        if let Some(hinted) = hinted {
            hinted.end(state, succeeded);
        }
        if let Some(from) = downloaded.filter(|_| succeeded && !context.is_prebuilt()) {
            let to = movement.to.address;
            downloads::follow(state, position, to..to + movement.shape.width, from.address);
        }
    })
}

fn give_to_a_device(
    context: CallContext,
    enqueued: Enqueued,
    access: DescribedAccess,
    is_awaited: bool,
) -> AfterEnqueue {
    let accesses = vec![access];
    if Cpu::is_in_use() && !kernels::any_has_the_gpus_recorder() {
        Cpu {
            device: enqueued.device,
        }
        .transfer(enqueued.work, accesses)
    } else if context.is_prebuilt() {
        // Asking for a receipt means calling the runtime API, which from inside a library's own
        // could deadlock.
        Opaque.transfer(enqueued.work, accesses)
    } else {
        enqueued.gpu(is_awaited).transfer(enqueued.work, accesses)
    }
}

/// For a call that enqueues work, may wait, and has used some of the host's memory itself by the time
/// that it returns.
pub(super) fn finish(
    context: CallContext,
    after: AfterEnqueue,
    wait: Option<Wait>,
    during_the_call: Vec<DescribedAccess>,
) -> Sequel {
    Box::new(move |state, succeeded| {
        after(succeeded);
        if let Some(wait) = wait {
            wait.end(state, succeeded);
        }
        if !succeeded {
            return;
        }
        for access in during_the_call {
            access.record(&mut state.recorder);
        }
        // Two threads' accesses are never compared with each other, but a call's are with anyone's.
        if activity::has_several_threads() {
            state.attribute_to_call(context.call.name, context.call.position);
        }
    })
}
