//! Compiles sources only as far as their summaries, for `scabbard spmd`.
//!
//! A summary is the plugin's outline of a file's functions, which the analysis reads in the place
//! of the code. A CUDA or HIP file has two: one for the host's side, and one for the device's.

mod database;
mod mlir;
mod mpi_dialect;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use scabbard_api::Vendor;
use scabbard_summary::{FILE_VARIABLE, Summary};

use super::invocation::{CommandWord, SourceFile};
use super::remedies::Remedies;
use super::{Build, Compiler, CompilerInvocation, parallel, remedies};
use crate::arguments::{BuildOptions, KernelDevice, LibraryOptions};

/// Clang registers the host's handles for kernels only if there is some device code to go with
/// them.
const HOST_SIDE: [&str; 5] = [
    "--offload-host-only",
    "-Xclang",
    "-fcuda-include-gpubinary",
    "-Xclang",
    "/dev/null",
];

/// The compile of one side of one source.
struct PlannedCompile {
    command: Command,
    /// What to say if it fails.
    failure: String,
}

struct Planner<'a> {
    compiler: &'a Compiler,
    remedies: &'a Remedies,
    /// For the headers of MPI and the like.
    parallel_flags: Vec<OsString>,
    options: BuildOptions,
    scratch: &'a Path,
}

pub(crate) fn summarise(words: &[OsString], libraries: LibraryOptions) -> Result<Vec<Summary>> {
    let compiler = Compiler::find()?;
    remedies::retrying(&compiler, &CompilerInvocation::parse(words)?, |remedies| {
        summarise_with(&compiler, remedies, words, libraries.clone())
    })
}

fn summarise_with(
    compiler: &Compiler,
    remedies: &Remedies,
    words: &[OsString],
    libraries: LibraryOptions,
) -> Result<Vec<Summary>> {
    let scratch = crate::temporary_folder()?;
    let planner = Planner {
        compiler,
        remedies,
        parallel_flags: parallel::flags()?,
        options: BuildOptions {
            device: KernelDevice::Cpu,
            libraries,
            ..Default::default()
        },
        scratch: scratch.path(),
    };
    let compiles = planner.plan_all(words)?;
    ensure!(!compiles.is_empty(), "no source was given");

    let bar = crate::progress::bar("compiling", compiles.len() as u64);
    let run = |(index, compile): (usize, PlannedCompile)| {
        let summary = compile.run(&scratch.path().join(format!("{index}.summary")));
        bar.inc(1);
        summary
    };
    compiles.into_par_iter().enumerate().map(run).collect()
}

impl PlannedCompile {
    fn run(mut self, summary_file: &Path) -> Result<Summary> {
        self.command.env(FILE_VARIABLE, summary_file);
        remedies::run(&mut self.command, &self.failure)?;
        let bytes = std::fs::read(summary_file).context(self.failure)?;
        Summary::from_bytes(&bytes).context("the plugin is from another release")
    }
}

impl Planner<'_> {
    /// `words` are the user's, which may name MLIR files and compilation databases too.
    fn plan_all(&self, words: &[OsString]) -> Result<Vec<PlannedCompile>> {
        let mut clang_words = Vec::new();
        let mut databases = Vec::new();
        for (index, word) in words.iter().enumerate() {
            let path = Path::new(word);
            let is_a_flag = word.as_encoded_bytes().starts_with(b"-");
            let extension = path.extension().unwrap_or_default();
            if !is_a_flag && extension == "json" {
                databases.push(path);
            } else if !is_a_flag && extension == "mlir" {
                let lowered = self.scratch.join(format!("{index}.ll"));
                let sources = mlir::lower(self.compiler, path, lowered)?;
                clang_words.extend(sources.map(PathBuf::into_os_string));
            } else {
                clang_words.push(word.clone());
            }
        }

        let given = CompilerInvocation::parse(&clang_words)?;
        for word in &given.words {
            if let CommandWord::LinkerInput(file) = word
                && !file.as_encoded_bytes().starts_with(b"-l")
            {
                bail!(
                    "{} is no C, C++, CUDA, HIP, LLVM or MLIR source, nor a compile_commands.json",
                    file.display()
                );
            }
        }
        let mut compiles = self.plan(&clang_words)?;
        let flags: Vec<_> = given.flags().map(OsString::from).collect();
        for path in databases {
            let plan_with_flags = |words: &[OsString]| self.plan(&[words, &flags].concat());
            compiles.extend(database::plan_each(path, plan_with_flags)?);
        }
        Ok(compiles)
    }

    /// `words` are one command of clang's.
    fn plan(&self, words: &[OsString]) -> Result<Vec<PlannedCompile>> {
        let mut invocation = CompilerInvocation::parse(&[words, &self.parallel_flags].concat())?;
        invocation.choose_languages()?;
        let invocation = self.remedies.applied_to(&invocation)?;
        let build = Build {
            device: KernelDevice::Cpu,
            compiler: self.compiler,
            invocation: &invocation,
            options: &self.options,
            scratch: self.scratch,
        };
        let mut compiles = Vec::new();
        for source in invocation.sources() {
            ensure!(
                !source.is_fortran(),
                "{} is Fortran, which only a run can check: use `run` or `check`",
                source.path.display()
            );
            if source.vendor().is_some() {
                compiles.push(build.plan_side(source, &HOST_SIDE)?);
                compiles.push(build.plan_side(source, &["--offload-device-only"])?);
            } else {
                compiles.push(build.plan_side(source, &[])?);
            }
        }
        Ok(compiles)
    }
}

impl Build<'_> {
    fn plan_side(&self, source: &SourceFile, side_flags: &[&str]) -> Result<PlannedCompile> {
        let mut command = self.front_end(source)?;
        command.args(side_flags);
        if source.vendor() == Some(Vendor::Hip) {
            command.arg("-nogpulib");
        }
        command.args(["-O0", "-w", "-fno-lto", "-emit-llvm"]);
        command.args(["-c", "-o", "/dev/null"]);
        self.instrument(&mut command)?;
        // NVSHMEM's device calls are described, and clang cannot compile their definitions.
        command.arg("-DNVSHMEM_DEVICE_DECLARATIONS_ONLY");
        // A database's commands each have their own folder, which is left before they run.
        command.current_dir(std::env::current_dir()?);
        Ok(PlannedCompile {
            command,
            failure: source.failure(),
        })
    }
}
