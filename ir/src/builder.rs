//! Adds instructions at a position in a function.

use std::ffi::c_char;

use llvm_sys::core::*;
use llvm_sys::prelude::LLVMBuilderRef;

use crate::handles::raw_values;
use crate::{AtomicOperation, BasicBlock, DebugLocation, Module, Ordering, Type, Value};

pub(crate) const UNNAMED: *const c_char = c"".as_ptr();

pub struct IrBuilder {
    raw: LLVMBuilderRef,
    position: InsertionPoint,
    pub module: Module,
}

#[derive(Clone, Copy)]
enum InsertionPoint {
    EndOf(BasicBlock),
    Before(Value),
}

impl Drop for IrBuilder {
    fn drop(&mut self) {
        llvm!(LLVMDisposeBuilder(self.raw));
    }
}

impl IrBuilder {
    pub fn at_end(block: BasicBlock) -> Self {
        let module = block.function().module();
        let raw = llvm!(LLVMCreateBuilderInContext(module.context()));
        Self {
            raw,
            position: InsertionPoint::EndOf(block),
            module,
        }
    }

    /// Ahead of all that the function does.
    pub fn at_start(function: Value) -> Self {
        Self::before(function.blocks()[0].first())
    }

    /// The position is looked up each time, since it may have been erased or moved to another
    /// block.
    pub(crate) fn raw(&self) -> LLVMBuilderRef {
        let location = llvm!(LLVMGetCurrentDebugLocation2(self.raw));
        match self.position {
            InsertionPoint::EndOf(block) => llvm!(LLVMPositionBuilderAtEnd(self.raw, block.raw())),
            InsertionPoint::Before(next) => llvm!(LLVMPositionBuilderBefore(self.raw, next.raw())),
        }
        llvm!(LLVMSetCurrentDebugLocation2(self.raw, location));
        self.raw
    }

    /// New instructions take the source position of `instruction`.
    pub fn before(instruction: Value) -> Self {
        let mut builder = Self::at_end(instruction.block());
        builder.position = InsertionPoint::Before(instruction);
        builder.at(instruction.location())
    }

    /// `instruction` must not end its block.
    pub fn after(instruction: Value) -> Self {
        Self::before(instruction.next().expect("a terminator follows")).at(instruction.location())
    }

    pub fn at(self, location: Option<DebugLocation>) -> Self {
        llvm!(LLVMSetCurrentDebugLocation2(
            self.raw(),
            location.map_or(std::ptr::null_mut(), |location| location.raw())
        ));
        self
    }

    pub fn call(&self, function: Value, arguments: &[Value]) -> Value {
        let call = self.call_pointer(function.value_type(), function, arguments);
        llvm!(LLVMSetInstructionCallConv(
            call.raw(),
            LLVMGetFunctionCallConv(function.raw())
        ));
        call
    }

    pub fn call_pointer(&self, signature: Type, function: Value, arguments: &[Value]) -> Value {
        let mut list = raw_values(arguments);
        Value::new(llvm!(LLVMBuildCall2(
            self.raw(),
            signature.raw(),
            function.raw(),
            list.as_mut_ptr(),
            list.len() as u32,
            UNNAMED
        )))
    }

    /// Calls a function by name, declaring it from the arguments' types.
    pub fn call_named(&self, name: &str, result: Type, arguments: &[Value]) -> Value {
        let parameters: Vec<_> = arguments.iter().map(|argument| argument.ty()).collect();
        self.call(
            self.module.declare(name, result.function(&parameters)),
            arguments,
        )
    }

    /// Returns from the function.
    pub fn finish(self, result: Option<Value>) {
        match result {
            Some(value) => llvm!(LLVMBuildRet(self.raw(), value.raw())),
            None => llvm!(LLVMBuildRetVoid(self.raw())),
        };
    }

    pub fn jump(self, target: BasicBlock) {
        llvm!(LLVMBuildBr(self.raw(), target.raw()));
    }

    pub fn branch(self, condition: Value, then: BasicBlock, otherwise: BasicBlock) -> Value {
        Value::new(llvm!(LLVMBuildCondBr(
            self.raw(),
            condition.raw(),
            then.raw(),
            otherwise.raw()
        )))
    }

