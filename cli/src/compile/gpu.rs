//! What a build for a real GPU adds.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use scabbard_api::Vendor;

use super::link::{always_linked, search_at_run_time};
use super::source::joined;
use super::{Build, Toolkit};

const CODE_OBJECT_FLAG: &str = "-mcode-object-version=";

pub(crate) fn is_present(vendor: Vendor) -> bool {
    let driver = match vendor {
        Vendor::Cuda => "/dev/nvidiactl",
        Vendor::Hip => "/dev/kfd",
    };
    Path::new(driver).exists()
}

impl Build<'_> {
    fn has_gpu_flag(&self, flag: &str) -> bool {
        self.invocation
            .for_real_gpus
            .iter()
            .any(|given| given == flag)
    }

    fn lto_flags(&self) -> impl Iterator<Item = &String> {
        let flags = self.invocation.for_real_gpus.iter();
        flags.filter(|flag| flag.starts_with("-foffload-lto"))
    }

    pub(super) fn add_code_for_gpus(&self, command: &mut Command, vendor: Vendor) -> Result<()> {
        command.args(self.lto_flags());
        // As with nvcc, kernels are optimised even if the host is not. The findings are the same.
        let level = self
            .invocation
            .flags()
            .filter(|flag| flag.to_string_lossy().starts_with("-O"))
            .last();
        if level.is_none_or(|level| level == "-O0") {
            command.args(["-Xarch_device", "-O2"]);
        }
        // nvcc lets a function end without its `return`, where clang would drop the code that leads
        // there.
        command.args(["-Xarch_device", "-fno-strict-return"]);
        if self.invocation.relocatable {
            command.args(["-fgpu-rdc", "--offload-new-driver"]);
        }
        match vendor {
            Vendor::Cuda => {
                command.arg("--cuda-include-ptx=all");
                if self.invocation.relocatable {
                    // So that a block of 1,024 threads fits, whichever files its functions come
                    // from.
                    command.args(["-Xcuda-ptxas", "-maxrregcount=64"]);
                }
            }
            Vendor::Hip => {
                let libraries = self.toolkit(vendor)?.folder_with("ocml.bc")?;
                command.arg(joined("--rocm-device-lib-path=", &libraries));
                let is_chosen = |flag: &OsStr| flag.to_string_lossy().starts_with(CODE_OBJECT_FLAG);
                if !self.invocation.flags().any(is_chosen) {
                    let version = code_object_version(&self.toolkit(vendor)?);
                    command.args(version.map(|version| format!("{CODE_OBJECT_FLAG}{version}")));
                }
            }
        }
        Ok(())
    }

    /// Any object may hold relocatable device code, so the link always looks for it.
    pub(super) fn prepare_gpu_link(&self, command: &mut Command) {
        command.arg("--offload-link").args(self.lto_flags());
        if let Ok(cuda) = self.toolkit(Vendor::Cuda) {
            command.arg(joined("--cuda-path=", &cuda.root));
            // Otherwise a link-time optimisation assumes PTX 4.2.
            command.args([
                "-Xoffload-linker-nvptx64-nvidia-cuda",
                "--plugin-opt=-mattr=+ptx87",
            ]);
            // The link runs the toolkit's ptxas.
            let mut folders = vec![cuda.root.join("bin")];
            folders.extend(crate::search_path());
            if let Ok(path) = std::env::join_paths(folders) {
                command.env("PATH", path);
            }
        }
    }

    /// Only a shared runtime lets the calls of plain code be seen, or several libraries have one.
    pub(super) fn vendor_libraries(
        &self,
        vendor: Vendor,
        must_be_shared: bool,
    ) -> Result<Vec<OsString>> {
        let toolkit = self.toolkit(vendor)?;
        let mut libraries = match vendor {
            Vendor::Hip => shared_library(&toolkit, &["libamdhip64.so"])?,
            Vendor::Cuda if must_be_shared || self.has_gpu_flag("-lcudart") => shared_library(
                &toolkit,
                &["libcudart.so", "libcudart.so.13", "libcudart.so.12"],
            )?,
            Vendor::Cuda => {
                let archive = "libcudart_static.a";
                vec![toolkit.folder_with(archive)?.join(archive).into()]
            }
        };
        libraries.extend(["-ldl", "-lrt", "-lpthread"].map(OsString::from));
        if self.has_gpu_flag("-lcuda") {
            libraries.push("-lcuda".into());
        }
        Ok(libraries)
    }
}

/// `None` if this ROCm loads clang's default, which may be version 6.
fn code_object_version(rocm: &Toolkit) -> Option<u32> {
    match rocm.version(Vendor::Hip) {
        Some(version) if version >= (6, 3) => None,
        _ => Some(5),
    }
}

/// The flags that link the first of `names` that the toolkit has.
fn shared_library(toolkit: &Toolkit, names: &[&str]) -> Result<Vec<OsString>> {
    let installed = names.iter().find(|name| toolkit.folder_with(name).is_ok());
    // If there is none, the error names the first.
    let name = installed.unwrap_or(&names[0]);
    let folder = toolkit.folder_with(name)?;
    let mut flags = always_linked(&folder.join(name)).to_vec();
    flags.extend(search_at_run_time(&folder));
    Ok(flags)
}
