//! The function through which the CPU device runs a kernel.

use scabbard_abi::HANDOFF_HOOK;
use scabbard_abi::cpu::Parameter;
use scabbard_ir::{AttributeSite, IrBuilder, Module, Value, constant_struct};

use crate::builtins::ThreadBuiltins;
use crate::shared;
use crate::target::DEVICE_PREFIX;

pub const ENTRY_PREFIX: &str = "kernel.";
/// The variable that holds the running thread's state.
pub const RUNNING: &str = "running";

pub(crate) struct PreparedKernel {
    /// Runs one thread, from the packed arguments.
    pub(crate) thread: Value,
    /// What the CPU device calls. It has no body yet.
    pub(crate) entry: Value,
    /// A [`Parameter`] for each argument.
    pub(crate) layout: Vec<Value>,
}

pub(crate) fn prepare(name: &str, kernel: Value) -> PreparedKernel {
    let device = kernel.module();
    let thread = device.add_function(
        &format!("thread.{name}"),
        device.void().function(&[device.pointer()]),
    );
    let builder = IrBuilder::at_end(thread.append_block());
    let mut end = 0u64;
    let mut natural_end = 0u64;
    let mut layout = Vec::new();
    let mut arguments = Vec::new();
    for (index, parameter) in kernel.parameters().into_iter().enumerate() {
        let ty = parameter.passed_type().unwrap_or(parameter.ty());
        // The source may ask for more alignment than the IR's type shows.
        let alignment = if parameter.passed_type().is_some() {
            128
        } else {
            device.alignment(ty)
        };
        let offset = end.next_multiple_of(alignment);
        end = offset + device.allocated_size(ty);
        let declared_alignment = match parameter.passed_type() {
            Some(_) => kernel.number_attribute(AttributeSite::Parameter(index), "align"),
            None => None,
        };
        let natural_offset =
            natural_end.next_multiple_of(declared_alignment.unwrap_or(device.alignment(ty)));
        natural_end = natural_offset + device.allocated_size(ty);
        layout.push(constant_struct!(
            device,
            Parameter {
                offset: device.u32(offset as u32),
                size: device.u32(device.stored_size(ty) as u32),
                natural_offset: device.u32(natural_offset as u32),
            }
        ));
        let address = builder.offset(thread.parameters()[0], device.u64(offset));
        arguments.push(match parameter.passed_type() {
            Some(_) => builder.convert(address, parameter.ty()),
            None => builder.load(ty, address),
        });
    }
    let call = builder.call(kernel, &arguments);
    for site in (0..arguments.len()).map(AttributeSite::Parameter) {
        for attribute in ["byval", "byref", "align", "zeroext", "signext"] {
            call.copy_attribute(kernel, site, attribute);
        }
    }
    builder.finish(None);

    let entry = device.add_function(
        &format!("{ENTRY_PREFIX}{name}"),
        device.void().function(&[device.pointer(); 3]),
    );
    // The arguments can then stay in registers from one thread to the next.
    entry.add_attribute(AttributeSite::Parameter(1), "noalias");
    entry.add_attribute(AttributeSite::Parameter(1), "readonly");
    entry.set_attribute(AttributeSite::Parameter(1), "align", 128);
    entry.set_attribute(AttributeSite::Parameter(1), "dereferenceable", end.max(1));
    inline_always(kernel);
    inline_always(thread);
    PreparedKernel {
        thread,
        entry,
        layout,
    }
}

pub(crate) fn inline_always(function: Value) {
    function.remove_attribute(AttributeSite::Whole, "noinline");
    function.add_attribute(AttributeSite::Whole, "alwaysinline");
}

pub(crate) fn promise_constant_arguments(function: Value, entry: Value) {
    for attribute in ["noalias", "readonly", "align", "dereferenceable"] {
        function.copy_attribute(entry, AttributeSite::Parameter(1), attribute);
    }
}

pub(crate) fn write(entry: Value, runner: Value, thread: Value) {
    let builder = IrBuilder::at_end(entry.append_block());
    builder.call(
        runner,
        &[entry.parameters()[0], entry.parameters()[1], thread],
    );
    builder.finish(None);
}

/// Whether it calls device code that could not be inlined.
pub fn leaves_kernel(instruction: Value) -> bool {
    instruction.is_call()
        && instruction
            .callee()
            .is_none_or(|callee| callee.name().starts_with(DEVICE_PREFIX))
}

/// Whether it may release or acquire, by itself or in code that could not be inlined.
pub(crate) fn may_hand_off(kernel: Value) -> bool {
    let hook = kernel.module().function(HANDOFF_HOOK);
    let module_hands_off = hook.is_some_and(|hook| !hook.users().is_empty())
        || crate::grids::has_hooks(kernel.module());
    kernel.instructions().into_iter().any(|instruction| {
        let callee = instruction.callee();
        if leaves_kernel(instruction) {
            module_hands_off || callee.is_none_or(Value::is_declaration)
        } else {
            (hook.is_some() && callee == hook) || crate::is_a_grid_hook(instruction)
        }
    })
}

/// Whether its blocks may run at once, and still give the same output in every run. With global atomics,
/// sums of reals would be rounded differently, and tickets would go to other threads.
pub(crate) fn has_independent_blocks(kernel: Value) -> bool {
    const CALLS_THAT_SHOW_ORDER: [&str; 3] = [
        "__scabbard_cpu_print",
        "__scabbard_cpu_malloc",
        "__scabbard_cpu_free",
    ];
    let shows_order = |instruction: Value| {
        let name = instruction.callee().map(Value::name).unwrap_or_default();
        (instruction.ordering().is_some() && !instruction.has_tag(shared::UPDATE_TAG))
            || instruction.is_volatile_access()
            || leaves_kernel(instruction)
            || CALLS_THAT_SHOW_ORDER.iter().any(|it| name.starts_with(it))
    };
    !kernel.instructions().into_iter().any(shows_order)
}

/// Where all of a kernel is in its entry, the running thread's state becomes that function's own
/// variable.
pub(crate) fn keep_state_in_registers(device: Module, runtime: &ThreadBuiltins) {
    for entry in device
        .definitions()
        .into_iter()
        .filter(|function| function.name().starts_with(ENTRY_PREFIX))
    {
        let instructions = entry.instructions();
        let calls_out = |it: &Value| {
            leaves_kernel(*it)
                || it
                    .callee()
                    .is_some_and(|it| !it.is_declaration() && it != runtime.pause)
        };
        if instructions.iter().any(calls_out) {
            continue;
        }
        for pause in instructions
            .into_iter()
            .filter(|it| it.callee() == Some(runtime.pause))
        {
            pause.replace_operand(runtime.pause, runtime.pause_alone);
            pause.inline();
        }
        give_own_state(entry);
    }
}

/// It must call nothing that uses the running thread's state.
pub(crate) fn give_own_state(function: Value) {
    let Some(running) = function.module().variable(RUNNING) else {
        return;
    };
    let own = IrBuilder::at_start(function).stack_slot(running.value_type());
    for address in running
        .users()
        .into_iter()
        .filter(|user| user.is_instruction() && user.block().function() == function)
    {
        address.replace_with(own);
        address.erase();
    }
}
