//! The command line.

mod options;

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::{CommandFactory, Parser};

pub(crate) use self::options::{
    BuildOptions, BuildStep, FilterOptions, KernelDevice, Language, LibraryOptions, OtherCompilers,
    ReportFormat, ReportOptions,
};

const SPMD_RANKS: RangeInclusive<i64> = 1..=scabbard_spmd::MOST_RANKS as i64;

/// A race checker for programs that use GPUs.
#[derive(Parser)]
#[command(
    name = "scabbard",
    version,
    after_help = "Exit status: 0 if clean, 1 with findings, 2 if it could not check."
)]
pub(crate) enum Subcommand {
    /// Compile a program, run it, and report its races
    #[command(override_usage = "scabbard run [OPTIONS] SOURCE... [COMPILER FLAGS] [-- ARGS]")]
    Run {
        /// Where kernels run [default: a GPU if there is one]
        #[arg(long)]
        device: Option<KernelDevice>,
        /// Start it on this many ranks, with `mpirun` or `oshrun`
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        ranks: Option<u32>,
        #[command(flatten)]
        report: ReportOptions,
        #[command(flatten)]
        libraries: LibraryOptions,
        #[command(flatten)]
        filters: FilterOptions,
        /// Sources and clang flags; then `--` and the program's own arguments
        #[arg(required = true, value_name = "SOURCE")]
        words: Vec<OsString>,
    },
    /// Run a compiler command, with instrumentation
    Instr {
        #[command(flatten)]
        options: BuildOptions,
        #[arg(required = true, trailing_var_arg = true, value_name = "COMPILER ARGS")]
        command: Vec<OsString>,
    },
    /// Run make, CMake or any other build, with its compilers instrumenting
    Build {
        #[command(flatten)]
        options: BuildOptions,
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Run an instrumented program, and keep its trace
    Trace {
        /// [default: PROGRAM.scabbard.trace]
        #[arg(long, short, short_alias = 'o', value_name = "FILE")]
        #[arg(env = scabbard_trace::TRACE_FILE_VARIABLE)]
        trace_file: Option<PathBuf>,
        /// Also record what `verif --advice` needs to judge copies, and barriers in kernels
        #[arg(long)]
        advice: bool,
        #[command(flatten)]
        filters: FilterOptions,
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Report the races in traces
    Verif {
        #[command(flatten)]
        report: ReportOptions,
        /// The first may be the build's metadata file, which they must then match
        #[arg(required = true, value_name = "TRACE")]
        traces: Vec<PathBuf>,
    },
    /// Show what traces hold, and which lines take most room in them
    Stats {
        /// How many lines to list
        #[arg(long, default_value = "10", value_name = "N")]
        top: usize,
        #[arg(required = true, value_name = "TRACE")]
        traces: Vec<PathBuf>,
    },
    /// Check an MPI, SHMEM or NCCL program's collectives, buffers and threads, without running it
    #[command(override_usage = "scabbard spmd [OPTIONS] SOURCE... [COMPILER FLAGS]")]
    Spmd {
        /// [default: both 4 and 2]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(SPMD_RANKS))]
        ranks: Option<u32>,
        #[command(flatten)]
        report: ReportOptions,
        #[command(flatten)]
        libraries: LibraryOptions,
        /// Sources or a compile_commands.json, and clang flags
        #[arg(required = true, value_name = "SOURCE")]
        words: Vec<OsString>,
    },
    /// Trace an instrumented program and report its races, as a test
    Check {
        #[command(flatten)]
        report: ReportOptions,
        #[command(flatten)]
        filters: FilterOptions,
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Print the flags for a GPU build that runs clang itself
    Flags {
        /// Print only this step's
        #[arg(long)]
        step: Option<BuildStep>,
        #[arg(long, default_value = "hip")]
        language: Language,
        /// The compiler, and any flags that name architectures or toolkits [default: the clang that
        /// `run` uses]
        #[arg(trailing_var_arg = true, value_name = "COMPILER ARGS")]
        command: Vec<OsString>,
    },
    /// Show the compilers, toolkits and GPUs found, and try a check
    Doctor,
    /// Download the toolkits that this machine lacks into the user's cache, under their vendors'
    /// terms
    Setup {
        /// `opencl` is PoCL. Of a library, only the headers are fetched. A build gets `cuda12` and
        /// the math libraries by itself, when it first needs them
        #[arg(default_values = ["cuda", "hip"], value_parser = crate::install::names())]
        toolkits: Vec<String>,
    },
    /// Print the folder for SCABBARD_PATH
    Path,
    /// Write the manual pages and completions, for the packaging script
    #[command(hide = true)]
    WriteHelp { share: PathBuf },
    /// Compile an OpenCL program's kernels, for the runtime
    #[command(hide = true)]
    Kernels { options: String },
    /// Compile what a program has given to NVRTC or hipRTC, for the CPU device
    #[command(hide = true, name = scabbard_abi::rtc::COMPILE_COMMAND)]
    Module,
    /// The same, for a GPU
    #[command(hide = true, name = scabbard_abi::rtc::DOUBLE_COMMAND)]
    Double,
    /// Print the library that stands in for a vendor's own, for the runtime
    #[command(hide = true, name = scabbard_abi::rtc::STAND_IN_COMMAND)]
    StandIn { toolkit: Language },
    /// Print where a toolkit is, for the set-up script
    #[command(hide = true)]
    Locate { toolkit: Language },
}

pub(crate) fn parse() -> Subcommand {
    let mut words: Vec<_> = std::env::args_os().collect();
    if words
        .get(1)
        .is_some_and(|word| word == "run" || word == "spmd")
    {
        words = own_options_first(words);
    }
    Subcommand::parse_from(words)
}

/// `run` and `spmd` take their own options anywhere among the compiler's, which clap cannot tell
/// apart.
fn own_options_first(words: Vec<OsString>) -> Vec<OsString> {
    let mut command = Subcommand::command();
    command.build();
    let subcommand = command
        .find_subcommand(&words[1])
        .expect("it is a subcommand");
    let mut words = words.into_iter();
    let mut own: Vec<_> = words.by_ref().take(2).collect();
    let mut rest = vec!["--".into()];
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        if text == "--" {
            rest.push(word);
            rest.extend(words);
            break;
        }
        let Some(option) = option_named_by(&text, subcommand) else {
            rest.push(word);
            continue;
        };
        own.push(word);
        let value_is_next = option.get_action().takes_values() && !text.contains('=');
        if value_is_next && let Some(value) = words.next() {
            own.push(value);
        }
    }
    [own, rest].concat()
}

fn option_named_by<'a>(word: &str, subcommand: &'a clap::Command) -> Option<&'a clap::Arg> {
    let name = match word {
        "-h" => "help",
        _ => word.split('=').next()?.strip_prefix("--")?,
    };
    subcommand
        .get_arguments()
        .find(|option| option.get_long() == Some(name))
}
