//! Tries a compile again when it has failed for want of something that `scabbard setup` can give.
//!
//! Which headers a source includes, and whether it needs an older CUDA, is known only by compiling
//! it. So the compiler's messages are held back and read. A missing header of a vendor's library
//! is fetched. Code that uses what CUDA 13 has dropped gets CUDA 12. Only the messages of the try
//! that counts are shown.
//!
//! This is done only for the toolkits in the user's cache. One that the user has installed is
//! taken as it is, unless `SCABBARD_CUDA` asks for another.

use std::fmt;
use std::io::{IsTerminal, Write};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, anyhow};
use scabbard_api::Vendor;

use super::cuda_12::{self, CudaRelease};
use super::vendor_libraries::{VENDOR_LIBRARIES, VendorLibrary};
use super::{Compiler, CompilerInvocation, Toolkit};
use crate::install;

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

    fn error_count(&self) -> usize {
        self.text().matches("error: ").count()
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

/// Calls `attempt` until it succeeds, or nothing more can be done for it.
pub(super) fn retrying<Value>(
    compiler: &Compiler,
    invocation: &CompilerInvocation,
    attempt: impl Fn(CudaRelease) -> Result<Value>,
) -> Result<Value> {
    let first_choice = cuda_12::first_choice(compiler, invocation)?;
    let rejection = match fetching_headers(invocation, first_choice, &attempt)? {
        Ok(value) => return Ok(value),
        Err(rejection) => rejection,
    };
    let may_change =
        first_choice == CudaRelease::AsFound && cuda_12::may_replace_toolkit(invocation);
    let Some(need) = cuda_12::need_in(&rejection.text()).filter(|_| may_change) else {
        return Err(rejection.show());
    };
    let outcome = match fetching_headers(invocation, CudaRelease::Twelve, &attempt) {
        Ok(outcome) => outcome,
        Err(error) => return Err(error.context(rejection.show())),
    };
    if let Err(second) = &outcome
        && second.error_count() >= rejection.error_count()
    {
        return Err(rejection.show());
    }
    eprintln!("scabbard: note: using CUDA 12, since with CUDA 13 {rejection}: {need}");
    outcome.map_err(Rejection::show)
}

/// The outer error is any other than the compiler's refusal.
fn fetching_headers<Value>(
    invocation: &CompilerInvocation,
    release: CudaRelease,
    attempt: impl Fn(CudaRelease) -> Result<Value>,
) -> Result<Result<Value, Rejection>> {
    let mut fetched: Vec<&str> = Vec::new();
    loop {
        let rejection = match attempt(release) {
            Ok(value) => return Ok(Ok(value)),
            Err(error) => error.downcast::<Rejection>()?,
        };
        let library = rejection
            .missing_header()
            .and_then(|header| library_with(invocation, &header))
            .filter(|library| !fetched.contains(&library.name));
        let Some(library) = library.filter(|_| invocation.can_be_read_again()) else {
            return Ok(Err(rejection));
        };
        let toolkit = Toolkit::for_command(library.vendor(), &invocation.for_release(release)?);
        let Some(toolkit) = toolkit.ok().filter(Toolkit::is_in_the_cache) else {
            return Ok(Err(rejection));
        };
        // Another compile of a parallel build may have just added it, so this is no sign that a
        // second try is of no use.
        if let Err(error) = install::headers(&toolkit, library) {
            return Err(error.context(rejection.show()));
        }
        fetched.push(library.name);
    }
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