    /// For a condition that nearly always holds.
    pub fn likely_branch(self, condition: Value, then: BasicBlock, otherwise: BasicBlock) {
        let branch = self.branch(condition, then, otherwise);
        llvm!(crate::shim::scabbard_make_likely(branch.raw()));
    }

    pub fn switch(self, value: Value, cases: &[(Value, BasicBlock)], otherwise: BasicBlock) {
        let switch = llvm!(LLVMBuildSwitch(
            self.raw(),
            value.raw(),
            otherwise.raw(),
            cases.len() as u32
        ));
        for (case, block) in cases {
            llvm!(LLVMAddCase(switch, case.raw(), block.raw()));
        }
    }

    /// The builder must be among the phis of a block, or just after them.
    pub fn phi(&self, ty: Type) -> Value {
        Value::new(llvm!(LLVMBuildPhi(self.raw(), ty.raw(), UNNAMED)))
    }

    pub fn stack_slot(&self, ty: Type) -> Value {
        Value::new(llvm!(LLVMBuildAlloca(self.raw(), ty.raw(), UNNAMED)))
    }

    pub fn load(&self, ty: Type, pointer: Value) -> Value {
        Value::new(llvm!(LLVMBuildLoad2(
            self.raw(),
            ty.raw(),
            pointer.raw(),
            UNNAMED
        )))
    }

    /// For an address of any alignment.
    pub fn load_unaligned(&self, ty: Type, pointer: Value) -> Value {
        let load = self.load(ty, pointer);
        load.set_alignment(1);
        load
    }

    pub fn store(&self, value: Value, pointer: Value) {
        llvm!(LLVMBuildStore(self.raw(), value.raw(), pointer.raw()));
    }

    /// For an address of any alignment.
    pub fn store_unaligned(&self, value: Value, pointer: Value) {
        let store = llvm!(LLVMBuildStore(self.raw(), value.raw(), pointer.raw()));
        Value::new(store).set_alignment(1);
    }

    pub fn atomic_update(&self, operation: AtomicOperation, pointer: Value, value: Value) -> Value {
        let relaxed = Ordering::LLVMAtomicOrderingMonotonic;
        Value::new(llvm!(LLVMBuildAtomicRMW(
            self.raw(),
            operation,
            pointer.raw(),
            value.raw(),
            relaxed,
            0
        )))
    }

    /// Gives the old value.
    pub fn compare_and_swap(&self, pointer: Value, expected: Value, new: Value) -> Value {
        let relaxed = Ordering::LLVMAtomicOrderingMonotonic;
        let pair = llvm!(LLVMBuildAtomicCmpXchg(
            self.raw(),
            pointer.raw(),
            expected.raw(),
            new.raw(),
            relaxed,
            relaxed,
            0
        ));
        Value::new(llvm!(LLVMBuildExtractValue(self.raw(), pair, 0, UNNAMED)))
    }

    pub fn offset(&self, pointer: Value, bytes: Value) -> Value {
        self.element(self.module.int(8), pointer, bytes)
    }

    /// The address of an element of an array of `ty`.
    pub fn element(&self, ty: Type, array: Value, index: Value) -> Value {
        Value::new(llvm!(LLVMBuildGEP2(
            self.raw(),
            ty.raw(),
            array.raw(),
            &mut index.raw(),
            1,
            UNNAMED
        )))
    }

    pub fn lane(&self, vector: Value, index: u32) -> Value {
        Value::new(llvm!(LLVMBuildExtractElement(
            self.raw(),
            vector.raw(),
            self.module.u32(index).raw(),
            UNNAMED
        )))
    }

    pub fn with_lane(&self, vector: Value, index: u32, lane: Value) -> Value {
        Value::new(llvm!(LLVMBuildInsertElement(
            self.raw(),
            vector.raw(),
            lane.raw(),
            self.module.u32(index).raw(),
            UNNAMED
        )))
    }

    pub fn with_field(&self, record: Value, index: u32, field: Value) -> Value {
        Value::new(llvm!(LLVMBuildInsertValue(
            self.raw(),
            record.raw(),
            field.raw(),
            index,
            UNNAMED
        )))
    }
}
