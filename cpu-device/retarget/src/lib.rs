//! Turns a translation unit's NVPTX or AMDGPU IR into host code for the CPU device.
//!
//! Address spaces stay as they are: to the host's back end they are all plain pointers.
#![forbid(unsafe_code)]

mod assembly;
mod atomics;
mod builtins;
mod image;
mod pauses;
mod shared;
mod target;
mod unsupported;
mod variables;

use scabbard_ir::{AttributeSite, Linkage, Module, Value};

pub use crate::image::ENTRY_PREFIX;
use crate::image::Exports;

pub struct Retargeting {
    device: Module,
    host: Module,
    exports: Exports,
    relocatable: bool,
}

impl Retargeting {
    /// Gives `device` the host's layout and math. What it does to memory is still as written, ready to be marked.
    /// If `relocatable`, its device functions and variables link with those of other such modules.
    pub fn begin(device: Module, host: Module, relocatable: bool) -> Result<Self, String> {
        let exports = Exports::of(device, relocatable);
        target::adopt(device, host, relocatable);
        exports.keep_alive();
        assembly::translate(device)?;
        assembly::widen_shared_addresses(device);
        builtins::MARKED.into_iter().try_for_each(|library| builtins::substitute(device, library))?;
        Ok(Self { device, host, exports, relocatable })
    }

    /// `prune` is called on each function once inlining has shown what its pointers are.
    pub fn optimise(&self, prune: impl Fn(Value) -> bool) -> Result<(), String> {
        let device = self.device;
        assembly::keep_reloading(device);
        atomics::lower_intrinsics(device);
        let runtime = builtins::substitute_threads(device)?;
        for function in device.definitions() {
            target::make_ordinary(function);
            // Code that the plugin has already lowered for a GPU has had all the inlining that it needs.
            let is_settled = function.text_attribute("scabbard").is_some();
            if function != runtime.pause && !is_settled && !self.exports.is_kernel(function) {
                function.remove_attribute(AttributeSite::Whole, "noinline");
                function.add_attribute(AttributeSite::Whole, "alwaysinline");
            }
        }
        // None of these passes moves a block, so the layout still follows the source.
        device.run_passes("always-inline,globaldce,function(sroa<preserve-cfg>)")?;
        device.definitions().into_iter().for_each(|function| _ = prune(function));
        device.run_passes("function(sroa<preserve-cfg>,dce)")?;
        device.definitions().into_iter().for_each(|function| _ = prune(function));

        pauses::place(device, &runtime, |function| self.exports.is_kernel(function));
        unsupported::replace(device, &runtime, self.relocatable);
        let shared = shared::lay_out(device, &runtime, self.relocatable)?;
        let copies = variables::copy_for_each_device(device, &runtime);
        self.exports.emit_image(device, &runtime, &shared, &copies);
        runtime.release();
        // The running thread's indices must be the same for every module that it calls into.
        if let Some(running) = device.variable("running").filter(|_| self.relocatable) {
            running.set_name("__scabbard_cpu_running");
            running.set_linkage(Linkage::LLVMWeakAnyLinkage);
        }
        device.verify()?;
        device.run_passes("default<O2>")
    }

    /// Returns the `scabbard_abi::cpu::Image`.
    pub fn link_into_host(self) -> Result<Value, String> {
        self.host.absorb(self.device)?;
        Ok(self.exports.adopt_image(self.host))
    }
}
