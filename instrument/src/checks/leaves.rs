//! What the expressions of a blueprint or a plan start from: arguments, indices, sizes and variables'
//! addresses.

use std::collections::HashMap;
use std::mem::offset_of;

use scabbard_abi::cpu::Block;
use scabbard_ir::Opcode::{LLVMExtractValue, LLVMIntToPtr, LLVMLoad};
use scabbard_ir::Value;
use scabbard_plan::proof::{Input, made_up_address};
use scabbard_plan::{BLOCK_INDEX, Expression, NodeId, Operator, THREAD_INDEX};
use scabbard_retarget::{DEVICE_PREFIX, RUNNING};

use crate::checks::origins::{self, CONSTANT_SPACE};
use crate::plan::{Nodes, Purpose, Translator, is_only_loaded};

/// The offsets in `struct Running` of `builtins/scheduler.h`, which starts with a [`Block`].
const THREAD_INDEX_OFFSET: usize = size_of::<Block>();
const LINEAR_INDEX_OFFSET: usize = THREAD_INDEX_OFFSET + size_of::<[u32; 3]>();

/// A blueprint is rough, and a plan is not.
#[derive(Default)]
pub(super) struct Leaves<const IS_ROUGH: bool> {
    /// By their numbers in the translator's nodes.
    pub(super) inputs: Vec<Input>,
    /// `None` stands for all the names of dynamic shared memory.
    variables: HashMap<Option<Value>, u32>,
}

impl<const IS_ROUGH: bool> Leaves<IS_ROUGH> {
    pub(super) fn address_of(&mut self, variable: Value) -> u64 {
        let is_shared = origins::is_shared(variable);
        let is_dynamic = is_shared && variable.is_declaration();
        let key = if is_dynamic { None } else { Some(variable) };
        let fresh = self.variables.len() as u32;
        made_up_address(*self.variables.entry(key).or_insert(fresh), is_shared)
    }

    fn input(&mut self, input: Input) -> Expression {
        Expression::Input(number_in(&mut self.inputs, input))
    }
}

/// Adds it if it is not there.
pub(super) fn number_in(inputs: &mut Vec<Input>, input: Input) -> u32 {
    if let Some(number) = inputs.iter().position(|it| *it == input) {
        return number as u32;
    }
    inputs.push(input);
    inputs.len() as u32 - 1
}

impl<const IS_ROUGH: bool> Purpose for Leaves<IS_ROUGH> {
    const MAY_BE_ROUGH: bool = IS_ROUGH;

    fn follows(_: Value) -> bool {
        true
    }

    fn has_its_real_address(pointer: Value) -> bool {
        let is_real = |it: Value| {
            it.is_null() || it.opcode() == Some(LLVMIntToPtr) || as_an_input(it).is_some()
        };
        pointer.origins().into_iter().all(is_real)
    }

    fn can_compare(left: Value, right: Value) -> bool {
        let objects = left.origins();
        (objects.len() == 1 && objects == right.origins())
            || (Self::has_its_real_address(left) && Self::has_its_real_address(right))
    }

    fn leaf(translator: &mut Translator<Self>, value: Value, bits: u8) -> Option<NodeId> {
        let leaves = &mut translator.purpose;
        let expression = if value.is_variable() && IS_ROUGH {
            Expression::Constant(leaves.address_of(value))
        } else if value.is_variable() {
            leaves.input(as_a_base(value)?)
        } else if let Some(input) = as_an_input(value) {
            leaves.input(input)
        } else {
            match (offset_in_the_running_thread(value)?, bits) {
                (LINEAR_INDEX_OFFSET, 32) => return linear_index(&mut translator.nodes),
                (offset, 32) if offset == offset_of!(Block, warp_size) => {
                    leaves.input(Input::WarpSize)
                }
                (offset, 64) if offset == offset_of!(Block, dynamic_shared_bytes) => {
                    leaves.input(Input::DynamicSharedBytes)
                }
                (offset, 32) => index_or_size_at(offset)?,
                _ => return None,
            }
        };
        Some(translator.nodes.leaf(bits, expression))
    }
}

