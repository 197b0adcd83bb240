//! A call that gives pointers to code which may not be instrumented.

use std::ffi::{CStr, c_char};

use scabbard_abi::{Given, ThreadSlot};
use scabbard_api::Memory;
use scabbard_recorder::Position;
use scabbard_recorder::activity;
use scabbard_recorder::allocations;
use scabbard_recorder::watched;
use scabbard_trace::GuardKind;

use super::instrumented_code;
use crate::advice;
use crate::devices::Cpu;
use crate::ffi::keeping_errno;
use crate::heap_blocks;
use crate::thread::with_state;

/// For a direct call, `marker` is null unless the callee is instrumented. For a call through a pointer, `target` is
/// that pointer.
#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_foreign(
    slot: &'static ThreadSlot,
    marker: *const u8,
    target: u64,
    callee: *const c_char,
    given: *const Given,
    count: usize,
) {
    if !marker.is_null() || (target != 0 && instrumented_code::holds(target)) {
        return;
    }
    advice::guard(GuardKind::Unseen);
    // SAFETY: the plugin has just filled that many entries of a list on its caller's stack.
    let given = unsafe { std::slice::from_raw_parts(given, count) };
    let nothing_is_shared = activity::is_quiet() && watched::is_empty() && allocations::are_none();
    if !nothing_is_shared {
        // SAFETY: a constant of the plugin's. Instrumented libraries are never unloaded.
        let callee = unsafe { CStr::from_ptr(callee) };
        keeping_errno(|| record_call(slot, callee.to_str().unwrap_or("a function"), given));
    }
}

#[inline(never)]
fn record_call(slot: &'static ThreadSlot, callee: &'static str, given: &[Given]) {
    with_state(|state| {
        // It may reach any ordinary memory, through the pointers in what it is given.
        allocations::ordinary::forget();
        state.fill_slot(slot);
        state.recorder.set_slot(Some(slot));
        let position = Position::of_caller(slot);
        state.recorder.begin_unseen_call(position);
        for pointer in given {
            let memory = state.recorder.note_given(pointer.address);
            let may_write = pointer.flags & Given::MAY_WRITE != 0;
            if may_write && memory.is_some() && allocations::assume_written_from(pointer.address) {
                let callee = if callee.contains(' ') {
                    callee.to_owned()
                } else {
                    format!("`{callee}`")
                };
                let what = format!(
                    "what {callee}, which is not instrumented, does to the GPU memory passed to it"
                );
                position.note_unchecked(what);
            }
            // A GPU's own memory can be touched only by work that the callee enqueues.
            let is_out_of_reach = memory == Some(Memory::Device) && !Cpu::is_in_use();
            if pointer.flags & Given::MAY_RACE != 0 && !is_out_of_reach {
                let end = match (pointer.end, memory) {
                    (0, None) if state.recorder.records_host_memory_at(pointer.address) => {
                        heap_blocks::block_around(pointer.address).map(|block| block.end)
                    }
                    (0, _) => None,
                    (end, _) => Some(end),
                };
                state
                    .recorder
                    .record_unseen_up_to(position, callee, pointer.address, end);
            }
        }
    });
}
