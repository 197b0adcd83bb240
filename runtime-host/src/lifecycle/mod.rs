//! Opens the process's trace when its first instrumented code is loaded, and ends it at exit.

mod launcher;
mod long_runs;
mod survival;
mod unseen_code;

use std::path::{Path, PathBuf};
use std::sync::Once;

use scabbard_recorder::log::{self, TraceFile, complain};
use scabbard_recorder::{Position, activity, filter};
use scabbard_trace::{TRACE_FILE_VARIABLE, ThreadId, setting};

pub(crate) use self::unseen_code::note_libraries_opened_by_name;
use crate::ffi::keeping_errno;
use crate::memory_errors::{leaks, unread_errors};
use crate::thread::{self, State};
use crate::{cuda, devices, host, job, limit, opencl, process, start_ups};

pub(crate) fn start() {
    static START: Once = Once::new();
    START.call_once(|| {
        keeping_errno(launcher::restore_settings);
        let path = trace_path();
        // With no file, events are dropped. The runtime still has to give kernels their hidden
        // arguments.
        if let Some(Err(error)) = thread::guarded(|| open_trace(&path)) {
            if launcher::awaits_a_trace() {
                // Its siblings' traces would make the run look whole.
                process::stop(&format!("cannot create {}: {error}", path.display()));
            }
            complain(format_args!(
                "cannot create {}, so this run is unchecked: {error}",
                path.display()
            ));
        }
        host::find_memory_hooks();
        thread::on_exit(end_thread);
        process::start_recording();
        keeping_errno(survival::watch);
        thread::with_state(State::id);
        thread::guarded(filter::start);
        thread::guarded(crate::advice::start);
        thread::guarded(host::nvtx::become_the_tool);
        keeping_errno(|| thread::guarded(|| long_runs::watch(path)));
    });
}

fn trace_path() -> PathBuf {
    match setting(TRACE_FILE_VARIABLE) {
        Some(path) if !path.is_empty() => path.into(),
        _ => scabbard_trace::default_trace_path(
            std::env::args_os().next().unwrap_or_default().as_ref(),
        ),
    }
}

fn open_trace(path: &Path) -> std::io::Result<()> {
    log::open(TraceFile::create(path)?)?;
    log::set_writer(process::spawn("scabbard-writer", survival::keep_writing)?);
    Ok(())
}

fn end_thread(thread: ThreadId) {
    host::thread_ends(thread);
    cuda::thread_ends(thread);
}

/// For when the program exits, or is about to be replaced by another.
fn finish_program() {
    survival::stay_if_dying();
    thread::with_state(State::end_stretch);
    devices::finish_work_in_flight();
    thread::guarded(|| {
        let has_named_a_failure = start_ups::report();
        // Once a start has failed, all other calls fail too, and their errors say nothing more.
        if !has_named_a_failure {
            unread_errors::report();
        }
        leaks::report(None);
        let is_idle = !has_named_a_failure && !start_ups::has_work_run() && !job::has_started();
        if is_idle && opencl::has_no_platform() {
            Position::default().make_incomplete(
                "the program's OpenCL work, since `clGetPlatformIDs` finds no platform: \
                 `scabbard setup opencl` installs one",
            );
        }
        unseen_code::report();
    });
}

/// A shared library's finalisers run after the program's own destructors, which may still make GPU
/// calls.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

extern "C" fn at_exit() {
    process::end_forked_child();
    if activity::is_recording() {
        limit::hold_unless_first_to_end();
        finish_program();
        thread::guarded(filter::report_unmatched);
        thread::guarded(job::before_exit);
        process::close_trace();
        thread::guarded(job::after_exit);
    }
}
