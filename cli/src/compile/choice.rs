//! Decides what to do with a compiler command, by the compiler that it names.
//!
//! Only a clang can load the plugin, but builds ask for nvcc, hipcc, gcc, MPI's wrappers and
//! others. nvcc's and hipcc's commands are translated into clang's. A wrapper is run as a small
//! build of its own, so that the compiler it starts comes back here. What becomes of the rest is up
//! to `--other-compilers`. Code that is left uninstrumented is named in the report of each run.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use scabbard_api::Vendor;

use super::host::Gcc;
use super::invocation::Goal;
use super::source::joined;
use super::{
    Compiler, CompilerInvocation, Driver, OwnCompiler, Toolkit, build_with, drivers, fortran,
    objects, parallel,
};
use crate::arguments::{BuildOptions, KernelDevice, OtherCompilers};
use crate::{CLEAN, cache, program, wrap};

/// CMake learns what `native` means by running a program that makes these two calls. With this, it
/// hears of the target that the CPU device has when none is named.
const CPU_DEVICE_AS_NATIVE: &str = "#include <cuda_runtime.h>
#undef cudaGetDeviceProperties
#define cudaGetDeviceCount(count) (*(count) = 1, cudaSuccess)
#define cudaGetDeviceProperties(out, device) ((out)->major = 8, (out)->minor = 0, cudaSuccess)
";

/// Returns the exit status.
pub(crate) fn instrument(options: &BuildOptions, command: &[OsString]) -> Result<u8> {
    let given = Path::new(&command[0]);
    let words = &command[1..];
    let program = real_program(given);
    match Driver::of(given) {
        Some(Driver::Wrapper) => {
            let mut options = options.clone();
            // The wrapper names the compiler that it was built with, which is not the user's
            // choice.
            if options.other_compilers == OtherCompilers::Refuse {
                options.other_compilers = OtherCompilers::KeepGcc;
            }
            wrap::build(&options, command)
        }
        Some(Driver::Nvcc) if asks_about_nvcc(words) => {
            let mut nvcc = Command::new(real_nvcc(program)?);
            if options.device == KernelDevice::Cpu && asks_for_native_gpus(words) {
                let header = cache::lasting_file("native.h", CPU_DEVICE_AS_NATIVE.as_bytes())?;
                nvcc.arg("-include").arg(header);
            }
            run_unchanged(nvcc.args(words))
        }
        Some(Driver::Nvcc) => {
            let words = with_toolkit(Vendor::Cuda, program, drivers::from_nvcc_line(words)?);
            as_nvcc(options, words)
        }
        Some(Driver::Hipcc) => {
            let words = with_toolkit(Vendor::Hip, program, drivers::from_hipcc_line(words)?);
            super::build(
                options,
                &Compiler::find()?,
                &CompilerInvocation::parse(&words)?,
            )?;
            Ok(CLEAN)
        }
        driver => as_a_host_compiler(options, program, driver, words),
    }
}

/// Under `scabbard build`, a compiler's path may be one of our links. The real one is on `PATH`.
fn real_program(given: &Path) -> &Path {
    if wrap::is_a_stand_in(given) {
        Path::new(given.file_name().unwrap_or_default())
    } else {
        given
    }
}

/// nvcc gives C and C++ files to its host compiler, which may be an MPI wrapper.
fn as_nvcc(options: &BuildOptions, mut words: Vec<OsString>) -> Result<u8> {
    let mut host = match CompilerInvocation::parse(&words)?.host_compiler {
        Some(folder) if folder.is_dir() => folder.join("gcc"),
        named => named.unwrap_or("gcc".into()),
    };
    if Driver::of(&host) == Some(Driver::Wrapper) {
        let flags = parallel::flags_of_wrapper(&host)
            .with_context(|| format!("cannot run {}", host.display()))?;
        words.extend(flags.into_iter().map(OsString::from));
        host = "gcc".into();
    }
    let own = OwnCompiler {
        linker: None,
        gcc: Some(Gcc {
            program: real_program(&host),
            is_in_charge: false,
        }),
    };
    let compiler = Compiler::find()?;
    build_with(options, &compiler, &CompilerInvocation::parse(&words)?, own)?;
    Ok(CLEAN)
}

