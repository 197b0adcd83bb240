//! Adds instructions that compute, compare and convert.

use llvm_sys::core::*;

use crate::builder::UNNAMED;
use crate::{Comparison, IrBuilder, Opcode, Type, Value};

impl IrBuilder {
    pub fn shift_down(&self, value: Value, bits: u64) -> Value {
        Value::new(llvm!(LLVMBuildLShr(
            self.raw(),
            value.raw(),
            value.ty().constant(bits).raw(),
            UNNAMED
        )))
    }

    pub fn select(&self, condition: Value, then: Value, otherwise: Value) -> Value {
        Value::new(llvm!(LLVMBuildSelect(
            self.raw(),
            condition.raw(),
            then.raw(),
            otherwise.raw(),
            UNNAMED
        )))
    }

    pub fn add(&self, left: Value, right: Value) -> Value {
        Value::new(llvm!(LLVMBuildAdd(
            self.raw(),
            left.raw(),
            right.raw(),
            UNNAMED
        )))
    }

    pub fn subtract(&self, left: Value, right: Value) -> Value {
        self.binary(Opcode::LLVMSub, left, right)
    }

    /// The absolute value, to be read as unsigned.
    pub fn magnitude(&self, value: Value) -> Value {
        let negated = self.subtract(value.ty().zero(), value);
        self.select(self.is_negative(value), negated, value)
    }

    /// As C's `&&`: if the first is false, the second may be undefined.
    pub fn both(&self, first: Value, second: Value) -> Value {
        self.select(first, second, self.module.bool(false))
    }

    /// As C's `||`.
    pub fn either(&self, first: Value, second: Value) -> Value {
        self.select(first, self.module.bool(true), second)
    }

    pub fn not(&self, condition: Value) -> Value {
        self.binary(Opcode::LLVMXor, condition, self.module.bool(true))
    }

    pub fn multiply(&self, left: Value, right: Value) -> Value {
        Value::new(llvm!(LLVMBuildMul(
            self.raw(),
            left.raw(),
            right.raw(),
            UNNAMED
        )))
    }

    pub fn binary(&self, opcode: Opcode, left: Value, right: Value) -> Value {
        Value::new(llvm!(LLVMBuildBinOp(
            self.raw(),
            opcode,
            left.raw(),
            right.raw(),
            UNNAMED
        )))
    }

    pub fn compare(&self, comparison: Comparison, left: Value, right: Value) -> Value {
        Value::new(llvm!(LLVMBuildICmp(
            self.raw(),
            comparison,
            left.raw(),
            right.raw(),
            UNNAMED
        )))
    }

    /// False if either is NaN.
    pub fn are_equal_reals(&self, left: Value, right: Value) -> Value {
        Value::new(llvm!(LLVMBuildFCmp(
            self.raw(),
            llvm_sys::LLVMRealPredicate::LLVMRealOEQ,
            left.raw(),
            right.raw(),
            UNNAMED
        )))
    }

    pub fn is_negative(&self, value: Value) -> Value {
        self.compare(Comparison::LLVMIntSLT, value, value.ty().zero())
    }

    pub fn is_not_zero(&self, value: Value) -> Value {
        self.compare(Comparison::LLVMIntNE, value, value.ty().zero())
    }

    /// Unsigned.
    pub fn is_below(&self, left: Value, right: Value) -> Value {
        self.compare(Comparison::LLVMIntULT, left, right)
    }

    /// Always an instruction, even for a constant.
    pub fn freeze(&self, value: Value) -> Value {
        Value::new(llvm!(LLVMBuildFreeze(self.raw(), value.raw(), UNNAMED)))
    }

    pub fn sign_extend(&self, value: Value, to: Type) -> Value {
        Value::new(llvm!(LLVMBuildIntCast2(
            self.raw(),
            value.raw(),
            to.raw(),
            1,
            UNNAMED
        )))
    }

    pub fn cast(&self, opcode: Opcode, value: Value, to: Type) -> Value {
        Value::new(llvm!(LLVMBuildCast(
            self.raw(),
            opcode,
            value.raw(),
            to.raw(),
            UNNAMED
        )))
    }

    /// Converts among integers and pointers of any size, extending with zeros. Other types keep
    /// their bits.
    pub fn convert(&self, value: Value, to: Type) -> Value {
        let from = value.ty();
        if from == to {
            return value;
        }
        let converted = if from.is_pointer() {
            llvm!(LLVMBuildPointerCast(
                self.raw(),
                value.raw(),
                to.raw(),
                UNNAMED
            ))
        } else if to.is_pointer() {
            llvm!(LLVMBuildIntToPtr(
                self.raw(),
                value.raw(),
                to.raw(),
                UNNAMED
            ))
        } else if from.is_integer() && to.is_integer() {
            llvm!(LLVMBuildIntCast2(
                self.raw(),
                value.raw(),
                to.raw(),
                0,
                UNNAMED
            ))
        } else if self.module.integer_like(from) == self.module.integer_like(to) {
            llvm!(LLVMBuildBitCast(self.raw(), value.raw(), to.raw(), UNNAMED))
        } else {
            let bits = self.convert(value, self.module.integer_like(from));
            let resized = self.convert(bits, self.module.integer_like(to));
            return self.convert(resized, to);
        };
        Value::new(converted)
    }
}
