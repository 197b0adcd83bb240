//! What to do with a command, by the compiler that it names.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use scabbard_api::Vendor;

use super::invocation::Goal;
use super::source::joined;
use super::{Compiler, Invocation, Toolkit, drivers};
use crate::arguments::{BuildOptions, OtherCompilers};
use crate::{CLEAN, program, wrap};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Driver {
    Nvcc,
    Hipcc,
    Clang,
    /// `cc` and `c++`, which ask for no compiler in particular.
    Generic,
    Gcc,
    Fortran,
    /// MPI's and SHMEM's.
    Wrapper,
}

impl Driver {
    /// The name may have a target before it, and a version after.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?.trim_end_matches(|it: char| it.is_ascii_digit() || "-.".contains(it));
        let is_for_this_machine = |target: &str| target.starts_with(std::env::consts::ARCH) && target.contains("linux");
        let name =
            name.rsplit_once('-').filter(|(target, _)| is_for_this_machine(target)).map_or(name, |(_, name)| name);
        Some(match name {
            "nvcc" => Self::Nvcc,
            "hipcc" => Self::Hipcc,
            "clang" | "clang++" | "amdclang" | "amdclang++" => Self::Clang,
            "cc" | "c++" => Self::Generic,
            "gcc" | "g++" => Self::Gcc,
            "gfortran" | "flang" | "flang-new" | "amdflang" | "ifx" | "ifort" | "nvfortran" => Self::Fortran,
            _ if ["mpi", "osh", "shmem"].iter().any(|prefix| name.starts_with(prefix)) => Self::Wrapper,
            _ => return None,
        })
    }
}

/// Returns the exit status.
pub(crate) fn instrument(options: &BuildOptions, command: &[OsString]) -> Result<u8> {
    let (given, words) = (Path::new(&command[0]), &command[1..]);
    let name = Path::new(given.file_name().unwrap_or_default());
    let (program, driver) = (if wrap::is_a_stand_in(given) { name } else { given }, Driver::of(given));
    let build = |compiler: Result<Compiler>, words: &[OsString]| {
        super::build(options, &compiler?, &Invocation::parse(words)?, None).map(|()| CLEAN)
    };
    let named = match driver {
        Some(Driver::Wrapper) => {
            // The wrapper names the compiler that it was built with, which is not the user's choice.
            let other_compilers = Some(options.other_compilers)
                .filter(|it| *it != OtherCompilers::Refuse)
                .unwrap_or(OtherCompilers::KeepGcc);
            return wrap::build(&BuildOptions { other_compilers, ..options.clone() }, command);
        }
        Some(Driver::Nvcc) if asks_about_nvcc(words) => {
            return run_unchanged(Command::new(real_nvcc(program)?).args(words));
        }
        Some(Driver::Nvcc) => {
            return build(Compiler::find(), &with_toolkit(Vendor::Cuda, program, drivers::from_nvcc_line(words)?));
        }
        Some(Driver::Hipcc) => {
            return build(Compiler::find(), &with_toolkit(Vendor::Hip, program, drivers::from_hipcc_line(words)?));
        }
        _ => Compiler::named(program),
    };
    let is_replaced = match (options.other_compilers, driver) {
        (OtherCompilers::Refuse, _) | (_, Some(Driver::Fortran)) => false,
        (OtherCompilers::KeepGcc, Some(Driver::Generic | Driver::Clang)) | (OtherCompilers::Replace, _) => true,
        _ => false,
    };
    if options.other_compilers != OtherCompilers::LinkOnly && named.is_ok() {
        return build(named, words);
    } else if is_replaced {
        let is_for_c = !["++", "CC", "cxx", "cpc", "cpx"].iter().any(|part| name.to_string_lossy().contains(part));
        let quiet = ["-Wno-unknown-warning-option", "-Wno-ignored-optimization-argument"].map(OsString::from);
        return build(Compiler::find().map(|it| it.in_mode(is_for_c)), &[&quiet, words].concat());
    }
    let invocation = Invocation::parse(words)?;
    if options.other_compilers == OtherCompilers::Refuse && invocation.sources().next().is_some() {
        named?;
    }
    if invocation.goal == Goal::Link && super::objects::survey(&invocation).has_instrumented_code {
        return super::build(options, &Compiler::find()?, &invocation, Some(program)).map(|()| CLEAN);
    }
    let headers = [Vendor::Cuda, Vendor::Hip].into_iter().flat_map(|vendor| Toolkit::find(vendor, None));
    let headers = headers.filter(|_| driver == Some(Driver::Gcc) && invocation.sources().next().is_some());
    run_unchanged(Command::new(program).args(words).args(headers.map(|it| joined("-idirafter", &it.include()))))
}

fn run_unchanged(command: &mut Command) -> Result<u8> {
    Ok(program::exit_code(
        command.status().with_context(|| format!("cannot run the compiler {}", command.get_program().display()))?,
    ))
}

/// A build system learns the toolkit's version and layout from the real one's answers.
fn asks_about_nvcc(words: &[OsString]) -> bool {
    let is_a_question = |word: &str| {
        ["--version", "-V", "--help", "-h", "--dryrun", "-dryrun"].contains(&word)
            || ["--list-gpu-", "__cmake_", "CMakeCUDACompiler"].iter().any(|part| word.contains(part))
    };
    words.iter().any(|word| is_a_question(&word.to_string_lossy()))
}

fn root_beside(vendor: Vendor, driver: &Path) -> Option<PathBuf> {
    let real = driver.canonicalize().ok().filter(|_| driver.components().count() > 1)?;
    Toolkit::is_at(vendor, real.parent()?.parent()?).then(|| real.ancestors().nth(2).map(Path::to_owned))?
}

fn real_nvcc(named: &Path) -> Result<PathBuf> {
    let nvcc = Toolkit::find(Vendor::Cuda, root_beside(Vendor::Cuda, named).as_deref())?.root.join("bin/nvcc");
    ensure!(nvcc.exists(), "{} is missing, and only it can answer this command", nvcc.display());
    Ok(nvcc)
}

/// A driver that is named by its path brings its own toolkit.
fn with_toolkit(vendor: Vendor, driver: &Path, words: Vec<OsString>) -> Vec<OsString> {
    root_beside(vendor, driver).map(|root| joined(Toolkit::flag(vendor), &root)).into_iter().chain(words).collect()
}
