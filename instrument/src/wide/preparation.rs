//! Brings a thread's function into the form that the rest expects, and refuses what cannot be done.

use std::collections::HashSet;

use scabbard_abi::cpu::Pause;
use scabbard_ir::Opcode::*;
use scabbard_ir::{IrBuilder, Type, Value};
use scabbard_retarget::{OneThread, PAUSE};

use super::pauses::{self, reason_for};
use super::shapes::Shapes;
use crate::checks::{self, PLANNED_TAG, Report};
use crate::marks::{self, MarkedAccess};
use crate::plan::Flow;

/// A block's width must be a multiple of the gang's. One with several rows is often narrow.
const LANES_IN_ONE_ROW: u32 = 16;
const LANES_IN_SEVERAL_ROWS: u32 = 8;
/// These only tell the optimiser something.
const HINTS: [&str; 4] = [
    "llvm.assume",
    "llvm.dbg.",
    "llvm.experimental.noalias",
    "llvm.lifetime.",
];

pub(super) fn simplify(function: Value) {
    checks::release_anchors(function);
    checks::drop_needless(function);
    for instruction in function.instructions() {
        let name = instruction.intrinsic_name();
        if HINTS.iter().any(|hint| name.starts_with(hint)) {
            instruction.erase();
        } else if reason_for(instruction).is_some_and(Pause::fails_the_kernel) {
            // This makes what follows unreachable.
            let never = function.module().bool(false);
            IrBuilder::after(instruction).call_named(
                "llvm.assume",
                function.module().void(),
                &[never],
            );
        } else if pauses::only_keeps_lanes_in_step(instruction) {
            instruction.erase();
        } else if reason_for(instruction).is_some() {
            pauses::forget_the_thread(instruction);
        } else {
            split_a_vector_access(instruction);
        }
    }
    function.run_passes("simplifycfg,scalarizer,early-cse,adce,loop-simplify,lcssa");
    for instruction in function.instructions() {
        keep_from_fusing(instruction);
    }
}

fn split_a_vector_access(access: Value) {
    let builder = IrBuilder::before(access);
    let module = builder.module;
    let (ty, address) = match access.opcode() {
        Some(LLVMLoad) => (access.ty(), access.operand(0)),
        Some(LLVMStore) => (access.operand(0).ty(), access.operand(1)),
        _ => return,
    };
    let Some((element, count)) = ty.lanes() else {
        return;
    };
    if element.integer_bits().is_some_and(|bits| bits % 8 != 0) || access.is_volatile_access() {
        return;
    }
    let is_a_load = access.opcode() == Some(LLVMLoad);
    let mut loaded = ty.zero();
    for index in 0..count {
        let offset = module.u64(u64::from(index) * module.stored_size(element));
        let place = builder.offset(address, offset);
        if is_a_load {
            loaded = builder.with_lane(loaded, index, builder.load_unaligned(element, place));
        } else {
            builder.store_unaligned(builder.lane(access.operand(0), index), place);
        }
    }
    if is_a_load {
        access.replace_with(loaded);
    }
    access.erase();
}

/// A wide version may use instructions that multiply and add with one rounding. The plain version
/// cannot, and both must give the same results.
fn keep_from_fusing(instruction: Value) {
    let is_a_sum = instruction.intrinsic_name().starts_with("llvm.fmuladd.");
    if !is_a_sum && instruction.opcode() != Some(LLVMFMul) {
        return;
    }
    let ty = instruction.ty();
    let fence = match ty.to_string().as_str() {
        "float" => "llvm.arithmetic.fence.f32",
        "double" => "llvm.arithmetic.fence.f64",
        _ => return,
    };
    let builder = IrBuilder::before(instruction);
    let product = builder.binary(LLVMFMul, instruction.operand(0), instruction.operand(1));
    let mut result = builder.call_named(fence, ty, &[product]);
    if is_a_sum {
        result = builder.binary(LLVMFAdd, result, instruction.operand(2));
    }
    instruction.replace_with(result);
    instruction.erase();
}

/// Those from which a thread does nothing more that another could notice.
pub(super) fn find_quiet_blocks(flow: &mut Flow) {
    let mut busy = HashSet::new();
    for (number, block) in flow.blocks.iter().enumerate() {
        if !flow.is_doomed(number) && block.instructions().into_iter().any(Value::may_write) {
            busy.insert(*block);
        }
    }
    flow.focus_on(|block| busy.contains(&block));
}

/// `None` if it does something that a gang cannot.
pub(super) fn count_lanes(thread: OneThread, flow: &Flow) -> Option<u32> {
    let mut needs_a_warp = false;
    for (number, block) in flow.blocks.iter().enumerate() {
        for instruction in block.instructions() {
            if !is_supported(instruction, flow.is_doomed(number)) {
                return None;
            }
            needs_a_warp |= reason_for(instruction).is_some_and(pauses::is_among_lanes);
        }
    }
    let [_, y, z] = thread.index;
    let mut users = [y.users(), z.users()].concat().into_iter();
    Some(if needs_a_warp {
        thread.warp_size
    } else if users.any(|user| Report::of(user).is_none()) {
        LANES_IN_SEVERAL_ROWS
    } else {
        LANES_IN_ONE_ROW
    })
}

fn is_supported(instruction: Value, is_doomed: bool) -> bool {
    if !instruction.is_call() {
        let is_a_plain_end = matches!(
            instruction.opcode(),
            Some(LLVMBr | LLVMSwitch | LLVMRet | LLVMUnreachable)
        );
        return instruction.next().is_some() || is_a_plain_end;
    }
    let Some(name) = instruction.callee().map(Value::name) else {
        return false;
    };
    if name == PAUSE {
        return pauses::is_supported(instruction);
    }
    // The CPU device's own functions print, allocate or wait, for one thread at a time.
    let is_the_devices = name.starts_with("__scabbard_") && name != checks::EXTENT;
    !is_the_devices || is_doomed || name == "__scabbard_cpu_space_of"
}

fn can_be_a_lane(ty: Type) -> bool {
    ty.is_void() || !(ty.is_aggregate() || ty.lanes().is_some())
}

pub(super) fn suits_a_gang(flow: &Flow, shapes: &Shapes) -> bool {
    if !shapes.divergence.fails_at_once(flow) {
        return false;
    }
    for (number, block) in flow.blocks.iter().enumerate() {
        for instruction in block.instructions() {
            if !can_be_a_lane(instruction.ty()) && !shapes.get(instruction).is_uniform {
                return false;
            }
            // Lanes elsewhere would have to go on first, or else be reported as absent.
            let waits_for_all =
                reason_for(instruction).is_some_and(|it| it == Pause::Barrier || it.has_a_mask());
            if waits_for_all && shapes.divergence.may_leave_work_elsewhere(number, flow) {
                return false;
            }
        }
    }
    true
}

/// Whether each thread goes through a list of its own, as for a row of a sparse matrix. Lanes would
/// wait for the longest, and have no addresses in common, so one thread at a time is faster.
pub(super) fn walks_lists(flow: &Flow, shapes: &Shapes) -> bool {
    let is_scattered = |mark: Value| {
        let address = MarkedAccess::of_mark(mark).address;
        !mark.has_tag(PLANNED_TAG) && shapes.get(address).pattern.is_none()
    };
    flow.blocks.iter().enumerate().any(|(number, block)| {
        let is_uneven = (flow.region_of(number)).is_some_and(|it| shapes.divergence.is_uneven(it));
        is_uneven
            && marks::among(&block.instructions())
                .into_iter()
                .any(is_scattered)
    })
}