fn as_a_host_compiler(
    options: &BuildOptions,
    program: &Path,
    driver: Option<Driver>,
    words: &[OsString],
) -> Result<u8> {
    use OtherCompilers::{Instrument, KeepGcc, LinkOnly, Refuse, Replace};
    let how = options.other_compilers;
    let invocation = CompilerInvocation::parse(words)?;
    let refusal = match Compiler::named(program) {
        Ok(clang) if how != LinkOnly => {
            super::build(options, &clang, &invocation)?;
            return Ok(CLEAN);
        }
        named => named.err(),
    };
    match (how, driver) {
        (Refuse, _) | (Instrument, None) => {
            if let Some(refusal) = refusal
                && invocation.has_sources()
            {
                return Err(refusal);
            }
        }
        (Instrument | Replace, Some(Driver::Fortran))
            if is_worth_instrumenting(&invocation) && fortran::is_gfortran(program) =>
        {
            return with_gcc_in_charge(options, program, &invocation);
        }
        (LinkOnly, _) | (_, Some(Driver::Fortran)) => {}
        (Replace, _) | (Instrument | KeepGcc, Some(Driver::Generic | Driver::Clang)) => {
            let may_be_gcc =
                matches!(driver, Some(Driver::Generic | Driver::Gcc)) && !is_a_probe(&invocation);
            return in_the_place_of(options, program, may_be_gcc, words);
        }
        (Instrument, _) if is_worth_instrumenting(&invocation) => {
            return with_gcc_in_charge(options, program, &invocation);
        }
        (Instrument | KeepGcc, _) => {}
    }
    if invocation.goal == Goal::Link && objects::survey(&invocation, &[], &[]).has_instrumented_code
    {
        let own = OwnCompiler {
            linker: Some(program),
            gcc: None,
        };
        build_with(options, &Compiler::find()?, &invocation, own)?;
        return Ok(CLEAN);
    }
    let mut command = Command::new(program);
    command.args(words);
    if driver == Some(Driver::Gcc) && invocation.has_sources() {
        for toolkit in Toolkit::installed() {
            command.args(toolkit.host_header_flags());
        }
    }
    if invocation.goal == Goal::Link && invocation.has_flag("-shared") {
        command.arg(format!("-Wl,--defsym={}=0", objects::USERS_LIBRARY));
    }
    run_unchanged(&mut command)
}

fn with_gcc_in_charge(
    options: &BuildOptions,
    program: &Path,
    invocation: &CompilerInvocation,
) -> Result<u8> {
    let own = OwnCompiler {
        linker: Some(program),
        gcc: Some(Gcc {
            program,
            is_in_charge: true,
        }),
    };
    let compiler = Compiler::find()?.in_mode(is_for_c(program));
    build_with(options, &compiler, invocation, own)?;
    Ok(CLEAN)
}

/// Clang answers for `program` in everything, so the build takes that compiler for a clang.
fn in_the_place_of(
    options: &BuildOptions,
    program: &Path,
    may_be_gcc: bool,
    words: &[OsString],
) -> Result<u8> {
    let quiet = [
        "-Wno-unknown-warning-option",
        "-Wno-ignored-optimization-argument",
    ]
    .map(OsString::from);
    let invocation = CompilerInvocation::parse(&[&quiet, words].concat())?;
    let own = OwnCompiler {
        linker: None,
        gcc: may_be_gcc.then_some(Gcc {
            program,
            is_in_charge: false,
        }),
    };
    let compiler = Compiler::find()?.in_mode(is_for_c(program));
    build_with(options, &compiler, &invocation, own)?;
    Ok(CLEAN)
}

