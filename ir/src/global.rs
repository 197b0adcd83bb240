//! What functions, variables and aliases have in common, and what only variables have.

use std::ffi::CStr;

use llvm_sys::comdat::LLVMSetComdat;
use llvm_sys::core::*;

use crate::{Linkage, Module, Type, Value};

/// Functions, variables and aliases.
impl Value {
    pub fn module(self) -> Module {
        Module::new(llvm!(LLVMGetGlobalParent(self.raw())))
    }

    /// A function's signature, or the type of what a variable holds.
    pub fn value_type(self) -> Type {
        Type(llvm!(LLVMGlobalGetValueType(self.raw())))
    }

    pub fn is_declaration(self) -> bool {
        llvm!(LLVMIsDeclaration(self.raw())) != 0
    }

    pub fn linkage(self) -> Linkage {
        llvm!(LLVMGetLinkage(self.raw()))
    }

    pub fn set_linkage(self, linkage: Linkage) {
        llvm!(LLVMSetLinkage(self.raw(), linkage));
    }

    /// Other shared libraries will not see it.
    pub fn hide(self) {
        let hidden = llvm_sys::LLVMVisibility::LLVMHiddenVisibility;
        llvm!(LLVMSetVisibility(self.raw(), hidden));
    }

    pub fn internalise(self) {
        self.set_linkage(Linkage::LLVMInternalLinkage);
        self.leave_comdat();
    }

    pub fn leave_comdat(self) {
        if self.is_function() || self.is_variable() {
            llvm!(LLVMSetComdat(self.raw(), std::ptr::null_mut()));
        }
    }

    pub fn section(self) -> Option<String> {
        let name = llvm!(LLVMGetSection(self.raw()));
        (!name.is_null()).then(|| llvm!(CStr::from_ptr(name)).to_string_lossy().into_owned())
    }

    /// Instructions that access memory have one too.
    pub fn alignment(self) -> u64 {
        llvm!(LLVMGetAlignment(self.raw())).into()
    }

    pub fn set_alignment(self, bytes: u64) {
        llvm!(LLVMSetAlignment(self.raw(), bytes as u32));
    }
}

/// Variables.
impl Value {
    pub fn initializer(self) -> Option<Self> {
        Self::maybe(llvm!(LLVMGetInitializer(self.raw())))
    }

    pub fn set_initializer(self, value: Self) {
        llvm!(LLVMSetInitializer(self.raw(), value.raw()));
    }

    pub fn is_read_only(self) -> bool {
        llvm!(LLVMIsGlobalConstant(self.raw())) != 0
    }

    pub fn set_read_only(self, read_only: bool) {
        llvm!(LLVMSetGlobalConstant(self.raw(), read_only.into()));
    }

    pub fn is_externally_initialized(self) -> bool {
        llvm!(LLVMIsExternallyInitialized(self.raw())) != 0
    }

    pub fn set_externally_initialized(self) {
        llvm!(LLVMSetExternallyInitialized(self.raw(), 1));
    }

    pub fn make_thread_local(self) {
        llvm!(LLVMSetThreadLocal(self.raw(), 1));
    }

    pub fn make_a_declaration(self) {
        llvm!(LLVMSetInitializer(self.raw(), std::ptr::null_mut()));
    }

    pub fn erase_variable(self) {
        self.detach_users();
        llvm!(LLVMDeleteGlobal(self.raw()));
    }
}
