//! What a kernel on the CPU device calls to launch work, or to overlap its neighbours on a stream.
//! `cpu-device/retarget/builtins/grids.c` declares most of these.

use scabbard_abi::ThreadSlot;
use scabbard_abi::cpu::{NestedLaunch, NestedTransfer};
use scabbard_recorder::Position;
use scabbard_trace::Access;

use crate::devices::cpu::nested::{self, DeviceCall};
use crate::devices::cpu::overlap;
use crate::memory_errors::{Suspect, buffers};
use crate::process;
use crate::thread::handoffs::other_grids;
use crate::thread::with_state;

#[unsafe(no_mangle)]
extern "C" fn __scabbard_grid_wait(_: &ThreadSlot) {
    with_state(other_grids::note_wait);
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_grid_trigger(_: &ThreadSlot) {
    with_state(overlap::note_trigger);
}

fn call<Output>(slot: &ThreadSlot, thread: u32, act: impl FnOnce(DeviceCall) -> Output) -> Output {
    let position = Position::of_caller(slot);
    match with_state(|state| nested::with_call(state, thread, position, act)) {
        Some(Some(output)) => output,
        _ => process::give_up(
            position,
            "a kernel that is not traced has called the runtime API",
        ),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_grid_launch(
    slot: &ThreadSlot,
    thread: u32,
    launch: &NestedLaunch,
    stream: u64,
) -> u32 {
    // SAFETY: the builtin passes on what the compiler has made.
    call(slot, thread, |call| unsafe { call.launch(launch, stream) })
}

/// Returns whether either side has been reported.
fn is_misused(slot: &ThreadSlot, transfer: NestedTransfer) -> bool {
    let check = with_state(|state| {
        let is_a_fill = transfer.from == 0;
        let suspect = Suspect {
            actor: state.actor(),
            name: if is_a_fill {
                "cudaMemsetAsync"
            } else {
                "cudaMemcpyAsync"
            },
            position: Position::of_caller(slot),
        };
        let overruns = |access, start: u64| {
            buffers::check_extent(suspect, access, start..start.saturating_add(transfer.bytes))
        };
        overruns(Access::WRITE, transfer.to)
            || (!is_a_fill && overruns(Access::READ, transfer.from))
    });
    check == Some(true)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_grid_transfer(
    slot: &ThreadSlot,
    thread: u32,
    to: u64,
    from: u64,
    value: u32,
    bytes: u64,
    stream: u64,
) -> u32 {
    let transfer = NestedTransfer {
        to,
        from,
        bytes,
        value: value as u8,
    };
    if bytes == 0 {
        return 0;
    }
    if to == 0 || is_misused(slot, transfer) {
        return call(slot, thread, |call| call.conclude(nested::INVALID_VALUE));
    }
    // SAFETY: the program's promise to the API.
    call(slot, thread, |call| unsafe {
        call.transfer(transfer, stream)
    })
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_grid_new_handle(slot: &ThreadSlot) -> u64 {
    call(slot, 0, |mut call| call.new_handle())
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_grid_record_event(
    slot: &ThreadSlot,
    thread: u32,
    event: u64,
    stream: u64,
) -> u32 {
    call(slot, thread, |call| call.record_event(event, stream))
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_grid_wait_for_event(
    slot: &ThreadSlot,
    thread: u32,
    stream: u64,
    event: u64,
) -> u32 {
    call(slot, thread, |call| call.wait_for_event(stream, event))
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_grid_last_error(slot: &ThreadSlot, thread: u32, clears: u32) -> u32 {
    call(slot, thread, |call| call.last_error(clears != 0))
}
