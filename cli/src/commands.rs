//! What each subcommand does. Each returns the exit status.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use scabbard_api::Vendor;
use scabbard_verifier::{Options, Report};

use crate::arguments::{Command, Device, Format, LibraryOptions, ReportOptions};
use crate::compile::{self, Compiler, Invocation, Toolkit};
use crate::program::{self, Output};
use crate::report::{self, Stream};
use crate::{CLEAN, COULD_NOT_CHECK, FINDINGS};

pub(crate) fn execute(command: Command) -> Result<u8> {
    match command {
        Command::Run { device, report, libraries, filters, words } => {
            let mut parts = words.splitn(2, |word| word == "--");
            let (compiler_words, arguments) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
            // A JSON report on standard output has that stream to itself.
            let (stream, output) = match report {
                ReportOptions { format: Format::Json, output: None, .. } => (Stream::Stdout, Output::ToStderr),
                _ => (Stream::Stderr, Output::Unchanged),
            };
            conclude(&report, stream, compiler_words, || {
                let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
                let program = build_to_run(device, compiler_words, &libraries, folder.path())?;
                let trace = program.with_added_extension("trace");
                let status = program::trace(&[&[program.into()], arguments].concat(), &trace, &filters, output)?;
                if !status.success() {
                    eprintln!("scabbard: the program ended with {status}");
                }
                verify(&[trace], &report)
            })
        }
        Command::Instr { device, libraries, command } => {
            let (compiler, words) = match compile::translate(&command[0], &command[1..]) {
                Some(translated) => (Compiler::find()?, translated?),
                None => (Compiler::named(command[0].as_ref())?, command[1..].to_vec()),
            };
            compile::build(device, &compiler, &Invocation::parse(&words)?, &libraries)?;
            Ok(CLEAN)
        }
        Command::Trace { trace_file, filters, command } => {
            let trace = trace_file.unwrap_or_else(|| scabbard_trace::default_trace_path(command[0].as_ref()));
            Ok(program::exit_code(program::trace(&command, &trace, &filters, Output::Unchanged)?))
        }
        Command::Verif { report, traces } => conclude(&report, Stream::Stdout, &traces, || verify(&traces, &report)),
        Command::Locate { toolkit } => {
            let vendor = if toolkit == Vendor::Cuda.prefix() { Vendor::Cuda } else { Vendor::Hip };
            println!("{}", Toolkit::find(vendor, None)?.root.display());
            Ok(CLEAN)
        }
    }
}

fn conclude(
    options: &ReportOptions,
    stream: Stream,
    inputs: &[impl AsRef<Path>],
    check: impl FnOnce() -> Result<Report>,
) -> Result<u8> {
    if let Some(output) = options.output.as_ref().and_then(|output| output.canonicalize().ok())
        && inputs.iter().any(|input| input.as_ref().canonicalize().is_ok_and(|input| input == output))
    {
        bail!("the report would overwrite the input {}", output.display());
    }
    let report = check().inspect_err(|error| {
        // An earlier run's report must not be left to pass for this one's.
        if options.output.is_some() {
            let mut failed = Report::default();
            failed.mark_incomplete(format!("{error:#}"));
            let _ = report::write(&failed, options, stream);
        }
    })?;
    report::write(&report, options, stream)?;
    Ok(match (report.findings.is_empty(), report.is_complete()) {
        (false, _) => FINDINGS,
        (true, true) => CLEAN,
        (true, false) => COULD_NOT_CHECK,
    })
}

/// Returns the program's path.
fn build_to_run(
    device: Option<Device>,
    words: &[OsString],
    libraries: &LibraryOptions,
    folder: &Path,
) -> Result<PathBuf> {
    let mut invocation = Invocation::parse(words)?;
    let program = invocation.prepare_to_run(folder)?;
    let has_gpu = invocation.vendors().any(compile::has_gpu);
    let needs_a_gpu = device == Some(Device::Gpu) && invocation.vendors().next().is_some();
    ensure!(has_gpu || !needs_a_gpu, "this machine has no GPU for this program: use `--device cpu`");
    compile::build(
        device.unwrap_or(if has_gpu { Device::Gpu } else { Device::Cpu }),
        &Compiler::find()?,
        &invocation,
        libraries,
    )?;
    if device.is_none() {
        eprintln!("scabbard: running on {}", if has_gpu { "the GPU" } else { "the CPU device, since there is no GPU" });
    }
    Ok(program)
}

fn verify(traces: &[PathBuf], options: &ReportOptions) -> Result<Report> {
    let options = Options { ignore_pageable_copies: options.ignore_pageable_copies };
    let later = traces.iter().flat_map(|first| scabbard_trace::traces_of_run(first).into_iter().skip(1));
    let mut seen = HashSet::new();
    let is_new = |trace: &PathBuf| seen.insert(trace.canonicalize().unwrap_or_else(|_| trace.clone()));
    let traces: Vec<_> = traces.iter().cloned().chain(later).filter(is_new).collect();
    let reports = traces.par_iter().map(|trace| {
        scabbard_verifier::verify_file(trace, options).with_context(|| format!("cannot read {}", trace.display()))
    });
    reports.try_reduce(Report::default, |mut all, next| (all.merge(next), Ok(all)).1)
}
