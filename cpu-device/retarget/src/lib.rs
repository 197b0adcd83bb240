//! Turns a translation unit's NVPTX or AMDGPU IR into host code for the CPU device.
//!
//! The module is given the host's target, and what only a GPU has is replaced: intrinsics and
//! inline PTX with C functions, and shared variables with offsets into a block's memory. Everything
//! is then inlined into the kernels, and each kernel is wrapped in loops over its threads. What has
//! no replacement becomes an error that names it, which is raised only if a thread gets there.
//!
//! Address spaces stay as they are: to the host's back end they are all plain pointers.
#![forbid(unsafe_code)]

mod amd;
mod arithmetic;
mod assembly;
mod atomics;
mod builtins;
mod clusters;
mod entries;
mod gangs;
mod grids;
mod image;
mod lockstep;
mod pauses;
mod promises;
mod shared;
mod small_calls;
mod steps;
mod subnormals;
mod target;
mod unsupported;
mod variables;

use std::collections::HashMap;

use scabbard_ir::{Linkage, Module, Value};

pub use crate::entries::{ENTRY_PREFIX, RUNNING, leaves_kernel};
pub use crate::gangs::{GIVEN_BY, OneGang, OneThread, Widen, is_wide};
pub use crate::grids::is_a_grid_hook;
use crate::image::Exports;
pub use crate::shared::SHARED_SPACE;
pub use crate::steps::PAUSE;
pub use crate::target::DEVICE_PREFIX;

/// All is inlined already, so a short pipeline gets nearly all that `-O2` would, in far less time.
const SIMPLIFICATION: &str = "globaldce,inferattrs,function(sroa,early-cse<memssa>,simplifycfg,instcombine<no-verify-fixpoint>,\
    loop-mssa(loop-rotate,licm,simple-loop-unswitch),simplifycfg,loop(indvars,loop-deletion,loop-unroll-full),sroa,gvn,\
    instcombine<no-verify-fixpoint>,loop-mssa(licm),dse,adce,simplifycfg)";
const STEP_LOOPS: &str = "always-inline,always-inline,globaldce,function(sroa,early-cse<memssa>,simplifycfg,\
    instcombine<no-verify-fixpoint>,loop-mssa(licm))";
const VECTORISATION: &str = "function(adce,early-cse,simplifycfg,loop-mssa(licm,simple-loop-unswitch<nontrivial>),simplifycfg,\
    loop-vectorize,instcombine<no-verify-fixpoint>,simplifycfg),globaldce";

/// The functions through which added code learns about the running thread.
#[derive(Clone, Copy)]
pub struct ThreadQueries {
    /// These two take an axis.
    pub thread_index: Value,
    pub block_index: Value,
    /// These give the fields of `scabbard_abi::cpu::Block` that have their names.
    pub dynamic_shared_bytes: Value,
    pub shadow_distance: Value,
    pub written_mark: Value,
    /// These three are as in `builtins/`.
    pub pause: Value,
    pub watch: Value,
    pub watch_fence: Value,
}

/// What goes into a kernel's `scabbard_abi::watch::Twin`.
pub struct WatchedKernel {
    /// It may be the kernel itself.
    pub twin: Value,
    pub blueprint: Value,
    pub access_count: u32,
    pub has_handoffs: bool,
    /// A `scabbard_abi::cpu::WidePlan` for its wide version, or null.
    pub plan: Value,
    pub has_async_work: bool,
    /// A list of `scabbard_abi::watch::BlockBarrier`, and its length.
    pub barriers: Value,
    pub barrier_count: u32,
    pub calls_other_code: bool,
}

impl WatchedKernel {
    /// Whether the kernel has one version, and that calls the detector.
    pub fn is_its_own_twin(&self, kernel: Value) -> bool {
        self.twin == kernel && self.access_count > 0
    }
}

pub type WatchedKernels = HashMap<Value, WatchedKernel>;

pub struct Retargeting {
    device: Module,
    host: Module,
    exports: Exports,
    relocatable: bool,
    is_amd: bool,
}

impl Retargeting {
    /// Gives `device` the host's layout and math. What it does to memory is still as written, ready
    /// to be marked. If `relocatable`, its device functions and variables link with those of other
    /// such modules.
    pub fn begin(device: Module, host: Module, relocatable: bool) -> Result<Self, String> {
        grids::drop_stubs(device);
        grids::unite_static_variables(device);
        let exports = Exports::of(device, relocatable);
        let is_amd = device.triple().starts_with("amdgcn");
        clusters::note_sizes(device);
        target::adopt(device, host, relocatable);
        exports.keep_alive();
        grids::prepare_launches(device);
        arithmetic::define_results(device, is_amd);
        subnormals::flush_where_asked(device);
        if is_amd {
            amd::expose_accesses(device)?;
        }
        assembly::translate(device)?;
        assembly::widen_shared_addresses(device);
        for library in builtins::MARKED {
            builtins::substitute(device, library)?;
        }
        Ok(Self {
            device,
            host,
            exports,
            relocatable,
            is_amd,
        })
    }

