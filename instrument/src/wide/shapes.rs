//! Works out how each value differs from lane to lane.
//!
//! It starts from the hope that every loop's variable keeps the pattern that it has on entry, and
//! goes through the function until no hope has been given up.

use std::collections::HashMap;
use std::mem::offset_of;

use scabbard_abi::cpu::Block;
use scabbard_ir::Comparison::{LLVMIntEQ, LLVMIntNE};
use scabbard_ir::Opcode::*;
use scabbard_ir::{Module, Type, Value};
use scabbard_retarget::OneThread;

use super::divergence::Divergence;
use super::patterns::Pattern;
use super::pauses;
use crate::checks::Confinement;
use crate::plan::Flow;

#[derive(Clone, PartialEq)]
pub(super) struct Shape {
    pub(super) pattern: Option<Pattern>,
    /// The value is only as the gang has computed it if some test passes: that an index has not
    /// wrapped between two lanes, or that an address is in bounds.
    pub(super) is_a_guess: bool,
    /// It is the same in all lanes, even if such a test fails.
    pub(super) is_uniform: bool,
}

impl Shape {
    const VARYING: Self = Self {
        pattern: None,
        is_a_guess: false,
        is_uniform: false,
    };

    fn sure(pattern: Option<Pattern>) -> Self {
        Self {
            is_uniform: pattern.as_ref().is_some_and(Pattern::is_uniform),
            pattern,
            is_a_guess: false,
        }
    }

    /// Whether one number stands for all lanes, at least while its tests pass.
    pub(super) fn is_one_number(&self) -> bool {
        self.pattern.as_ref().is_some_and(Pattern::is_uniform)
    }
}

pub(super) struct Shapes {
    module: Module,
    lanes: u32,
    block: Value,
    known: HashMap<Value, Shape>,
    pub(super) divergence: Divergence,
}

/// `None` for a type that can have no pattern but the uniform one.
fn bits_of(ty: Type) -> Option<u32> {
    match ty.integer_bits() {
        None if ty.is_pointer() => Some(64),
        bits => bits.filter(|it| *it <= 64),
    }
}

pub(super) fn inputs_of(instruction: Value) -> Vec<Value> {
    if instruction.is_call() {
        instruction.arguments()
    } else {
        instruction.operands()
    }
}

/// It is cheap, cannot fail, and gives an integer or an address.
fn is_arithmetic(instruction: Value) -> bool {
    let is_listed = matches!(
        instruction.opcode(),
        Some(
            LLVMAdd
                | LLVMSub
                | LLVMMul
                | LLVMShl
                | LLVMLShr
                | LLVMAShr
                | LLVMAnd
                | LLVMOr
                | LLVMXor
                | LLVMTrunc
                | LLVMPtrToInt
                | LLVMIntToPtr
                | LLVMICmp
                | LLVMSelect
                | LLVMFreeze
        )
    );
    (is_listed || makes_an_address(instruction)) && bits_of(instruction.ty()).is_some()
}

fn makes_an_address(instruction: Value) -> bool {
    match instruction.opcode() {
        Some(LLVMGetElementPtr | LLVMAddrSpaceCast) => true,
        Some(LLVMZExt | LLVMSExt) => bits_of(instruction.ty()).is_some(),
        _ => false,
    }
}

/// If it asks whether a checked access is made where it was meant to be, the answer for one that is.
pub(super) fn answer_if_in_bounds(test: Value) -> Option<bool> {
    if test.opcode() != Some(LLVMICmp) {
        return None;
    }
    let confines = |safe: usize, meant: usize| {
        let safe = test.operand(safe);
        safe.is_instruction()
            && Confinement::of(safe).is_some_and(|it| it.subject.address == test.operand(meant))
    };
    match test.comparison() {
        _ if !confines(0, 1) && !confines(1, 0) => None,
        LLVMIntEQ => Some(true),
        LLVMIntNE => Some(false),
        _ => None,
    }
}

