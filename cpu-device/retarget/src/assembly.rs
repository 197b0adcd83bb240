//! Replaces inline assembly with functions that do the same.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use scabbard_ir::Opcode::{LLVMGetElementPtr, LLVMIntToPtr, LLVMLoad};
use scabbard_ir::{AttributeSite, InlineAssembly, IrBuilder, Module, Value};
use scabbard_ptx::{BUILTIN_PREFIX, Translator, TypedAssembly};

use crate::builtins;
use crate::shared::SHARED_SPACE;

const PLAIN: &str = "scabbard.assembly.";
/// Its loads must be made again each time, since a loop may be polling with them.
const RELOADING: &str = "scabbard.assembly.reloading.";

/// What cannot be translated stays as it is.
pub(crate) fn translate(device: Module) -> Result<(), String> {
    let mut calls = Vec::new();
    for call in device.instructions() {
        if call.is_call()
            && let Some(assembly) = call.called().as_inline_assembly()
        {
            let may_poll = assembly.is_volatile
                && !assembly.text.contains(".nc")
                && !assembly.text.contains("wmma");
            calls.push((call, with_types(call, &assembly), may_poll));
        } else if let Some(assembly) = of_an_intrinsic(call) {
            calls.push((call, assembly, false));
        }
    }
    if calls.is_empty() {
        return Ok(());
    }
    let has_builtin = builtins::catalogue(device)?;
    let mut translator = Translator::default();
    // The function that stands for each piece of assembly, if it could be translated.
    let mut names = HashMap::new();
    for (number, (call, assembly, may_poll)) in calls.iter().enumerate() {
        let Entry::Vacant(entry) = names.entry(call.called()) else {
            continue;
        };
        let prefix = if *may_poll { RELOADING } else { PLAIN };
        let name = format!("{prefix}{number}");
        let added = translator.add(&name, assembly, &has_builtin);
        entry.insert(added.map(|()| name));
    }
    device.absorb(device.parse_sibling(translator.finish().as_bytes())?)?;
    for (call, ..) in calls {
        if let Some(name) = &names[&call.called()]
            && let Some(function) = device.function(name)
        {
            function.internalise();
            call.replace_operand(call.called(), function);
            call.remove_attribute(AttributeSite::Whole, "memory");
        }
    }
    Ok(())
}

fn with_types(call: Value, assembly: &InlineAssembly) -> TypedAssembly {
    TypedAssembly {
        text: assembly.text.clone(),
        constraints: assembly.constraints.clone(),
        parameters: parameter_types(call),
        result: call.ty().to_string(),
    }
}

/// Some intrinsics are just another way to spell an instruction.
fn of_an_intrinsic(call: Value) -> Option<TypedAssembly> {
    let name = call.intrinsic_name();
    if !name.starts_with("llvm.nvvm.") {
        return None;
    }
    scabbard_ptx::as_assembly(&name, parameter_types(call), call.ty().to_string())
}

fn parameter_types(call: Value) -> Vec<String> {
    let arguments = call.arguments();
    arguments.iter().map(|it| it.ty().to_string()).collect()
}

/// Code that uses assembly keeps addresses in shared memory in 32 bits.
pub(crate) fn widen_shared_addresses(device: Module) {
    let word = device.int(64);
    for cast in device.instructions() {
        if cast.opcode() == Some(LLVMIntToPtr) && cast.ty().address_space() == Some(SHARED_SPACE) {
            let builder = IrBuilder::before(cast);
            let narrow = builder.convert(cast.operand(0), word);
            let wide =
                builder.call_named(&format!("{BUILTIN_PREFIX}shared_address"), word, &[narrow]);
            cast.set_operand(0, wide);
        }
    }
}

/// To be called once accesses are marked, since to the checker these are plain loads.
pub(crate) fn keep_reloading(device: Module) {
    for function in device.definitions() {
        if !function.name().starts_with(RELOADING) {
            continue;
        }
        for load in function.instructions() {
            // The other loads are of the assembly's registers.
            if load.opcode() == Some(LLVMLoad)
                && load.operand(0).opcode() == Some(LLVMGetElementPtr)
            {
                load.make_volatile();
            }
        }
    }
}
