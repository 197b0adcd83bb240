//! Keeps a local array in memory until its accesses have their checks.
//!
//! When LLVM moves a variable to registers, it silently deletes each access whose constant index
//! is out of range. A *pin*, a call that takes the variable's address, prevents that.

use std::collections::HashSet;

use scabbard_ir::Opcode::*;
use scabbard_ir::{IrBuilder, Value};

use super::origins::{known_length, objects_of};
use super::sources::operands_of;
use crate::positions::FrameTable;

const PIN: &str = "scabbard.pin";
/// A GPU's compiler keeps an array of up to about this size in registers.
const LARGEST_TILE_BYTES: u64 = 256;
/// Of a loop's body, times the elements of the array that it goes through.
const MOST_UNROLLED_INSTRUCTIONS: u64 = 6000;
/// An index is followed back to a loop's counter through this many operations.
const MOST_INDEX_STEPS: u32 = 6;

/// Pins just those variables that an access may leave. Returns whether any has lost its pin.
pub(crate) fn pin_doubtful_arrays(function: Value) -> bool {
    let module = function.module();
    let mut has_freed_any = false;
    let mut variables = function.blocks()[0].instructions();
    variables.retain(|it| it.opcode() == Some(LLVMAlloca));
    for variable in variables {
        let pin = variable.users().into_iter().find(|user| is_a_pin(*user));
        match (pin, may_be_left(variable)) {
            (None, true) => {
                // Variables must stay together at the start, or inlining takes them for dynamic.
                let mut rest = std::iter::successors(variable.next(), |it| it.next());
                let next = rest.find(|it| it.opcode() != Some(LLVMAlloca));
                let builder = IrBuilder::before(next.expect("a terminator follows"));
                let name = format!("{PIN}.{}", variable.ty().address_space().unwrap_or(0));
                let pin = builder.call_named(&name, module.void(), &[variable]);
                pin.called().make_an_observer();
            }
            (Some(pin), false) => {
                pin.erase();
                has_freed_any = true;
            }
            _ => {}
        }
    }
    has_freed_any
}

/// A small array can live in registers only if every loop that goes through it is unrolled. Libraries
/// are left as they are: CUB has so many such loops that its kernels would take minutes to compile.
pub(super) fn unroll_loops_over_tiles(function: Value, frames: &mut FrameTable) {
    let module = function.module();
    let mut seen = HashSet::new();
    for address in function.instructions() {
        if address.opcode() != Some(LLVMGetElementPtr) {
            continue;
        }
        let [array] = objects_of(address)[..] else {
            continue;
        };
        let length = known_length(array, module).filter(|_| array.opcode() == Some(LLVMAlloca));
        let Some(length @ ..=LARGEST_TILE_BYTES) = length else {
            continue;
        };
        if frames.innermost_user_position(address.location()) != address.location() {
            continue;
        }
        let mut counters = Vec::new();
        for index in &address.operands()[1..] {
            find_counters(*index, MOST_INDEX_STEPS, &mut counters);
        }
        for header in counters.into_iter().map(Value::block) {
            if !seen.insert(header) {
                continue;
            }
            let body = header.innermost_loop();
            let size: usize = body.iter().map(|it| it.instructions().len()).sum();
            let elements = length.div_ceil(size_of::<f32>() as u64);
            if body.first() == Some(&header) && size as u64 * elements <= MOST_UNROLLED_INSTRUCTIONS
            {
                header.ask_for_full_unrolling();
            }
        }
    }
}

fn find_counters(index: Value, steps_left: u32, found: &mut Vec<Value>) {
    match index.opcode() {
        Some(LLVMPHI) => found.push(index),
        Some(LLVMAdd | LLVMSub | LLVMMul | LLVMShl | LLVMSExt | LLVMZExt) if steps_left > 0 => {
            for operand in index.operands() {
                find_counters(operand, steps_left - 1, found);
            }
        }
        _ => {}
    }
}

pub(super) fn unpin(function: Value) {
    for instruction in function.instructions() {
        if is_a_pin(instruction) {
            instruction.erase();
        }
    }
}

fn is_a_pin(instruction: Value) -> bool {
    instruction
        .callee()
        .is_some_and(|callee| callee.name().starts_with(PIN))
}

fn may_be_left(variable: Value) -> bool {
    let module = variable.block().function().module();
    let Some(length) = known_length(variable, module) else {
        return false;
    };
    let mut pointers = vec![variable];
    while let Some(pointer) = pointers.pop() {
        let (root, offset) = pointer.base_and_offset(module);
        if root != variable {
            return true;
        }
        for user in pointer.users() {
            if matches!(user.opcode(), Some(LLVMGetElementPtr | LLVMAddrSpaceCast)) {
                pointers.push(user);
                continue;
            }
            for operand in operands_of(user, module) {
                let size = operand.size.as_integer().unwrap_or(0);
                let is_inside = offset >= 0 && (offset as u64).saturating_add(size) <= length;
                if user.operand(operand.index) == pointer && !is_inside {
                    return true;
                }
            }
        }
    }
    false
}
