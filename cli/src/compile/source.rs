//! Compiles one source with clang and the plugin.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};
use scabbard_abi::{LIBRARY_PATHS_VARIABLE, LIBRARY_SOURCES_VARIABLE};
use scabbard_api::Vendor;

use super::invocation::{Goal, SourceFile};
use super::{Build, Toolkit, cuda_12, dialect, fortran, gpu, remedies};
use crate::arguments::KernelDevice;
use crate::{aliases, cache};

/// Clang embeds a file's device code only if it has something to register, which one with just
/// functions has not.
const ANCHOR: &str = "__attribute__((device, weak)) char scabbard_device_anchor;\n";

pub(super) fn joined(flag: &str, path: &Path) -> OsString {
    [flag.as_ref(), path.as_os_str()].into_iter().collect()
}

impl Build<'_> {
    pub(super) fn toolkit(&self, vendor: Vendor) -> Result<Toolkit> {
        Toolkit::for_command(vendor, self.invocation)
    }

    fn toolkits(&self) -> impl Iterator<Item = Toolkit> {
        [Vendor::Cuda, Vendor::Hip]
            .into_iter()
            .filter_map(|vendor| self.toolkit(vendor).ok())
    }

    pub(super) fn compile(&self, source: &SourceFile, output: Option<&Path>) -> Result<()> {
        remedies::run(&mut self.clang_command(source, output)?, &source.failure())
    }

    pub(super) fn clang_command(
        &self,
        source: &SourceFile,
        output: Option<&Path>,
    ) -> Result<Command> {
        let mut command = self.front_end(source)?;
        command.args(self.invocation.dependency_flags());
        match (self.invocation.goal, source.vendor(), self.device) {
            (_, None, _) => {
                command.args(self.offload_flags());
            }
            (Goal::Read(_), Some(_), _) => {
                command.args(["--offload-host-only", "-nogpulib"]);
            }
            (_, Some(vendor), KernelDevice::Gpu) => self.add_code_for_gpus(&mut command, vendor)?,
            (_, Some(_), KernelDevice::Cpu) => {
                self.add_code_for_the_cpu_device(&mut command, source)?
            }
        }
        match self.invocation.goal {
            Goal::Read(flag) => {
                command.arg(flag);
            }
            Goal::Generate(flag) => self.instrument(command.arg(flag))?,
            Goal::Link | Goal::DeviceLink => self.instrument(command.arg("-c"))?,
        }
        if let Some(output) = output {
            command.arg("-o").arg(output);
        }
        Ok(command)
    }

    /// Makes a clang command load the plugin.
    pub(super) fn instrument(&self, command: &mut Command) -> Result<()> {
        if !self.invocation.asks_for_debug_information() {
            command.arg("-gline-tables-only");
        }
        command
            .arg(joined("-fpass-plugin=", &self.compiler.plugin))
            .env(LIBRARY_PATHS_VARIABLE, self.library_paths()?)
            .env(LIBRARY_SOURCES_VARIABLE, self.library_sources()?);
        Ok(())
    }

    pub(super) fn library_sources(&self) -> Result<OsString> {
        path_list(&self.options.libraries.library_path)
    }

    /// The plugin knows the system's usual folders itself.
    pub(super) fn library_paths(&self) -> Result<OsString> {
        let mut paths: Vec<PathBuf> = Vec::new();
        if let Some(list) = std::env::var_os(LIBRARY_PATHS_VARIABLE) {
            paths.extend(std::env::split_paths(&list));
        }
        for folder in self.invocation.values("-isystem") {
            paths.push(folder.to_owned());
        }
        paths.extend(self.toolkits().map(|toolkit| toolkit.include()));
        paths.extend(cache::lasting_folder().ok());
        paths.extend(self.compiler.system_headers()?);
        path_list(&paths)
    }

    /// A clang command that reads the source, but does not yet say what to make of it.
    pub(super) fn front_end(&self, source: &SourceFile) -> Result<Command> {
        let mut command = self.compiler.command();
        // The user's own flags come later, so their headers can rely on nvcc's.
        if source.vendor() == Some(Vendor::Cuda) {
            dialect::add_flags(&mut command)?;
        }
        self.add_mpi_extensions(&mut command)?;
        let is_c = source.language.as_deref() == Some("c");
        for flag in self.invocation.flags() {
            // One command may compile several languages.
            let text = flag.to_string_lossy();
            let is_for_another_language =
                (is_c && text.contains("-std=c++")) || fortran::is_only_for_fortran(&text);
            if !is_for_another_language {
                command.arg(flag);
            }
        }
        match source.vendor() {
            Some(vendor) => {
                add_annotations(&mut command)?;
                self.add_gpu_flags(&mut command, vendor)?;
            }
            None => self.add_host_headers(&mut command)?,
        }
        self.mark_cuda_release(&mut command, source)?;
        source.add_to(&mut command);
        Ok(command)
    }

    /// Tells the link that the object needs another CUDA than the one that it would find.
    pub(super) fn mark_cuda_release(
        &self,
        command: &mut Command,
        source: &SourceFile,
    ) -> Result<()> {
        let is_twelve = |cuda: Toolkit| cuda.is_in_the_cache() && !cuda.is_cuda_13();
        if self.invocation.makes_objects()
            && (source.is_c_or_cpp() || source.vendor() == Some(Vendor::Cuda))
            && self.toolkit(Vendor::Cuda).is_ok_and(is_twelve)
        {
            command.arg("-include").arg(cuda_12::marker_header()?);
        }
        Ok(())
    }

    /// It must come before the user's own flags, which name the MPI's headers.
    pub(super) fn add_mpi_extensions(&self, command: &mut Command) -> Result<()> {
        if self.device == KernelDevice::Cpu {
            let text = include_bytes!("../../../cpu-device/runtime/api/mpi-ext.h");
            let header = cache::lasting_file("mpi-ext.h", text)?;
            command.arg(joined("-I", header.parent().expect("it is a file")));
        }
        Ok(())
    }

    pub(super) fn add_host_headers(&self, command: &mut Command) -> Result<()> {
        add_annotations(command)?;
        for toolkit in self.toolkits() {
            command.args(toolkit.host_header_flags());
        }
        command.arg("-D__HIP_PLATFORM_AMD__");
        Ok(())
    }

    pub(super) fn add_gpu_flags(&self, command: &mut Command, vendor: Vendor) -> Result<()> {
        let toolkit = self.toolkit(vendor)?;
        let architectures = self.architectures(vendor)?;
        for name in &architectures {
            command.arg(format!("--offload-arch={name}"));
        }
        match vendor {
            Vendor::Cuda => self.add_cuda_flags(command, &toolkit)?,
            Vendor::Hip => self.add_hip_flags(command, &toolkit, &architectures)?,
        }
        if self.device == KernelDevice::Cpu {
            command.arg("-DSCABBARD_CPU_DEVICE");
            if self.invocation.relocatable {
                let anchor = cache::lasting_file("anchor.h", ANCHOR.as_bytes())?;
                command.arg("-include").arg(anchor);
            }
        }
        Ok(())
    }

    fn add_cuda_flags(&self, command: &mut Command, toolkit: &Toolkit) -> Result<()> {
        let version = self.compiler.version();
        if version < cuda_12::CLANG_FOR_CUDA_13 && toolkit.is_cuda_13() {
            bail!("clang {version} cannot compile CUDA 13's headers: use clang 22, or CUDA 12");
        }
        command.arg(joined("--cuda-path=", &toolkit.root));
        command.arg("-Wno-unknown-cuda-version");
        command.arg(joined("-isystem", &toolkit.include().join("cccl")));
        command.args(toolkit.host_header_flags());

        // Clang's driver passes the flag on only for HIP, and `<<<...>>>` takes no notice of the
        // macro.
        let per_thread = "-fgpu-default-stream=per-thread";
        let mut flags = self.invocation.flags().filter_map(|flag| flag.to_str());
        if flags
            .any(|flag| flag == per_thread || flag.contains("CUDA_API_PER_THREAD_DEFAULT_STREAM"))
        {
            command.args(["-Xclang", per_thread]);
        }
        Ok(())
    }

    fn add_hip_flags(
        &self,
        command: &mut Command,
        toolkit: &Toolkit,
        architectures: &[String],
    ) -> Result<()> {
        let is_narrow = |name: &String| {
            name.starts_with("gfx1") && !self.invocation.has_flag("-mwavefrontsize64")
        };
        let lanes = if !architectures.iter().any(is_narrow) {
            64
        } else if architectures.iter().all(is_narrow) {
            32
        } else {
            bail!("one command cannot build for both 32-lane and 64-lane AMD GPUs");
        };
        // ROCm's headers before version 7 need these macros, which clang has dropped.
        command.arg(format!("-D__AMDGCN_WAVEFRONT_SIZE={lanes}"));
        command.arg(format!("-D__AMDGCN_WAVEFRONT_SIZE__={lanes}"));
        command.arg(joined("--rocm-path=", &toolkit.root));
        Ok(())
    }

    /// The CPU device runs the code of just one.
    fn architectures(&self, vendor: Vendor) -> Result<Vec<String>> {
        let named = self.invocation.architectures(vendor);
        let mut names: Vec<_> = named.into_iter().map(String::from).collect();
        if self.device == KernelDevice::Cpu {
            // Old makefiles name GPUs that no toolkit still knows, which need not stop a check on
            // the CPU.
            names.retain(|name| !is_obsolete(name));
        }
        if names.is_empty() {
            let default = match vendor {
                _ if self.device == KernelDevice::Gpu && gpu::is_present(vendor) => "native",
                Vendor::Cuda => "sm_80",
                Vendor::Hip => "gfx942",
            };
            names.push(default.into());
        }
        if names == ["native"] {
            names = self.compiler.native_architectures(vendor)?;
        }
        if self.device == KernelDevice::Cpu {
            names.truncate(1);
        }
        Ok(names)
    }
}

fn is_obsolete(architecture: &str) -> bool {
    let number = architecture.strip_prefix("sm_").unwrap_or_default();
    number.parse::<u32>().is_ok_and(|number| number < 50)
}

/// A list cannot hold a colon, so such a folder goes by a link. Whoever reads the list resolves
/// links.
fn path_list(folders: &[PathBuf]) -> Result<OsString> {
    let names = folders
        .iter()
        .map(|folder| aliases::without(b":", folder))
        .collect::<Result<Vec<_>>>()?;
    Ok(std::env::join_paths(names)?)
}

fn add_annotations(command: &mut Command) -> Result<()> {
    let header = cache::lasting_file("scabbard.h", include_bytes!("../../../include/scabbard.h"))?;
    command
        .arg("-D__SCABBARD__")
        .arg(joined("-idirafter", header.parent().expect("it is a file")));
    Ok(())
}
