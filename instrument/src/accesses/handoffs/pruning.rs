//! Drops those of a kernel's hand-offs that cannot pass order on, for the CPU device.
//!
//! Hand-offs are marked before inlining, when any atomic might follow a fence, and when a library's
//! function still has a branch for each scope and ordering. Yet most kernels that have atomics only
//! count with them, and must not pay for a call at each. Once all is inlined, a kernel shows what it
//! really has. A hand-off that is kept in vain only costs time.

use std::collections::HashSet;

use scabbard_abi::{HANDOFF_HOOK, Handoff};
use scabbard_ir::Opcode::{LLVMBr, LLVMSwitch};
use scabbard_ir::{BasicBlock, IrBuilder, Value};

use crate::marks::{self, MarkedAccess, Privacy};
use crate::side::CodeSide;

pub(crate) fn drop_needless(kernel: Value, side: CodeSide) {
    let Some(hook) = kernel.module().function(HANDOFF_HOOK) else {
        return;
    };
    let reachable = reachable_blocks(kernel);
    let mut privacy = Privacy::new(side);
    let mut calls = Vec::new();
    let mut latest_access = None;
    let mut calls_other_code = false;
    for instruction in kernel.instructions() {
        let is_reachable = reachable.contains(&instruction.block());
        if instruction.callee() != Some(hook) {
            calls_other_code |= is_reachable && scabbard_retarget::leaves_kernel(instruction);
            // A fence also publishes to the kernels that this one launches or lets start.
            calls_other_code |= is_reachable && scabbard_retarget::is_a_grid_hook(instruction);
            if instruction.ordering().is_some() || instruction.is_volatile_access() {
                latest_access = Some(instruction);
            }
            continue;
        }
        let address = instruction.operand(1);
        let stays_in_the_block = !address.is_null() && privacy.is_private(address);
        if is_reachable && !stays_in_the_block && !ignores_its_value(instruction, latest_access) {
            calls.push(instruction);
        } else {
            instruction.erase();
        }
    }
    if calls_other_code {
        return;
    }
    if !keep_together(&mut calls, [Handoff::ReleaseFence, Handoff::RelaxedWrite]) {
        settle_flags(kernel);
    }
    keep_together(&mut calls, [Handoff::AcquireFence, Handoff::RelaxedRead]);
}

fn is(call: Value, handoff: Handoff) -> bool {
    call.operand(0).as_integer() == Some(handoff as u64)
}

/// Such a read cannot tell the kernel that a flag is set. `access` is the one before `call`.
fn ignores_its_value(call: Value, access: Option<Value>) -> bool {
    let reads = is(call, Handoff::RelaxedRead) || is(call, Handoff::VolatileRead);
    reads && access.is_some_and(|access| access.users().is_empty())
}

/// Neither of `pair` does anything without the other. Returns whether they were kept.
fn keep_together(calls: &mut Vec<Value>, pair: [Handoff; 2]) -> bool {
    let has = |handoff| calls.iter().any(|call| is(*call, handoff));
    if has(pair[0]) && has(pair[1]) {
        return true;
    }
    for call in calls.extract_if(.., |call| is(*call, pair[0]) || is(*call, pair[1])) {
        call.erase();
    }
    false
}

/// A write that surely sets no flag can take the recorder's fast path.
fn settle_flags(kernel: Value) {
    for call in marks::among(&kernel.instructions()) {
        let mut access = MarkedAccess::of_mark(call);
        if access.mark.may_set_a_flag() {
            access.mark = access.mark.unfenced();
            access.insert(&IrBuilder::before(call));
            call.erase();
        }
    }
}

/// Branches on constants have not been folded yet.
fn reachable_blocks(function: Value) -> HashSet<BasicBlock> {
    let mut reachable = HashSet::new();
    let mut open = vec![function.blocks()[0]];
    while let Some(block) = open.pop() {
        if reachable.insert(block) {
            match certain_successor(block) {
                Some(successor) => open.push(successor),
                None => open.extend(block.successors()),
            }
        }
    }
    reachable
}

fn certain_successor(block: BasicBlock) -> Option<BasicBlock> {
    let last = block.terminator();
    match (last.opcode()?, &block.successors()[..]) {
        (LLVMBr, &[then, otherwise]) => match last.operand(0).as_integer()? {
            0 => Some(otherwise),
            _ => Some(then),
        },
        (LLVMSwitch, [otherwise, cases @ ..]) => {
            let value = last.operand(0).as_integer()?;
            for (index, case) in cases.iter().enumerate() {
                if last.case_value(index).as_integer() == Some(value) {
                    return Some(*case);
                }
            }
            Some(*otherwise)
        }
        _ => None,
    }
}
