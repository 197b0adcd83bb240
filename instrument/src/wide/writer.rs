//! The function that runs a gang, while it is being written.

use std::collections::HashMap;

use scabbard_ir::Comparison::LLVMIntEQ;
use scabbard_ir::Opcode::{LLVMAnd, LLVMBitCast};
use scabbard_ir::{AttributeSite, BasicBlock, DebugLocation, IrBuilder, Module, Type, Value};
use scabbard_retarget::OneThread;

use super::records::StructRead;
use super::segments::Segment;
use super::shapes::Shapes;
use crate::positions::FrameTable;

/// What stands for one of the thread's values.
#[derive(Clone)]
pub(super) struct Form {
    /// The first lane's, if its shape has a pattern. Otherwise a vector, unless it is derived: most
    /// vectors of addresses are needed only on ways that are seldom taken.
    pub(super) value: Value,
    /// For a guess. It is right if all these hold.
    pub(super) tests: Vec<Value>,
}

pub(super) struct Writer<'a> {
    pub(super) module: Module,
    pub(super) function: Value,
    pub(super) lanes: u32,
    pub(super) shapes: &'a Shapes,
    pub(super) frames: FrameTable,
    /// The `scabbard_abi::cpu::Block`.
    pub(super) block_state: Value,
    /// New instructions go at this one's end.
    pub(super) end: BasicBlock,
    pub(super) location: Option<DebugLocation>,
    /// An integer with a bit for each lane that is running. It is never zero.
    pub(super) mask: Value,
    pub(super) forms: HashMap<Value, Form>,
    /// For some vectors of truth values, the same as a mask. That is cheaper to test and to combine.
    pub(super) known_masks: HashMap<Value, Value>,
    pub(super) segment: Option<Segment>,
    /// In the current segment.
    pub(super) latest_struct: Option<StructRead>,
    /// Each can hold any one vector, for as long as a loop over lanes needs it.
    pub(super) buffers: Vec<Value>,
    /// The low and the high halves of what lanes gave to the latest warp operation.
    pub(super) given: Option<[Value; 2]>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(thread: OneThread, shapes: &'a Shapes, lanes: u32) -> Self {
        let module = thread.function.module();
        let name = format!("{}s", thread.function.name());
        let function = module.declare(&name, thread.function.value_type());
        function.add_attribute(AttributeSite::Whole, "null_pointer_is_valid");
        let variables = function.append_block();
        let start = function.append_block();
        IrBuilder::at_end(variables).jump(start);
        let mut writer = Self {
            module,
            function,
            lanes,
            shapes,
            frames: FrameTable::new(module),
            block_state: function.parameters()[0],
            end: start,
            location: None,
            mask: module.int(lanes).all_ones(),
            forms: HashMap::new(),
            known_masks: HashMap::new(),
            segment: None,
            latest_struct: None,
            buffers: Vec::new(),
            given: None,
        };
        for (old, new) in thread
            .function
            .parameters()
            .into_iter()
            .zip(function.parameters())
        {
            writer.define(old, new);
        }
        writer
    }

    pub(super) fn finish(self) -> Value {
        self.builder().finish(None);
        self.function
    }

    pub(super) fn builder(&self) -> IrBuilder {
        IrBuilder::at_end(self.end).at(self.location)
    }

    pub(super) fn add_variable(&self, ty: Type) -> Value {
        IrBuilder::at_start(self.function).stack_slot(ty)
    }

    /// For one that is no guess.
    pub(super) fn define(&mut self, original: Value, value: Value) {
        let tests = Vec::new();
        self.forms.insert(original, Form { value, tests });
    }

    pub(super) fn form(&self, original: Value) -> Form {
        if original.is_instruction() || original.is_argument() {
            return self.forms[&original].clone();
        }
        // An undefined lane could make a whole mask undefined.
        let is_undefined = original.is_undefined();
        Form {
            value: if is_undefined {
                original.ty().zero()
            } else {
                original
            },
            tests: Vec::new(),
        }
    }

    /// It must have a pattern.
    pub(super) fn first(&self, original: Value) -> Value {
        debug_assert!(self.shapes.get(original).pattern.is_some());
        self.form(original).value
    }

    pub(super) fn vector(&self, original: Value) -> Value {
        let value = self.form(original).value;
        let Some(pattern) = self.shapes.get(original).pattern else {
            return if self.shapes.is_derived(original) {
                self.derive_a_vector(original)
            } else {
                value
            };
        };
        if pattern.is_uniform() {
            return self.splat(value);
        }
        self.spread(value, &pattern.distances())
    }

    /// For an operand that may be either.
    pub(super) fn number_or_vector(&self, original: Value) -> Value {
        if self.shapes.get(original).is_one_number() {
            self.first(original)
        } else {
            self.vector(original)
        }
    }

    pub(super) fn splat(&self, value: Value) -> Value {
        self.builder().splat(value, self.lanes)
    }

    /// A vector of `first` plus each distance.
    pub(super) fn spread(&self, first: Value, distances: &[i64]) -> Value {
        let builder = self.builder();
        if first.ty().is_pointer() {
            builder.offset(first, self.module.int(64).constant_lanes(distances))
        } else {
            builder.add(self.splat(first), first.ty().constant_lanes(distances))
        }
    }

    pub(super) fn steps_of(&self, stride: i64) -> Vec<i64> {
        (0..i64::from(self.lanes)).map(|it| it * stride).collect()
    }

    pub(super) fn all_lanes_surely_run(&self) -> bool {
        self.mask == self.mask.ty().all_ones()
    }

    pub(super) fn all_lanes_run(&self) -> Value {
        let all = self.mask.ty().all_ones();
        self.builder().compare(LLVMIntEQ, self.mask, all)
    }

    /// A vector of truth values. A cast would say the same, but gives far worse code where the
    /// processor has no registers for masks.
    pub(super) fn lanes_in(&self, mask: Value) -> Value {
        let builder = self.builder();
        let ty = self.module.int(self.lanes.max(32));
        let bits: Vec<_> = (0..self.lanes).map(|lane| 1 << lane).collect();
        let bits = ty.constant_lanes(&bits);
        let own = builder.binary(LLVMAnd, self.splat(builder.convert(mask, ty)), bits);
        builder.compare(LLVMIntEQ, own, bits)
    }

    /// Of a vector of truth values, whether or not its lanes are running.
    pub(super) fn bits_of(&self, truths: Value) -> Value {
        match self.known_masks.get(&truths) {
            Some(known) => *known,
            None => self.builder().cast(LLVMBitCast, truths, self.mask.ty()),
        }
    }

    /// The mask of the running lanes in which a vector of truth values holds.
    pub(super) fn mask_where(&self, truths: Value) -> Value {
        self.builder()
            .binary(LLVMAnd, self.bits_of(truths), self.mask)
    }

    pub(super) fn holds_in_running_lanes(&self, truths: Value) -> Value {
        self.builder()
            .compare(LLVMIntEQ, self.mask_where(truths), self.mask)
    }

    fn count_zeros(&self, intrinsic: &str, mask: Value) -> Value {
        let builder = self.builder();
        let bits = builder.convert(mask, self.module.int(64));
        builder.call_named(intrinsic, bits.ty(), &[bits, self.module.bool(true)])
    }

    /// As a 64-bit number.
    pub(super) fn lowest_lane(&self, mask: Value) -> Value {
        self.count_zeros("llvm.cttz.i64", mask)
    }

    pub(super) fn highest_lane(&self, mask: Value) -> Value {
        let above = self.count_zeros("llvm.ctlz.i64", mask);
        self.builder().subtract(self.module.u64(63), above)
    }

    /// Writes an `if` whose condition is expected to hold. Both ways give a value, or neither does.
    pub(super) fn choose(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Self) -> Option<Value>,
        otherwise: impl FnOnce(&mut Self) -> Option<Value>,
    ) -> Option<Value> {
        match condition.as_integer() {
            Some(0) => return otherwise(self),
            Some(_) => return then(self),
            None => {}
        }
        let [first, second] = [(); 2].map(|()| self.function.append_block());
        self.builder().likely_branch(condition, first, second);
        self.end = first;
        let first_result = then(self);
        let first_end = std::mem::replace(&mut self.end, second);
        let second_result = otherwise(self);
        let results = Vec::from_iter(first_result.zip(second_result));
        self.join(first_end, &results).pop()
    }

    /// Leads `other` and the current block into a new one. Each pair has a value from each.
    pub(super) fn join(&mut self, other: BasicBlock, pairs: &[(Value, Value)]) -> Vec<Value> {
        let own = self.end;
        self.end = self.function.append_block();
        IrBuilder::at_end(other).jump(self.end);
        IrBuilder::at_end(own).jump(self.end);
        let mut phis = Vec::new();
        for &(from_other, from_own) in pairs {
            let phi = self.builder().phi(from_own.ty());
            phi.add_incoming(from_other, other);
            phi.add_incoming(from_own, own);
            phis.push(phi);
        }
        phis
    }
}
