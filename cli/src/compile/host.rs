//! Compiles a C or C++ file that a build meant for gcc: with clang where that takes it, and
//! otherwise with gcc.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Result, bail};

use super::Build;
use super::invocation::SourceFile;
use super::remedies::{self, Rejection, output_of};

/// Clang takes these flags, but its code would not work with gcc's libraries for them, or would
/// ignore them.
const ONLY_FOR_GCC: [&str; 6] = [
    "--coverage",
    "-ftest-coverage",
    "-fprofile-",
    "-fopenacc",
    "-fsanitize=",
    "-fgnu-tm",
];
/// These were added for clang's sake.
const ONLY_FOR_CLANG: [&str; 5] = [
    "-fgpu-",
    "--cuda-path=",
    "--rocm-path=",
    "-Wno-unknown-warning-option",
    "-Wno-ignored-optimization-argument",
];

#[derive(Clone, Copy)]
pub(super) struct Gcc<'a> {
    pub(super) program: &'a Path,
    /// The build asked for gcc and knows that it has it. So gcc decides whether a file is valid,
    /// and gives the warnings. Otherwise clang does, and gcc is tried only if that fails.
    pub(super) is_in_charge: bool,
}

impl Build<'_> {
    pub(super) fn compile_for_gcc(
        &self,
        gcc: Gcc,
        source: &SourceFile,
        output: Option<&Path>,
    ) -> Result<()> {
        let object = output.map_or_else(|| default_object(source), Path::to_owned);
        if !gcc.is_in_charge {
            return self.compile_with_gcc_in_reserve(gcc.program, source, &object);
        }
        let check = self.check_with_gcc(gcc.program, source, &object)?;
        if !check.status.success() || !source.is_c_or_cpp() {
            return self.compile_plainly(gcc.program, source, &object);
        }
        if self.instrument_with_clang(source, &object)?
            || self.instrument_or_warn(gcc.program, source, &object)?
        {
            std::io::stderr().write_all(&check.stderr)?;
        }
        Ok(())
    }

    /// Returns whether the file was instrumented. If not, it has been compiled as it is.
    pub(super) fn instrument_or_warn(
        &self,
        gcc: &Path,
        source: &SourceFile,
        object: &Path,
    ) -> Result<bool> {
        let Err(error) = self.instrument_with_gcc(gcc, source, object) else {
            return Ok(true);
        };
        // If the fault is the file's, this shows it.
        self.compile_plainly(gcc, source, object)?;
        eprintln!(
            "scabbard: warning: {} is not instrumented: {error:#}",
            source.path.display()
        );
        Ok(false)
    }

    pub(super) fn compile_plainly(
        &self,
        gcc: &Path,
        source: &SourceFile,
        object: &Path,
    ) -> Result<()> {
        let mut command = self.gcc_command(gcc, source)?;
        command.args(self.invocation.dependency_flags());
        command.args(["-c", "-o"]).arg(object);
        remedies::run(&mut command, &source.failure())
    }

    /// Prints nothing. Returns whether clang took the file and its flags.
    fn instrument_with_clang(&self, source: &SourceFile, object: &Path) -> Result<bool> {
        if self
            .invocation
            .flags()
            .any(|flag| starts_with_any(flag, &ONLY_FOR_GCC))
        {
            return Ok(false);
        }
        let mut clang = self.front_end(source)?;
        clang
            .args(["-Wno-everything", "-fno-lto", "-c", "-o"])
            .arg(object);
        self.instrument(&mut clang)?;
        Ok(output_of(&mut clang)?.status.success())
    }

    fn compile_with_gcc_in_reserve(
        &self,
        gcc: &Path,
        source: &SourceFile,
        object: &Path,
    ) -> Result<()> {
        let mut clang = self.clang_command(source, Some(object))?;
        let attempt = output_of(&mut clang)?;
        if attempt.status.success() {
            return Ok(std::io::stderr().write_all(&attempt.stderr)?);
        }
        if let Ok(check) = self.check_with_gcc(gcc, source, object)
            && check.status.success()
            && source.is_c_or_cpp()
            && self.instrument_with_gcc(gcc, source, object).is_ok()
        {
            return Ok(std::io::stderr().write_all(&check.stderr)?);
        }
        bail!(Rejection {
            failure: source.failure(),
            messages: attempt.stderr
        })
    }

    /// It writes the dependency file too.
    pub(super) fn check_with_gcc(
        &self,
        gcc: &Path,
        source: &SourceFile,
        object: &Path,
    ) -> Result<Output> {
        let mut command = self.gcc_command(gcc, source)?;
        command
            .args(self.invocation.dependency_flags())
            .args(["-fsyntax-only", "-c", "-o"])
            .arg(object);
        output_of(&mut command)
    }

    pub(super) fn gcc_command(&self, gcc: &Path, source: &SourceFile) -> Result<Command> {
        let mut command = Command::new(gcc);
        self.add_mpi_extensions(&mut command)?;
        let mut flags = self.invocation.flags();
        while let Some(flag) = flags.next() {
            if flag == "-Xcuda-ptxas" {
                flags.next();
            } else if !starts_with_any(flag, &ONLY_FOR_CLANG) {
                command.arg(flag);
            }
        }
        if !source.is_fortran() {
            self.add_host_headers(&mut command)?;
        }
        self.mark_cuda_release(&mut command, source)?;
        source.add_to(&mut command);
        Ok(command)
    }
}

pub(super) fn default_object(source: &SourceFile) -> PathBuf {
    Path::new(source.path.file_name().unwrap_or_default()).with_extension("o")
}

fn starts_with_any(flag: &OsStr, prefixes: &[&str]) -> bool {
    prefixes
        .iter()
        .any(|prefix| flag.as_encoded_bytes().starts_with(prefix.as_bytes()))
}
