//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, ValueEnum};

/// A race checker for programs that use GPUs.
#[derive(Parser)]
#[command(
    name = "scabbard",
    version,
    after_help = "Exit status: 0 if clean, 1 with findings, 2 if it could not check."
)]
pub(crate) enum Command {
    /// Compile a program, run it, and report its races
    #[command(override_usage = "scabbard run [OPTIONS] SOURCE... [COMPILER FLAGS] [-- ARGS]")]
    Run {
        /// Where kernels run [default: a GPU if there is one]
        #[arg(long)]
        device: Option<Device>,
        #[command(flatten)]
        report: ReportOptions,
        /// Sources and clang flags; then `--` and the program's own arguments
        #[arg(required = true, value_name = "SOURCE")]
        words: Vec<OsString>,
    },
    /// Run a compiler command, with instrumentation
    Instr {
        /// Where kernels will run
        #[arg(long, default_value = "gpu")]
        device: Device,
        #[arg(required = true, trailing_var_arg = true, value_name = "COMPILER ARGS")]
        command: Vec<OsString>,
    },
    /// Run an instrumented program, and keep its trace
    Trace {
        /// [default: PROGRAM.scabbard.trace]
        #[arg(long, short, short_alias = 'o', env = scabbard_trace::TRACE_FILE_VARIABLE, value_name = "FILE")]
        trace_file: Option<PathBuf>,
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Report the races in traces
    Verif {
        #[command(flatten)]
        report: ReportOptions,
        #[arg(required = true, value_name = "TRACE")]
        traces: Vec<PathBuf>,
    },
    /// Print where a toolkit is, for the set-up script
    #[command(hide = true)]
    Locate { toolkit: String },
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Device {
    Cpu,
    Gpu,
}

#[derive(Args)]
pub(crate) struct ReportOptions {
    #[arg(long, default_value = "text")]
    pub(crate) format: Format,
    /// Write the report to a file
    #[arg(long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
    /// Leave out races on the pageable side of CUDA's asynchronous copies
    #[arg(long)]
    pub(crate) ignore_pageable_copies: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

pub(crate) fn parse() -> Command {
    let words: Vec<_> = std::env::args_os().collect();
    Command::parse_from(if words.get(1).is_some_and(|word| word == "run") { own_options_first(words) } else { words })
}

/// `run` takes its own options anywhere among the compiler's, which clap cannot tell apart.
fn own_options_first(words: Vec<OsString>) -> Vec<OsString> {
    let mut words = words.into_iter();
    let (mut own, mut rest): (Vec<_>, Vec<_>) = (words.by_ref().take(2).collect(), vec!["--".into()]);
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        match text.split_once('=').map_or(&*text, |(name, _)| name) {
            "--" => rest.extend([word].into_iter().chain(words.by_ref())),
            "-h" | "--help" | "--ignore-pageable-copies" => own.push(word),
            "--device" | "--format" | "--output" => {
                own.extend([word].into_iter().chain(words.by_ref().take(usize::from(!text.contains('=')))));
            }
            _ => rest.push(word),
        }
    }
    [own, rest].concat()
}
