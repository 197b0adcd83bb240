//! Finds the GPU calls whose status the program throws away, and has it tell the runtime so.
//!
//! A status is thrown away if nothing uses it, or if it goes into a local variable that is not read
//! before its next assignment. A function that only returns a call's status, as the vendors'
//! templates do, leaves the matter to its callers. Any other use counts as looking at it.

use std::collections::HashSet;

use scabbard_api::{Effect, describe};
use scabbard_ir::{IrBuilder, Module, Opcode, Value};

use crate::stage;

/// It needs code that is neither optimised nor marked yet.
pub(crate) fn announce_ignored(module: Module) {
    let mut sources = module.functions();
    sources.retain(|function| function.is_declaration() && is_of_interest(&function.name()));
    let mut known: HashSet<Value> = sources.iter().copied().collect();
    while let Some(source) = sources.pop() {
        for call in source.users() {
            let gives_a_status =
                call.is_instruction() && call.callee() == Some(source) && call.ty().is_integer();
            if !gives_a_status {
                continue;
            }
            let caller = call.block().function();
            if is_thrown_away(call) && stage::is_fresh(caller) {
                announce_after(call);
            } else if is_all_that_is_returned(call) && known.insert(caller) {
                sources.push(caller);
            }
        }
    }
}

/// Advice on a barrier says whether its status is used.
fn is_of_interest(name: &str) -> bool {
    name == "MPI_Barrier" || matches!(describe(name), Some(Effect::Gpu(_)))
}

fn announce_after(call: Value) {
    let next = match call.next() {
        Some(next) => next,
        // It may throw, and so ends its block. Clang gives it a block of its own to return to.
        None => call.block().successors()[0].first(),
    };
    if next.opcode() != Some(Opcode::LLVMPHI) {
        let builder = IrBuilder::before(next).at(call.location());
        builder.call_named("__scabbard_status_ignored", builder.module.void(), &[]);
    }
}

fn is_all_that_is_returned(call: Value) -> bool {
    let is_a_return = |instruction: &Value| instruction.opcode() == Some(Opcode::LLVMRet);
    if !matches!(call.users()[..], [only] if is_a_return(&only)) {
        return false;
    }
    let instructions = call.block().function().instructions();
    instructions.into_iter().filter(is_a_return).count() == 1
}

fn is_thrown_away(call: Value) -> bool {
    match call.users()[..] {
        [] => true,
        [store] if store.opcode() == Some(Opcode::LLVMStore) => {
            is_a_plain_local(store.operand(1)) && !may_be_read_after(store)
        }
        _ => false,
    }
}

/// Its address goes nowhere, so only its own function's loads can read it.
fn is_a_plain_local(variable: Value) -> bool {
    let is_plain = |user: Value| match user.opcode() {
        Some(Opcode::LLVMLoad) => true,
        Some(Opcode::LLVMStore) => user.operand(0) != variable,
        _ => user.is_call() && user.intrinsic_name().contains("lifetime."),
    };
    variable.opcode() == Some(Opcode::LLVMAlloca) && variable.users().into_iter().all(is_plain)
}

/// Whether any path leads from `store` to a load of its variable, past no other store to it.
fn may_be_read_after(store: Value) -> bool {
    let variable = store.operand(1);
    let mut entered = HashSet::new();
    let mut ahead = Vec::from_iter(store.next());
    while let Some(instruction) = ahead.pop() {
        match instruction.opcode() {
            Some(Opcode::LLVMLoad) if instruction.operand(0) == variable => return true,
            Some(Opcode::LLVMStore) if instruction.operand(1) == variable => continue,
            _ => {}
        }
        if let Some(next) = instruction.next() {
            ahead.push(next);
            continue;
        }
        for block in instruction.block().successors() {
            if entered.insert(block) {
                ahead.push(block.first());
            }
        }
    }
    false
}
