//! Links a program with the runtime, and with the CPU device or the vendors' libraries.
//!
//! Objects do not say whose GPU API they use, and a build need not name its library, since nvcc and
//! hipcc add that themselves. So the link is tried once without, and the undefined symbols in the
//! linker's messages say what a second try must add.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, Result, bail, ensure};
use scabbard_api::Vendor;

use super::cuda_12::{self, CudaRelease};
use super::objects::{self, PlainCode, Survey};
use super::source::joined;
use super::unsupported::{function_of_kernels, is_a_vendors_function};
use super::vendor_libraries::{link_name, without_static};
use super::{Build, Driver, compiler, escaped};
use crate::arguments::KernelDevice;
use crate::{aliases, cache, home};

pub(super) fn search_at_run_time(folder: &Path) -> [OsString; 4] {
    // The loader splits the list at colons, and expands names after a dollar sign.
    let folder = aliases::without(b":$", folder).unwrap_or_else(|_| folder.to_owned());
    // Clang's linker wrapper, which OpenMP offload needs, misreads `-rpath=`.
    [
        "-Xlinker".into(),
        "-R".into(),
        "-Xlinker".into(),
        folder.into(),
    ]
}

/// Links a library even if no object refers to it.
pub(super) fn always_linked(library: &Path) -> [OsString; 3] {
    [
        "-Wl,--push-state,--no-as-needed".into(),
        library.into(),
        "-Wl,--pop-state".into(),
    ]
}

