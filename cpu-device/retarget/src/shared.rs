//! Turns `__shared__` variables into offsets from the running block's own memory.

use scabbard_ir::{Builder, Module, Value};

use crate::builtins::Runtime;

pub(crate) const SHARED_SPACE: u32 = 3;
const DYNAMIC_ALIGNMENT: u64 = 1024;

/// Returns where dynamic shared memory starts.
pub(crate) fn lay_out(device: Module, runtime: &Runtime) -> Result<u32, String> {
    let shared = device.variables().into_iter().filter(|it| it.ty().address_space() == Some(SHARED_SPACE));
    let (dynamic, fixed): (Vec<_>, Vec<_>) = shared.partition(|variable| variable.is_declaration());
    let mut end = 0u64;
    for variable in fixed {
        let offset = end.next_multiple_of(variable.alignment().max(16));
        end = offset + device.allocated_size(variable.value_type());
        move_to(variable, offset, runtime)?;
    }
    let dynamic_offset = end.next_multiple_of(DYNAMIC_ALIGNMENT);
    dynamic.into_iter().try_for_each(|variable| move_to(variable, dynamic_offset, runtime))?;
    dynamic_offset.try_into().map_err(|_| "it has more than 4 GiB of shared variables".into())
}

fn move_to(variable: Value, offset: u64, runtime: &Runtime) -> Result<(), String> {
    variable.expand_constant_users();
    for user in variable.users() {
        if !user.is_instruction() {
            return Err(format!("a constant holds the address of the shared variable {}", variable.name()));
        }
        // At the function's entry, since nothing may come before a phi.
        let builder = Builder::before(user.block().function().blocks()[0].instructions()[0]);
        let address = builder.offset(builder.call(runtime.shared_memory, &[]), builder.module.u64(offset));
        let address = builder.convert(address, variable.ty());
        for (index, _) in user.operands().into_iter().enumerate().filter(|(_, operand)| *operand == variable) {
            user.set_operand(index, address);
        }
    }
    variable.erase_variable();
    Ok(())
}
