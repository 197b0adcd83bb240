//! Finds where code may rely on a warp's lanes moving in step, without saying so.

use std::collections::{HashMap, HashSet};

use scabbard_ir::Opcode::*;
use scabbard_ir::Ordering::*;
use scabbard_ir::Value;

use crate::shared::SHARED_SPACE;

/// What lanes may have done to shared memory since they were last together.
type Effects = u8;
const LOADED: Effects = 1;
const STORED: Effects = 2;

fn effects_of(instruction: Value) -> Effects {
    let through = |operand: usize, effect| {
        let origins = instruction.operand(operand).origins();
        if origins.iter().any(|origin| origin.ty().address_space() == Some(SHARED_SPACE)) { effect } else { 0 }
    };
    let calls = |name: &str| instruction.callee().is_some_and(|callee| callee.name().starts_with(name));
    match instruction.opcode() {
        Some(LLVMLoad) => through(0, LOADED),
        Some(LLVMStore) => through(1, STORED),
        Some(LLVMAtomicRMW | LLVMAtomicCmpXchg) => through(0, STORED),
        _ if calls("llvm.memcpy") || calls("llvm.memmove") => through(0, STORED) | through(1, LOADED),
        _ if calls("llvm.memset") => through(0, STORED),
        _ => 0,
    }
}

/// Code from before `__syncwarp` uses volatile shared memory, and ROCm syncs a tile with a fence alone. The fences
/// around its barriers only release or acquire.
pub(crate) fn is_a_meeting_point(instruction: Value) -> bool {
    let is_amd = || ["wavefront", "workgroup", "agent"].iter().any(|scope| instruction.sync_scope().starts_with(scope));
    match instruction.ordering() {
        Some(LLVMAtomicOrderingAcquireRelease | LLVMAtomicOrderingSequentiallyConsistent) => {
            instruction.opcode() == Some(LLVMFence) && is_amd()
        }
        _ => instruction.is_volatile_access() && effects_of(instruction) != 0,
    }
}

/// AMD's lanes are always in step, so there plain shared memory will do, and Kokkos relies on it. These are the loads that
/// may follow a store, and the stores that may follow a load, with no instruction between at which lanes `meet`.
pub(crate) fn hazards(function: Value, meet: impl Fn(Value) -> bool) -> HashSet<Value> {
    let (blocks, mut found) = (function.blocks(), HashSet::new());
    let mut at_entry: HashMap<_, Effects> = HashMap::new();
    // In source order, so only loops are gone through again.
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for block in &blocks {
            let mut before = at_entry.get(block).copied().unwrap_or(0);
            for instruction in block.instructions() {
                let now = effects_of(instruction);
                if (now & LOADED != 0 && before & STORED != 0) || (now & STORED != 0 && before & LOADED != 0) {
                    found.insert(instruction);
                }
                before = now | if found.contains(&instruction) || meet(instruction) { 0 } else { before };
            }
            for successor in block.successors() {
                let known = at_entry.entry(successor).or_default();
                has_changed |= before & !*known != 0;
                *known |= before;
            }
        }
    }
    found
}
