//! Replaces whatever the CPU device lacks with an error that names it. The error is raised only if
//! a thread gets there, since headers are full of paths for other hardware that never run.

use scabbard_ir::{IrBuilder, Module, Value};

use crate::builtins::ThreadBuiltins;
use crate::target::DEVICE_PREFIX;

pub(crate) fn replace(device: Module, runtime: &ThreadBuiltins, relocatable: bool) {
    for call in device.instructions() {
        if !call.is_call() {
            continue;
        }
        let assembly = call.called().as_inline_assembly().map(|it| it.text);
        // Empty assembly only holds the optimiser back. With one result, it is that result's
        // identity.
        if assembly.as_ref().is_some_and(|text| text.trim().is_empty())
            && call.arguments().len() <= 1
        {
            match call.arguments()[..] {
                _ if call.ty().is_void() => call.erase(),
                [value] if value.ty() == call.ty() => replace_call(call, value),
                _ => replace_call(call, call.ty().zero()),
            }
            continue;
        }
        let mut what = match (assembly, call.callee()) {
            (Some(text), _) => {
                format!(
                    "the inline assembly `{}`",
                    text.split_whitespace().collect::<Vec<_>>().join(" ")
                )
            }
            (None, Some(callee)) if is_gpu_intrinsic(callee) => {
                format!("the intrinsic `{}`", callee.name())
            }
            (None, Some(callee)) if is_undefined(callee) && is_of_the_device_runtime(callee) => {
                let name = callee.name()[DEVICE_PREFIX.len()..].replace("__cudaCDP2", "cuda");
                format!("`{name}` in device code")
            }
            (None, Some(callee)) if is_undefined(callee) && !relocatable => {
                format!(
                    "the device function `{}`, which this file does not define (another file's needs -fgpu-rdc)",
                    &callee.name()[DEVICE_PREFIX.len()..]
                )
            }
            _ => continue,
        };
        if let Some(outermost) = call.location().and_then(|it| it.chain().last()) {
            what += &format!(
                ", reached from {}:{}",
                outermost.path().display(),
                outermost.line()
            );
        }
        IrBuilder::before(call).call(runtime.unsupported, &[device.add_text(&what)]);
        if call.ty().is_void() {
            call.erase()
        } else {
            replace_call(call, call.ty().zero())
        }
    }
}

fn replace_call(call: Value, result: Value) {
    call.replace_with(result);
    call.erase();
}

fn is_gpu_intrinsic(function: Value) -> bool {
    let name = function.name();
    name.starts_with("llvm.nvvm.") || name.starts_with("llvm.amdgcn.")
}

fn is_undefined(function: Value) -> bool {
    function.is_declaration() && function.name().starts_with(DEVICE_PREFIX)
}

/// No other file defines these.
fn is_of_the_device_runtime(function: Value) -> bool {
    let name = &function.name()[DEVICE_PREFIX.len()..];
    name.starts_with("__cudaCDP2") || name.starts_with("cudaGraph")
}
