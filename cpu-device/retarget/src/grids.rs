//! Prepares the launches that kernels make.
//!
//! Clang asks for a buffer, stores the arguments in it, and passes it on with the kernel's address.
//! Here a kernel is no function that could be called, so its name takes the place of its address.

use scabbard_abi::cpu::GRID_HOOK_PREFIX;
use scabbard_ir::{IrBuilder, Module, Value};

use crate::target::DEVICE_PREFIX;

const GET_BUFFER: &str = "__cudaCDP2GetParameterBuffer";
/// All that a launch from a kernel may pass.
const LARGEST_BUFFER: u64 = 4096;
const BUFFER_ALIGNMENT: u64 = 64;

/// Whether it tells the tracing layer of a launch, or of a wait for the kernel before.
pub fn is_a_grid_hook(instruction: Value) -> bool {
    let callee = instruction.callee();
    callee.is_some_and(|callee| callee.name().starts_with(GRID_HOOK_PREFIX))
}

pub(crate) fn has_hooks(device: Module) -> bool {
    let is_used_hook = |function: Value| {
        function.name().starts_with(GRID_HOOK_PREFIX) && !function.users().is_empty()
    };
    device.functions().into_iter().any(is_used_hook)
}

/// Unless nvcc is making relocatable code, CUDA's header gives some of the device's runtime API bodies
/// that only fail. It leaves the typed `cudaMalloc` with none, for nvcc to supply.
pub(crate) fn drop_stubs(device: Module) {
    for stub in device.definitions() {
        let name = stub.name();
        if name.starts_with("__cudaCDP2") {
            stub.set_name("");
            stub.replace_with(device.add_function(&name, stub.value_type()));
            stub.erase_function();
        }
    }
    for typed in device.functions() {
        if typed.is_declaration() && typed.name().starts_with("_ZL10cudaMallocI") {
            typed.replace_with(device.declare("__cudaCDP2Malloc", typed.value_type()));
        }
    }
}

/// Such launches need clang's own relocatable code. There it renames a static variable once it sees
/// the host use it, and leaves earlier kernels with the old name.
pub(crate) fn unite_static_variables(device: Module) {
    for variable in device.variables() {
        let name = variable.name();
        if let Some((old_name, _)) = name.rsplit_once("__static__")
            && let Some(old) = device.variable(old_name).filter(|it| it.is_declaration())
        {
            old.replace_with(variable);
        }
    }
}

pub(crate) fn prepare_launches(device: Module) {
    let Some(get_buffer) = device.function(&format!("{DEVICE_PREFIX}{GET_BUFFER}")) else {
        return;
    };
    // A launch copies its arguments, so each call can have a buffer on its thread's stack.
    for call in get_buffer.users() {
        if call.callee() != Some(get_buffer) {
            continue;
        }
        let bytes = call.operand(1).as_integer().unwrap_or(LARGEST_BUFFER);
        let builder = IrBuilder::at_start(call.block().function());
        let buffer = builder.stack_slot(device.int(8).array(bytes.max(1)));
        buffer.set_alignment(BUFFER_ALIGNMENT);
        call.replace_with(buffer);
        call.erase();
    }
    for function in device.functions() {
        if function.is_kernel() && !function.users().is_empty() {
            function.replace_with(device.add_text(&function.name()[DEVICE_PREFIX.len()..]));
        }
    }
}
