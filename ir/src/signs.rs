//! Whether an integer was declared with a sign. LLVM's types do not say, but full debug information
//! does.

use std::ffi::c_int;

use llvm_sys::prelude::LLVMValueRef;

use crate::Value;

unsafe extern "C" {
    fn scabbard_declared_sign(
        variable: LLVMValueRef,
        is_of_its_target: bool,
        offset: u64,
        bytes: u64,
    ) -> c_int;
}

/// An `alloca` or a global variable.
impl Value {
    /// Of the integer of `bytes` at `offset` in it, or in what it points to. `None` if that is not
    /// known.
    pub fn is_declared_signed(
        self,
        is_of_its_target: bool,
        offset: u64,
        bytes: u64,
    ) -> Option<bool> {
        let sign = llvm!(scabbard_declared_sign(
            self.raw(),
            is_of_its_target,
            offset,
            bytes
        ));
        if sign == 0 { None } else { Some(sign > 0) }
    }
}
