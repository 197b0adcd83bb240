//! Writes an instruction for all of a gang's lanes.

use scabbard_ir::Comparison::{LLVMIntSGE, LLVMIntUGE};
use scabbard_ir::Opcode::{self, *};
use scabbard_ir::Value;

use super::patterns::Pattern;
use super::shapes::{answer_if_in_bounds, inputs_of};
use super::writer::{Form, Writer};
use crate::checks::Confinement;
use crate::marks;

/// The intrinsics that work lane by lane on vectors, without `llvm.` and their types.
const FOR_EACH_LANE: [&str; 27] = [
    "arithmetic.fence",
    "bitreverse",
    "bswap",
    "ceil",
    "copysign",
    "ctpop",
    "fabs",
    "floor",
    "fma",
    "fptosi.sat",
    "fptoui.sat",
    "fshl",
    "fshr",
    "maxnum",
    "minnum",
    "nearbyint",
    "rint",
    "sadd.sat",
    "smax",
    "smin",
    "sqrt",
    "ssub.sat",
    "trunc",
    "uadd.sat",
    "umax",
    "umin",
    "usub.sat",
];
/// The same, but for a constant second argument.
const WITH_A_SETTING: [&str; 4] = ["abs", "ctlz", "cttz", "is.fpclass"];

impl Writer<'_> {
    pub(super) fn write_derived(&mut self, instruction: Value) {
        let mut tests = Vec::new();
        for test in inputs_of(instruction)
            .into_iter()
            .flat_map(|it| self.form(it).tests)
        {
            if !tests.contains(&test) {
                tests.push(test);
            }
        }
        let value = if let Some(confinement) = Confinement::of(instruction) {
            tests.push(self.is_in_bounds(confinement));
            self.form(confinement.subject.address).value
        } else if let Some(answer) = answer_if_in_bounds(instruction) {
            self.module.bool(answer)
        } else if let Some(narrow) = self.shapes.index_that_may_wrap(instruction) {
            let (first, has_not_wrapped) = self.extend_with_luck(instruction, &narrow);
            tests.push(has_not_wrapped);
            first
        } else if let Some(pattern) = self.shapes.get(instruction).pattern {
            match pattern
                .constants()
                .filter(|_| instruction.ty().is_integer())
            {
                Some(lanes) => self
                    .builder()
                    .lane(instruction.ty().constant_lanes(lanes), 0),
                None => self.for_the_first_lane(instruction),
            }
        } else {
            instruction.ty().undefined()
        };
        self.forms.insert(instruction, Form { value, tests });
    }

    /// For one that has no pattern.
    pub(super) fn derive_a_vector(&self, instruction: Value) -> Value {
        match Confinement::of(instruction) {
            Some(confinement) => self.vector(confinement.subject.address),
            None => self.for_all_lanes(instruction),
        }
    }

    /// Gives the first lane's value, and whether the others follow from that. It goes by the
    /// greatest lane, since `index - 1` has often wrapped in a first lane that is not running.
    fn extend_with_luck(&self, extension: Value, narrow: &Pattern) -> (Value, Value) {
        let builder = self.builder();
        let long = extension.ty();
        let opcode = extension.opcode().expect("it is an instruction");
        let distances = narrow.distances();
        let least = distances.iter().copied().fold(0, i64::min);
        let greatest = distances.iter().copied().fold(0, i64::max);
        let first = self.first(extension.operand(0));
        let top = builder.add(first, self.module.u32(greatest as u32));
        let first = builder.subtract(
            builder.cast(opcode, top, long),
            long.constant(greatest as u64),
        );

        if opcode == LLVMSExt {
            let least_top = i32::MIN + (greatest - least) as i32;
            return (
                first,
                builder.compare(LLVMIntSGE, top, self.module.u32(least_top as u32)),
            );
        }
        let lowest_distance = match narrow.stride() {
            Some(stride @ 1..) if !self.all_lanes_surely_run() => {
                builder.multiply(self.lowest_lane(self.mask), long.constant(stride as u64))
            }
            _ => long.constant(least as u64),
        };
        (
            first,
            builder.not(builder.is_negative(builder.add(first, lowest_distance))),
        )
    }

    pub(super) fn for_the_first_lane(&self, instruction: Value) -> Value {
        let operands: Vec<_> = (instruction.operands().into_iter())
            .map(|it| self.first(it))
            .collect();
        // The first lane may not be running, and its bits may then overlap.
        if instruction.opcode() == Some(LLVMOr) && instruction.is_disjoint() {
            return self.builder().add(operands[0], operands[1]);
        }
        self.builder()
            .copy_of(instruction, &operands, instruction.ty())
    }

    fn for_all_lanes(&self, instruction: Value) -> Value {
        let opcode = instruction.opcode();
        let mut operands = Vec::new();
        for (index, operand) in instruction.operands().into_iter().enumerate() {
            let may_be_a_number =
                opcode == Some(LLVMGetElementPtr) || (opcode == Some(LLVMSelect) && index == 0);
            operands.push(if may_be_a_number {
                self.number_or_vector(operand)
            } else {
                self.vector(operand)
            });
        }
        let builder = self.builder();
        let result = builder.copy_of(instruction, &operands, instruction.ty().vector(self.lanes));
        // In a lane that is not running these may be undefined, which would spread to a whole mask.
        match opcode {
            _ if !result.is_instruction() => result,
            Some(LLVMShl | LLVMLShr | LLVMAShr)
                if instruction.operand(1).as_integer().is_some() =>
            {
                result
            }
            Some(LLVMShl | LLVMLShr | LLVMAShr | LLVMFPToSI | LLVMFPToUI) => builder.freeze(result),
            _ => result,
        }
    }

    /// Its operands' guesses have been made sure of.
    pub(super) fn write_operation(&mut self, instruction: Value) {
        let opcode = instruction.opcode().expect("it is an instruction");
        let result = match opcode {
            _ if self.shapes.get(instruction).is_uniform => {
                Some(self.for_the_first_lane(instruction))
            }
            _ if instruction.ordering().is_some() || instruction.is_volatile_access() => {
                self.alone_lane_by_lane(instruction)
            }
            LLVMLoad => Some(self.load(instruction)),
            LLVMStore => self.store(instruction),
            LLVMCall if marks::is_mark(instruction) => {
                self.write_mark(instruction);
                None
            }
            LLVMCall => self.call(instruction),
            LLVMUDiv | LLVMSDiv | LLVMURem | LLVMSRem
                if instruction.operand(1).as_integer().is_none() =>
            {
                self.divide(instruction, opcode)
            }
            LLVMFRem | LLVMExtractElement | LLVMExtractValue => {
                self.alone_lane_by_lane(instruction)
            }
            LLVMBitCast if instruction.operand(0).ty().lanes().is_some() => {
                self.alone_lane_by_lane(instruction)
            }
            _ => self
                .guard(instruction)
                .or_else(|| Some(self.for_all_lanes(instruction))),
        };
        if let Some(value) = result {
            self.define(instruction, value);
        }
    }

    fn call(&mut self, call: Value) -> Option<Value> {
        let name = call.intrinsic_name();
        if name.starts_with("llvm.memcpy.p") || name.starts_with("llvm.memset.p") {
            return self.copy_or_fill(call);
        }
        for (names, has_a_setting) in [(&FOR_EACH_LANE[..], false), (&WITH_A_SETTING[..], true)] {
            for known in names {
                if let Some(types) = name.strip_prefix(&format!("llvm.{known}.")) {
                    return Some(self.call_on_vectors(call, known, types, has_a_setting));
                }
            }
        }
        self.alone_lane_by_lane(call)
    }

    fn call_on_vectors(&self, call: Value, name: &str, types: &str, has_a_setting: bool) -> Value {
        let mut name = format!("llvm.{name}");
        for ty in types.split('.') {
            name += &format!(".v{}{ty}", self.lanes);
        }
        let mut arguments: Vec<_> = (call.arguments().into_iter())
            .map(|it| self.vector(it))
            .collect();
        if has_a_setting {
            // As a truth value, it lets the result be undefined.
            let setting = call.operand(1);
            arguments[1] = if setting.ty().integer_bits() == Some(1) {
                setting.ty().zero()
            } else {
                setting
            };
        }
        self.builder()
            .call_named(&name, call.ty().vector(self.lanes), &arguments)
    }

    /// Processors cannot divide vectors of integers. But the lanes of an index mostly have one
    /// quotient, so the first lane's is tried for all.
    fn divide(&mut self, division: Value, opcode: Opcode) -> Option<Value> {
        let bits = division
            .ty()
            .integer_bits()
            .filter(|it| (16..=64).contains(it));
        let (Some(bits), true) = (bits, self.shapes.get(division.operand(1)).is_one_number())
        else {
            return self.divide_each(division, opcode);
        };
        let builder = self.builder();
        let dividends = self.vector(division.operand(0));
        let divisor = self.first(division.operand(1));
        let first = builder.lane(dividends, 0);
        let quotient = builder.binary(LLVMUDiv, first, divisor);
        let remainders =
            builder.subtract(dividends, self.splat(builder.multiply(quotient, divisor)));
        // With numbers this small, no sign matters and nothing wraps.
        let limit = division.ty().constant(1 << (bits - 2));
        let is_large = builder.compare(LLVMIntUGE, builder.binary(LLVMOr, first, divisor), limit);
        let pattern = self.shapes.get(division.operand(0)).pattern;
        let all_fit = if pattern.is_some_and(|it| it.stride() == Some(1)) {
            builder.is_below(builder.lane(remainders, self.lanes - 1), divisor)
        } else {
            self.holds_in_running_lanes(builder.is_below(remainders, self.splat(divisor)))
        };
        let wants_the_quotient = matches!(opcode, LLVMUDiv | LLVMSDiv);
        self.choose(
            builder.both(builder.not(is_large), all_fit),
            |writer| {
                Some(if wants_the_quotient {
                    writer.splat(quotient)
                } else {
                    remainders
                })
            },
            |writer| writer.divide_each(division, opcode),
        )
    }

    /// A `double` has enough bits that the whole part of a quotient of two 32-bit integers is exact.
    fn divide_each(&mut self, division: Value, opcode: Opcode) -> Option<Value> {
        if division.ty().integer_bits().is_none_or(|bits| bits > 32) {
            return self.alone_lane_by_lane(division);
        }
        let (to_real, to_integer) = match opcode {
            LLVMSDiv | LLVMSRem => (LLVMSIToFP, LLVMFPToSI),
            _ => (LLVMUIToFP, LLVMFPToUI),
        };
        let builder = self.builder();
        let [dividends, divisors] = [0, 1].map(|index| self.vector(division.operand(index)));
        let real =
            |integers| builder.cast(to_real, integers, self.module.double().vector(self.lanes));
        let ratios = builder.binary(LLVMFDiv, real(dividends), real(divisors));
        let quotients = builder.freeze(builder.cast(to_integer, ratios, dividends.ty()));
        Some(match opcode {
            LLVMUDiv | LLVMSDiv => quotients,
            _ => builder.subtract(dividends, builder.multiply(quotients, divisors)),
        })
    }
}
