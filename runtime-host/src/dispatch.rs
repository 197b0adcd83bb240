//! Sends a described call to the module that knows its API.

use scabbard_abi::{Handoff, MarkKind};
use scabbard_api::Effect;
use scabbard_api::gpu::GpuCall;
use scabbard_recorder::{ObjectKey, filter};

use crate::c_library::{buffers, formats, strings};
use crate::call::{AfterCall, ProgramCall};
use crate::host::{heap, kokkos, pools, reuse};
use crate::thread::handoffs::hand_off;
use crate::thread::{is_in_a_library, with_state};
use crate::{cuda, job, limit, offload};

pub(crate) fn before(call: ProgramCall, effect: &'static Effect) -> Option<AfterCall> {
    if is_in_a_library() {
        return None;
    }
    if matches!(
        effect,
        Effect::Gpu(_) | Effect::Spmd(_) | Effect::Offload { .. }
    ) {
        limit::hold_if_reached();
    }
    let arguments = call.arguments;
    match *effect {
        Effect::Gpu(ref function) => {
            let decoded = cuda::decode(call, function);
            if reuse::has_anything_been_freed() {
                reuse::before_lending(decoded.lent_pointers().into_iter());
            }
            if let GpuCall::Wait {
                awaited,
                polls: false,
            } = decoded
            {
                let after = cuda::before(call, function, decoded);
                return job::around_stream_wait(call, awaited, after);
            }
            return cuda::before(call, function, decoded);
        }
        Effect::Rtc(vendor, what) => return cuda::modules::before(call, vendor, what),
        Effect::Spmd(description) => {
            if let Some(allocator) = cuda::allocator_behind(call.name) {
                return before(call, allocator);
            }
            reuse::before_lending(arguments.all());
            return Some(job::before(call, description));
        }
        Effect::FortranMpi(description) => return Some(job::before_binding(call, description)),
        Effect::Offload { is_a_launch } => return Some(offload::before(call, is_a_launch)),
        Effect::Several(effects) => return before_several(call, effects),
        Effect::Touch(touches) => return buffers::before(call, touches),
        Effect::Scan(format) => return formats::before_scanning(call, format),
        Effect::EditString { string, edit } => return strings::before_edit(call, string, edit),
        Effect::AllocateHeap(factors) => return heap::before_allocation(call, factors),
        Effect::Acquire(object) => {
            let key = ObjectKey::Address(arguments.get(object));
            return Some(Box::new(move |_| hand_off(Handoff::Acquire, key)));
        }

        // The rest need not hear of the call's result.
        Effect::Inert | Effect::OpenCl(_) => {}
        Effect::Release(object) => {
            hand_off(Handoff::Release, ObjectKey::Address(arguments.get(object)))
        }
        Effect::Copy { to, from, bytes } => {
            let [to, from, bytes] = [to, from, bytes].map(|position| arguments.get(position));
            with_state(|state| {
                state
                    .recorder
                    .record_copy(call.position, MarkKind::LoadToMove, to, from, bytes)
            });
        }
        Effect::Extract(touches) => buffers::before_a_call_that_may_throw(call, touches),
        Effect::Print(format) => formats::before_printing(call, format),
        Effect::KeepBuffer {
            pointer,
            field: None,
        } => buffers::keep(call, arguments.get(pointer)),
        Effect::KeepBuffer {
            pointer,
            field: Some(offset),
        } => buffers::keep(call, arguments.field(pointer, offset)),
        Effect::FreeHeap { pointer, size } => {
            job::before_free(call, arguments.get(pointer));
            heap::before_free(call, pointer, size);
        }
        Effect::TakePart { start, size, name } => {
            with_state(|state| pools::take(state, call, start, size, name));
        }
        Effect::GiveBackPart(start) => {
            let start = arguments.get(start);
            with_state(|state| pools::give_back(state, start..start + 1));
        }
        Effect::SetRecording(is_on) => {
            with_state(|state| {
                state.end_stretch();
                filter::set_stopped(!is_on, call.position);
            });
        }
        Effect::StartKokkos => kokkos::become_the_tool(),
    }
    None
}

fn before_several(call: ProgramCall, effects: &'static [Effect]) -> Option<AfterCall> {
    let afters: Vec<_> = effects
        .iter()
        .filter_map(|effect| before(call, effect))
        .collect();
    if afters.is_empty() {
        return None;
    }
    Some(Box::new(move |result| {
        for after in afters {
            after(result);
        }
    }))
}
