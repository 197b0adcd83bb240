//! Runs some of the thread's own instructions for each running lane in turn. Any instruction can be
//! run that way.

use std::collections::HashMap;

use scabbard_ir::Opcode::{LLVMAnd, LLVMTrunc, LLVMZExt};
use scabbard_ir::{BasicBlock, IrBuilder, Type, Value};

use super::writer::Writer;
use crate::checks::Confinement;

/// The widest lane is a 128-bit integer.
const WIDEST_LANE_BITS: u32 = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Guesses {
    AreRight,
    MayBeWrong,
}

struct LaneLoop {
    /// The block before the loop. It has no end yet.
    before: BasicBlock,
    lane: Value,
    guesses: Guesses,
    /// The running lane's values.
    known: HashMap<Value, Value>,
    buffers_taken: usize,
}

impl Writer<'_> {
    /// Gives each of `results` as one number if it is uniform, or else as a vector.
    pub(super) fn lane_by_lane(
        &mut self,
        instructions: &[Value],
        results: &[Value],
        guesses: Guesses,
    ) -> Vec<Value> {
        let before = self.end;
        let round = self.function.append_block();
        self.end = round;
        let left = self.builder().phi(self.mask.ty());
        let mut state = LaneLoop {
            before,
            lane: self.lowest_lane(left),
            guesses,
            known: HashMap::new(),
            buffers_taken: 0,
        };
        for &instruction in instructions {
            self.repeat_for_a_lane(instruction, &mut state);
        }
        let mut places = Vec::new();
        for &result in results {
            places.push(self.keep_for_a_lane(result, &mut state));
        }

        let builder = self.builder();
        let rest = builder.binary(LLVMAnd, left, builder.subtract(left, left.ty().constant(1)));
        left.add_incoming(self.mask, before);
        left.add_incoming(rest, self.end);
        let goes_on = builder.is_not_zero(rest);
        self.end = self.function.append_block();
        builder.branch(goes_on, round, self.end);
        IrBuilder::at_end(before).jump(round);

        let mut values = Vec::new();
        for (result, place) in results.iter().zip(places) {
            let is_uniform = self.shapes.get(*result).is_uniform;
            values.push(if is_uniform {
                place
            } else {
                self.read_buffer(place, result.ty())
            });
        }
        values
    }

    /// For one whose guesses have been made sure of.
    pub(super) fn alone_lane_by_lane(&mut self, instruction: Value) -> Option<Value> {
        let results = if instruction.ty().is_void() {
            &[]
        } else {
            &[instruction][..]
        };
        self.lane_by_lane(&[instruction], results, Guesses::AreRight)
            .pop()
    }

    /// Gives the buffer that it goes into, or for a uniform one, its value.
    fn keep_for_a_lane(&mut self, result: Value, state: &mut LaneLoop) -> Value {
        let value = self.in_a_lane(result, state);
        if self.shapes.get(result).is_uniform {
            return value;
        }
        let buffer = self.take_buffer(state);
        let ty = self.stored_type(value.ty());
        let builder = self.builder();
        builder.store_unaligned(builder.convert(value, ty), self.place_in(buffer, ty, state));
        buffer
    }

    fn repeat_for_a_lane(&mut self, instruction: Value, state: &mut LaneLoop) -> Value {
        let mut operands = Vec::new();
        for operand in instruction.operands() {
            operands.push(self.in_a_lane(operand, state));
        }
        let copy = self.choose(
            self.is_planned(instruction),
            |_| None,
            |writer| {
                let builder = writer.builder().at(instruction.location());
                Some(builder.copy_of(instruction, &operands, instruction.ty()))
            },
        );
        // Only a mark can be planned, and it has no value.
        let copy = copy.unwrap_or(instruction);
        state.known.insert(instruction, copy);
        copy
    }

    fn in_a_lane(&mut self, original: Value, state: &mut LaneLoop) -> Value {
        if !original.is_instruction() && !original.is_argument() {
            return original;
        }
        if let Some(known) = state.known.get(&original) {
            return *known;
        }
        let shape = self.shapes.get(original);
        let may_be_wrong = shape.is_a_guess && state.guesses == Guesses::MayBeWrong;
        let value = match shape.pattern {
            _ if may_be_wrong => self.repeat_for_a_lane(original, state),
            Some(pattern) if pattern.is_uniform() => self.first(original),
            Some(pattern) if pattern.stride().is_some() => {
                let stride = pattern.distances()[1];
                let builder = self.builder();
                let first = self.first(original);
                let distance = builder.multiply(state.lane, self.module.u64(stride as u64));
                if first.ty().is_pointer() {
                    builder.offset(first, distance)
                } else {
                    builder.add(first, builder.convert(distance, first.ty()))
                }
            }
            None if Confinement::of(original).is_some() => {
                self.in_a_lane(original.operand(0), state)
            }
            // This spares the gang a vector of 64-bit addresses.
            None if self.shapes.is_derived(original) => self.repeat_for_a_lane(original, state),
            _ => self.through_a_buffer(original, state),
        };
        state.known.insert(original, value);
        value
    }

    fn through_a_buffer(&mut self, original: Value, state: &mut LaneLoop) -> Value {
        let buffer = self.take_buffer(state);
        let ty = self.stored_type(original.ty());
        let inside = std::mem::replace(&mut self.end, state.before);
        let mut vector = self.vector(original);
        if ty != original.ty() {
            vector = self.builder().cast(LLVMZExt, vector, ty.vector(self.lanes));
        }
        self.builder().store_unaligned(vector, buffer);
        self.end = inside;
        let builder = self.builder();
        let value = builder.load_unaligned(ty, self.place_in(buffer, ty, state));
        builder.convert(value, original.ty())
    }

    /// The lanes that did not run have any value, but not an undefined one.
    fn read_buffer(&self, buffer: Value, ty: Type) -> Value {
        let builder = self.builder();
        let stored = self.stored_type(ty);
        let vector = builder.freeze(builder.load_unaligned(stored.vector(self.lanes), buffer));
        if stored == ty {
            return vector;
        }
        builder.cast(LLVMTrunc, vector, ty.vector(self.lanes))
    }

    /// A vector's lanes are packed bit by bit, so only those of whole bytes have addresses.
    pub(super) fn stored_type(&self, ty: Type) -> Type {
        match ty.integer_bits() {
            Some(bits) => self.module.int(bits.next_power_of_two().max(8)),
            None => ty,
        }
    }

    fn place_in(&self, buffer: Value, ty: Type, state: &LaneLoop) -> Value {
        let builder = self.builder();
        let size = self.module.u64(self.module.stored_size(ty));
        builder.offset(buffer, builder.multiply(state.lane, size))
    }

    fn take_buffer(&mut self, state: &mut LaneLoop) -> Value {
        state.buffers_taken += 1;
        self.buffer(state.buffers_taken - 1)
    }

    pub(super) fn buffer(&mut self, number: usize) -> Value {
        if number == self.buffers.len() {
            let ty = self.module.int(WIDEST_LANE_BITS).array(self.lanes.into());
            self.buffers.push(self.add_variable(ty));
        }
        self.buffers[number]
    }
}
