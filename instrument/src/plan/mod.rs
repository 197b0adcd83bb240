//! Translates a kernel's addresses, and the tests that guard them, into `scabbard_plan`'s
//! expressions. They go into a *plan* for a GPU's kernel, and into a *blueprint* for one on the CPU
//! device.
//!
//! | Module | Its job |
//! | --- | --- |
//! | `flow` | A kernel's blocks in order, and its loops |
//! | `nodes` | Builds expressions |
//! | `values` | Translates integers and pointers |
//! | `paths` | Translates what depends on a thread's path |
//! | `loops` | Translates loops' variables |
//! | `parts` | Finds the marks that a plan can describe |

mod flow;
mod loops;
mod nodes;
mod parts;
mod paths;
mod values;

use scabbard_ir::Opcode::{LLVMAddrSpaceCast, LLVMGetElementPtr, LLVMLoad};
use scabbard_ir::Value;
use scabbard_plan::NodeId;

pub(crate) use self::flow::{Block, Flow, Region};
pub(crate) use self::nodes::{Nodes, UsedNodes};
pub(crate) use self::parts::{Part, parts_of_a_kernel};
pub(crate) use self::values::Translator;

/// What differs between a plan and a blueprint.
pub(crate) trait Purpose: Sized {
    /// Whether what is unknown or slow to evaluate may be left to whoever evaluates the result. A
    /// test that is not understood is then `Expression::Unknown`, and a loop may carry variables.
    const MAY_BE_ROUGH: bool;

    /// Whether the pointer is translated at all.
    fn follows(pointer: Value) -> bool;

    /// Whether the pointer's translation is what it gives as an integer.
    fn has_its_real_address(pointer: Value) -> bool;

    /// Whether two pointers compare as their translations do.
    fn can_compare(left: Value, right: Value) -> bool;

    /// For a value that is not computed from others: an index, a size or an input.
    fn leaf(translator: &mut Translator<Self>, value: Value, bits: u8) -> Option<NodeId>;
}

/// Whether a kernel leaves the argument that this points to as it was passed.
pub(crate) fn is_only_loaded(pointer: Value) -> bool {
    pointer.users().into_iter().all(|user| match user.opcode() {
        Some(LLVMLoad) => true,
        Some(LLVMGetElementPtr | LLVMAddrSpaceCast) => is_only_loaded(user),
        _ => user.intrinsic_name().starts_with("llvm.memcpy") && user.operand(0) != pointer,
    })
}
