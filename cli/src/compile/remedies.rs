//! Tries a compile again when it has failed for a reason that can be put right.
//!
//! Which headers a source includes, and what it needs of its compiler, is known only by compiling
//! it. So the compiler's messages are held back and read. A missing header of a vendor's library
//! is fetched. What only nvcc takes is repaired. Code that uses what CUDA 13 has dropped gets CUDA
//! 12. Only the messages of the try that counts are shown.
//!
//! Only the toolkits in the user's cache are added to or replaced. One that the user has installed
//! is taken as it is, unless `SCABBARD_CUDA` asks for another.

use std::fmt;
use std::io::{IsTerminal, Write};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, anyhow};
use scabbard_api::Vendor;

use super::cuda_12::{self, CudaRelease};
use super::dialect::Copies;
use super::invocation::CommandWord;
use super::vendor_libraries::{VENDOR_LIBRARIES, VendorLibrary};
use super::{Compiler, CompilerInvocation, Toolkit};
use crate::install;

/// One repair can uncover the need for another, as in a template that could not be instantiated.
const MOST_ROUNDS_OF_REPAIR: usize = 8;

/// A compiler has refused a source. Its messages have not been shown yet.
#[derive(Debug)]
pub(super) struct Rejection {
    pub(super) failure: String,
    pub(super) messages: Vec<u8>,
}

impl fmt::Display for Rejection {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.failure)
    }
}

impl std::error::Error for Rejection {}

impl Rejection {
    fn text(&self) -> String {
        let text = String::from_utf8_lossy(&self.messages);
        console::strip_ansi_codes(&text).into_owned()
    }

    /// Whether this try with CUDA 12 has come further than that with CUDA 13.
    fn is_better_than(&self, newer: &Self) -> bool {
        let error_count = |rejection: &Self| rejection.text().matches("error: ").count();
        cuda_12::need_in(&self.text()).is_none() || error_count(self) < error_count(newer)
    }

    /// In the words of clang, and then of gcc.
    fn missing_header(&self) -> Option<String> {
        for line in self.text().lines() {
            let Some((_, message)) = line.split_once("error: ") else {
                continue;
            };
            let found = message
                .split_once(" file not found")
                .or(message.split_once(": No such file or directory"));
            if let Some((header, _)) = found {
                return Some(header.trim_matches('\'').to_owned());
            }
        }
        None
    }

    fn show(self) -> anyhow::Error {
        // With nowhere to write the messages, the failure is still reported.
        let _ = std::io::stderr().write_all(&self.messages);
        anyhow!(self.failure)
    }
}

/// Runs a compiler for an attempt of [`retrying`]. If it fails, the error is a [`Rejection`].
pub(super) fn run(command: &mut Command, failure: &str) -> Result<()> {
    let output = output_of(command)?;
    if !output.status.success() {
        return Err(anyhow!(Rejection {
            failure: failure.to_owned(),
            messages: output.stderr,
        }));
    }
    std::io::stdout().write_all(&output.stdout)?;
    Ok(std::io::stderr().write_all(&output.stderr)?)
}

pub(super) fn output_of(command: &mut Command) -> Result<Output> {
    let chooses_colours = command
        .get_args()
        .any(|flag| flag.to_string_lossy().contains("color"));
    if std::io::stderr().is_terminal() && console::colors_enabled_stderr() && !chooses_colours {
        command.arg("-fdiagnostics-color=always");
    }
    command
        .stdin(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {}", command.get_program().display()))
}

/// How one try differs from the command as it was given.
pub(super) struct Remedies {
    release: CudaRelease,
    copies: Copies,
}

impl Remedies {
    pub(super) fn applied_to(&self, invocation: &CompilerInvocation) -> Result<CompilerInvocation> {
        let mut changed = invocation.for_release(self.release)?;
        let flags = self.copies.flags();
        changed
            .words
            .extend(flags.into_iter().map(CommandWord::Flag));
        Ok(changed)
    }
}

/// Calls `attempt` until it succeeds, or nothing more can be done for it.
pub(super) fn retrying<Value>(
    compiler: &Compiler,
    invocation: &CompilerInvocation,
    attempt: impl Fn(&Remedies) -> Result<Value>,
) -> Result<Value> {
    let mut remedies = Remedies {
        release: cuda_12::first_choice(compiler, invocation)?,
        copies: Copies::default(),
    };
    let rejection = match with_one_release(invocation, &mut remedies, &attempt)? {
        Ok(value) => return Ok(value),
        Err(rejection) => rejection,
    };
    let may_change =
        remedies.release == CudaRelease::AsFound && cuda_12::may_replace_toolkit(invocation);
    let Some(need) = cuda_12::need_in(&rejection.text()).filter(|_| may_change) else {
        return Err(rejection.show());
    };
    remedies.release = CudaRelease::Twelve;
    let outcome = match with_one_release(invocation, &mut remedies, &attempt) {
        Ok(outcome) => outcome,
        Err(error) => return Err(error.context(rejection.show())),
    };
    if let Err(second) = &outcome
        && !second.is_better_than(&rejection)
    {
        return Err(rejection.show());
    }
    eprintln!("scabbard: note: using CUDA 12, since with CUDA 13 {rejection}: {need}");
    outcome.map_err(Rejection::show)
}

/// The outer error is any other than the compiler's refusal.
fn with_one_release<Value>(
    invocation: &CompilerInvocation,
    remedies: &mut Remedies,
    attempt: impl Fn(&Remedies) -> Result<Value>,
) -> Result<Result<Value, Rejection>> {
    let is_cuda = invocation.vendors().any(|vendor| vendor == Vendor::Cuda);
    let mut fetched: Vec<&str> = Vec::new();
    let mut rounds_of_repair = 0;
    loop {
        let rejection = match attempt(remedies) {
            Ok(value) => return Ok(Ok(value)),
            Err(error) => error.downcast::<Rejection>()?,
        };
        if !invocation.can_be_read_again() {
            return Ok(Err(rejection));
        }
        if let Some((toolkit, library)) =
            lacking_library(&remedies.applied_to(invocation)?, &rejection)
            && !fetched.contains(&library.name)
        {
            // Another compile of a parallel build may have just added it, so a second try is
            // worth while even if this does nothing.
            if let Err(error) = install::headers(&toolkit, library) {
                return Err(error.context(rejection.show()));
            }
            fetched.push(library.name);
        } else if is_cuda
            && rounds_of_repair < MOST_ROUNDS_OF_REPAIR
            && remedies.copies.repair(&rejection.text())?
        {
            rounds_of_repair += 1;
        } else {
            return Ok(Err(rejection));
        }
    }
}

/// The one whose header was missed, with the toolkit that can be given it.
fn lacking_library(
    invocation: &CompilerInvocation,
    rejection: &Rejection,
) -> Option<(Toolkit, &'static VendorLibrary)> {
    let library = library_with(invocation, &rejection.missing_header()?)?;
    let toolkit = Toolkit::for_command(library.vendor(), invocation).ok()?;
    toolkit.is_in_the_cache().then_some((toolkit, library))
}

fn library_with(invocation: &CompilerInvocation, header: &str) -> Option<&'static VendorLibrary> {
    // Both vendors have a Thrust, and NVIDIA's is never missing.
    let is_hip = invocation.vendors().any(|vendor| vendor == Vendor::Hip);
    if header.starts_with("thrust/") && !is_hip {
        return None;
    }
    VENDOR_LIBRARIES
        .iter()
        .find(|library| library.has_header(header))
}
