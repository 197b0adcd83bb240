//! Works out the mask of a guard such as `i < n && j > 0` with no vectors at all.

use scabbard_ir::Comparison::*;
use scabbard_ir::Opcode::{
    LLVMAnd, LLVMICmp, LLVMOr, LLVMSExt, LLVMSelect, LLVMShl, LLVMXor, LLVMZExt,
};
use scabbard_ir::Value;

use super::writer::Writer;

impl Writer<'_> {
    /// Gives the instruction's vector, if its mask is cheap to find.
    pub(super) fn guard(&mut self, instruction: Value) -> Option<Value> {
        if instruction.ty().integer_bits() != Some(1) {
            return None;
        }
        let mask = match instruction.opcode()? {
            LLVMICmp => self.lanes_on_one_side(instruction)?,
            LLVMAnd | LLVMOr | LLVMXor | LLVMSelect => self.combine_masks(instruction)?,
            _ => return None,
        };
        let truths = self.lanes_in(mask);
        self.known_masks.insert(truths, mask);
        Some(truths)
    }

    /// For an index that counts up through the lanes, and a limit that they share.
    fn lanes_on_one_side(&self, test: Value) -> Option<Value> {
        let is_reversed = self.shapes.get(test.operand(0)).is_one_number();
        let index = test.operand(usize::from(is_reversed));
        let limit = test.operand(usize::from(!is_reversed));
        let counts_up = self.shapes.get(index).pattern?.counts_up_without_wrapping();
        if !counts_up || !self.shapes.get(limit).is_one_number() || index.ty().integer_bits()? > 32
        {
            return None;
        }
        let comparison = test.comparison();
        let builder = self.builder();
        let module = self.module;
        let long = module.int(64);
        let is_signed = matches!(
            comparison,
            LLVMIntSLT | LLVMIntSLE | LLVMIntSGT | LLVMIntSGE
        );
        let extend = |it| {
            builder.cast(
                if is_signed { LLVMSExt } else { LLVMZExt },
                self.first(it),
                long,
            )
        };
        let lane_of_the_limit = builder.subtract(extend(limit), extend(index));
        let lanes_before = |extra: u64| {
            let count = builder.add(lane_of_the_limit, module.u64(extra));
            let count = builder.call_named("llvm.smax.i64", long, &[count, module.u64(0)]);
            let are_some_left = builder.is_below(count, module.u64(self.lanes.into()));
            let bits =
                builder.subtract(builder.binary(LLVMShl, module.u64(1), count), module.u64(1));
            builder.convert(
                builder.select(are_some_left, bits, long.all_ones()),
                self.mask.ty(),
            )
        };
        let below = lanes_before(0);
        let at_most = lanes_before(1);
        let not = |mask: Value| builder.binary(LLVMXor, mask, mask.ty().all_ones());
        let (less, greater) = if is_reversed {
            (not(at_most), below)
        } else {
            (below, not(at_most))
        };
        Some(match comparison {
            LLVMIntSLT | LLVMIntULT => less,
            LLVMIntSGT | LLVMIntUGT => greater,
            LLVMIntSLE | LLVMIntULE => not(greater),
            LLVMIntSGE | LLVMIntUGE => not(less),
            LLVMIntNE => builder.binary(LLVMOr, less, greater),
            LLVMIntEQ => builder.binary(LLVMXor, below, at_most),
        })
    }

    fn combine_masks(&self, instruction: Value) -> Option<Value> {
        let builder = self.builder();
        let ty = self.mask.ty();
        let mut masks = Vec::new();
        for operand in instruction.operands() {
            let value = self.number_or_vector(operand);
            masks.push(match value.ty().lanes() {
                // As an operand of a selection, it may be undefined where it is not selected.
                None => builder.sign_extend(builder.freeze(value), ty),
                Some(_) => *self.known_masks.get(&value)?,
            });
        }
        Some(match masks[..] {
            [condition, then, otherwise] => {
                let opposite = builder.binary(LLVMXor, condition, ty.all_ones());
                let [first, second] = [(condition, then), (opposite, otherwise)]
                    .map(|(a, b)| builder.binary(LLVMAnd, a, b));
                builder.binary(LLVMOr, first, second)
            }
            _ => builder.binary(instruction.opcode()?, masks[0], masks[1]),
        })
    }
}
