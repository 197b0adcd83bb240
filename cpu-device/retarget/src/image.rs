//! The table through which the CPU device finds a translation unit's kernels and variables.

use scabbard_abi::cpu::{Image, Kernel, MAX_DEVICES, Variable};
use scabbard_abi::watch::Twin;
use scabbard_ir::{Linkage, Module, Value, constant_struct};

use crate::builtins::ThreadBuiltins;
use crate::entries::PreparedKernel;
use crate::gangs::{WideVersions, Widen};
use crate::shared::SharedLayout;
use crate::steps::{self, Stepper};
use crate::variables::{GLOBAL_AND_CONSTANT_SPACES, MANAGED_SECTION, VariableCopies};
use crate::{WatchedKernels, entries, pauses};

const IMAGE: &str = "scabbard.image";
const MAX_THREADS: u32 = 1024;

/// What the host can name, under the names by which it does.
pub(crate) struct Exports {
    kernels: Vec<(String, Value)>,
    variables: Vec<(String, Value)>,
    /// Those of the variables that other modules can name.
    public: Vec<String>,
    warp_size: u32,
    architecture: String,
}

/// Clang gives a `static` variable external linkage, so that the host can find it. Only its mangled
/// name still tells: that has an `L` after any namespaces, or has one that is unnamed.
fn is_private_to_its_file(name: &str) -> bool {
    let Some(mut rest) = name.strip_prefix("_ZN").or(name.strip_prefix("_Z")) else {
        return false;
    };
    loop {
        let after_length = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let Ok(length) = rest[..rest.len() - after_length.len()].parse::<usize>() else {
            return rest.starts_with('L');
        };
        if after_length.starts_with("_GLOBAL__N") {
            return true;
        }
        rest = after_length.get(length..).unwrap_or_default();
    }
}

impl Exports {
    pub(crate) fn of(device: Module, relocatable: bool) -> Self {
        let named = |global: Value| (global.name(), global);
        let kernels: Vec<_> = device
            .definitions()
            .into_iter()
            .filter(|it| it.is_kernel())
            .map(named)
            .collect();
        let in_device_memory = |it: &Value| {
            it.ty()
                .address_space()
                .is_some_and(|it| GLOBAL_AND_CONSTANT_SPACES.contains(&it))
        };
        let variables = device
            .variables()
            .into_iter()
            .filter(in_device_memory)
            .filter(|it| it.is_externally_initialized());
        let has_64_lanes = |kernel: Value| {
            kernel
                .text_attribute("target-features")
                .is_some_and(|features| features.contains("+wavefrontsize64"))
        };
        let warp_size = if kernels.iter().any(|(_, kernel)| has_64_lanes(*kernel)) {
            64
        } else {
            32
        };
        let variables: Vec<_> = variables
            .filter(|it| !it.is_declaration())
            .map(named)
            .collect();
        let public = variables
            .iter()
            .filter(|(_, it)| relocatable && it.linkage() == Linkage::LLVMExternalLinkage)
            .filter(|(name, _)| !is_private_to_its_file(name));
        let architecture = kernels
            .first()
            .and_then(|(_, it)| it.text_attribute("target-cpu"))
            .unwrap_or_default();
        Self {
            public: public.map(|(name, _)| name.clone()).collect(),
            variables,
            kernels,
            warp_size,
            architecture,
        }
    }

    fn globals(&self) -> impl Iterator<Item = Value> {
        self.kernels
            .iter()
            .chain(&self.variables)
            .map(|(_, global)| *global)
    }

    /// Nothing refers to these until the image does.
    pub(crate) fn keep_alive(&self) {
        for global in self.globals() {
            global.set_linkage(Linkage::LLVMExternalLinkage);
        }
        for (_, variable) in &self.variables {
            variable.set_read_only(false);
            // A GPU's loader aligns variables generously, and code casts arrays of bytes.
            variable.set_alignment(variable.alignment().max(16));
        }
    }

