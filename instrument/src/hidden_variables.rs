//! Registers the device variables that clang does not: those that are `static` and that the host never
//! names. The CPU device would otherwise take them for ordinary host memory.

use scabbard_ir::{IrBuilder, Linkage, Module, Value};

const GLOBAL_SPACE: u32 = 1;

/// With relocatable code, the static variable of an inline function is one for all files, so no one
/// file may claim it.
fn find(device: Module, is_relocatable: bool) -> Vec<Value> {
    let mut variables = device.variables();
    variables.retain(|variable| {
        let is_the_files_own = match variable.linkage() {
            Linkage::LLVMInternalLinkage => true,
            Linkage::LLVMLinkOnceODRLinkage => !is_relocatable,
            _ => false,
        };
        is_the_files_own
            && variable.ty().address_space() == Some(GLOBAL_SPACE)
            && !variable.is_read_only()
            && !variable.is_externally_initialized()
    });
    variables
}

/// Adds to the function in which clang registers the rest. It must come before calls are wrapped.
pub(crate) fn register(host: Module, device: Module, is_relocatable: bool) {
    for vendor in ["cuda", "hip"] {
        let Some(registrar) = host.function(&format!("__{vendor}_register_globals")) else {
            continue;
        };
        for variable in find(device, is_relocatable) {
            // The runtime knows a variable by the address of a stand-in.
            let stand_in = host.add_variable("scabbard.stand_in", host.int(8).zero());
            let name = host.add_text(&variable.name());
            let size = host.u64(device.allocated_size(variable.value_type()));
            let image = registrar.parameters()[0];
            let no = host.u32(0);
            IrBuilder::at_start(registrar).call_named(
                &format!("__{vendor}RegisterVar"),
                host.void(),
                &[image, stand_in, name, name, no, size, no, no],
            );
        }
    }
}

/// Has the same variables listed in the device's image.
pub(crate) fn export(device: Module, is_relocatable: bool) {
    for variable in find(device, is_relocatable) {
        variable.set_externally_initialized();
    }
}
