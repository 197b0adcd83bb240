//! Functions, their blocks and their arguments.

use llvm_sys::core::*;
use llvm_sys::prelude::LLVMBasicBlockRef;

use crate::{AttributeSite, BasicBlock, Opcode, Type, Value, list, shim};

pub(crate) fn instructions_in(blocks: &[LLVMBasicBlockRef]) -> Vec<Value> {
    blocks
        .iter()
        .flat_map(|block| BasicBlock::new(*block).instructions())
        .collect()
}

impl BasicBlock {
    pub fn instructions(self) -> Vec<Value> {
        list(
            llvm!(LLVMGetFirstInstruction(self.raw())),
            LLVMGetNextInstruction,
        )
        .into_iter()
        .map(Value::new)
        .collect()
    }

    pub fn first(self) -> Value {
        Value::new(llvm!(LLVMGetFirstInstruction(self.raw())))
    }

    pub fn phis(self) -> Vec<Value> {
        std::iter::successors(Some(self.first()), |it| it.next())
            .take_while(|it| it.opcode() == Some(Opcode::LLVMPHI))
            .collect()
    }

    pub fn terminator(self) -> Value {
        Value::new(llvm!(LLVMGetBasicBlockTerminator(self.raw())))
    }

    pub fn successors(self) -> Vec<Self> {
        let last = self.terminator().raw();
        (0..llvm!(LLVMGetNumSuccessors(last)))
            .map(|index| Self::new(llvm!(LLVMGetSuccessor(last, index))))
            .collect()
    }

    pub fn function(self) -> Value {
        Value::new(llvm!(LLVMGetBasicBlockParent(self.raw())))
    }
}

/// Functions.
impl Value {
    /// In the order of their layout.
    pub fn blocks(self) -> Vec<BasicBlock> {
        list(
            llvm!(LLVMGetFirstBasicBlock(self.raw())),
            LLVMGetNextBasicBlock,
        )
        .into_iter()
        .map(BasicBlock::new)
        .collect()
    }

    pub fn append_block(self) -> BasicBlock {
        BasicBlock::new(llvm!(LLVMAppendBasicBlockInContext(
            self.context(),
            self.raw(),
            c"".as_ptr()
        )))
    }

    pub fn instructions(self) -> Vec<Self> {
        self.blocks()
            .into_iter()
            .flat_map(BasicBlock::instructions)
            .collect()
    }

    pub fn parameters(self) -> Vec<Self> {
        list(llvm!(LLVMGetFirstParam(self.raw())), LLVMGetNextParam)
            .into_iter()
            .map(Self::new)
            .collect()
    }

    pub fn is_intrinsic(self) -> bool {
        llvm!(LLVMGetIntrinsicID(self.raw())) != 0
    }

    pub fn is_kernel(self) -> bool {
        use llvm_sys::LLVMCallConv::{
            LLVMAMDGPUKERNELCallConv, LLVMPTXKernelCallConv, LLVMSPIRKERNELCallConv,
        };
        [
            LLVMPTXKernelCallConv as u32,
            LLVMAMDGPUKERNELCallConv as u32,
            LLVMSPIRKERNELCallConv as u32,
        ]
        .contains(&llvm!(LLVMGetFunctionCallConv(self.raw())))
    }

    /// For a copy of an OpenCL kernel. What was said of its arguments is dropped, since they have
    /// changed.
    pub fn become_a_kernel_named(self, name: &str) {
        for about in [
            "addr_space",
            "access_qual",
            "type",
            "base_type",
            "type_qual",
            "name",
        ] {
            let kind = format!("kernel_arg_{about}");
            llvm!(LLVMGlobalEraseMetadata(
                self.raw(),
                LLVMGetMDKindIDInContext(self.context(), kind.as_ptr().cast(), kind.len() as u32)
            ));
        }
        self.set_linkage(crate::Linkage::LLVMExternalLinkage);
        self.set_name(name);
    }

    /// Of an NVPTX kernel.
    pub fn limit_registers(self, count: u32) {
        llvm!(shim::scabbard_limit_kernel(self.raw(), false, count));
    }

    /// Of a block of an NVPTX kernel, as `__launch_bounds__` does.
    pub fn limit_threads(self, count: u32) {
        llvm!(shim::scabbard_limit_kernel(self.raw(), true, count));
    }

    pub fn strip_debug_info(self) {
        llvm!(shim::scabbard_strip_debug_info(self.raw()));
    }

    /// Declares that the function notes its pointers' addresses somewhere of its own, and does
    /// nothing else.
    pub fn make_an_observer(self) {
        llvm!(shim::scabbard_make_an_observer(self.raw()));
    }

    pub fn run_at_load(self, priority: i32) {
        llvm!(shim::scabbard_add_constructor(self.raw(), priority));
    }

    pub fn erase_function(self) {
        self.detach_users();
        llvm!(LLVMDeleteFunction(self.raw()));
    }

    /// Erases this function, and returns the one that takes its place. Nothing may call it
    /// directly.
    pub fn with_leading_parameters(self, leading: &[Type]) -> Self {
        Self::new(llvm!(shim::scabbard_with_leading_parameters(
            self.raw(),
            leading.as_ptr(),
            leading.len()
        )))
    }

    /// Makes a void function return on entry unless the parameter `pointer` is null. Gives that
    /// return.
    pub fn return_at_once_if_set(self, pointer: Self) -> Self {
        Self::new(llvm!(shim::scabbard_return_at_once_if_set(
            self.raw(),
            pointer.raw()
        )))
    }
}

/// Arguments.
impl Value {
    pub fn function_of_argument(self) -> Self {
        Self::new(llvm!(LLVMGetParamParent(self.raw())))
    }

    /// The type that a `byval` or `byref` argument points to.
    pub fn passed_type(self) -> Option<Type> {
        let function = self.function_of_argument();
        let site = self.site_of_argument()?;
        function
            .type_attribute(site, "byval")
            .or_else(|| function.type_attribute(site, "byref"))
    }

    /// The alignment of what such an argument points to.
    pub fn passed_alignment(self) -> Option<u64> {
        let function = self.function_of_argument();
        function.number_attribute(self.site_of_argument()?, "align")
    }

    fn site_of_argument(self) -> Option<AttributeSite> {
        let parameters = self.function_of_argument().parameters();
        let position = parameters.iter().position(|each| *each == self)?;
        Some(AttributeSite::Parameter(position))
    }
}