/// If the CPU device knows before a launch where this pointer or variable is.
pub(super) fn as_a_base(object: Value) -> Option<Input> {
    if !object.is_variable() {
        return as_an_input(object);
    }
    if origins::is_shared(object) || object.is_declaration() || !object.is_externally_initialized()
    {
        return None;
    }
    let name = object.name().strip_prefix(DEVICE_PREFIX)?.to_string();
    Some(Input::Address { name })
}

/// If the value is a part of an argument or of constant memory, just as the launch finds it.
pub(super) fn as_an_input(value: Value) -> Option<Input> {
    let (holder, offset) = place_of(value)?;
    let offset = offset.try_into().ok()?;
    let size = match value.ty().integer_bits() {
        Some(bits @ ..=64) => bits.div_ceil(8) as u8,
        None if value.ty().is_pointer() => size_of::<usize>() as u8,
        _ => return None,
    };
    if holder.is_variable() {
        let name = holder.name().strip_prefix(DEVICE_PREFIX)?.to_string();
        return Some(Input::Constant { name, offset, size });
    }
    let parameters = holder.function_of_argument().parameters();
    Some(Input::Argument {
        number: parameters.iter().position(|it| *it == holder)? as u32,
        offset,
        size,
    })
}

/// The argument or the variable, and an offset in it.
fn place_of(value: Value) -> Option<(Value, u64)> {
    if value.is_argument() && value.passed_type().is_none() {
        return Some((value, 0));
    }
    if !value.is_instruction() {
        return None;
    }
    match value.opcode()? {
        LLVMIntToPtr if value.operand(0).ty().integer_bits() == Some(64) => {
            place_of(value.operand(0))
        }
        LLVMExtractValue => {
            let (holder, offset) = place_of(value.operand(0))?;
            Some((holder, offset + value.member_offset()))
        }
        LLVMLoad => {
            let module = value.block().function().module();
            let (holder, offset) = value.operand(0).base_and_offset(module);
            let offset = u64::try_from(offset).ok()?;
            let length = origins::known_length(holder, module)?;
            if is_fixed(holder) && offset + module.stored_size(value.ty()) <= length {
                Some((holder, offset))
            } else {
                None
            }
        }
        _ => None,
    }
}

/// Whether the CPU device knows where it is, and it stays the same while the kernel runs.
fn is_fixed(holder: Value) -> bool {
    let is_constant = holder.ty().address_space() == Some(CONSTANT_SPACE);
    if holder.is_argument() {
        is_constant || is_only_loaded(holder)
    } else {
        is_constant && holder.is_variable() && holder.is_externally_initialized()
    }
}

fn offset_in_the_running_thread(load: Value) -> Option<usize> {
    if !load.is_instruction() || load.opcode() != Some(LLVMLoad) {
        return None;
    }
    let module = load.block().function().module();
    let (mut base, offset) = load.operand(0).base_and_offset(module);
    if base.is_instruction() && origins::is_running_state(base) && base.is_call() {
        base = base.operand(0);
    }
    if Some(base) != module.variable(RUNNING) {
        return None;
    }
    offset.try_into().ok()
}

fn index_or_size_at(offset: usize) -> Option<Expression> {
    let axis_of = |start: usize| (0..3).find(|axis| start + 4 * usize::from(*axis) == offset);
    if let Some(axis) = axis_of(THREAD_INDEX_OFFSET) {
        Some(Expression::Index(THREAD_INDEX + axis))
    } else if let Some(axis) = axis_of(offset_of!(Block, index)) {
        Some(Expression::Index(BLOCK_INDEX + axis))
    } else if let Some(axis) = axis_of(offset_of!(Block, size)) {
        Some(Expression::Extent(THREAD_INDEX + axis))
    } else {
        let axis = axis_of(offset_of!(Block, grid_size))?;
        Some(Expression::Extent(BLOCK_INDEX + axis))
    }
}

/// The thread's number in its block.
fn linear_index(nodes: &mut Nodes) -> Option<NodeId> {
    let mut linear = nodes.leaf(32, Expression::Index(THREAD_INDEX + 2));
    for dimension in [THREAD_INDEX + 1, THREAD_INDEX] {
        let extent = nodes.leaf(32, Expression::Extent(dimension));
        let index = nodes.leaf(32, Expression::Index(dimension));
        let earlier = nodes.binary(Operator::Multiply, linear, extent)?;
        linear = nodes.binary(Operator::Add, earlier, index)?;
    }
    Some(linear)
}
