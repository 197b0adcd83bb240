//! AMD's instructions that a builtin alone cannot replace, since their types vary or they are
//! written in assembly.

mod access;
mod assembly;
mod buffers;
mod matrices;

use scabbard_ir::{Module, Value};

pub(crate) use buffers::fill_in_descriptors;

/// These steer the compiler's or the hardware's scheduling. Here each access has completed before
/// the thread's next instruction, so there is nothing to wait for either.
const HINTS: [&str; 7] = [
    "llvm.amdgcn.iglp.opt",
    "llvm.amdgcn.s.nop",
    "llvm.amdgcn.s.setprio",
    "llvm.amdgcn.s.wait.",
    "llvm.amdgcn.s.waitcnt",
    "llvm.amdgcn.sched.barrier",
    "llvm.amdgcn.sched.group.barrier",
];

/// Turns buffer instructions and assembly into plain accesses, so that they are marked like any
/// other.
pub(crate) fn expose_accesses(device: Module) -> Result<(), String> {
    for call in device.instructions() {
        if !call.is_call() {
            continue;
        }
        match call.called().as_inline_assembly() {
            Some(text) => assembly::translate(call, &text)?,
            None => buffers::translate(call)?,
        }
    }
    Ok(())
}

/// To be called once accesses are marked, since what this adds is not the program's memory.
pub(crate) fn lower_intrinsics(device: Module) {
    for intrinsic in device.functions() {
        let name = intrinsic.name();
        if !name.starts_with("llvm.amdgcn.") {
            continue;
        }
        for call in intrinsic.users() {
            if HINTS.iter().any(|hint| name.starts_with(hint)) {
                call.erase();
            } else if let Some(variant) = name.strip_prefix("llvm.amdgcn.mfma.") {
                matrices::lower(call, variant);
            } else if name.starts_with("llvm.amdgcn.update.dpp") && call.operand(0).is_undefined() {
                // A lane with no source gets some value on a GPU, and code goes on to compute with
                // it. An undefined one would let the optimiser throw that code away.
                call.set_operand(0, call.ty().zero());
            }
        }
    }
}

/// Such as `gfx942`.
fn processor_of(instruction: Value) -> String {
    let function = instruction.block().function();
    function.text_attribute("target-cpu").unwrap_or_default()
}

/// Whether the processor's cache bits are `sc0` and `sc1`, and not `glc`.
fn has_scope_bits(instruction: Value) -> bool {
    let processor = processor_of(instruction);
    ["gfx94", "gfx95", "gfx9-4"]
        .iter()
        .any(|family| processor.starts_with(family))
}

fn replace(call: Value, result: Option<Value>) {
    if let Some(result) = result {
        call.replace_with(result);
    }
    call.erase();
}
