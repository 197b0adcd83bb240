//! For the CPU device, a CUDA or HIP source is compiled twice: to device IR, and then for the host
//! with that IR as its "fat binary", where the plugin finds it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;

use anyhow::{Result, ensure};
use scabbard_abi::RELOCATABLE_VARIABLE;
use scabbard_api::Vendor;

use super::invocation::SourceFile;
use super::{Build, remedies};

/// Set to `gpu`, the CPU device runs the recorder that real GPUs do, to test it.
const RECORDER_VARIABLE: &str = "SCABBARD_RECORDER";

/// Where C++ leaves a result undefined but a GPU gives one, clang would throw away the code before
/// the plugin saw it.
const AS_ON_A_GPU: [&str; 5] = [
    "-fno-strict-float-cast-overflow",
    "-fno-strict-return",
    "-fno-finite-loops",
    // A variable that was never set holds some value. Larger ones stay in memory, where they do so
    // anyway.
    "-ftrivial-auto-var-init=zero",
    "-ftrivial-auto-var-init-max-size=256",
];

impl Build<'_> {
    /// A clang command that reads the source for the device, but does not yet say what to make.
    pub(super) fn device_front_end(&self, source: &SourceFile) -> Result<Command> {
        let mut device = self.front_end(source)?;
        device.args(["--offload-device-only", "-O2", "-gline-tables-only"]);
        device.args(["-fno-lto", "-w"]);
        // The CPU device has its own math and printf.
        if source.vendor() == Some(Vendor::Hip) {
            device.arg("-nogpulib");
        }
        device.args(AS_ON_A_GPU);
        Ok(device)
    }

    pub(super) fn add_code_for_the_cpu_device(
        &self,
        host: &mut Command,
        source: &SourceFile,
    ) -> Result<()> {
        let bitcode = self.scratch.join("device.bc");
        let mut device = self.device_front_end(source)?;
        if std::env::var_os(RECORDER_VARIABLE).is_some_and(|name| name == "gpu") {
            ensure!(
                !self.invocation.relocatable,
                "{RECORDER_VARIABLE}=gpu does not work with relocatable device code"
            );
            self.instrument(&mut device)?;
        } else {
            // Unoptimised, but free of what -O0 forbids: the plugin optimises it, once its sites
            // are fixed.
            device.args(["-Xclang", "-disable-llvm-passes"]);
        }
        device.args(["-emit-llvm", "-c", "-o"]).arg(&bitcode);
        let mut outcome = remedies::run(&mut device, &source.failure());
        if self.invocation.relocatable && outcome.as_ref().is_err_and(has_a_launch_in_a_kernel) {
            let flags = flags_for_launches_in_kernels(source)?;
            host.args(&flags);
            outcome = remedies::run(device.args(&flags), &source.failure());
        }
        outcome?;

        host.arg("--offload-host-only");
        host.args(["-Xclang", "-fcuda-include-gpubinary", "-Xclang"])
            .arg(bitcode);
        if source.vendor() == Some(Vendor::Hip) {
            host.arg("-nogpulib");
        }
        if self.invocation.relocatable {
            host.env(RELOCATABLE_VARIABLE, "1");
        }
        Ok(())
    }
}

fn has_a_launch_in_a_kernel(error: &anyhow::Error) -> bool {
    let rejection = error.downcast_ref::<remedies::Rejection>();
    rejection.is_some_and(|it| {
        String::from_utf8_lossy(&it.messages).contains("requires relocatable device code")
    })
}

/// The plugin links device code by itself, so clang is told that it is relocatable only where it
/// insists. Both sides then put one id in the names of what is private to the source.
fn flags_for_launches_in_kernels(source: &SourceFile) -> Result<[String; 3]> {
    let mut hasher = DefaultHasher::new();
    std::path::absolute(&source.path)?.hash(&mut hasher);
    Ok([
        "-fgpu-rdc".into(),
        "--no-offload-new-driver".into(),
        format!("-cuid={:x}", hasher.finish()),
    ])
}
