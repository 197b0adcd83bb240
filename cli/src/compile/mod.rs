//! Carries out a compiler command with instrumentation.
//!
//! `choice` decides by the compiler's name how a command is handled, and `invocation` takes its
//! words apart. Each source is then compiled on its own, by `source` with clang and the plugin, or
//! by `host` if it was meant for gcc, or by `fortran`. `cpu` and `gpu` add what its kernels need for
//! their device. Last, `link` joins the objects with the runtime.
//!
//! `remedies` tries a compile again with what it lacked: one of `vendor_libraries`, `cuda_12`, or
//! a repair of nvcc's `dialect`.
//!
//! "Plain" code is code that was compiled without instrumentation.

mod choice;
mod compiler;
mod cpu;
mod cpu_libraries;
mod cuda_12;
mod dialect;
mod driver_names;
mod drivers;
mod flags;
pub(crate) mod fortran;
mod gcc;
mod gpu;
mod host;
mod invocation;
pub(crate) mod kernels;
mod link;
mod link_libraries;
mod objects;
mod offload;
mod parallel;
mod plugins;
mod remedies;
mod response;
pub(crate) mod rtc;
mod source;
mod summaries;
mod supplements;
mod toolkit;
mod unsupported;
mod vendor_libraries;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

pub(crate) use self::choice::instrument;
pub(crate) use self::compiler::{Compiler, LLVM_VERSIONS};
pub(crate) use self::driver_names::Driver;
pub(crate) use self::flags::for_a_gpu as flags_for_a_gpu;
pub(crate) use self::gpu::is_present as has_gpu;
use self::host::Gcc;
pub(crate) use self::invocation::CompilerInvocation;
use self::invocation::{CommandWord, Goal, SourceFile};
pub(crate) use self::parallel::{flags as parallel_flags, launcher};
pub(crate) use self::summaries::summarise;
pub(crate) use self::toolkit::Toolkit;
pub(crate) use self::vendor_libraries::{
    EMPTY_LIBRARIES, Packages, VENDOR_LIBRARIES, VendorLibrary,
};

use crate::arguments::{BuildOptions, KernelDevice};

/// One compiler command that is being carried out.
#[derive(Clone, Copy)]
struct Build<'a> {
    device: KernelDevice,
    compiler: &'a Compiler,
    invocation: &'a CompilerInvocation,
    options: &'a BuildOptions,
    /// For files that do not outlast the command.
    scratch: &'a Path,
}

/// Only takes the words apart, for fuzzing.
pub fn parse_compiler_command(driver: &OsStr, words: &[OsString]) -> Result<()> {
    let words = match driver.to_str() {
        Some("nvcc") => drivers::from_nvcc_line(words)?,
        Some("hipcc") => drivers::from_hipcc_line(words)?,
        _ => words.to_vec(),
    };
    let invocation = CompilerInvocation::parse(&words)?;
    for vendor in invocation.vendors() {
        invocation.architectures(vendor);
    }
    invocation.values("-I");
    Ok(())
}

/// The part that the command's own compiler has, when that is not the clang that instruments.
#[derive(Clone, Copy, Default)]
struct OwnCompiler<'a> {
    /// It links in the place of clang. Unless there is a `gcc`, it also gets any sources as they
    /// are.
    linker: Option<&'a Path>,
    gcc: Option<Gcc<'a>>,
}

pub(crate) fn build(
    options: &BuildOptions,
    compiler: &Compiler,
    invocation: &CompilerInvocation,
) -> Result<()> {
    build_with(options, compiler, invocation, OwnCompiler::default())
}

