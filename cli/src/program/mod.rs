//! Runs an instrumented program.

mod descendants;
mod hangs;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, WaitOptions, kill_process};
use scabbard_abi::rtc::DEVICE_VARIABLE;
use scabbard_abi::{filter, limit};
use scabbard_api::Vendor;
use scabbard_trace::{
    BOARD_VARIABLE, Claim, FORWARDED, Launch, MEMORY_CHECKS_VARIABLE, TRACE_FILE_VARIABLE,
    TRACE_GROUP_VARIABLE, group_line,
};
use signal_hook::consts::{SIGCHLD, SIGINT, SIGTERM};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use self::descendants::Descendants;
use self::hangs::HangWatch;
use crate::arguments::FilterOptions;
use crate::compile::has_gpu;
use crate::home;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ProgramOutput {
    Unchanged,
    ToStderr,
}

/// What to do about a job whose ranks all wait for each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnHang {
    Wait,
    EndTheJob,
}

pub(crate) fn trace(
    command: &[OsString],
    trace: &Path,
    filters: &FilterOptions,
    output: ProgramOutput,
    on_hang: OnHang,
    is_for_advice: bool,
) -> Result<ExitStatus> {
    // Finding this out after a long run would waste it.
    let launch = Launch::of_this_process();
    let own = launch.trace_path(trace);
    let _claim = Claim::new(trace, launch)
        .with_context(|| format!("cannot write the trace {}", own.display()))?;

    let mut settings = settings_for_the_runtime(trace, filters)?;
    if is_for_advice {
        settings.push((scabbard_trace::ADVICE_VARIABLE, "1".into()));
    }
    let mut hang_watch = None;
    if on_hang == OnHang::EndTheJob {
        let watch = hang_watch.insert(HangWatch::start(trace).context("cannot watch for hangs")?);
        settings.push((BOARD_VARIABLE, watch.board.clone().into()));
    }
    let mut process = Command::new(&command[0]);
    process.args(&command[1..]);
    for (name, value) in &settings {
        process.env(name, value);
        process.env(format!("{FORWARDED}{name}"), value);
    }
    // A program that was not linked with the runtime may still open a library that was, and the
    // runtime must come before libc.
    if let Ok(folder) = home::folder() {
        home::preload(&mut process, &folder, home::RUNTIME)?;
    }
    if output == ProgramOutput::ToStderr {
        process.stdout(std::io::stderr());
    }
    let program = command[0].display();
    let descendants = Descendants::adopt(&settings)
        .context("cannot keep the settings for the program's children")?;
    let status = wait_for(&mut process).with_context(|| format!("cannot run {program}"))?;
    let have_all_ended = descendants.wait();
    let has_written = own.exists() || !scabbard_trace::traces_of_run(trace).is_empty();
    ensure!(
        has_written,
        "{program} wrote no trace, so it was never instrumented: build it with `scabbard instr`"
    );
    if !have_all_ended {
        descendants::note_survivors(&own)
            .with_context(|| format!("cannot write beside {}", own.display()))?;
    }
    Ok(status)
}

/// The variables that tell the runtime where to write, and what to leave out.
fn settings_for_the_runtime(
    trace: &Path,
    filters: &FilterOptions,
) -> Result<Vec<(&'static str, OsString)>> {
    let first = std::path::absolute(trace)?;
    let mut settings = vec![
        (TRACE_GROUP_VARIABLE, group_line(&first)),
        (TRACE_FILE_VARIABLE, first.into_os_string()),
    ];
    let lists = [
        (filter::ONLY_FILES, &filters.only_file),
        (filter::SKIP_FILES, &filters.skip_file),
        (filter::ONLY_KERNELS, &filters.only_kernel),
        (filter::SKIP_KERNELS, &filters.skip_kernel),
    ];
    for (name, patterns) in lists {
        if !patterns.is_empty() {
            settings.push((name, patterns.join("\n").into()));
        }
    }
    let this_command = std::env::current_exe()?;
    settings.push((scabbard_abi::COMMAND_VARIABLE, this_command.into()));
    let has_a_gpu = [Vendor::Cuda, Vendor::Hip].into_iter().any(has_gpu);
    let usual_device = if has_a_gpu { "gpu" } else { "cpu" };
    let device = std::env::var_os(DEVICE_VARIABLE).unwrap_or(usual_device.into());
    ensure!(
        device == "cpu" || device == "gpu",
        "{DEVICE_VARIABLE} must be `cpu` or `gpu`"
    );
    settings.push((DEVICE_VARIABLE, device));
    if !filters.memory_checks.is_empty() {
        let list = filters.memory_checks.join(",");
        settings.push((MEMORY_CHECKS_VARIABLE, list.into()));
    }
    if filters.no_kernel_races {
        settings.push((scabbard_trace::KERNEL_RACES_VARIABLE, "off".into()));
    }
    if filters.start_stopped {
        settings.push((filter::START_STOPPED, "1".into()));
    }
    if let Some(limit) = filters.stop_after {
        settings.push((limit::STOP_AFTER, limit.to_string().into()));
    }
    if std::io::stderr().is_terminal() {
        settings.push((limit::SHOW_PROGRESS, "1".into()));
    }
    Ok(settings)
}

/// Whoever stops a program that hangs still wants its report, so the signal is for the program
/// alone.
fn wait_for(command: &mut Command) -> std::io::Result<ExitStatus> {
    let mut signals = SignalsInfo::<WithRawSiginfo>::new([SIGCHLD, SIGINT, SIGTERM])?;
    let child = Pid::from_raw(command.spawn()?.id() as i32).expect("a child's id is positive");
    loop {
        while let Some((ended, status)) = rustix::process::wait(WaitOptions::NOHANG)? {
            // Any other process that ends here is an orphan that this one has adopted.
            if ended != child {
                continue;
            }
            // From here on, these signals stop this process again.
            for signal in [SIGINT, SIGTERM] {
                signal_hook::flag::register_conditional_default(
                    signal,
                    AtomicBool::new(true).into(),
                )?;
            }
            return Ok(ExitStatus::from_raw(status.as_raw()));
        }
        for received in signals.wait() {
            // What the kernel sends is the terminal's, and the program has had that too.
            let is_from_the_kernel = received.si_code > 0;
            match received.si_signo {
                _ if is_from_the_kernel => {}
                SIGINT => _ = kill_process(child, Signal::INT),
                SIGTERM => _ = kill_process(child, Signal::TERM),
                _ => {}
            }
        }
    }
}

/// As a shell would give it.
pub(crate) fn exit_code(status: ExitStatus) -> u8 {
    status
        .code()
        .unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8
}
