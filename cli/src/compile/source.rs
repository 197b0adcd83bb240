//! Compiles one source.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use scabbard_abi::LIBRARY_PATHS_VARIABLE;
use scabbard_api::Vendor;

use super::invocation::{Goal, Source};
use super::{Build, Toolkit, cache, compiler, own_library};

pub(super) fn joined(flag: &str, path: &Path) -> OsString {
    [flag.as_ref(), path.as_os_str()].into_iter().collect()
}

impl Build<'_> {
    pub(super) fn toolkit(&self, vendor: Vendor) -> Result<Toolkit> {
        let flag = if vendor == Vendor::Cuda { "--cuda-path=" } else { "--rocm-path=" };
        Toolkit::find(vendor, self.invocation.values(flag).pop())
    }

    fn toolkits(&self) -> impl Iterator<Item = Toolkit> {
        [Vendor::Cuda, Vendor::Hip].into_iter().filter_map(|vendor| self.toolkit(vendor).ok())
    }

    pub(super) fn compile(&self, source: &Source, output: Option<&Path>) -> Result<()> {
        let failure = format!("{} did not compile", source.path.display());
        let mut host = self.front_end(source)?;
        host.args(self.invocation.dependency_flags());
        if source.vendor().is_some() {
            host.arg("--offload-host-only");
        }
        match self.invocation.goal {
            Goal::Read(flag) => host.arg(flag),
            Goal::Generate(flag) => self.instrument(host.arg(flag), source, &failure)?,
            Goal::Link => self.instrument(host.arg("-c"), source, &failure)?,
        };
        compiler::run(host.args(output.iter().flat_map(|output| ["-o".as_ref(), *output])), &failure)
    }

    fn instrument<'a>(&self, host: &'a mut Command, source: &Source, failure: &str) -> Result<&'a mut Command> {
        if source.vendor().is_some() {
            let bitcode = self.scratch.join("device.bc");
            let mut device = self.front_end(source)?;
            // Unoptimised, but free of what -O0 forbids: the plugin optimises it, once its sites are fixed.
            device.args(["--offload-device-only", "-O2", "-Xclang", "-disable-llvm-passes", "-gline-tables-only"]);
            compiler::run(device.args(["-fno-lto", "-w", "-emit-llvm", "-c", "-o"]).arg(&bitcode), failure)?;
            host.args(["-Xclang", "-fcuda-include-gpubinary", "-Xclang"]).arg(bitcode);
        }
        let levels = ["-g", "-g0", "-g1", "-g2", "-g3", "-ggdb", "-ggdb0", "-ggdb3"];
        let level =
            self.invocation.flags().filter_map(|flag| flag.to_str()).filter(|flag| levels.contains(flag)).last();
        if level.is_none_or(|level| level.ends_with('0')) {
            host.arg("-gline-tables-only");
        }
        Ok(host
            .arg(joined("-fpass-plugin=", &own_library("plugin")?))
            .env(LIBRARY_PATHS_VARIABLE, self.library_paths()?))
    }

    /// The plugin knows the system's usual folders itself.
    fn library_paths(&self) -> Result<OsString> {
        let mut paths: Vec<PathBuf> =
            std::env::var_os(LIBRARY_PATHS_VARIABLE).iter().flat_map(std::env::split_paths).collect();
        paths.extend(self.invocation.values("-isystem").into_iter().map(Path::to_owned));
        paths.extend(self.toolkits().map(|toolkit| toolkit.include()));
        paths.extend(self.compiler.system_headers()?);
        Ok(std::env::join_paths(paths)?)
    }

    fn front_end(&self, source: &Source) -> Result<Command> {
        let mut command = self.compiler.command();
        let is_c = source.language.as_deref() == Some("c");
        command.args(self.invocation.flags().filter(|flag| !(is_c && flag.to_string_lossy().contains("-std=c++"))));
        match source.vendor() {
            Some(vendor) => self.add_gpu_flags(&mut command, vendor)?,
            None => {
                command.args(self.toolkits().map(|toolkit| joined("-idirafter", &toolkit.include())));
                command.arg("-D__HIP_PLATFORM_AMD__");
            }
        }
        command.args(source.language.iter().flat_map(|language| ["-x", language])).arg(&source.path);
        Ok(command)
    }

    fn add_gpu_flags(&self, command: &mut Command, vendor: Vendor) -> Result<()> {
        let (toolkit, architecture) = (self.toolkit(vendor)?, self.invocation.architecture(vendor));
        command.arg(format!("--offload-arch={architecture}"));
        match vendor {
            Vendor::Cuda => {
                let managed = cache::lasting_file("managed.h", include_bytes!("managed.h"))?;
                command.arg(joined("--cuda-path=", &toolkit.root)).arg("-Wno-unknown-cuda-version");
                command.arg(joined("-isystem", &toolkit.include().join("cccl"))).arg("-include").arg(managed);
            }
            Vendor::Hip => {
                // ROCm's headers before version 7 need these macros, which clang has dropped.
                let is_rdna = architecture.starts_with("gfx1");
                let lanes =
                    if is_rdna && !self.invocation.flags().any(|flag| flag == "-mwavefrontsize64") { 32 } else { 64 };
                command.args(["", "__"].map(|suffix| format!("-D__AMDGCN_WAVEFRONT_SIZE{suffix}={lanes}")));
                command.arg(joined("--rocm-path=", &toolkit.root)).arg("-nogpulib");
            }
        }
        Ok(())
    }
}
