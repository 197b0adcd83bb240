//! Which accesses may be to memory that another thread uses, and how strong each is.

use scabbard_abi::Atomicity;
use scabbard_abi::check::Direction;
use scabbard_abi::watch::{MemoryOrder, Reach, Strength};
use scabbard_ir::Opcode::{LLVMAtomicCmpXchg, LLVMAtomicRMW, LLVMLoad};
use scabbard_ir::Ordering::*;
use scabbard_ir::Value;
use scabbard_retarget::leaves_kernel;

use super::signals::{POLLED_TAG, TICKET_TAG};
use crate::accesses::uses::GUESS_TAG;
use crate::checks::origins::{self, CONSTANT_SPACE};
use crate::checks::sources::{self, SourceAccess};
use crate::marks::{self, MarkedAccess};
use crate::side::CodeSide;

/// On an atomic instruction that is relaxed, whatever it says itself.
const RELAXED_TAG: &str = "scabbard.relaxed";

pub(super) struct WatchedAccess {
    /// Its earliest instruction and its latest. They are in one block.
    pub(super) first: Value,
    pub(super) last: Value,
    pub(super) address: Value,
    pub(super) size: Value,
    pub(super) direction: Direction,
    pub(super) strength: Strength,
    pub(super) order: MemoryOrder,
    pub(super) takes_a_ticket: bool,
}

/// `atomicAdd` and its kin are relaxed, but clang makes them sequentially consistent. Only the
/// functions that they are in tell them from others, so this must come before any is inlined.
pub(in crate::checks) fn tag_relaxed_atomics(function: Value, side: CodeSide) {
    for instruction in function.instructions() {
        if side.atomicity(instruction) == Atomicity::Device && instruction.sync_scope().is_empty() {
            instruction.tag(RELAXED_TAG);
        }
    }
}

/// Of a fence or an access.
pub(super) fn order_of(instruction: Value) -> MemoryOrder {
    match instruction.ordering() {
        _ if instruction.has_tag(RELAXED_TAG) => MemoryOrder::Relaxed,
        Some(LLVMAtomicOrderingAcquire) => MemoryOrder::Acquire,
        Some(LLVMAtomicOrderingRelease) => MemoryOrder::Release,
        Some(LLVMAtomicOrderingAcquireRelease | LLVMAtomicOrderingSequentiallyConsistent) => {
            MemoryOrder::Both
        }
        _ => MemoryOrder::Relaxed,
    }
}

pub(super) fn reach_of(instruction: Value, side: CodeSide) -> Reach {
    match side.atomicity(instruction) {
        Atomicity::Block => Reach::Block,
        _ => Reach::Device,
    }
}

/// In order. There are none if the kernel writes nothing that another thread could see.
pub(super) fn of_kernel(kernel: Value, side: CodeSide) -> Vec<WatchedAccess> {
    let accesses = of_function(kernel, side);
    let writes = accesses.iter().any(|it| it.direction != Direction::Read);
    let may_write_unseen = |it: Value| leaves_kernel(it) || super::calls_a_unit(it);
    if writes || kernel.instructions().into_iter().any(may_write_unseen) {
        accesses
    } else {
        Vec::new()
    }
}

pub(super) fn of_function(function: Value, side: CodeSide) -> Vec<WatchedAccess> {
    let mut accesses = Vec::new();
    for block in function.blocks() {
        for access in sources::in_block(block) {
            accesses.extend(watched(&access, side));
        }
    }
    accesses
}

fn is_out_of_others_reach(object: Value) -> bool {
    let is_constant = object.is_variable()
        && (object.is_read_only() || object.ty().address_space() == Some(CONSTANT_SPACE));
    is_constant || marks::is_on_the_stack(object)
}

fn watched(access: &SourceAccess, side: CodeSide) -> Option<WatchedAccess> {
    let instructions = access.instructions();
    let objects = origins::objects_of(access.address);
    // The builtins reach shared memory through the running thread's state, and so does inline PTX.
    let is_the_programs = access.is_marked
        || instructions
            .iter()
            .any(|it| it.has_tag(sources::SCALAR_TAG));
    let is_the_devices_own =
        !is_the_programs && objects.iter().all(|it| origins::is_running_state(*it));
    if is_the_devices_own || objects.into_iter().all(is_out_of_others_reach) {
        return None;
    }
    let last = *instructions.last()?;
    let is_an_update = matches!(last.opcode(), Some(LLVMAtomicRMW | LLVMAtomicCmpXchg));
    Some(WatchedAccess {
        first: access.first,
        last,
        address: access.address,
        size: access.size,
        direction: if is_an_update {
            Direction::Update
        } else {
            access.direction
        },
        strength: strength_of(access, last, side),
        order: order_of(last),
        takes_a_ticket: last.has_tag(TICKET_TAG),
    })
}

/// A mark was made while the source's own scopes could still be seen, so it has the last word.
fn strength_of(access: &SourceAccess, instruction: Value, side: CodeSide) -> Strength {
    let atomicity = if access.is_marked {
        MarkedAccess::of_mark(access.first).mark.atomicity
    } else {
        side.atomicity(instruction)
    };
    match atomicity {
        Atomicity::Block => Strength::BlockAtomic,
        Atomicity::Device
        | Atomicity::DeviceOrFlag
        | Atomicity::DeviceFlag
        | Atomicity::System
        | Atomicity::SystemOrFlag => Strength::DeviceAtomic,
        Atomicity::None | Atomicity::Volatile | Atomicity::VolatileOrFlag => {
            // The CPU device makes some plain loads of inline PTX volatile, for its own reasons.
            let is_a_plain_load = access.is_marked
                && atomicity == Atomicity::None
                && instruction.opcode() == Some(LLVMLoad);
            if instruction.has_tag(GUESS_TAG) {
                Strength::DeviceAtomic
            } else if is_a_plain_load || !instruction.is_volatile_access() {
                Strength::Plain
            } else if instruction.has_tag(POLLED_TAG) {
                Strength::PolledVolatile
            } else {
                Strength::Volatile
            }
        }
    }
}
