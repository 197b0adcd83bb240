//! Compiles the source that a running program has given to NVRTC or hipRTC, for the CPU device.
//!
//! Such a source is device code alone, so clang reads it once, for the device. The result is
//! embedded in a few lines of C, which the plugin turns into a shared library as it does any file
//! with kernels. The CPU device then loads that. `double` builds such a source for a GPU.

mod cached;
mod double;
mod names;
mod options;
mod sources;

use std::cell::Cell;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use scabbard_abi::rtc::{OPTION_REJECTED, Request, SOURCE_REJECTED};
use scabbard_api::Vendor;

use self::cached::Compiled;
pub(crate) use self::double::compile_double;
use super::remedies::{self, Rejection};
use super::{Build, Compiler, CompilerInvocation, escaped};
use crate::arguments::{BuildOptions, KernelDevice};
use crate::{CLEAN, cache};

/// Carries out [`scabbard_abi::rtc::COMPILE_COMMAND`]. Returns the exit status.
pub(crate) fn compile_module() -> Result<u8> {
    let request = read_request()?;
    let compiler = Compiler::find()?;
    let entry = cached::Entry::for_key(&request, &compiler, vendor_of(&request))?;
    let compiled = match entry.read() {
        Some(compiled) => compiled,
        None => match build_module(&request, &compiler)? {
            Ok(compiled) => entry.keep(compiled)?,
            Err(status) => return Ok(status),
        },
    };
    println!("{}", compiled.library.display());
    for name in compiled.lowered_names {
        println!("{name}");
    }
    Ok(CLEAN)
}

/// From standard input. This also moves to its folder.
fn read_request() -> Result<Request> {
    let mut text = Vec::new();
    std::io::stdin().read_to_end(&mut text)?;
    let request = Request::from_text(&text).context("the input is not a module's source")?;
    // A module that the program kept in a file may outlive its folder, and seldom needs it.
    let _ = std::env::set_current_dir(&request.folder);
    Ok(request)
}

fn vendor_of(request: &Request) -> Vendor {
    if request.is_hip {
        Vendor::Hip
    } else {
        Vendor::Cuda
    }
}

fn for_the_cpu_device() -> BuildOptions {
    BuildOptions {
        device: KernelDevice::Cpu,
        ..Default::default()
    }
}

/// The inner error is the exit status for a fault of the program's, which has been put in the log.
fn build_module(request: &Request, compiler: &Compiler) -> Result<Result<Compiled, u8>> {
    let scratch = crate::temporary_folder()?;
    let scratch = scratch.path();
    let options = match options::translate(request) {
        Ok(options) => options,
        Err(error) => {
            eprintln!("error: {error:#}");
            return Ok(Err(OPTION_REJECTED));
        }
    };
    let ending = names::definitions(&request.name_expressions);
    let mut words = sources::write(request, options.defaults_to_the_device, &ending, scratch)?;
    words.splice(0..0, options.flags);
    let invocation = CompilerInvocation::parse(&words)?;

    let code = scratch.join("device.ll");
    let dependencies = scratch.join("device.d");
    let build_options = for_the_cpu_device();
    let was_rejected = Cell::new(false);
    let outcome = remedies::retrying(compiler, &invocation, |remedies| {
        let build = Build {
            device: KernelDevice::Cpu,
            compiler,
            invocation: &remedies.applied_to(&invocation)?,
            options: &build_options,
            scratch,
        };
        let outcome = build.write_device_code(&code, &dependencies);
        was_rejected.set(outcome.as_ref().is_err_and(|it| it.is::<Rejection>()));
        outcome
    });
    if outcome.is_err() && was_rejected.get() {
        return Ok(Err(SOURCE_REJECTED));
    }
    outcome?;

    let code = std::fs::read_to_string(code)?;
    let (code, lowered_names) = match names::take_lowered(&code, &request.name_expressions) {
        Ok(both) => both,
        Err(error) => {
            eprintln!("error: {error:#}");
            return Ok(Err(SOURCE_REJECTED));
        }
    };
    let host_half = format!(
        "#define REGISTER(what) __{}Register##what\n\
         __attribute__((section(\".nv_fatbin\"))) static const char code[{}] = \"{}\";\n{}",
        vendor_of(request).prefix(),
        code.len(),
        escaped(&code),
        include_str!("module.c")
    );
    // The plugin asks these which of the files that the code came from are libraries'.
    let mut flags: Vec<OsString> = Vec::new();
    for folder in invocation.values("-isystem") {
        flags.extend(["-isystem".into(), folder.into()]);
    }
    Ok(Ok(Compiled {
        library: library_from_c(&host_half, &flags, compiler, scratch)?,
        lowered_names,
        inputs: cached::inputs_listed_in(&dependencies, scratch)?,
    }))
}

