//! Compiles Fortran. gfortran's code is instrumented as gcc's is, and no other compiler's can be.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::host::{Gcc, default_object};
use super::invocation::SourceFile;
use super::source::joined;
use super::{Build, Compiler, CompilerInvocation, Driver, OwnCompiler, build_with, parallel};
use crate::arguments::BuildOptions;

const GFORTRAN: &str = "gfortran";

/// It may go by another name, such as `f95`.
pub(super) fn is_gfortran(program: &Path) -> bool {
    let version = Command::new(program).arg("--version").output();
    version.is_ok_and(|version| version.stdout.starts_with(b"GNU Fortran"))
}

/// What `scabbard run` adds to a command that has Fortran in it. Modules are written to `folder`.
pub(crate) fn flags_to_run(given: &CompilerInvocation, folder: &Path) -> Result<Vec<OsString>> {
    ensure!(
        is_gfortran(GFORTRAN.as_ref()),
        "checking Fortran needs gfortran: install `gfortran`"
    );
    let mut flags = parallel::fortran_flags()?;
    if given.values("-J").is_empty() {
        flags.push(joined("-J", folder));
    }
    Ok(flags)
}

/// For a command that names no compiler. gfortran links, since it knows its own flags and library.
pub(crate) fn build(options: &BuildOptions, invocation: &CompilerInvocation) -> Result<()> {
    let own = OwnCompiler {
        linker: Some(GFORTRAN.as_ref()),
        gcc: Some(Gcc {
            program: GFORTRAN.as_ref(),
            is_in_charge: false,
        }),
    };
    build_with(options, &Compiler::find()?, invocation, own)
}

/// Whether clang would refuse this flag of a command that also has other languages.
pub(super) fn is_only_for_fortran(flag: &str) -> bool {
    flag == "-cpp" || flag.starts_with("-J") || flag.starts_with("-fallow-")
}

impl Build<'_> {
    pub(super) fn compile_fortran(
        &self,
        own: OwnCompiler,
        source: &SourceFile,
        output: Option<&Path>,
    ) -> Result<()> {
        ensure!(
            self.invocation.makes_objects(),
            "{} is Fortran: give this command to gfortran",
            source.path.display()
        );
        let gfortran = match own.gcc {
            Some(gcc) if Driver::of(gcc.program) == Some(Driver::Fortran) => gcc.program,
            _ => GFORTRAN.as_ref(),
        };
        let object = output.map_or_else(|| default_object(source), Path::to_owned);
        let check = self.check_with_gcc(gfortran, source, &object)?;
        if !check.status.success() {
            return self.compile_plainly(gfortran, source, &object);
        }
        if self.instrument_or_warn(gfortran, source, &object)? {
            std::io::stderr().write_all(&check.stderr)?;
        }
        Ok(())
    }
}
