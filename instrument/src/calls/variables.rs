//! What a function's own code shows of the variables that it gives to a call.

use std::collections::HashSet;

use scabbard_ir::{BasicBlock, Opcode, Value};

use super::given::variable_type;
use crate::marks::is_mark;

/// If `pointer` is loaded from a local variable, that variable.
pub(super) fn holder_of(pointer: Value) -> Option<Value> {
    let is_from_a_local = pointer.opcode() == Some(Opcode::LLVMLoad)
        && pointer.operand(0).opcode() == Some(Opcode::LLVMAlloca);
    if is_from_a_local {
        Some(pointer.operand(0))
    } else {
        None
    }
}

/// Whether its address is known all through the function.
fn is_a_fixed_variable(object: Value) -> bool {
    if variable_type(object).is_none() {
        return false;
    }
    !object.is_instruction() || object.block() == object.block().function().blocks()[0]
}

/// The variables that `pointer` may point into. Empty unless it can point into nothing else.
pub(super) fn variables_behind(pointer: Value) -> Vec<Value> {
    let mut variables = Vec::new();
    let mut seen = HashSet::new();
    let mut open = pointer.origins();
    while let Some(origin) = open.pop() {
        if origin.is_null() || !seen.insert(origin) {
            continue;
        }
        if is_a_fixed_variable(origin) {
            variables.push(origin);
            continue;
        }
        let Some(holder) = holder_of(origin) else {
            return Vec::new();
        };
        for user in holder.users() {
            if user.opcode() == Some(Opcode::LLVMStore) && user.operand(0) != holder {
                open.extend(user.operand(0).origins());
            } else if !only_looks(user) {
                return Vec::new();
            }
        }
    }
    variables
}

/// Of a variable's user: it neither changes the variable nor lets anything else do so.
fn only_looks(user: Value) -> bool {
    user.opcode() == Some(Opcode::LLVMLoad)
        || is_mark(user)
        || (user.is_call() && user.intrinsic_name().contains("lifetime"))
}

/// Whether `variable` is a local number that has no value at `call`, on any path.
pub(super) fn is_unwritten_at(variable: Value, call: Value) -> bool {
    if variable.opcode() != Some(Opcode::LLVMAlloca) || variable.allocated_type().is_aggregate() {
        return false;
    }
    let may_write_first = |user: Value| !only_looks(user) && may_run_after(user, call);
    !variable.users().into_iter().any(may_write_first)
}

fn may_run_after(first: Value, second: Value) -> bool {
    let mut rest_of_its_block = std::iter::successors(first.next(), |it| it.next());
    if rest_of_its_block.any(|instruction| instruction == second) {
        return true;
    }
    let mut seen = HashSet::<BasicBlock>::new();
    let mut open = first.block().successors();
    while let Some(block) = open.pop() {
        if block == second.block() {
            return true;
        }
        if seen.insert(block) {
            open.extend(block.successors());
        }
    }
    false
}

/// Clang gives an OpenMP region its `firstprivate` numbers in words, and then uses the start of
/// each word as the variable. So the word's type says nothing.
pub(super) fn is_a_captured_word(variable: Value) -> bool {
    let is_from_a_parameter =
        |user: Value| user.opcode() == Some(Opcode::LLVMStore) && user.operand(0).is_argument();
    variable.opcode() == Some(Opcode::LLVMAlloca)
        && variable.allocated_type().integer_bits() == Some(64)
        && variable.block().function().name().contains("omp_outlined")
        && variable.users().into_iter().any(is_from_a_parameter)
}
