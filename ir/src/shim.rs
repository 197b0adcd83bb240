//! The declarations of `shim.cpp`.

use std::borrow::Cow;
use std::ffi::{c_char, c_int, c_uint, c_void};

use llvm_sys::prelude::{LLVMMetadataRef, LLVMModuleRef, LLVMValueRef};

use crate::Type;
use crate::passes::PassCallbacks;

#[repr(C)]
pub(crate) struct Text {
    pub(crate) data: *const u8,
    pub(crate) size: usize,
}

impl Text {
    pub(crate) fn new(data: *const c_char, size: usize) -> Self {
        Self {
            data: data.cast(),
            size,
        }
    }

    /// # Safety
    /// The text must stay alive and unchanged for `'a`.
    pub(crate) unsafe fn bytes<'a>(self) -> &'a [u8] {
        if self.size == 0 {
            return &[];
        }
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.data, self.size) }
    }

    /// # Safety
    /// The text must be alive.
    pub(crate) unsafe fn string(self) -> String {
        // SAFETY: the caller's promise; it is copied at once.
        Cow::into_owned(String::from_utf8_lossy(unsafe { self.bytes() }))
    }
}

unsafe extern "C" {
    pub(crate) fn scabbard_add_passes(builder: *mut c_void, passes: PassCallbacks);
    pub(crate) fn scabbard_with_leading_parameters(
        function: LLVMValueRef,
        leading: *const Type,
        count: usize,
    ) -> LLVMValueRef;
    pub(crate) fn scabbard_return_at_once_if_set(
        function: LLVMValueRef,
        pointer: LLVMValueRef,
    ) -> LLVMValueRef;
    pub(crate) fn scabbard_mark_kernels(module: LLVMModuleRef);
    pub(crate) fn scabbard_limit_kernel(kernel: LLVMValueRef, is_of_threads: bool, count: c_uint);
    pub(crate) fn scabbard_report_error(module: LLVMModuleRef, message: Text);
    pub(crate) fn scabbard_add_constructor(function: LLVMValueRef, priority: c_int);
    pub(crate) fn scabbard_erase_named_metadata(module: LLVMModuleRef);
    pub(crate) fn scabbard_expand_constant_users(value: LLVMValueRef);
    pub(crate) fn scabbard_remapped(
        constant: LLVMValueRef,
        pairs: *const LLVMValueRef,
        count: usize,
    ) -> LLVMValueRef;
    pub(crate) fn scabbard_make_likely(branch: LLVMValueRef);
    pub(crate) fn scabbard_run_function_passes(function: LLVMValueRef, pipeline: Text) -> bool;
    pub(crate) fn scabbard_make_plain(update: LLVMValueRef);
    pub(crate) fn scabbard_inline(call: LLVMValueRef) -> bool;
    pub(crate) fn scabbard_drop_promises(instruction: LLVMValueRef);
    pub(crate) fn scabbard_may_write(instruction: LLVMValueRef) -> bool;
    pub(crate) fn scabbard_is_the_same_operation(first: LLVMValueRef, second: LLVMValueRef)
    -> bool;
    pub(crate) fn scabbard_strip_debug_info(function: LLVMValueRef);
    pub(crate) fn scabbard_make_an_observer(function: LLVMValueRef);
    pub(crate) fn scabbard_call_only_reads(call: LLVMValueRef, argument: c_uint) -> bool;
    pub(crate) fn scabbard_call_touches_arguments(call: LLVMValueRef) -> bool;
    pub(crate) fn scabbard_sync_scope(instruction: LLVMValueRef) -> Text;
    pub(crate) fn scabbard_location_file(location: LLVMMetadataRef) -> Text;
    pub(crate) fn scabbard_location_directory(location: LLVMMetadataRef) -> Text;
    pub(crate) fn scabbard_location_function(location: LLVMMetadataRef) -> Text;
}
