//! The LLVM pass plugin.
//!
//! Accesses and calls are marked before any optimisation, while each still has its own source line and runs only if
//! the source says so. The marks survive inlining, which gives them their inline chains, and are lowered last.

mod accesses;
mod calls;
mod cpu_image;
mod foreign;
mod frames;
mod handoffs;
mod intrinsics;
mod lower;
mod marks;
mod privacy;
mod registration;
mod side;
mod vectors;

use scabbard_ir::{Module, PassBuilder, PluginInfo, Value};

use crate::side::Side;

#[unsafe(export_name = "llvmGetPassPluginInfo")]
pub extern "C" fn plugin_info() -> PluginInfo {
    PluginInfo::new(c"scabbard", register)
}

extern "C" fn register(builder: PassBuilder) {
    builder.add_passes(before_optimising, while_optimising, after_optimising);
}

extern "C" fn before_optimising(module: Module) -> bool {
    if Side::of(module) != Side::Host {
        module.report_error("scabbard: device code can only be checked on the CPU device (`--device cpu`)");
        return false;
    }
    if registration::is_registered(module) {
        return false;
    }
    calls::hide_kernel_stubs(module);
    accesses::mark_all(module, Side::Host);
    let vendors = calls::wrap_described(module);
    foreign::announce_definitions(module);
    registration::register(module, &vendors);
    true
}

extern "C" fn while_optimising(function: Value) -> bool {
    marks::prune(function, Side::Host)
}

extern "C" fn after_optimising(module: Module) -> bool {
    if Side::of(module) != Side::Host {
        return false;
    }
    foreign::watch_calls(module);
    lower::lower(module, Side::Host);
    if let Err(error) = cpu_image::embed(module) {
        module.report_error(&format!("scabbard: cannot prepare this device code for the CPU device: {error}"));
    }
    true
}
