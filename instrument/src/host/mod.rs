//! Instruments code that runs on the host's processor, the CPU device's kernels included.

mod call_chains;
mod callees;
mod checks;
mod fast_path;
pub(crate) mod idle;
mod kernel_arguments;
pub(crate) mod kernels;
pub(crate) mod lower;
mod memos;
pub(crate) mod parallel_regions;
pub(crate) mod registration;
mod screen;

use scabbard_abi::ThreadSlot;
use scabbard_ir::{IrBuilder, Linkage, Value};

const SLOT: &str = "__scabbard_thread_slot";

/// The address of this thread's [`ThreadSlot`], which is also that of its `caller`.
pub(crate) fn thread_slot(builder: &IrBuilder) -> Value {
    const { assert!(std::mem::offset_of!(ThreadSlot, caller) == 0) };
    let module = builder.module;
    let slot = match module.variable(SLOT) {
        Some(slot) => slot,
        None => {
            let words = size_of::<ThreadSlot>() as u64 / 8;
            let slot = module.add_variable(SLOT, module.pointer().array(words).zero());
            slot.set_linkage(Linkage::LLVMWeakAnyLinkage);
            slot.make_thread_local();
            slot
        }
    };
    builder.call_named("llvm.threadlocal.address.p0", module.pointer(), &[slot])
}