    /// `prune` is called on each function once inlining has shown what its pointers are. Then
    /// `refine` is, while each access is still where the source has it. `check` is called once,
    /// with the kernels, while variables still have their names and sizes. `widen` is called for each
    /// kernel that may have a wide version.
    pub fn optimise(
        &self,
        prune: impl Fn(Value) -> bool,
        refine: impl Fn(Value),
        check: impl FnOnce(ThreadQueries, &[Value]) -> Result<WatchedKernels, String>,
        widen: Widen,
    ) -> Result<(), String> {
        let device = self.device;
        assembly::keep_reloading(device);
        atomics::lower_intrinsics(device);
        amd::lower_intrinsics(device);
        let runtime = builtins::substitute_threads(device)?;
        for function in device.definitions() {
            target::make_ordinary(function);
            promises::drop_from_parameters(function);
            // Code that the plugin has already lowered for a GPU has had all the inlining that it
            // needs.
            let is_settled = function.text_attribute("scabbard").is_some();
            let stays_a_call = [runtime.pause, runtime.given_by].contains(&function);
            if !stays_a_call && !is_settled && !self.exports.is_kernel(function) {
                entries::inline_always(function);
            }
        }
        small_calls::inline(device, &prune);
        device.run_passes("always-inline,globaldce,function(sroa<preserve-cfg>)")?;
        // Each round frees variables of their marks, and so shows where the pointers held in them
        // point.
        loop {
            let mut has_changed = false;
            for function in device.definitions() {
                has_changed |= prune(function);
            }
            if !has_changed {
                break;
            }
            device.run_passes("function(sroa<preserve-cfg>,dce)")?;
        }
        for function in device
            .definitions()
            .into_iter()
            .filter(|function| !runtime.runs_threads(*function))
        {
            promises::drop_from_instructions(function, self.is_amd);
        }
        amd::fill_in_descriptors(device, &runtime);
        device.run_passes("function(instsimplify,dce)")?;
        for function in device.definitions() {
            refine(function);
        }

        pauses::place(device, &runtime, self.is_amd, |function| {
            self.exports.is_kernel(function)
        });
        unsupported::replace(device, &runtime, self.relocatable);
        shared::tag_updates(device);
        let queries = ThreadQueries {
            thread_index: runtime.thread_index,
            block_index: runtime.block_index,
            dynamic_shared_bytes: runtime.dynamic_shared_bytes,
            shadow_distance: runtime.shadow_distance,
            written_mark: runtime.written_mark,
            pause: runtime.pause,
            watch: runtime.watch,
            watch_fence: runtime.watch_fence,
        };
        let watched = check(queries, &self.exports.kernels())?;
        let shared = shared::lay_out(device, &runtime, self.relocatable)?;
        let copies = variables::copy_for_each_device(device, &runtime);
        let steppers = self
            .exports
            .emit_image(device, &runtime, &shared, &copies, &watched, widen);
        entries::inline_always(runtime.given_by);
        device.verify()?;
        // The first round turns the calls through a pointer to the kernel into direct ones.
        device.run_passes("always-inline,always-inline")?;
        entries::keep_state_in_registers(device, &runtime);
        runtime.release(!steppers.is_empty());
        // The running thread's indices must be the same for every module that it calls into.
        if self.relocatable
            && let Some(running) = device.variable(entries::RUNNING)
        {
            running.set_name("__scabbard_cpu_running");
            running.set_linkage(Linkage::LLVMWeakAnyLinkage);
        }
        device.run_passes(SIMPLIFICATION)?;
        if steppers.is_empty() {
            return Ok(());
        }
        for stepper in steppers {
            stepper.cut(&runtime);
        }
        for function in runtime.for_steps() {
            function.internalise();
        }
        device.verify()?;
        device.run_passes(STEP_LOOPS)
    }

    /// To be called once loops have lost what marks they can.
    pub fn vectorise(&self) -> Result<(), String> {
        self.device.run_passes(VECTORISATION)?;
        shared::make_updates_plain(self.device);
        Ok(())
    }

    /// Returns the `scabbard_abi::cpu::Image`.
    pub fn link_into_host(self) -> Result<Value, String> {
        self.host.absorb(self.device)?;
        Ok(self.exports.adopt_image(self.host))
    }
}