impl Shapes {
    pub(super) fn of(thread: OneThread, flow: &Flow, lanes: u32) -> Self {
        let mut shapes = Self {
            module: thread.function.module(),
            lanes,
            block: thread.block,
            known: HashMap::new(),
            divergence: Divergence::new(flow),
        };
        let steps_of = |step: u64| (0..lanes).map(|it| (u64::from(it) * step) as i64).collect();
        let x = Pattern::new(32, lanes.ilog2(), steps_of(1));
        let locals = Pattern::new(64, 0, steps_of(thread.local_bytes));
        shapes.known.insert(thread.index[0], Shape::sure(Some(x)));
        shapes
            .known
            .insert(thread.locals, Shape::sure(Some(locals)));
        while shapes.go_through(flow) {}
        shapes
    }

    /// Returns whether anything has changed.
    fn go_through(&mut self, flow: &Flow) -> bool {
        let mut has_changed = false;
        for (number, block) in flow.blocks.iter().enumerate() {
            let end = block.terminator();
            for instruction in block.instructions().into_iter().filter(|it| *it != end) {
                let shape = if instruction.opcode() != Some(LLVMPHI) {
                    self.of_an_operation(instruction)
                } else if self.divergence.is_a_meeting(number) {
                    Shape::VARYING
                } else {
                    self.of_a_phi(instruction)
                };
                has_changed |= self.known.get(&instruction) != Some(&shape);
                self.known.insert(instruction, shape);
            }
            if flow.successors[number].len() > 1 && !self.get(end.operand(0)).is_uniform {
                has_changed |= self.divergence.add_branch(number, flow);
            }
        }
        has_changed
    }

    pub(super) fn get(&self, value: Value) -> Shape {
        if let Some(known) = self.known.get(&value) {
            return known.clone();
        }
        Shape::sure(Some(match (bits_of(value.ty()), value.as_signed()) {
            (Some(bits), Some(number)) => Pattern::constant(bits, number, self.lanes),
            _ => self.uniform(value, 0),
        }))
    }

    fn uniform(&self, value: Value, zeros: u32) -> Pattern {
        Pattern::uniform(bits_of(value.ty()).unwrap_or(64), zeros, self.lanes)
    }

    /// Whether it is worked out again wherever that is simpler than keeping it. Every guess is.
    pub(super) fn is_derived(&self, value: Value) -> bool {
        let has_a_rule = || makes_an_address(value) || self.get(value).pattern.is_some();
        value.is_instruction()
            && (Confinement::of(value).is_some() || (is_arithmetic(value) && has_a_rule()))
    }

    fn of_a_phi(&self, phi: Value) -> Shape {
        let mut values = phi.operands();
        values.retain(|it| !it.is_instruction() || self.known.contains_key(it));
        let mut common = self.known.get(&phi).map(|it| it.pattern.clone());
        for value in values {
            let pattern = match self.get(value) {
                shape if !shape.is_a_guess => shape.pattern,
                shape if shape.is_uniform => Some(self.uniform(phi, 0)),
                _ => None,
            };
            common = Some(match common {
                Some(earlier) => earlier.zip(pattern).and_then(|(a, b)| a.common_to(&b)),
                None => pattern,
            });
        }
        Shape::sure(common.flatten())
    }

    fn of_an_operation(&self, instruction: Value) -> Shape {
        let inputs: Vec<_> = (inputs_of(instruction).into_iter())
            .map(|it| self.get(it))
            .collect();
        let is_uniform = inputs.iter().all(|it| it.is_uniform);
        if Confinement::of(instruction).is_some() {
            return Shape {
                pattern: inputs[0].pattern.clone(),
                is_a_guess: true,
                is_uniform,
            };
        }
        if is_arithmetic(instruction) {
            return self.of_arithmetic(instruction, &inputs);
        }
        let is_repeatable = !instruction.may_write() || pauses::reads_a_lane(instruction);
        if pauses::reason_for(instruction).is_none() && !(is_uniform && is_repeatable) {
            return Shape::VARYING;
        }
        let zeros = if self.loads_the_width(instruction) {
            self.lanes.ilog2()
        } else {
            0
        };
        Shape::sure(Some(self.uniform(instruction, zeros)))
    }

