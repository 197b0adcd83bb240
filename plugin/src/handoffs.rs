//! Tells the runtime of the atomics and fences that can order host threads and kernels: those at system scope.

use scabbard_abi::{Atomicity, Handoff};
use scabbard_ir::Opcode::*;
use scabbard_ir::Ordering::*;
use scabbard_ir::{Builder, Value};

use crate::side::Side;

pub(crate) fn instrument(instruction: Value, side: Side) {
    let callee = instruction.callee().map(Value::name).unwrap_or_default();
    let (opcode, ordering) = match instruction.opcode().zip(instruction.ordering()) {
        _ if callee == "llvm.nvvm.membar.sys" => (LLVMFence, LLVMAtomicOrderingAcquireRelease),
        _ if callee.starts_with("llvm.nvvm.atomic.") && callee.contains(".sys.") => {
            (LLVMAtomicRMW, LLVMAtomicOrderingMonotonic)
        }
        Some(atomic) if side.atomicity(instruction) == Atomicity::System => atomic,
        _ => return,
    };
    let both = matches!(ordering, LLVMAtomicOrderingAcquireRelease | LLVMAtomicOrderingSequentiallyConsistent);
    let releases = both || ordering == LLVMAtomicOrderingRelease;
    let acquires = both || ordering == LLVMAtomicOrderingAcquire;
    let write = Some(if releases { Handoff::Release } else { Handoff::RelaxedWrite });
    let read = Some(if acquires { Handoff::Acquire } else { Handoff::RelaxedRead });
    let (before, after, address) = match opcode {
        LLVMFence => (releases.then_some(Handoff::ReleaseFence), acquires.then_some(Handoff::AcquireFence), None),
        LLVMLoad => (None, read, Some(instruction.operand(0))),
        LLVMStore => (write, None, Some(instruction.operand(1))),
        _ => (write, read, Some(instruction.operand(0))),
    };
    for (handoff, builder) in [(before, Builder::before(instruction)), (after, Builder::after(instruction))] {
        let (Some(handoff), module) = (handoff, builder.module) else { continue };
        let address = address.map_or(module.null(), |address| builder.convert(address, module.pointer()));
        builder.call_named("__scabbard_handoff", module.void(), &[module.u32(handoff as u32), address]);
    }
}
