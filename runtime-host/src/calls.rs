//! Applies a call's description.

use scabbard_abi::{Handoff, Mark, MarkKind};
use scabbard_api::{Effect, Extent, Touch};

use crate::arguments::Arguments;
use crate::host::{Key, heap, kokkos, pools};
use crate::position::Position;
use crate::thread::{IN_GPU_CALL, State, with_state};
use crate::{filter, gpu, host, job, process};

#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(crate) name: &'static str,
    pub(crate) arguments: Arguments,
    pub(crate) position: Position,
    pub(crate) origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Instrumented,
    Prebuilt,
    /// The runtime's replay of a graph.
    Graph,
}

/// Takes the call's result.
pub(crate) type After = Box<dyn FnOnce(i64)>;

pub(crate) fn before(call: Call, effect: &'static Effect) -> Option<After> {
    if IN_GPU_CALL.get() {
        return None;
    }
    let arguments = call.arguments;
    match *effect {
        Effect::Inert | Effect::OpenCl(_) => None,
        Effect::Offload { is_a_launch } => Some(gpu::offload::before(call, is_a_launch)),
        Effect::Copy { to, from, bytes } => {
            let [to, from, bytes] = [to, from, bytes].map(|arg| arguments.get(arg));
            with_state(|state| state.recorder.record_copy(call.position, MarkKind::LoadToMove, to, from, bytes));
            None
        }
        // The extent is known only afterwards, but the label needs to know when the call began.
        Effect::Touch(touches) => {
            with_state(|state| touches.iter().for_each(|touch| announce(state, call, touch)));
            Some(Box::new(move |result| {
                with_state(|state| touches.iter().for_each(|touch| record(state, call, touch, result)));
            }))
        }
        Effect::Release(object) => {
            host::hand_off(Handoff::Release, Key::Address(arguments.get(object)));
            None
        }
        Effect::Acquire(object) => {
            Some(Box::new(move |_| host::hand_off(Handoff::Acquire, Key::Address(arguments.get(object)))))
        }
        Effect::AllocateHeap(factors) => heap::before_allocation(call, factors),
        Effect::FreeHeap { pointer, size } => {
            heap::before_free(call, pointer, size);
            None
        }
        Effect::TakePart { start, size, name } => {
            with_state(|state| pools::take(state, call, start, size, name)).and(None)
        }
        Effect::GiveBackPart(start) => with_state(|state| pools::give_back(state, arguments.get(start))).and(None),
        Effect::SetRecording(is_on) => with_state(|state| filter::set_stopped(state, !is_on, call.position)).and(None),
        Effect::StartKokkos => {
            kokkos::become_the_tool();
            None
        }
        Effect::Spmd(description) => Some(job::before(call, description)),
        Effect::Gpu(description) => {
            if let Some(status) = gpu::graphs::intercept(call, description) {
                arguments.answer(status);
                return None;
            }
            IN_GPU_CALL.set(true);
            let after = with_state(|state| gpu::before(state, call, description));
            if after.is_none() {
                process::refuse_unrecorded_gpu_call();
            }
            Some(Box::new(move |result| {
                with_state(|state| after.map(|after| after(state, result == 0)));
                IN_GPU_CALL.set(false);
            }))
        }
    }
}

/// The library reads bytes to move or compare them, padding and all, so that is never an unmatched read.
fn mark_of(touch: &Touch) -> Mark {
    Mark::plain(if touch.writes { MarkKind::Store } else { MarkKind::LoadToMove })
}

fn announce(state: &mut State, call: Call, touch: &Touch) {
    state.recorder.stamp(call.position, mark_of(touch), call.arguments.get(touch.pointer));
}

fn record(state: &mut State, call: Call, touch: &Touch, result: i64) {
    let (arguments, start) = (call.arguments, call.arguments.get(touch.pointer));
    let size = match touch.extent {
        Extent::Bytes(size) => arguments.get(size),
        Extent::Product(count, size) => arguments.get(count).saturating_mul(arguments.get(size)),
        Extent::Result => result.max(0) as u64,
        Extent::Items(size) => arguments.get(size).saturating_mul(result as u64),
        Extent::TextIfReturned if result == 0 => 0,
        Extent::Text | Extent::TextIfReturned => arguments.text(touch.pointer).count_bytes() as u64 + 1,
    };
    state.recorder.record(call.position, mark_of(touch), start..start.saturating_add(size));
}
