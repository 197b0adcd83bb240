//! For the CPU device, the "fat binary" that clang embeds in host code is the device IR, before any
//! optimisation. Here it is instrumented, retargeted, and put back as an image of host code.

use scabbard_abi::RELOCATABLE_VARIABLE;
use scabbard_abi::gpu::KERNEL_SUFFIX;
use scabbard_ir::{IrBuilder, Module, Value};
use scabbard_retarget::{Retargeting, WatchedKernels};

use crate::host::{lower, registration};
use crate::side::CodeSide;
use crate::{accesses, checks, hidden_variables, loops, marks, wide};

const FAT_BINARY_SECTIONS: [&str; 3] = [".nv_fatbin", "__nv_relfatbin", ".hip_fatbin"];
/// How bitcode starts, and how the text of a module that is compiled at run time does.
const IR_STARTS: [&[u8]; 2] = [b"BC\xc0\xde", b"; ModuleID"];

/// The variable that holds the device's IR, and its bytes.
fn embedded_bitcode(host: Module) -> Option<(Value, Vec<u8>)> {
    for variable in host.variables() {
        if let Some(section) = variable.section()
            && FAT_BINARY_SECTIONS.contains(&section.as_str())
            && let Some(bytes) = variable.initializer().and_then(Value::as_bytes)
            && IR_STARTS.iter().any(|start| bytes.starts_with(start))
        {
            return Some((variable, bytes));
        }
    }
    None
}

/// The device code of a CPU build may have been instrumented as for a GPU, to test that recorder.
fn has_the_gpu_recorder(bitcode: &[u8]) -> bool {
    bitcode
        .windows(KERNEL_SUFFIX.len())
        .any(|window| window == KERNEL_SUFFIX.as_bytes())
}

/// Whether the module's kernels will run on the CPU device with no hidden arguments.
pub(crate) fn is_plain(host: Module) -> bool {
    embedded_bitcode(host).is_some_and(|(_, bitcode)| !has_the_gpu_recorder(&bitcode))
}

/// Clang leaves relocatable code to be registered by a function that NVIDIA's linker would write.
/// The CPU device's is registered as any other.
pub(crate) fn register_at_once(host: Module) {
    if embedded_bitcode(host).is_none() {
        return;
    }
    for function in host.functions() {
        if !function.name().starts_with("__cudaRegisterLinkedBinary") {
            continue;
        }
        for call in function.users() {
            let register_globals = call.operand(0);
            let wrapper = call.operand(1);
            let builder = IrBuilder::before(call);
            let handle = builder.call_named("__cudaRegisterFatBinary", host.pointer(), &[wrapper]);
            builder.call(register_globals, &[handle]);
            call.erase();
        }
        function.erase_function();
    }
    for alias in host.aliases() {
        if alias.name().starts_with("__fatbinwrap") {
            alias.internalise();
        }
    }
}

/// A copy of the device code that `host` carries, which is the caller's to erase.
pub(crate) fn plain_device_code(host: Module) -> Option<Module> {
    let (_, bitcode) = embedded_bitcode(host)?;
    if has_the_gpu_recorder(&bitcode) {
        return None;
    }
    host.parse_sibling(&bitcode).ok()
}

pub(crate) fn is_relocatable() -> bool {
    std::env::var_os(RELOCATABLE_VARIABLE).is_some()
}

pub(crate) fn embed(host: Module) -> Result<(), String> {
    let Some((fat_binary, bitcode)) = embedded_bitcode(host) else {
        return Ok(());
    };
    let device = host.parse_sibling(&bitcode)?;
    let side = CodeSide::of(device);
    let mut kernels = device.definitions();
    kernels.retain(|function| function.is_kernel());
    let refine = |function| {
        if kernels.contains(&function) {
            accesses::handoffs::drop_needless(function, side);
        }
        accesses::uses::refine(function);
        checks::move_reads_to_their_uses(function);
    };
    let marks_it = !has_the_gpu_recorder(&bitcode);
    let relocatable = is_relocatable();
    if marks_it {
        hidden_variables::export(device, relocatable);
    }
    let retargeting = Retargeting::begin(device, host, relocatable)?;
    if marks_it {
        accesses::mark_all(&device.definitions(), side);
        checks::prepare(device, side);
    }
    let prune = |function| {
        let has_lost_marks = marks::prune(function, side);
        let has_freed_arrays = marks_it && checks::pin_doubtful_arrays(function);
        has_lost_marks || has_freed_arrays
    };
    let check = |queries, kernels: &[Value]| {
        if marks_it {
            checks::insert(device, side, queries, kernels, relocatable)
        } else {
            Ok(WatchedKernels::new())
        }
    };
    retargeting.optimise(prune, refine, check, &wide::widen)?;
    for function in device.definitions() {
        checks::drop_needless(function);
    }
    loops::hoist_for_the_host(device);
    for function in device.definitions() {
        checks::release_anchors(function);
    }
    retargeting.vectorise()?;
    if marks_it {
        lower::lower(device, side);
    }
    if device
        .function("__scabbard_handoff")
        .is_some_and(|hook| !hook.users().is_empty())
    {
        registration::announce_handoffs(host);
    }
    fat_binary.replace_with(retargeting.link_into_host()?);
    fat_binary.erase_variable();
    Ok(())
}
