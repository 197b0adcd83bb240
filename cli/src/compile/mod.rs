//! Drives clang.

mod cache;
mod compiler;
mod cpu;
mod drivers;
mod gpu;
mod invocation;
mod link;
mod response;
mod source;
mod supplements;
mod toolkit;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub(crate) use self::compiler::Compiler;
pub(crate) use self::drivers::translate;
pub(crate) use self::gpu::is_present as has_gpu;
pub(crate) use self::invocation::Invocation;
use self::invocation::{Goal, Word};
pub(crate) use self::toolkit::Toolkit;

use crate::arguments::{Device, LibraryOptions};

struct Build<'a> {
    device: Device,
    compiler: &'a Compiler,
    invocation: &'a Invocation,
    libraries: &'a LibraryOptions,
    scratch: &'a Path,
}

pub(crate) fn build(
    device: Device,
    compiler: &Compiler,
    invocation: &Invocation,
    libraries: &LibraryOptions,
) -> Result<()> {
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let build = Build { device, compiler, invocation, libraries, scratch: scratch.path() };
    if !invocation.has_inputs() {
        return compiler::run(compiler.command().args(invocation.flags()), "the compiler failed");
    }
    if invocation.goal == Goal::DeviceLink {
        let output = invocation.output.as_deref().unwrap_or("a_dlink.o".as_ref());
        return compiler::run(
            compiler.command().args(["-x", "c", "-c", "/dev/null", "-o"]).arg(output),
            "the compiler failed",
        );
    }
    if invocation.goal != Goal::Link {
        ensure!(
            invocation.output.is_none() || invocation.sources().count() <= 1,
            "`-o` names one file for several sources"
        );
        return invocation.sources().try_for_each(|source| build.compile(source, invocation.output.as_deref()));
    }
    let mut inputs = Vec::new();
    for (index, word) in invocation.words.iter().enumerate() {
        inputs.push(match word {
            Word::Source(source) => {
                let object = build.scratch.join(format!("{index}.o"));
                build.compile(source, Some(&object))?;
                object.into()
            }
            Word::Flag(word) | Word::DependencyFlag(word) | Word::LinkerInput(word) => word.clone(),
        });
    }
    build.link(&inputs)
}

/// One of the libraries that are built beside the command.
fn own_library(name: &str) -> Result<PathBuf> {
    let path = std::env::current_exe()?.with_file_name(format!("libscabbard_{name}.so"));
    ensure!(path.exists(), "{} is missing: build the whole workspace, as `scripts/scabbard` does", path.display());
    Ok(path)
}
