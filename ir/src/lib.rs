//! A thin layer over LLVM's C API, so that the passes hold no `unsafe`.
//!
//! Handles are checked, so using one after its object has been erased panics. One rule of LLVM's is
//! left to the caller: a method may be called only on the kind of value that its `impl` block
//! names, such as an instruction or a function.

/// Calls LLVM.
macro_rules! llvm {
    ($call:expr) => {{
        // SAFETY: each pointer comes from a handle that has just been found live, and is of the
        // right kind by the crate's rule. Buffers outlive the call.
        unsafe { $call }
    }};
}

mod arithmetic;
mod attributes;
mod builder;
mod constants;
mod copies;
mod function;
mod global;
mod handles;
mod inspect;
mod instruction;
mod layout;
mod location;
mod loops;
mod module;
mod passes;
mod resumable;
mod shim;
mod signs;
mod types;
mod value;
mod vectors;

pub use attributes::AttributeSite;
pub use builder::IrBuilder;
pub use handles::{BasicBlock, Module, Value};
pub use inspect::AddressStep;
pub use layout::{StructField, field_size};
pub use llvm_sys::{LLVMAtomicOrdering as Ordering, LLVMAtomicRMWBinOp as AtomicOperation};
pub use llvm_sys::{LLVMIntPredicate as Comparison, LLVMLinkage as Linkage, LLVMOpcode as Opcode};
pub use location::DebugLocation;
pub use loops::{CountedLoop, Strips};

pub use passes::{PassBuilder, Passes, PluginInfo};
pub use resumable::{Resumable, Resumption};
pub use types::Type;
pub use value::InlineAssembly;

fn c_string(text: &str) -> std::ffi::CString {
    std::ffi::CString::new(text).expect("names hold no NUL")
}

/// Collects a linked list first, so that the caller may change it while walking.
fn list<Item>(
    first: *mut Item,
    next: unsafe extern "C" fn(*mut Item) -> *mut Item,
) -> Vec<*mut Item> {
    let mut items = Vec::new();
    let mut item = first;
    while !item.is_null() {
        items.push(item);
        item = llvm!(next(item));
    }
    items
}
