//! Runs an instrumented program.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, ensure};
use scabbard_abi::filter;
use scabbard_trace::{TRACE_FILE_VARIABLE, TRACE_GROUP_VARIABLE};

use crate::arguments::FilterOptions;
use crate::home;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Output {
    Unchanged,
    ToStderr,
}

pub(crate) fn trace(command: &[OsString], trace: &Path, filters: &FilterOptions, output: Output) -> Result<ExitStatus> {
    // Finding this out after a long run would waste it.
    scabbard_trace::remove_traces(trace)
        .and_then(|()| std::fs::File::create_new(trace))
        .and_then(|_| std::fs::remove_file(trace))
        .with_context(|| format!("cannot write the trace {}", trace.display()))?;

    let mut process = Command::new(&command[0]);
    process.args(&command[1..]).env(TRACE_FILE_VARIABLE, std::path::absolute(trace)?).env(TRACE_GROUP_VARIABLE, "1");
    let lists = [
        (filter::ONLY_FILES, &filters.only_file),
        (filter::SKIP_FILES, &filters.skip_file),
        (filter::ONLY_KERNELS, &filters.only_kernel),
        (filter::SKIP_KERNELS, &filters.skip_kernel),
    ];
    process.envs(lists.into_iter().filter(|(_, list)| !list.is_empty()).map(|(name, list)| (name, list.join("\n"))));
    process.envs(filters.start_stopped.then_some((filter::START_STOPPED, "1")));
    // A program that was not linked with the runtime may still open a library that was, and the runtime must come before libc.
    if let Ok(folder) = home::folder() {
        home::preload(&mut process, &folder, home::RUNTIME);
    }
    if output == Output::ToStderr {
        process.stdout(std::io::stderr());
    }
    let program = command[0].display();
    let status = process.status().with_context(|| format!("cannot run {program}"))?;
    ensure!(trace.exists(), "{program} wrote no trace, so it was never instrumented: build it with `scabbard instr`");
    Ok(status)
}

/// As a shell would give it.
pub(crate) fn exit_code(status: ExitStatus) -> u8 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8
}
