//! Makes a program tell the recorder what it does to memory, and which APIs it calls.
//!
//! An optimiser merges, moves and deletes accesses, so code that is instrumented afterwards blames
//! the wrong lines. Code that is instrumented before cannot be optimised. So the work has two
//! halves. [`mark`] puts a placeholder call, a *mark*, beside each access of the unoptimised code.
//! Once the optimiser has inlined and simplified, the marks are *lowered*: replaced with real calls
//! to a recorder, and with as few as loops allow.
//!
//! | Module | Its job |
//! | --- | --- |
//! | `accesses` | Finds what each instruction does to memory |
//! | `marks` | What a mark is, and which can be dropped because their memory is private |
//! | `calls` | Wraps the calls that `api/` describes, and watches those into unknown code |
//! | `checks` | Keeps the CPU device's kernels inside the objects that their pointers came from |
//! | `loops` | Predicts a loop's addresses, so that one call records all its rounds |
//! | `host` | Lowers marks for the host and the CPU device |
//! | `gpu` | Lowers marks for NVPTX, AMDGPU and SPIR-V |
//! | `plan` | Translates a kernel's addresses and guards into expressions that the host can evaluate |
//! | `wide` | Makes a CPU kernel run many threads at once, in the lanes of the host's vectors |
//! | `cpu_image` | Takes a CPU build's device code through all of this, and makes host code of it |
//! | `hidden_variables` | Registers the `static` device variables that clang leaves out |
//! | `positions` | Source positions, and which of them are in the user's own code |
//! | `summary` | Describes the unchanged module for the static checks |
#![forbid(unsafe_code)]

mod accesses;
mod calls;
mod checks;
mod cpu_image;
mod gpu;
mod hidden_variables;
mod host;
mod loops;
mod marks;
mod plan;
mod positions;
mod side;
mod stage;
mod summary;
mod wide;

use std::path::{Path, PathBuf};

use scabbard_ir::{Module, Value};

use crate::side::CodeSide;

/// Where to write the module's summary, if that is all that this compilation is for.
pub fn summary_file() -> Option<PathBuf> {
    std::env::var_os(scabbard_summary::FILE_VARIABLE).map(PathBuf::from)
}

pub fn write_summary(module: Module, path: &Path) -> Result<(), String> {
    if !is_for_a_gpu(module) {
        calls::hide_kernel_stubs(&stage::fresh_functions(module));
    }
    let written = std::fs::write(path, summary::of(module));
    stage::set_all_lowered(module);
    written.map_err(|error| format!("cannot write {}: {error}", path.display()))
}

pub fn is_for_a_gpu(module: Module) -> bool {
    CodeSide::of(module) != CodeSide::Host
}

pub fn has_unmarked_code(module: Module) -> bool {
    !stage::fresh_functions(module).is_empty()
}

/// Marks the functions that have not been marked before. `already_optimised` is passed on to the
/// report, which then warns that lines may be wrong.
pub fn mark(module: Module, already_optimised: bool) -> Result<(), String> {
    let functions = stage::fresh_functions(module);
    let outcome = match CodeSide::of(module) {
        CodeSide::Host => mark_host_code(module, &functions, already_optimised),
        side => mark_gpu_code(module, &functions, side).map_err(cannot_instrument),
    };
    // Marking has added functions of its own.
    for function in stage::fresh_functions(module) {
        stage::set_marked(function);
    }
    outcome
}

fn mark_host_code(
    module: Module,
    functions: &[Value],
    already_optimised: bool,
) -> Result<(), String> {
    cpu_image::register_at_once(module);
    calls::hide_kernel_stubs(functions);
    let mut summaries = Vec::new();
    if functions.len() == module.definitions().len() {
        summaries.push(summary::of(module));
        if let Some(device) = cpu_image::plain_device_code(module) {
            summaries.push(summary::of(device));
            hidden_variables::register(module, device, cpu_image::is_relocatable());
            device.erase();
        }
    }
    if !already_optimised {
        calls::statuses::announce_ignored(module);
    }
    accesses::mark_all(functions, CodeSide::Host);
    let kernels = host::kernels::find(module, !cpu_image::is_plain(module));
    calls::notices::announce(module);
    let vendors = calls::wrap_described(module);
    calls::foreign::announce_definitions(module);
    host::registration::register(module, &vendors, &kernels, &summaries, already_optimised)
}

fn mark_gpu_code(module: Module, functions: &[Value], side: CodeSide) -> Result<(), String> {
    accesses::mark_all(functions, side);
    // OpenMP's optimiser needs its calls to be left as they are.
    if !gpu::is_for_offload(module) {
        accesses::uses::refine_for_a_gpu(module, functions, side)?;
    }
    for &function in functions {
        gpu::ask_for_inlining(function);
    }
    Ok(())
}

/// Drops the marks that optimisation has shown to be needless. Returns whether there were any.
pub fn prune_marks(function: Value) -> bool {
    marks::prune(function, CodeSide::of(function.module()))
}

/// Takes marks out of host code's hot paths. It must run before loops are vectorised or unrolled.
pub fn speed_up_host_code(module: Module) {
    host::parallel_regions::announce_those_that_only_compute(module);
    host::idle::add_copies(module);
    loops::hoist_for_the_host(module);
}

pub fn lower_for_a_gpu(module: Module) -> Result<(), String> {
    gpu::lower(module, CodeSide::of(module)).map_err(cannot_instrument)
}

/// In a build for the CPU device, this also prepares the device code that the module carries.
pub fn lower_for_the_host(module: Module) -> Result<(), String> {
    calls::foreign::watch_calls(module);
    host::lower::lower(module, CodeSide::Host);
    let embedded = cpu_image::embed(module);
    // Including the functions that the optimiser made.
    stage::set_all_lowered(module);
    embedded.map_err(|error| format!("cannot prepare this device code for the CPU device: {error}"))
}

fn cannot_instrument(error: String) -> String {
    format!("cannot instrument this device code: {error}")
}
