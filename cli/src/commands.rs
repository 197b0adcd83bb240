//! What each subcommand does. Each returns the exit status.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Result, ensure};
use scabbard_api::Vendor;
use scabbard_trace::Launch;
use scabbard_verifier::Report;

use crate::arguments::{
    BuildOptions, BuildStep, FilterOptions, KernelDevice, LibraryOptions, ReportFormat,
    ReportOptions, Subcommand,
};
use crate::compile::{self, Compiler, CompilerInvocation, Toolkit};
use crate::conclusion::conclude;
use crate::program::{self, OnHang, ProgramOutput};
use crate::report::ReportStream;
use crate::{CLEAN, COULD_NOT_CHECK, doctor, home, install, stats, temporary_folder, verify, wrap};

pub(crate) fn execute(command: Subcommand) -> Result<u8> {
    match command {
        Subcommand::Run {
            device,
            ranks,
            report,
            libraries,
            filters,
            words,
        } => run(device, ranks, &report, libraries, &filters, &words),
        Subcommand::Instr { options, command } => compile::instrument(&options, &command),
        Subcommand::Build { options, command } => wrap::build(&options, &command),
        Subcommand::Trace {
            trace_file,
            advice,
            filters,
            command,
        } => {
            let trace = trace_file
                .unwrap_or_else(|| scabbard_trace::default_trace_path(command[0].as_ref()));
            let status = program::trace(
                &command,
                &trace,
                &filters,
                ProgramOutput::Unchanged,
                OnHang::Wait,
                advice,
            )?;
            Ok(program::exit_code(status))
        }
        Subcommand::Verif { report, traces } => verif(&report, &traces),
        Subcommand::Stats { top, traces } => stats::print(&traces, top),
        Subcommand::Spmd {
            ranks,
            report,
            libraries,
            words,
        } => conclude(&report, ReportStream::Stdout, &words, || {
            analyse(&words, libraries, ranks, report.advice)
        }),
        Subcommand::Check {
            report,
            filters,
            command,
        } => check(&report, &filters, &command),
        Subcommand::Flags {
            step,
            language,
            command,
        } => {
            print_flags(step, language.vendor(), &command)?;
            Ok(CLEAN)
        }
        Subcommand::Doctor => Ok(doctor::examine()),
        Subcommand::Setup { toolkits } => {
            for toolkit in toolkits {
                install::set_up(&toolkit)?;
            }
            Ok(CLEAN)
        }
        Subcommand::Path => print_path(&home::complete()?),
        Subcommand::WriteHelp { share } => {
            install::write_help(&share)?;
            Ok(CLEAN)
        }
        Subcommand::Kernels { options } => {
            compile::kernels::compile(&options)?;
            Ok(CLEAN)
        }
        Subcommand::Module => compile::rtc::compile_module(),
        Subcommand::Double => compile::rtc::compile_double(),
        Subcommand::StandIn { toolkit } => {
            print_path(&compile::rtc::stand_in_library(toolkit.vendor())?)
        }
        Subcommand::Locate { toolkit } => print_path(&Toolkit::find(toolkit.vendor(), None)?.root),
    }
}

fn run(
    device: Option<KernelDevice>,
    ranks: Option<u32>,
    options: &ReportOptions,
    libraries: LibraryOptions,
    filters: &FilterOptions,
    words: &[OsString],
) -> Result<u8> {
    let mut parts = words.splitn(2, |word| word == "--");
    let compiler_words = parts.next().unwrap_or_default();
    let arguments = parts.next().unwrap_or_default();
    let (stream, output) = streams_beside_a_program(options);
    // It must outlast the report, whose timeline reads the traces again.
    let folder = temporary_folder()?;
    conclude(options, stream, compiler_words, || {
        let program = build_to_run(
            device,
            compiler_words,
            libraries,
            ranks.is_some(),
            folder.path(),
        )?;
        let trace = program.with_added_extension("trace");
        let mut command = launcher(&program, device, ranks)?;
        command.push(program.into());
        command.extend_from_slice(arguments);
        trace_and_tell(&command, &trace, filters, output, options.advice)?;
        verify::run(&trace, options)
    })
}

/// The words that come before the program's path, if it needs an OpenCL device or several ranks.
fn launcher(
    program: &Path,
    device: Option<KernelDevice>,
    ranks: Option<u32>,
) -> Result<Vec<OsString>> {
    let mut words = Vec::new();
    if device != Some(KernelDevice::Gpu) {
        words.extend(compile::kernels::device_for(program)?);
    }
    if let Some(ranks) = ranks {
        words.extend(compile::launcher(program, ranks)?);
    }
    if !words.is_empty() {
        words.insert(0, "env".into());
    }
    Ok(words)
}

fn check(options: &ReportOptions, filters: &FilterOptions, command: &[OsString]) -> Result<u8> {
    let (stream, output) = streams_beside_a_program(options);
    let folder = temporary_folder()?;
    let trace = folder.path().join("trace");
    let mut has_succeeded = false;
    let verdict = conclude(options, stream, command, || {
        let status = trace_and_tell(command, &trace, filters, output, options.advice)?;
        let report = verify::run(&trace, options)?;
        // A launcher takes ranks that were stopped for failures.
        has_succeeded = status.success() || (report.was_stopped && report.checked.ranks > 1);
        Ok(report)
    })?;
    // This stands in for a test, so the program's own failure must not be lost.
    if verdict == CLEAN && !has_succeeded {
        return Ok(COULD_NOT_CHECK);
    }
    Ok(verdict)
}

