//! Takes back what C++ lets a compiler assume, and a GPU's hardware does not need.
//!
//! Clang tells the optimiser that signed arithmetic never overflows, that a pointer stays inside
//! its array, and so on. A kernel that breaks such a promise usually still works on a GPU. Here its
//! threads have become loops, which the optimiser reasons about in ways that a GPU's compiler
//! cannot.

use scabbard_ir::Comparison::*;
use scabbard_ir::Opcode::*;
use scabbard_ir::{AttributeSite, Value};

/// The host's instructions trap on an address that lacks any greater alignment that they were
/// promised.
const HARMLESS_ALIGNMENT: u64 = 8;

/// To be called before inlining, which would turn these into metadata.
pub(crate) fn drop_from_parameters(function: Value) {
    for site in (0..function.parameters().len()).map(AttributeSite::Parameter) {
        // `__restrict__` would let accesses move across a barrier, though other threads write that
        // memory meanwhile.
        function.remove_attribute(site, "noalias");
    }
}

/// To be called once variables are in registers.
pub(crate) fn drop_from_instructions(function: Value, is_amd: bool) {
    for instruction in function.instructions() {
        if !keeps_its_promises(instruction) {
            instruction.drop_promises();
        }
        if is_amd {
            allow_any_address(instruction);
        }
    }
}

/// For a function whose variables are in registers before it is inlined, since inlining simplifies
/// what it copies. A value that is only passed on may yet turn out to step its caller's counter.
pub(crate) fn drop_before_inlining(function: Value) {
    let passes_it_on = |user: Value| matches!(user.opcode(), Some(LLVMStore | LLVMRet | LLVMPHI));
    for instruction in function.instructions() {
        if !keeps_its_promises(instruction) && !instruction.users().into_iter().all(passes_it_on) {
            instruction.drop_promises();
        }
    }
}

/// Without these, the length of many a loop could not be worked out before it starts.
fn keeps_its_promises(instruction: Value) -> bool {
    let is_a_pointer_difference = instruction.opcode() == Some(LLVMSDiv) && instruction.is_exact();
    is_a_pointer_difference || steps_a_counter(instruction)
}

/// AMD's GPUs load and store vectors at any address.
fn allow_any_address(instruction: Value) {
    let is_plain = matches!(instruction.opcode(), Some(LLVMLoad | LLVMStore))
        && instruction.ordering().is_none();
    if is_plain && instruction.alignment() > HARMLESS_ALIGNMENT {
        instruction.set_alignment(HARMLESS_ALIGNMENT);
    } else if instruction
        .callee()
        .is_some_and(|callee| callee.name().starts_with("llvm.mem"))
    {
        instruction.remove_attribute(AttributeSite::Parameter(0), "align");
        instruction.remove_attribute(AttributeSite::Parameter(1), "align");
    }
}

/// Whether it is the step of a loop such as `for (i = a; i <= b; i += 2)`, which moves toward its
/// bound. If that overflowed, the loop would never end.
fn steps_a_counter(step: Value) -> bool {
    if !matches!(step.opcode(), Some(LLVMAdd | LLVMSub | LLVMGetElementPtr)) {
        return false;
    }
    let counter = step.operand(0);
    if counter.opcode() != Some(LLVMPHI) || !counter.operands().contains(&step) {
        return false;
    }
    let branch = counter.block().terminator();
    let test = branch
        .operands()
        .into_iter()
        .find(|operand| operand.opcode() == Some(LLVMICmp));
    let Some(test) = test.filter(|test| test.operand(0) == counter) else {
        return false;
    };
    let Some(amount) = step.operand(1).as_signed() else {
        return false;
    };
    let rises = (amount > 0) != (step.opcode() == Some(LLVMSub));
    match test.comparison() {
        // `i < 0` is how code asks whether a sum has overflowed.
        LLVMIntSLT | LLVMIntSLE | LLVMIntULT | LLVMIntULE => rises && !test.operand(1).is_null(),
        LLVMIntSGT | LLVMIntSGE | LLVMIntUGT | LLVMIntUGE => !rises,
        _ => false,
    }
}
