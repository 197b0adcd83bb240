//! The options that several subcommands share, and the values that options take.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use scabbard_abi::limit::RunLimit;
use scabbard_api::Vendor;
use scabbard_trace::MemoryCheck;

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum KernelDevice {
    Cpu,
    #[default]
    Gpu,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum BuildStep {
    Compile,
    Link,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Language {
    Cuda,
    Hip,
}

impl Language {
    pub(crate) fn vendor(self) -> Vendor {
        match self {
            Self::Cuda => Vendor::Cuda,
            Self::Hip => Vendor::Hip,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum OtherCompilers {
    /// gcc's C and C++ are instrumented: by clang where that takes the file, and otherwise by gcc
    /// itself
    #[default]
    Instrument,
    /// They may link, but not compile
    Refuse,
    /// Clang takes the place of every C and C++ compiler
    Replace,
    /// The same, except where gcc or g++ is asked for by name: that code is not checked
    KeepGcc,
    /// Instrument nothing, whatever the compiler, but link what other commands have instrumented
    LinkOnly,
}

#[derive(Args, Clone, Default)]
pub(crate) struct BuildOptions {
    /// Where kernels will run
    #[arg(long, default_value = "gpu")]
    pub(crate) device: KernelDevice,
    /// List the instrumented files here, for `verif` to match a trace against
    #[arg(long, short, env = scabbard_trace::METADATA_FILE_VARIABLE, value_name = "FILE")]
    pub(crate) meta_file: Option<PathBuf>,
    /// What becomes of compilers that there is no plugin for
    #[arg(long, default_value = "instrument", value_name = "HOW")]
    pub(crate) other_compilers: OtherCompilers,
    #[command(flatten)]
    pub(crate) libraries: LibraryOptions,
}

impl BuildOptions {
    /// These options as a command line. The metadata file goes by its variable instead, since it
    /// may differ from one build of a tree to the next.
    pub(crate) fn as_words(&self) -> Vec<OsString> {
        let mut words = vec![
            "--device".into(),
            name_of(self.device).into(),
            "--other-compilers".into(),
            name_of(self.other_compilers).into(),
        ];
        for path in &self.libraries.library_path {
            words.extend(["--library-path".into(), path.into()]);
        }
        words
    }
}

#[derive(Args)]
pub(crate) struct ReportOptions {
    #[arg(long, default_value = "text")]
    pub(crate) format: ReportFormat,
    /// Write the report to a file
    #[arg(long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
    /// Leave out races on the pageable side of CUDA's asynchronous copies
    #[arg(long)]
    pub(crate) ignore_pageable_copies: bool,
    /// Report kernels that use ordinary host memory, which a discrete GPU cannot reach
    #[arg(long)]
    pub(crate) discrete_gpu: bool,
    /// Show the races inside kernels that do no harm in practice, instead of counting them
    #[arg(long)]
    pub(crate) harmless_races: bool,
    /// Also name the waits, barriers and copies that the program does not need
    #[arg(long)]
    pub(crate) advice: bool,
    /// Only count the findings that a `kind:pattern` line of this file matches
    #[arg(long, value_name = "FILE")]
    pub(crate) suppressions: Vec<PathBuf>,
    /// Only count the findings that this file lists
    #[arg(long, value_name = "FILE")]
    pub(crate) baseline: Option<PathBuf>,
    /// Make the baseline list this check's findings
    #[arg(long, requires = "baseline")]
    pub(crate) update_baseline: bool,
    /// Exit 1 for findings of these kinds, or of this level and above
    #[arg(
        long,
        value_name = "LIST",
        value_delimiter = ',',
        default_value = "warning"
    )]
    #[arg(value_parser = crate::triage::fail_on_values())]
    pub(crate) fail_on: Vec<String>,
}

#[derive(Args, Clone, Default)]
pub(crate) struct LibraryOptions {
    /// Report code under this folder at the line that called it
    #[arg(long, value_name = "FOLDER", value_parser = existing_folder)]
    pub(crate) library_path: Vec<PathBuf>,
}

fn existing_folder(path: &str) -> std::io::Result<PathBuf> {
    std::fs::read_dir(path).and_then(|_| std::fs::canonicalize(path))
}

#[derive(Args)]
pub(crate) struct FilterOptions {
    /// Check only the accesses made in these files or folders
    #[arg(long, value_name = "PATTERN")]
    pub(crate) only_file: Vec<String>,
    /// Leave out the accesses made in these files or folders
    #[arg(long, value_name = "PATTERN")]
    pub(crate) skip_file: Vec<String>,
    /// Check only these kernels
    #[arg(long, value_name = "PATTERN")]
    pub(crate) only_kernel: Vec<String>,
    /// Leave out these kernels
    #[arg(long, value_name = "PATTERN")]
    pub(crate) skip_kernel: Vec<String>,
    /// Record nothing until the program calls scabbard_start_recording()
    #[arg(long)]
    pub(crate) start_stopped: bool,
    /// End the program after so many launches, or after a time such as 90s, 10m or 1h
    #[arg(long, value_name = "LIMIT")]
    pub(crate) stop_after: Option<RunLimit>,
    /// Make only these memory checks [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    #[arg(value_parser = memory_check_names())]
    pub(crate) memory_checks: Vec<String>,
    /// Do not check the threads of a launch against each other
    #[arg(long)]
    pub(crate) no_kernel_races: bool,
}

fn memory_check_names() -> Vec<&'static str> {
    let mut names = vec!["all", "none"];
    names.extend(MemoryCheck::ALL.map(MemoryCheck::name));
    names
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum ReportFormat {
    Text,
    Json,
    Sarif,
    Html,
}

/// As the user writes it.
pub(crate) fn name_of(choice: impl ValueEnum) -> String {
    let value = choice.to_possible_value().expect("no choice is hidden");
    value.get_name().to_owned()
}
