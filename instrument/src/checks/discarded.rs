//! Leaves out the reads of a shared variable that a thread throws away unseen.
//!
//! In `if (warp == 0) use(value)`, where `value` was loaded just before as a function's argument,
//! only one warp's loads can matter. rocPRIM's block scan then overwrites the variable while the
//! other warps may still be loading it. So such a load is moved into the branch that uses it, as a
//! GPU's compiler may move it. Only loads of a fixed address are moved, so no bad index is hidden.

use std::collections::HashSet;

use scabbard_ir::Opcode::{LLVMLoad, LLVMPHI};
use scabbard_ir::{BasicBlock, IrBuilder, Value};
use scabbard_retarget::SHARED_SPACE;

use super::sources::SCALAR_TAG;

/// For a function into which all has been inlined.
pub(crate) fn move_reads_to_their_uses(function: Value) {
    for load in function.instructions() {
        if !reads_a_fixed_shared_address(load) {
            continue;
        }
        let Some(branch) = branch_that_follows(load) else {
            continue;
        };
        let mut arms = branch.block().successors().into_iter();
        if let Some(arm) = arms.find(|arm| holds_every_use(*arm, load)) {
            let builder = IrBuilder::before(arm.first()).at(load.location());
            let moved = builder.load(load.ty(), load.operand(0));
            moved.set_alignment(load.alignment());
            moved.tag(SCALAR_TAG);
            load.replace_with(moved);
            load.erase();
        }
    }
}

fn reads_a_fixed_shared_address(instruction: Value) -> bool {
    if instruction.opcode() != Some(LLVMLoad) || !instruction.has_tag(SCALAR_TAG) {
        return false;
    }
    let address = instruction.operand(0);
    let is_shared = |it: &Value| it.is_variable() && it.ty().address_space() == Some(SHARED_SPACE);
    !instruction.may_write()
        && !instruction.users().is_empty()
        && !address.is_instruction()
        && address.origins().iter().all(is_shared)
}

/// The next choice of ways, unless something may write or wait before it.
fn branch_that_follows(load: Value) -> Option<Value> {
    let mut instruction = load;
    loop {
        let is_a_note = instruction.intrinsic_name().starts_with("llvm.lifetime.");
        if instruction.may_write() && !is_a_note {
            return None;
        }
        instruction = match instruction.next() {
            Some(next) => next,
            None => match instruction.block().successors()[..] {
                [only] if has_one_way_in(only) => only.first(),
                [_, _] => return Some(instruction),
                _ => return None,
            },
        };
    }
}

fn has_one_way_in(block: BasicBlock) -> bool {
    let blocks = block.function().blocks();
    let edges = blocks.into_iter().flat_map(BasicBlock::successors);
    block.phis().is_empty() && edges.filter(|target| *target == block).count() == 1
}

/// Whether each way from the load to a use of it goes through `arm`.
fn holds_every_use(arm: BasicBlock, load: Value) -> bool {
    let mut reached_otherwise = HashSet::new();
    let mut open = vec![load.block()];
    while let Some(block) = open.pop() {
        if block != arm && reached_otherwise.insert(block) {
            open.extend(block.successors());
        }
    }
    let is_inside =
        |user: &Value| user.opcode() != Some(LLVMPHI) && !reached_otherwise.contains(&user.block());
    load.users().iter().all(is_inside) && has_one_way_in(arm)
}
