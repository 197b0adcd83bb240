//! Vectors, and instructions that work on all their lanes.

use llvm_sys::core::*;
use llvm_sys::prelude::{LLVMBuilderRef, LLVMTypeRef, LLVMValueRef};

use crate::builder::UNNAMED;
use crate::handles::raw_values;
use crate::{IrBuilder, Module, Type, Value};

unsafe extern "C" {
    fn scabbard_insert_copy(
        builder: LLVMBuilderRef,
        instruction: LLVMValueRef,
        operands: *const LLVMValueRef,
        ty: LLVMTypeRef,
    ) -> LLVMValueRef;
    fn scabbard_load_lanes(
        builder: LLVMBuilderRef,
        ty: LLVMTypeRef,
        from: LLVMValueRef,
        mask: LLVMValueRef,
    ) -> LLVMValueRef;
    fn scabbard_store_lanes(
        builder: LLVMBuilderRef,
        vector: LLVMValueRef,
        to: LLVMValueRef,
        mask: LLVMValueRef,
    );
}

impl Type {
    pub fn vector(self, lanes: u32) -> Self {
        Self(llvm!(LLVMVectorType(self.0, lanes)))
    }

    /// Of an integer type, or of a vector of one.
    pub fn all_ones(self) -> Value {
        Value::new(llvm!(LLVMConstAllOnes(self.0)))
    }

    /// A vector of this integer type. Each number is cut to its width.
    pub fn constant_lanes(self, numbers: &[i64]) -> Value {
        let unused = 64 - self.integer_bits().expect("it is an integer").min(64);
        let mut lanes = Vec::new();
        for number in numbers {
            lanes.push(self.constant(*number as u64 & u64::MAX >> unused));
        }
        let mut lanes = raw_values(&lanes);
        Value::new(llvm!(LLVMConstVector(
            lanes.as_mut_ptr(),
            lanes.len() as u32
        )))
    }
}

impl Module {
    pub fn double(self) -> Type {
        Type(llvm!(LLVMDoubleTypeInContext(self.context())))
    }
}

impl IrBuilder {
    /// The same operation on other operands, which give a result of type `ty`. It keeps none of
    /// the original's promises, such as that a sum does not overflow. It may give a constant.
    pub fn copy_of(&self, instruction: Value, operands: &[Value], ty: Type) -> Value {
        assert_eq!(operands.len(), instruction.operands().len());
        Value::new(llvm!(scabbard_insert_copy(
            self.raw(),
            instruction.raw(),
            raw_values(operands).as_ptr(),
            ty.raw()
        )))
    }

    /// A vector that has `value` in each lane.
    pub fn splat(&self, value: Value, lanes: u32) -> Value {
        let ty = value.ty().vector(lanes);
        let first = self.with_lane(ty.undefined(), 0, value);
        let picks = self.module.int(32).vector(lanes).zero();
        Value::new(llvm!(LLVMBuildShuffleVector(
            self.raw(),
            first.raw(),
            ty.undefined().raw(),
            picks.raw(),
            UNNAMED
        )))
    }

    pub fn lane_at(&self, vector: Value, index: Value) -> Value {
        Value::new(llvm!(LLVMBuildExtractElement(
            self.raw(),
            vector.raw(),
            index.raw(),
            UNNAMED
        )))
    }

    /// `from` is the first lane's address, or a vector of each lane's. A lane that is false in
    /// `mask` touches no memory, and gives zero.
    pub fn load_lanes(&self, ty: Type, from: Value, mask: Value) -> Value {
        Value::new(llvm!(scabbard_load_lanes(
            self.raw(),
            ty.raw(),
            from.raw(),
            mask.raw()
        )))
    }

    /// `to` is the first lane's address. A lane that is false in `mask` touches no memory.
    pub fn store_lanes(&self, vector: Value, to: Value, mask: Value) {
        llvm!(scabbard_store_lanes(
            self.raw(),
            vector.raw(),
            to.raw(),
            mask.raw()
        ));
    }
}