fn build_with(
    options: &BuildOptions,
    compiler: &Compiler,
    invocation: &CompilerInvocation,
    own: OwnCompiler,
) -> Result<()> {
    let scratch = crate::temporary_folder()?;
    let build = Build {
        device: options.device,
        compiler,
        invocation,
        options,
        scratch: scratch.path(),
    };
    if !invocation.has_inputs() {
        // It is a question, such as `--version`.
        let mut command = compiler.command();
        command.args(invocation.flags());
        return compiler::run(&mut command, "the compiler failed");
    }
    match invocation.goal {
        Goal::Link => build.compile_and_link(own),
        Goal::DeviceLink => build.write_empty_object(),
        Goal::Generate(_) | Goal::Read(_) => build.compile_each(own),
    }
}

impl Build<'_> {
    /// The final link does the device's too, so nvcc's separate step need only leave an object.
    fn write_empty_object(&self) -> Result<()> {
        let output = self.invocation.output.as_deref();
        let mut command = self.compiler.command();
        command.args(["-x", "c", "-c", "/dev/null", "-o"]);
        command.arg(output.unwrap_or("a_dlink.o".as_ref()));
        compiler::run(&mut command, "the compiler failed")
    }

    fn compile_each(&self, own: OwnCompiler) -> Result<()> {
        let output = self.invocation.output.as_deref();
        ensure!(
            output.is_none() || self.invocation.sources().count() <= 1,
            "`-o` names one file for several sources"
        );
        for source in self.invocation.sources() {
            self.compile_one(own, source, output)?;
        }
        Ok(())
    }

    fn compile_one(
        &self,
        own: OwnCompiler,
        source: &SourceFile,
        output: Option<&Path>,
    ) -> Result<()> {
        remedies::retrying(
            self.compiler,
            &self.invocation.with_only(source),
            |remedies| {
                let invocation = &remedies.applied_to(self.invocation)?;
                Build {
                    invocation,
                    ..*self
                }
                .try_to_compile(own, source, output)
            },
        )
    }

    fn try_to_compile(
        &self,
        own: OwnCompiler,
        source: &SourceFile,
        output: Option<&Path>,
    ) -> Result<()> {
        if source.is_fortran() {
            self.compile_fortran(own, source, output)
        } else if let Some(gcc) = own.gcc
            && (gcc.is_in_charge || (self.invocation.makes_objects() && source.is_c_or_cpp()))
        {
            self.compile_for_gcc(gcc, source, output)
        } else {
            self.compile(source, output)
        }
    }

    fn compile_and_link(&self, own: OwnCompiler) -> Result<()> {
        let mut inputs: Vec<OsString> = Vec::new();
        let mut compiled: Vec<(&Path, PathBuf)> = Vec::new();
        for (index, word) in self.invocation.words.iter().enumerate() {
            match word {
                CommandWord::Source(source) if own.linker.is_some() && own.gcc.is_none() => {
                    let language = source.language.as_deref().unwrap_or("none");
                    inputs.push(format!("-x{language}").into());
                    inputs.push(source.path.clone().into());
                    inputs.push("-xnone".into());
                }
                CommandWord::Source(source) => {
                    let object = self.scratch.join(format!("{index}.o"));
                    self.compile_one(own, source, Some(&object))?;
                    inputs.push(object.clone().into());
                    compiled.push((&source.path, object));
                }
                CommandWord::Flag(word)
                | CommandWord::DependencyFlag(word)
                | CommandWord::LinkerInput(word) => {
                    inputs.push(word.clone());
                }
            }
        }
        let program = self
            .invocation
            .output
            .as_deref()
            .unwrap_or("a.out".as_ref());
        // A partial link makes another object, which gets the runtime later.
        if self.invocation.has_flag("-r") {
            let mut linker = self.linker_command(own.linker);
            linker.args(inputs).arg("-o").arg(program);
            return compiler::run(&mut linker, "the objects did not link");
        }
        self.link(&inputs, &compiled, own.linker)?;
        if let Some(meta) = &self.options.meta_file {
            crate::metadata::export(meta, program)?;
        }
        Ok(())
    }
}

/// Any text, as C and the assembler take it between quotes.
fn escaped(text: &str) -> String {
    text.bytes().map(|byte| format!("\\{byte:03o}")).collect()
}