impl Build<'_> {
    /// As text, in which the name expressions can be looked up with no LLVM.
    fn write_device_code(&self, code: &Path, dependencies: &Path) -> Result<()> {
        let source = self.invocation.sources().last().expect("one was added");
        let mut command = self.device_front_end(source)?;
        command.args(["-Xclang", "-disable-llvm-passes", "-emit-llvm", "-S", "-o"]);
        command.arg(code);
        // Clang's driver drops `-MD` from a compile of HIP for the device alone.
        for flag in ["-MT", "module", "-sys-header-deps", "-dependency-file"] {
            command.args(["-Xclang", flag]);
        }
        command.arg("-Xclang").arg(dependencies);
        remedies::run(&mut command, "the source did not compile")
    }
}

/// Returns a path in the cache, which changes with the library's bytes.
fn library_from_c(
    text: &str,
    flags: &[OsString],
    compiler: &Compiler,
    scratch: &Path,
) -> Result<PathBuf> {
    let source = scratch.join("module.c");
    let library = scratch.join("module.so");
    // The directive keeps these lines out of findings, since the cache's files count as a library's.
    let name = cache::lasting_folder()?.join("module.c");
    let name = escaped(&name.to_string_lossy());
    std::fs::write(&source, format!("#line 1 \"{name}\"\n{text}"))?;
    let mut words = flags.to_vec();
    words.extend(["-O2", "-w", "-fPIC", "-shared", "-o"].map(OsString::from));
    words.extend([library.clone().into(), "-xc".into(), source.into()]);
    let invocation = CompilerInvocation::parse(&words)?;
    super::build(&for_the_cpu_device(), compiler, &invocation)?;
    cache::lasting_file("module.so", &std::fs::read(library)?)
}

/// Carries out [`scabbard_abi::rtc::STAND_IN_COMMAND`].
///
/// Part of the CPU device is compiled only when a link needs it, and a program that opens the
/// vendor's libraries by name has had no such link. So this links an all but empty library.
pub(crate) fn stand_in_library(vendor: Vendor) -> Result<PathBuf> {
    let compiler = Compiler::find()?;
    let entry = cached::Entry::for_key("stand-in", &compiler, vendor)?;
    if let Some(compiled) = entry.read() {
        return Ok(compiled.library);
    }
    // The first call brings in the missing parts, and the second tells the tracer of the vendor.
    let query = match vendor {
        Vendor::Cuda => "nvrtcVersion",
        Vendor::Hip => "hiprtcVersion",
    };
    let wait = format!("{}DeviceSynchronize", vendor.prefix());
    let text = format!(
        "int {query}(int*, int*), {wait}(void);\n\
         int scabbard_never_called(void) {{ return {query}(0, 0) + {wait}(); }}\n"
    );
    let scratch = crate::temporary_folder()?;
    let compiled = Compiled {
        library: library_from_c(&text, &[], &compiler, scratch.path())?,
        lowered_names: Vec::new(),
        inputs: Vec::new(),
    };
    Ok(entry.keep(compiled)?.library)
}