/// Runs the program, and tells the user if it fails.
fn trace_and_tell(
    command: &[OsString],
    trace: &Path,
    filters: &FilterOptions,
    output: ProgramOutput,
    is_for_advice: bool,
) -> Result<ExitStatus> {
    let on_hang = OnHang::EndTheJob;
    let status = program::trace(command, trace, filters, output, on_hang, is_for_advice)?;
    if !status.success() {
        eprintln!("scabbard: the program ended with {status}");
    }
    Ok(status)
}

/// Under `mpirun` or `srun`, every process takes a share of the traces, and the first reports.
fn verif(options: &ReportOptions, traces: &[PathBuf]) -> Result<u8> {
    let launch = Launch::of_this_process();
    if launch.rank > 0 {
        verify::help(traces, options, launch);
        return Ok(CLEAN);
    }
    conclude(options, ReportStream::Stdout, traces, || {
        verify::with_metadata(traces, options, launch.size)
    })
}

fn analyse(
    words: &[OsString],
    libraries: LibraryOptions,
    ranks: Option<u32>,
    wants_advice: bool,
) -> Result<Report> {
    let summaries = compile::summarise(words, libraries)?;
    let mut analysis = scabbard_spmd::analyse(&summaries, ranks);
    let mut advice = None;
    if wants_advice {
        match scabbard_spmd::advise(&summaries, &analysis) {
            Ok(pieces) => advice = Some(pieces),
            Err(reason) => analysis.notes.push(reason),
        }
    }
    let mut report = Report::from(analysis);
    report.advice = advice;
    let host_sides = summaries.iter().filter(|summary| !summary.is_device);
    report.checked.modules = host_sides.count() as u64;
    Ok(report)
}

fn print_path(path: &Path) -> Result<u8> {
    println!("{}", path.display());
    Ok(CLEAN)
}

fn print_flags(only: Option<BuildStep>, vendor: Vendor, command: &[OsString]) -> Result<()> {
    let (compiler, words) = match command.split_first() {
        Some((name, words)) => (Compiler::named(name.as_ref())?, words),
        None => (Compiler::find()?, command),
    };
    let [compile, link] = compile::flags_for_a_gpu(&compiler, vendor, words)?;
    match only {
        Some(BuildStep::Compile) => println!("{}", for_a_shell(&compile)),
        Some(BuildStep::Link) => println!("{}", for_a_shell(&link)),
        None => {
            println!("compile: {}", for_a_shell(&compile));
            println!("link: {}", for_a_shell(&link));
        }
    }
    Ok(())
}

/// Quotes would be taken for text by `$(scabbard flags)`, so they are used only where they are
/// needed.
fn for_a_shell(flags: &[OsString]) -> String {
    let is_plain = |character: char| character.is_alphanumeric() || "-_=+,./:@".contains(character);
    let mut words = Vec::new();
    for flag in flags {
        let text = flag.to_string_lossy();
        if text.chars().all(is_plain) {
            words.push(text.into_owned());
        } else {
            words.push(format!("'{}'", text.replace('\'', r"'\''")));
        }
    }
    words.join(" ")
}

/// A report for another program to read has standard output to itself.
fn streams_beside_a_program(report: &ReportOptions) -> (ReportStream, ProgramOutput) {
    if report.format != ReportFormat::Text && report.output.is_none() {
        (ReportStream::Stdout, ProgramOutput::ToStderr)
    } else {
        (ReportStream::Stderr, ProgramOutput::Unchanged)
    }
}

/// Returns the program's path.
fn build_to_run(
    device: Option<KernelDevice>,
    words: &[OsString],
    libraries: LibraryOptions,
    is_a_job: bool,
    folder: &Path,
) -> Result<PathBuf> {
    let given = CompilerInvocation::parse(words)?;
    let mut words = words.to_vec();
    if given.has_fortran() {
        words.extend(compile::fortran::flags_to_run(&given, folder)?);
    } else {
        words.extend(compile::parallel_flags()?);
        // Only full debug information says which of MPI's buffers have signs. On a GPU it would
        // change the code.
        if is_a_job && given.vendors().next().is_none() {
            words.insert(0, "-g".into());
        }
    }
    let mut invocation = CompilerInvocation::parse(&words)?;
    let program = invocation.prepare_to_run(folder)?;
    let has_gpu = invocation.vendors().any(compile::has_gpu);
    let needs_a_gpu = device == Some(KernelDevice::Gpu) && invocation.vendors().next().is_some();
    ensure!(
        has_gpu || !needs_a_gpu,
        "this machine has no GPU for this program: use `--device cpu`"
    );
    let options = BuildOptions {
        device: device.unwrap_or(if has_gpu {
            KernelDevice::Gpu
        } else {
            KernelDevice::Cpu
        }),
        libraries,
        ..Default::default()
    };
    if given.has_fortran() {
        compile::fortran::build(&options, &invocation)?;
    } else {
        compile::build(&options, &Compiler::find()?, &invocation)?;
    }
    if device.is_none() && has_gpu {
        eprintln!("scabbard: running on the GPU");
    } else if device.is_none() {
        eprintln!("scabbard: running on the CPU device, since there is no GPU");
    }
    Ok(program)
}