impl Build<'_> {
    /// `compiled` pairs sources with their objects. `linker` is the command's own compiler, if that
    /// is not clang.
    pub(super) fn link(
        &self,
        inputs: &[OsString],
        compiled: &[(&Path, PathBuf)],
        linker: Option<&Path>,
    ) -> Result<()> {
        let mut survey = objects::survey(
            self.invocation,
            compiled,
            &self.options.libraries.library_path,
        );
        if compiled.is_empty() {
            for source in self.invocation.sources() {
                survey.add_plain_source(&source.path);
            }
        }
        let invocation = &self
            .invocation
            .for_release(self.cuda_release_of(&survey)?)?;
        Build {
            invocation,
            ..*self
        }
        .link_surveyed(inputs, &survey, linker)
    }

    fn cuda_release_of(&self, survey: &Survey) -> Result<CudaRelease> {
        let Some(older) = &survey.built_with_cuda_12 else {
            return Ok(CudaRelease::AsFound);
        };
        if let Some(newer) = &survey.built_with_another_cuda
            && self.device == KernelDevice::Gpu
        {
            bail!(
                "{} was compiled with CUDA 12 and {} was not, and a program for a GPU can have only \
                 one: build it all again with {}=12",
                older.display(),
                newer.display(),
                cuda_12::VARIABLE
            );
        }
        Ok(CudaRelease::Twelve)
    }

    fn link_surveyed(
        &self,
        inputs: &[OsString],
        survey: &Survey,
        mut linker: Option<&Path>,
    ) -> Result<()> {
        // A kernel that is compiled at run time comes in a shared library of its own.
        let is_nvrtc = |word: &OsString| link_name(word).map(without_static) == Some("nvrtc");
        let loads_kernels = inputs.iter().any(is_nvrtc);
        let mut inputs = [
            self.needs_of(survey)?,
            self.with_libraries_resolved(inputs)?,
        ]
        .concat();
        // The runtime is a shared library.
        inputs.retain(|word| word != "-static" && word != "-static-pie");
        // gcc's code calls our runtime in the place of the sanitizers' own.
        if linker.is_some() && self.invocation.has_flag_starting_with("-fsanitize=") {
            inputs.push("-fno-sanitize=all".into());
        }
        if survey.needs_a_device_link {
            // Only clang can link device code, and it does not know Fortran's library.
            if linker.and_then(Driver::of) == Some(Driver::Fortran) {
                inputs.push("-lgfortran".into());
            }
            linker = None;
        }
        if let Some(object) = self.name_plain_code(survey)? {
            inputs.push(object);
        }

        let is_shared = self.invocation.has_flag("-shared");
        let mut first_inputs = inputs.clone();
        if is_shared {
            // A shared library may leave calls undefined, and then the linker would not say which.
            first_inputs.push("-Wl,-z,defs".into());
        }
        let mut outcome = self.try_link(linker, &first_inputs)?;
        let additions = self.additions_after(&outcome, survey, is_shared || loads_kernels)?;
        if !additions.is_empty() || (is_shared && !outcome.status.success()) {
            inputs.extend(additions);
            outcome = self.try_link(linker, &inputs)?;
        }
        self.conclude(&outcome)
    }

    /// The libraries, objects and flags that a first try has shown to be needed. If the process
    /// `has_several_parts` with kernels, they must share the vendor's runtime.
    fn additions_after(
        &self,
        first_try: &Output,
        survey: &Survey,
        has_several_parts: bool,
    ) -> Result<Vec<OsString>> {
        let mut additions = Vec::new();
        if String::from_utf8_lossy(&first_try.stderr).contains("__tgt_") {
            additions.extend(self.offload_flags());
        }
        if self.device == KernelDevice::Cpu {
            additions.extend(self.cpu_libraries(&undefined_symbols(first_try))?);
        }
        let missing = undefined_api_calls(first_try);
        for vendor in [Vendor::Cuda, Vendor::Hip] {
            let names: Vec<_> = missing
                .iter()
                .filter_map(|name| name.trim_start_matches('_').strip_prefix(vendor.prefix()))
                .collect();
            if self.device == KernelDevice::Cpu {
                additions.extend(self.supplements(vendor, &names, &missing)?);
            } else if !names.is_empty() || self.invocation.links_with(vendor) {
                let must_be_shared =
                    has_several_parts || survey.called_by_plain_code.contains(&vendor);
                additions.extend(self.vendor_libraries(vendor, must_be_shared)?);
            }
        }
        if self.device == KernelDevice::Cpu {
            additions.extend(self.refusals_of(&missing)?);
        }
        Ok(additions)
    }

    /// Shows the linker's messages.
    fn conclude(&self, outcome: &Output) -> Result<()> {
        std::io::stdout().write_all(&outcome.stdout)?;
        std::io::stderr().write_all(&outcome.stderr)?;
        ensure!(outcome.status.success(), "the program did not link");
        Ok(())
    }

    /// These come before the command's own inputs.
    fn needs_of(&self, survey: &Survey) -> Result<Vec<OsString>> {
        let mut words = Vec::new();
        if survey.needs_an_executable_stack {
            words.push("-Wl,-z,execstack".into());
        }
        // LLVM's library has the entry points of gcc's too, and only it tells us what orders its
        // threads.
        if survey.uses_openmp {
            let library = self.compiler.openmp_library()?;
            words.extend(search_at_run_time(library.parent().expect("it is a file")));
            words.extend(always_linked(&library));
        }
        Ok(words)
    }

    /// An object that tells each run's report what was not instrumented.
    fn name_plain_code(&self, survey: &Survey) -> Result<Option<OsString>> {
        if survey.plain.is_empty() {
            return Ok(None);
        }
        let mut calls = String::new();
        for PlainCode { name, danger } in &survey.plain {
            let what = format!("the accesses in {name}, which another compiler built");
            let (function, message) = match danger {
                Some(danger) => (
                    "__scabbard_unseen_code",
                    format!("{what} and which {danger}"),
                ),
                None => ("__scabbard_unchecked", what),
            };
            calls += &format!("{function}(\"{}\");\n", escaped(&message));
        }
        let text = format!(
            "void __scabbard_unchecked(const char*), __scabbard_unseen_code(const char*);\n\
             __attribute__((constructor)) static void say(void) {{ {calls} }}"
        );
        self.object_from_c("unchecked", &text).map(Some)
    }

    /// It is not instrumented.
    pub(super) fn object_from_c(&self, name: &str, text: &str) -> Result<OsString> {
        let source = self.scratch.join(name).with_extension("c");
        let object = source.with_extension("o");
        std::fs::write(&source, text)?;
        let mut command = self.compiler.command();
        command
            .args(["-x", "c", "-fPIC", "-c"])
            .arg(source)
            .arg(joined("-o", &object));
        compiler::run(&mut command, "the compiler failed")?;
        Ok(object.into())
    }

    /// lld writes a temporary file beside its output first, and takes each `%` in that path for a
    /// random digit.
    fn output_for_the_linker(&self) -> Result<Option<PathBuf>> {
        let Some(output) = &self.invocation.output else {
            return Ok(None);
        };
        let (Some(folder), Some(name)) = (output.parent(), output.file_name()) else {
            return Ok(Some(output.clone()));
        };
        if !aliases::has_any(b"%", folder) || !folder.is_dir() {
            return Ok(Some(output.clone()));
        }
        let link = self.scratch.join("output");
        cache::link(&link, &std::path::absolute(folder)?)?;
        Ok(Some(link.join(name)))
    }

    pub(super) fn linker_command(&self, linker: Option<&Path>) -> Command {
        match linker {
            Some(program) => Command::new(program),
            None => self.compiler.command(),
        }
    }

    fn try_link(&self, linker: Option<&Path>, inputs: &[OsString]) -> Result<Output> {
        let home = home::folder()?;
        let mut command = self.linker_command(linker);
        if linker.is_none() && !self.invocation.has_flag_starting_with("-fuse-ld=") {
            command.args(["-fuse-ld=lld", "-Wl,--error-limit=0"]);
        }
        // The runtime comes before the libraries whose calls it interposes.
        command
            .arg("-Wl,--push-state,--no-as-needed")
            .arg(joined("-L", &home))
            .arg(format!("-l:{}", home::RUNTIME));
        match self.device {
            KernelDevice::Cpu => {
                command.arg(home.join(home::CPU_DEVICE));
            }
            KernelDevice::Gpu if linker.is_none() => self.prepare_gpu_link(&mut command),
            KernelDevice::Gpu => {}
        }
        command
            .arg("-Wl,--pop-state")
            .args(inputs)
            .args(search_at_run_time(&home));
        // The trace names a library's sites long after it might be closed.
        command.arg("-Wl,-z,nodelete");
        command.args(["-Wl,--as-needed", "-lstdc++", "-lm", "-latomic"]);
        if let Some(output) = self.output_for_the_linker()? {
            command.arg(joined("-o", &output));
        }
        // Its messages are read, so they must be in English.
        command.env("LC_ALL", "C");
        command
            .output()
            .with_context(|| format!("cannot run {}", command.get_program().display()))
    }
}

fn undefined_api_calls(link: &Output) -> BTreeSet<String> {
    let mut names = undefined_symbols(link);
    names.retain(|name| {
        is_of_a_gpu_api(name) || is_a_vendors_function(name) || function_of_kernels(name).is_some()
    });
    names
}

fn undefined_symbols(link: &Output) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for line in String::from_utf8_lossy(&link.stderr).lines() {
        // In the words of lld and mold, and then of GNU's linkers.
        let found = line
            .split_once("undefined symbol: ")
            .or(line.split_once("undefined reference: "))
            .or(line.split_once("undefined reference to "));
        if let Some((_, quoted)) = found {
            names.insert(quoted.trim_matches(['`', '\'']).to_owned());
        }
    }
    names
}

fn is_of_a_gpu_api(name: &str) -> bool {
    let name = name.trim_start_matches('_');
    let rest = ["cuda", "hip", "cu"]
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix));
    // A C++ function's name comes with its parameters.
    rest.is_some_and(|rest| rest.starts_with(char::is_uppercase) && !rest.contains('('))
}
