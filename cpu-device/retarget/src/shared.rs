//! Turns `__shared__` variables into offsets from the running block's own memory.

use std::collections::{HashMap, HashSet};

use scabbard_ir::Opcode::LLVMAtomicRMW;
use scabbard_ir::{IrBuilder, Module, Value};

use crate::builtins::ThreadBuiltins;

pub const SHARED_SPACE: u32 = 3;
const SHARED_ALIGNMENT: u64 = 1024;

/// On an atomic update of shared memory.
pub(crate) const UPDATE_TAG: &str = "scabbard.shared_update";

/// To be called while variables still show which memory is shared.
pub(crate) fn tag_updates(device: Module) {
    let is_shared = |it: &Value| it.is_variable() && it.ty().address_space() == Some(SHARED_SPACE);
    for update in device.instructions() {
        if update.opcode() == Some(LLVMAtomicRMW)
            && update.operand(0).origins().iter().all(is_shared)
        {
            update.tag(UPDATE_TAG);
        }
    }
}

/// One of the host's threads runs all of a block's, so nothing can come between the load and the
/// store. An atomic instruction would take twenty times as long.
pub(crate) fn make_updates_plain(device: Module) {
    for update in device.instructions() {
        if update.opcode() == Some(LLVMAtomicRMW) && update.has_tag(UPDATE_TAG) {
            update.make_plain();
        }
    }
}

/// Then each block must be started by itself, to find that memory unwritten.
pub(crate) fn is_used_by(kernel: Value, runtime: &ThreadBuiltins) -> bool {
    let sources = [runtime.shared_memory, runtime.dynamic_shared_memory];
    let mut callees = kernel.instructions().into_iter().filter_map(Value::callee);
    callees.any(|it| sources.contains(&it))
}

pub(crate) struct SharedLayout {
    pub(crate) bytes: u32,
    /// Relocatable modules share a block's memory, so the CPU device tells each where its part
    /// starts, here.
    pub(crate) start: Option<Value>,
    /// How much of it each function names itself.
    pub(crate) used: HashMap<Value, u64>,
}

pub(crate) fn lay_out(
    device: Module,
    runtime: &ThreadBuiltins,
    relocatable: bool,
) -> Result<SharedLayout, String> {
    let start = if relocatable {
        Some(device.add_variable("scabbard.shared_start", device.u64(0)))
    } else {
        None
    };
    let mut end = 0u64;
    let mut used = HashMap::new();
    for variable in device
        .variables()
        .into_iter()
        .filter(|it| it.ty().address_space() == Some(SHARED_SPACE))
    {
        if variable.is_declaration() {
            move_to(variable, |builder| {
                builder.call(runtime.dynamic_shared_memory, &[])
            })?;
            continue;
        }
        let offset = end.next_multiple_of(variable.alignment().max(16));
        end = offset + device.allocated_size(variable.value_type());
        let functions = move_to(variable, |builder| {
            let start = match start {
                Some(start) => builder.load(device.int(64), start),
                None => device.u64(0),
            };
            builder.offset(
                builder.call(runtime.shared_memory, &[]),
                builder.add(start, device.u64(offset)),
            )
        })?;
        for function in functions {
            *used.entry(function).or_default() += end - offset;
        }
    }
    let bytes = end
        .next_multiple_of(SHARED_ALIGNMENT)
        .try_into()
        .map_err(|_| "it has more than 4 GiB of shared variables")?;
    Ok(SharedLayout { bytes, start, used })
}

/// Returns the functions that use it.
fn move_to(
    variable: Value,
    address: impl Fn(&IrBuilder) -> Value,
) -> Result<HashSet<Value>, String> {
    let mut functions = HashSet::new();
    variable.expand_constant_users();
    for user in variable.users() {
        if !user.is_instruction() {
            return Err(format!(
                "a constant holds the address of the shared variable {}",
                variable.name()
            ));
        }
        // At the function's entry, since nothing may come before a phi.
        let builder = IrBuilder::at_start(user.block().function());
        user.replace_operand(variable, builder.convert(address(&builder), variable.ty()));
        functions.insert(user.block().function());
    }
    variable.erase_variable();
    Ok(functions)
}