    pub(super) fn is_of_the_block(&self, field: Value) -> bool {
        field.base_and_offset(self.module).0 == self.block
    }

    fn loads_the_width(&self, instruction: Value) -> bool {
        let width = (self.block, offset_of!(Block, size) as i64);
        instruction.opcode() == Some(LLVMLoad)
            && instruction.operand(0).base_and_offset(self.module) == width
    }

    fn of_arithmetic(&self, instruction: Value, inputs: &[Shape]) -> Shape {
        let mut is_a_guess = inputs.iter().any(|it| it.is_a_guess);
        let patterns: Option<Vec<_>> = inputs.iter().map(|it| it.pattern.clone()).collect();
        let mut pattern = patterns.and_then(|it| self.by_a_rule(instruction, &it));
        if pattern.is_some() {
            // A rule has given it.
        } else if inputs.iter().all(Shape::is_one_number)
            || answer_if_in_bounds(instruction).is_some()
        {
            pattern = Some(self.uniform(instruction, 0));
        } else if let Some(narrow) = self.index_that_may_wrap(instruction) {
            pattern = Some(narrow.extended_with_luck(64));
            is_a_guess = true;
        } else {
            is_a_guess &= makes_an_address(instruction);
        }
        if !is_a_guess {
            return Shape::sure(pattern);
        }
        Shape {
            pattern,
            is_a_guess,
            is_uniform: inputs.iter().all(|it| it.is_uniform),
        }
    }

    /// The pattern of the 32-bit integer that it extends, unless that surely stays as it is.
    pub(super) fn index_that_may_wrap(&self, instruction: Value) -> Option<Pattern> {
        let opcode = instruction
            .opcode()
            .filter(|it| matches!(it, LLVMZExt | LLVMSExt))?;
        let narrow = instruction.operand(0);
        if bits_of(narrow.ty()) != Some(32) || bits_of(instruction.ty()) != Some(64) {
            return None;
        }
        let pattern = self.get(narrow).pattern?;
        // With lanes far apart, as after a hash function, the guess would often fail.
        let is_tight = pattern.distances().iter().all(|it| it.abs() < 1 << 20);
        let is_sure = pattern.extended(64, opcode == LLVMSExt).is_some();
        (is_tight && !is_sure).then_some(pattern)
    }

    fn by_a_rule(&self, instruction: Value, inputs: &[Pattern]) -> Option<Pattern> {
        let bits = bits_of(instruction.ty())?;
        let first_bits = bits_of(instruction.operand(0).ty())?;
        match instruction.opcode()? {
            LLVMOr if instruction.is_disjoint() => inputs[0].combined(LLVMAdd, &inputs[1]),
            LLVMTrunc | LLVMPtrToInt => Some(inputs[0].truncated(bits)),
            LLVMZExt => inputs[0].extended(bits, false),
            LLVMSExt => inputs[0].extended(bits, true),
            LLVMAddrSpaceCast | LLVMIntToPtr | LLVMFreeze if first_bits == bits => {
                Some(inputs[0].clone())
            }
            LLVMGetElementPtr => self.of_an_address(instruction, &inputs[0]),
            LLVMSelect if inputs[0].is_uniform() => inputs[1].common_to(&inputs[2]),
            LLVMICmp => {
                let is_alike = inputs[0].compares_alike(instruction.comparison(), &inputs[1]);
                is_alike.then(|| self.uniform(instruction, 0))
            }
            opcode => inputs[0].combined(opcode, inputs.get(1)?),
        }
    }

    fn of_an_address(&self, address: Value, base: &Pattern) -> Option<Pattern> {
        // Nothing is gained by knowing an address's alignment.
        let mut sum = base.plus(&self.uniform(address, 0));
        for step in address.indices() {
            if let Some(index) = step.index {
                let mut index_pattern = self.get(index).pattern?;
                if bits_of(index.ty())? < 64 {
                    index_pattern = index_pattern.extended(64, true)?;
                }
                sum = sum.plus(&index_pattern.times(step.scale as i64));
            }
        }
        Some(sum)
    }
}
