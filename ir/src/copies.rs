//! Second versions of functions and loops, chosen at run time.

use std::ffi::c_void;

use llvm_sys::prelude::{LLVMBasicBlockRef, LLVMValueRef};

use crate::Value;
use crate::function::instructions_in;

type BlocksCallback = extern "C" fn(*mut c_void, *const LLVMBasicBlockRef, usize) -> bool;

unsafe extern "C" {
    fn scabbard_copy_function(function: LLVMValueRef) -> LLVMValueRef;
    fn scabbard_call_instead_if(function: LLVMValueRef, test: LLVMValueRef, other: LLVMValueRef);
    fn scabbard_detour_unless(before: LLVMValueRef, condition: LLVMValueRef) -> LLVMValueRef;
    fn scabbard_move_before(instruction: LLVMValueRef, next: LLVMValueRef);
    fn scabbard_copy_loops(
        function: LLVMValueRef,
        test: LLVMValueRef,
        context: *mut c_void,
        is_wanted: BlocksCallback,
        is_copied: BlocksCallback,
    );
}

struct Copying<'a> {
    is_wanted: &'a dyn Fn(&[Value]) -> bool,
    copies: Vec<Value>,
}

/// Instructions.
impl Value {
    /// Adds an empty block that runs just before this unless `condition` holds, as it nearly always
    /// will. Returns that block's branch. This becomes the first instruction of a new block.
    pub fn detour_unless(self, condition: Self) -> Self {
        Self::new(llvm!(scabbard_detour_unless(self.raw(), condition.raw())))
    }

    pub fn move_before(self, next: Self) {
        llvm!(scabbard_move_before(self.raw(), next.raw()));
    }
}

/// Functions. Each `test` is one that takes nothing, and returns an integer.
impl Value {
    pub fn private_copy(self) -> Self {
        Self::new(llvm!(scabbard_copy_function(self.raw())))
    }

    pub fn call_instead_if(self, test: Self, other: Self) {
        llvm!(scabbard_call_instead_if(
            self.raw(),
            test.raw(),
            other.raw()
        ));
    }

    /// Gives the outermost loops that are wanted a copy, which runs if `test` holds. Returns the
    /// copies' instructions. `is_wanted` must change nothing.
    pub fn copy_loops(self, test: Self, is_wanted: &dyn Fn(&[Self]) -> bool) -> Vec<Self> {
        extern "C" fn ask(
            context: *mut c_void,
            blocks: *const LLVMBasicBlockRef,
            count: usize,
        ) -> bool {
            let copying = llvm!(&*context.cast::<Copying>());
            let blocks = llvm!(std::slice::from_raw_parts(blocks, count));
            (copying.is_wanted)(&instructions_in(blocks))
        }
        extern "C" fn keep(
            context: *mut c_void,
            blocks: *const LLVMBasicBlockRef,
            count: usize,
        ) -> bool {
            let copying = llvm!(&mut *context.cast::<Copying>());
            let blocks = llvm!(std::slice::from_raw_parts(blocks, count));
            copying.copies.extend(instructions_in(blocks));
            true
        }
        let mut copying = Copying {
            is_wanted,
            copies: Vec::new(),
        };
        let context = (&raw mut copying).cast();
        llvm!(scabbard_copy_loops(
            self.raw(),
            test.raw(),
            context,
            ask,
            keep
        ));
        copying.copies
    }
}
