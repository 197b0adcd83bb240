//! Addresses that have no known pattern.
//!
//! Most are an array and a 32-bit index for each lane, which is far less to compute with than whole
//! addresses. And at run time those indices are often consecutive after all.

use scabbard_ir::Comparison::{LLVMIntEQ, LLVMIntSLT};
use scabbard_ir::Opcode::{self, *};
use scabbard_ir::Value;

use super::writer::Writer;
use crate::checks::Confinement;

/// In each lane, `array + scale * index`.
pub(super) struct Indexed {
    pub(super) array: Value,
    pub(super) indices: Value,
    /// The same without what all lanes add. A stencil's accesses have this in common, and so need
    /// only one test of its spacing.
    differing_part: Value,
    /// How an index becomes 64 bits wide.
    extension: Opcode,
    pub(super) scale: u64,
}

/// Addresses that may be evenly spaced.
pub(super) struct Spacing {
    pub(super) first: Value,
    pub(super) stride: i64,
    /// Whether those of the running lanes are.
    pub(super) holds: Value,
}

impl Writer<'_> {
    pub(super) fn as_indexed(&self, address: Value) -> Option<Indexed> {
        if !address.is_instruction() || self.shapes.get(address).pattern.is_some() {
            return None;
        }
        if Confinement::of(address).is_some() || address.opcode() == Some(LLVMAddrSpaceCast) {
            return self.as_indexed(address.operand(0));
        }
        if address.opcode() != Some(LLVMGetElementPtr) {
            return None;
        }
        let varies = |value: &Value| !self.shapes.get(*value).is_one_number();
        let varying: Vec<_> = address.operands().into_iter().filter(varies).collect();
        let [varying] = varying[..] else {
            return None;
        };
        let (mut indexed, stand_in) = if varying == address.operand(0) {
            let inner = self.as_indexed(varying)?;
            let array = self.builder().convert(inner.array, varying.ty());
            (inner, array)
        } else {
            (self.index_in(address, varying)?, varying.ty().zero())
        };
        let mut operands = Vec::new();
        for operand in address.operands() {
            operands.push(if operand == varying {
                stand_in
            } else {
                self.first(operand)
            });
        }
        indexed.array = self.builder().copy_of(address, &operands, address.ty());
        Some(indexed)
    }

    /// Its array is still to be filled in.
    fn index_in(&self, address: Value, index: Value) -> Option<Indexed> {
        let extension = index
            .opcode()
            .filter(|it| matches!(it, LLVMZExt | LLVMSExt))?;
        if index.operand(0).ty().integer_bits() != Some(32) {
            return None;
        }
        let step = address
            .indices()
            .into_iter()
            .find(|it| it.index == Some(index))?;
        Some(Indexed {
            array: self.module.null(),
            indices: self.vector(index.operand(0)),
            differing_part: self.vector(self.differing_part(index.operand(0))),
            extension,
            scale: step.scale,
        })
    }

    fn differing_part(&self, index: Value) -> Value {
        let is_a_sum = index.opcode() == Some(LLVMAdd);
        if !is_a_sum && index.opcode() != Some(LLVMSub) {
            return index;
        }
        // A value is dropped at the end of its segment, unless later code uses it.
        let is_kept = |it: Value| self.forms.contains_key(&it) && !self.shapes.get(it).is_a_guess;
        let [left, right] = [0, 1].map(|it| index.operand(it));
        if self.shapes.get(right).is_one_number() && is_kept(left) {
            self.differing_part(left)
        } else if is_a_sum && self.shapes.get(left).is_one_number() && is_kept(right) {
            self.differing_part(right)
        } else {
            index
        }
    }

    /// A vector of plain pointers.
    pub(super) fn pointers(&self, address: Value) -> Value {
        let builder = self.builder();
        let ty = self.module.pointer().vector(self.lanes);
        let Some(indexed) = self.as_indexed(address) else {
            let pointers = self.vector(address);
            if pointers.ty() == ty {
                return pointers;
            }
            return builder.cast(LLVMAddrSpaceCast, pointers, ty);
        };
        let long = self.module.int(64).vector(self.lanes);
        let indices = builder.cast(indexed.extension, indexed.indices, long);
        let element = self.module.int(8).array(indexed.scale);
        builder.element(
            element,
            builder.convert(indexed.array, self.module.pointer()),
            indices,
        )
    }

    /// Tests whether each lane's address is `elements` after the one before. Where no array says
    /// how large an element is, it has `size` bytes.
    pub(super) fn spacing(&self, address: Value, size: u64, elements: i64) -> Spacing {
        let builder = self.builder();
        let Some(indexed) = self.as_indexed(address) else {
            let pointers = self.pointers(address);
            let first = builder.lane(pointers, 0);
            let stride = elements * size as i64;
            let expected = self.spread(first, &self.steps_of(stride));
            let holds = self.holds_in_running_lanes(builder.compare(LLVMIntEQ, pointers, expected));
            return Spacing {
                first,
                stride,
                holds,
            };
        };
        let part = indexed.differing_part;
        let expected = self.spread(builder.lane(part, 0), &self.steps_of(elements));
        let are_even = self.holds_in_running_lanes(builder.compare(LLVMIntEQ, part, expected));
        let index = builder.lane(indexed.indices, 0);
        let last_safe = self.module.u32(i32::MAX as u32 - self.lanes);
        let cannot_wrap = match indexed.extension {
            LLVMSExt => builder.compare(LLVMIntSLT, index, last_safe),
            _ => builder.is_below(index, last_safe),
        };
        let index = builder.cast(indexed.extension, index, self.module.int(64));
        let offset = builder.multiply(index, self.module.u64(indexed.scale));
        Spacing {
            first: builder.offset(
                builder.convert(indexed.array, self.module.pointer()),
                offset,
            ),
            stride: elements * indexed.scale as i64,
            holds: builder.both(are_even, cannot_wrap),
        }
    }
}