fn is_for_c(program: &Path) -> bool {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    !["++", "CC", "cxx", "cpc", "cpx"]
        .iter()
        .any(|part| name.contains(part))
}

/// Whether a command of gcc's makes objects that could be part of a checked program.
fn is_worth_instrumenting(invocation: &CompilerInvocation) -> bool {
    let cannot_use_the_runtime = ["-m16", "-m32", "-mx32", "-ffreestanding"]
        .iter()
        .any(|flag| invocation.has_flag(flag));
    invocation.makes_objects()
        && invocation
            .sources()
            .any(|source| source.is_c_or_cpp() || source.is_fortran())
        && invocation
            .sources()
            .all(|source| source.vendor().is_none() && source.path != Path::new("-"))
        && invocation.output.as_deref() != Some("/dev/null".as_ref())
        && !cannot_use_the_runtime
        && !is_a_probe(invocation)
}

/// A configure step compiles these to learn about its compiler, so two compilers must not take
/// turns to answer.
fn is_a_probe(invocation: &CompilerInvocation) -> bool {
    const FOLDERS: [&str; 6] = [
        "CompilerIdC",
        "CompilerIdFortran",
        "CompilerIdCXX",
        "CMakeTmp",
        "CMakeScratch",
        "meson-private",
    ];
    let sources = invocation.sources().map(|source| source.path.as_path());
    sources.chain(invocation.output.as_deref()).any(|path| {
        let path = std::path::absolute(path).unwrap_or_default();
        path.file_stem() == Some("conftest".as_ref())
            || path
                .iter()
                .any(|part| FOLDERS.iter().any(|folder| part == *folder))
    })
}

fn run_unchanged(command: &mut Command) -> Result<u8> {
    let status = command.status().with_context(|| {
        format!(
            "cannot run the compiler {}",
            command.get_program().display()
        )
    })?;
    Ok(program::exit_code(status))
}

/// A build system learns the toolkit's version and layout from the real one's answers.
fn asks_about_nvcc(words: &[OsString]) -> bool {
    let is_a_question = |word: &str| {
        ["--version", "-V", "--help", "-h", "--dryrun", "-dryrun"].contains(&word)
            || [
                "--list-gpu-",
                "-code-ls",
                "-arch-ls",
                "__cmake_",
                "CMakeCUDACompiler",
            ]
            .iter()
            .any(|part| word.contains(part))
    };
    words
        .iter()
        .any(|word| is_a_question(&word.to_string_lossy()))
}

fn asks_for_native_gpus(words: &[OsString]) -> bool {
    let is_the_probe = |word: &OsString| Path::new(word).ends_with("CMakeCUDACompilerABI.cu");
    words.iter().any(is_the_probe)
}

/// The toolkit of a driver that is named by its path, as in `ROOT/bin/nvcc`.
fn root_beside(vendor: Vendor, driver: &Path) -> Option<PathBuf> {
    if driver.components().count() <= 1 {
        return None;
    }
    let real = driver.canonicalize().ok()?;
    let root = real.parent()?.parent()?;
    Toolkit::is_at(vendor, root).then(|| root.to_owned())
}

fn real_nvcc(named: &Path) -> Result<PathBuf> {
    let root = root_beside(Vendor::Cuda, named);
    let nvcc = Toolkit::find(Vendor::Cuda, root.as_deref())?
        .root
        .join("bin/nvcc");
    ensure!(
        nvcc.exists(),
        "{} is missing, and only it can answer this command",
        nvcc.display()
    );
    Ok(nvcc)
}

/// A driver that is named by its path brings its own toolkit.
fn with_toolkit(vendor: Vendor, driver: &Path, mut words: Vec<OsString>) -> Vec<OsString> {
    if let Some(root) = root_beside(vendor, driver) {
        words.insert(0, joined(Toolkit::flag(vendor), &root));
    }
    words
}
