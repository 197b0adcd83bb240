//! The constructor by which a module tells the runtime that it is instrumented.

use std::hash::{DefaultHasher, Hash, Hasher};

use scabbard_api::{RUNTIME_IMPORTS, Vendor};
use scabbard_ir::{IrBuilder, Module, Value};
use scabbard_trace::{METADATA_FILE_VARIABLE, ModuleIdentity};

use super::kernels::RegisteredKernel;

const CONSTRUCTOR: &str = "scabbard.register";
/// Before the program's own constructors, and before clang's registration of kernels.
const PRIORITY: i32 = 1;

pub(crate) fn register(
    module: Module,
    vendors: &[Vendor],
    kernels: &[RegisteredKernel],
    summaries: &[Vec<u8>],
    already_optimised: bool,
) -> Result<(), String> {
    let identity = identify(module);
    let constructor = module.add_function(CONSTRUCTOR, module.void().function(&[]));
    let builder = IrBuilder::at_end(constructor.append_block());
    let source = module.add_text(&identity.tagged());
    builder.call_named(
        scabbard_abi::REGISTER_MODULE,
        module.void(),
        &[source, module.u32(already_optimised.into())],
    );
    for kernel in kernels {
        register_kernel(kernel, &builder);
    }
    for summary in summaries {
        let bytes = module.add_constant("scabbard.summary", module.constant_bytes(summary));
        builder.call_named(
            "__scabbard_register_summary",
            module.void(),
            &[bytes, module.u64(summary.len() as u64)],
        );
    }
    for vendor in vendors {
        let any_function = module.void().function(&[]);
        let imports = RUNTIME_IMPORTS
            .map(|name| module.declare(&format!("{}{name}", vendor.prefix()), any_function));
        let imports = module.add_constant(
            "scabbard.imports",
            module.pointer().constant_array(&imports),
        );
        builder.call_named(
            "__scabbard_register_vendor",
            module.void(),
            &[module.u32(*vendor as u32), imports],
        );
    }
    builder.finish(None);
    constructor.run_at_load(PRIORITY);
    add_to_the_metadata_file(identity)
}

fn register_kernel(kernel: &RegisteredKernel, builder: &IrBuilder) {
    let module = builder.module;
    let table = |name, numbers: &[u64]| {
        let numbers: Vec<_> = numbers.iter().map(|it| module.u64(*it)).collect();
        module.add_constant(name, module.int(64).constant_array(&numbers))
    };
    let arguments = [
        kernel.handle,
        module.add_text(&kernel.name),
        table("scabbard.sizes", &kernel.argument_sizes),
        module.u64(kernel.argument_sizes.len() as u64),
        module.u32(kernel.has_hidden_arguments.into()),
    ];
    builder.call_named("__scabbard_register_kernel", module.void(), &arguments);
    if kernel.has_hidden_arguments
        && let Some(offsets) = &kernel.argument_offsets
    {
        let arguments = [kernel.handle, table("scabbard.offsets", offsets)];
        builder.call_named("__scabbard_register_offsets", module.void(), &arguments);
    }
    if kernel.handle != kernel.programs_handle {
        let handles = [kernel.programs_handle, kernel.handle];
        builder.call_named("__scabbard_register_handle", module.void(), &handles);
    }
}

/// Only if the build has asked for such a file.
fn add_to_the_metadata_file(identity: ModuleIdentity) -> Result<(), String> {
    let path = std::env::var_os(METADATA_FILE_VARIABLE).unwrap_or_default();
    if path.is_empty() {
        return Ok(());
    }
    if let Err(error) = scabbard_trace::update_metadata(path.as_ref(), None, &[identity]) {
        return Err(format!("cannot write {}: {error}", path.display()));
    }
    Ok(())
}

/// Tells the runtime that kernels may release or acquire while they run.
pub(crate) fn announce_handoffs(module: Module) {
    module
        .declare("__scabbard_kernels_hand_off", module.void().function(&[]))
        .run_at_load(PRIORITY);
}

/// Hashes the module's instructions, and its variables' bytes, among which is the device's code.
fn identify(module: Module) -> ModuleIdentity {
    let mut hasher = DefaultHasher::new();
    for instruction in module
        .definitions()
        .into_iter()
        .flat_map(|function| function.instructions())
    {
        instruction.opcode().map(|it| it as u32).hash(&mut hasher);
        let position = instruction.location().map(|it| (it.line(), it.column()));
        position.hash(&mut hasher);
    }
    for variable in module.variables() {
        let bytes = variable.initializer().and_then(Value::as_bytes);
        bytes.hash(&mut hasher);
    }
    ModuleIdentity {
        hash: hasher.finish(),
        source: module.source_name(),
    }
}
