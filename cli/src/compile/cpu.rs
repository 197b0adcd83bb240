//! For the CPU device, a CUDA or HIP source is compiled twice: to device IR, and then for the host
//! with that IR as its "fat binary", where the plugin finds it.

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
    pub(super) fn add_code_for_the_cpu_device(
        &self,
        host: &mut Command,
        source: &SourceFile,
    ) -> Result<()> {
        let bitcode = self.scratch.join("device.bc");
        let mut device = self.front_end(source)?;
        device.args(["--offload-device-only", "-O2", "-gline-tables-only"]);
        device.args(["-fno-lto", "-w"]);
        // The CPU device has its own math and printf.
        let is_hip = source.vendor() == Some(Vendor::Hip);
        if is_hip {
            device.arg("-nogpulib");
        }
        device.args(AS_ON_A_GPU);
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
        remedies::run(&mut device, &source.failure())?;

        host.arg("--offload-host-only");
        host.args(["-Xclang", "-fcuda-include-gpubinary", "-Xclang"])
            .arg(bitcode);
        if is_hip {
            host.arg("-nogpulib");
        }
        if self.invocation.relocatable {
            host.env(RELOCATABLE_VARIABLE, "1");
        }
        Ok(())
    }
}