    pub(crate) fn kernels(&self) -> Vec<Value> {
        self.kernels.iter().map(|(_, kernel)| *kernel).collect()
    }

    pub(crate) fn is_kernel(&self, function: Value) -> bool {
        self.kernels.iter().any(|(_, kernel)| *kernel == function)
    }

    /// Returns the kernels that are still to be cut into steps.
    pub(crate) fn emit_image(
        &self,
        device: Module,
        runtime: &ThreadBuiltins,
        shared: &SharedLayout,
        copies: &VariableCopies,
        watched: &WatchedKernels,
        widen: Widen,
    ) -> Vec<Stepper> {
        let wide_versions = WideVersions {
            widen,
            warp_size: self.warp_size,
            runtime,
        };
        let mut kernels = Vec::new();
        let mut steppers = Vec::new();
        for (name, kernel) in &self.kernels {
            kernels.push(kernel_record(
                name,
                *kernel,
                &wide_versions,
                shared,
                watched,
                &mut steppers,
            ));
        }
        let mut variables = Vec::new();
        for (name, variable) in &self.variables {
            let on_each_device = copies.get(variable).copied().unwrap_or([*variable; _]);
            let addresses = on_each_device.map(|it| it.constant_pointer_cast(device.pointer()));
            variables.push(constant_struct!(
                device,
                Variable {
                    name: device.add_text(name),
                    addresses: device.pointer().constant_array(&addresses),
                    size: device.u64(device.allocated_size(variable.value_type())),
                }
            ));
        }
        let image = constant_struct!(
            device,
            Image {
                magic: device.u64(Image::MAGIC),
                kernels: table(device, &kernels),
                variables: table(device, &variables),
                shared_start: shared.start.unwrap_or(device.null()),
                architecture: device.add_text(&self.architecture),
                kernel_count: device.u32(kernels.len() as u32),
                variable_count: device.u32(variables.len() as u32),
                warp_size: device.u32(self.warp_size),
                static_shared_bytes: device.u32(shared.bytes),
            }
        );
        device
            .add_constant(IMAGE, image)
            .set_linkage(Linkage::LLVMExternalLinkage);
        for (_, kernel) in &self.kernels {
            kernel.internalise();
        }
        steppers
    }

    /// To be called once the device module is part of `host`.
    pub(crate) fn adopt_image(&self, host: Module) -> Value {
        for (name, _) in &self.variables {
            let variable = host.variable(&format!("{}{name}", crate::target::DEVICE_PREFIX));
            let variable = variable.expect("exported variables are kept");
            if self.public.contains(name) {
                // The host's stand-in for the variable must be visible to other modules too.
                if let Some(shadow) = host.variable(name) {
                    shadow.set_linkage(Linkage::LLVMExternalLinkage);
                }
            } else {
                variable.internalise();
                for number in 1..MAX_DEVICES {
                    if let Some(copy) = host.variable(&format!("{}.on{number}", variable.name())) {
                        copy.internalise();
                    }
                }
            }
            // One address for both sides is what makes a variable managed.
            if let Some(shadow) = host
                .variable(name)
                .filter(|it| it.section().as_deref() == Some(MANAGED_SECTION))
            {
                shadow.replace_with(variable.constant_pointer_cast(shadow.ty()));
                shadow.erase_variable();
            }
        }
        let image = host.variable(IMAGE).expect("the image is kept");
        image.internalise();
        image
    }
}

fn table(device: Module, records: &[Value]) -> Value {
    match records.first() {
        Some(first) => device.add_constant("scabbard.table", first.ty().constant_array(records)),
        None => device.null(),
    }
}

/// A kernel or its twin, ready to be called.
struct Version {
    entry: Value,
    frames: Value,
    parameters: Vec<Value>,
}

fn write_version(
    name: &str,
    kernel: Value,
    runs_whole_grid: bool,
    runtime: &ThreadBuiltins,
    steppers: &mut Vec<Stepper>,
) -> Version {
    let PreparedKernel {
        thread,
        entry,
        layout,
    } = entries::prepare(name, kernel);
    let mut frames = kernel.module().null();
    if runs_whole_grid {
        entries::write(entry, runtime.run_grid, thread);
    } else if steps::is_possible(kernel) {
        let stepper = Stepper::new(thread, entry, runtime);
        frames = stepper.frames;
        steppers.push(stepper);
    } else {
        entries::write(entry, runtime.run_threads, thread);
    }
    Version {
        entry,
        frames,
        parameters: layout,
    }
}

fn kernel_record(
    name: &str,
    kernel: Value,
    wide_versions: &WideVersions,
    shared: &SharedLayout,
    watched: &WatchedKernels,
    steppers: &mut Vec<Stepper>,
) -> Value {
    let runtime = wide_versions.runtime;
    let device = kernel.module();
    let watched = watched.get(&kernel);
    // The detector hears of blocks from the scheduler.
    let is_its_own_twin = watched.is_some_and(|it| it.is_its_own_twin(kernel));
    let hands_off = entries::may_hand_off(kernel);
    let runs_whole_grid = !pauses::may_wait(kernel, runtime)
        && !crate::shared::is_used_by(kernel, runtime)
        && !is_its_own_twin
        && !hands_off;
    let has_independent_blocks = !hands_off && entries::has_independent_blocks(kernel);
    let plain = write_version(name, kernel, runs_whole_grid, runtime, steppers);

    let mut twin = device.null();
    if let Some(watched) = watched {
        let version = if watched.twin == kernel {
            &plain
        } else {
            &write_version(
                &format!("{name}.twin"),
                watched.twin,
                false,
                runtime,
                steppers,
            )
        };
        let record = constant_struct!(
            device,
            Twin {
                entry: version.entry,
                frames: version.frames,
                blueprint: watched.blueprint,
                access_count: device.u32(watched.access_count),
                has_handoffs: device.u32(watched.has_handoffs.into()),
                has_async_work: device.u32(watched.has_async_work.into()),
                barriers: watched.barriers,
                barrier_count: device.u32(watched.barrier_count),
                calls_other_code: device.u32(watched.calls_other_code.into()),
            }
        );
        twin = device.add_constant("scabbard.twin", record);
    }
    let mut wide = device.null();
    if let Some(watched) = watched
        && !is_its_own_twin
        && !hands_off
        && let Some((record, stepper)) = wide_versions.write(name, kernel, watched.plan)
    {
        wide = record;
        steppers.push(stepper);
    }
    let shared_bytes = shared.used.get(&kernel).copied().unwrap_or(0);
    constant_struct!(
        device,
        Kernel {
            name: device.add_text(name),
            entry: plain.entry,
            parameters: table(device, &plain.parameters),
            frames: plain.frames,
            twin: twin,
            wide: wide,
            parameter_count: device.u32(plain.parameters.len() as u32),
            static_shared_bytes: device.u32(shared_bytes as u32),
            most_threads: device.u32(most_threads(kernel)),
            runs_whole_grid: device.u32(runs_whole_grid.into()),
            hands_off: device.u32(hands_off.into()),
            has_independent_blocks: device.u32(has_independent_blocks.into()),
            cluster_size: crate::clusters::size_of_kernel(kernel),
        }
    )
}

/// From its `__launch_bounds__`.
fn most_threads(kernel: Value) -> u32 {
    let numbers = |text: String| text.split(',').flat_map(str::parse).collect::<Vec<u32>>();
    let bound = if let Some(sizes) = kernel.text_attribute("nvvm.maxntid") {
        Some(numbers(sizes).iter().product())
    } else if let Some(least_and_most) = kernel.text_attribute("amdgpu-flat-work-group-size") {
        numbers(least_and_most).pop()
    } else {
        None
    };
    bound.unwrap_or(MAX_THREADS).min(MAX_THREADS)
}
