//! The life of the process's trace: opening it, a fork, and exit.

use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Once, OnceLock};

use scabbard_trace::{Event, TRACE_FILE_VARIABLE, TRACE_GROUP_VARIABLE, Writer};

use crate::{gpu, log, thread};

static RECORDING: AtomicBool = AtomicBool::new(false);
static FORKED: AtomicBool = AtomicBool::new(false);
static SEVERAL_THREADS: AtomicBool = AtomicBool::new(false);
static WORK_PENDING: AtomicBool = AtomicBool::new(false);
static FIRST_TRACE: OnceLock<PathBuf> = OnceLock::new();

#[inline]
pub(crate) fn is_recording() -> bool {
    RECORDING.load(Relaxed)
}

pub(crate) fn has_several_threads() -> bool {
    SEVERAL_THREADS.load(Relaxed)
}

pub(crate) fn note_second_thread() {
    SEVERAL_THREADS.store(true, Relaxed);
}

pub(crate) fn set_work_pending(pending: bool) {
    WORK_PENDING.store(pending, Relaxed);
}

/// The only thread has waited for all work, and all work to come will be its own. Nothing can race with it.
pub(crate) fn is_quiet() -> bool {
    !has_several_threads() && !WORK_PENDING.load(Relaxed)
}

pub(crate) fn complain(message: std::fmt::Arguments) {
    // A closed stderr must not take the program down.
    let _ = writeln!(std::io::stderr(), "scabbard: {message}");
}

pub(crate) fn start() {
    static START: Once = Once::new();
    START.call_once(|| {
        let named = std::env::var_os(TRACE_FILE_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
        let program = || std::env::args_os().next().unwrap_or_default();
        let path = named.unwrap_or_else(|| scabbard_trace::default_trace_path(program().as_ref()));
        match thread::guarded(|| open(&path)).expect("a constructor is not called from the runtime") {
            Ok(()) => RECORDING.store(true, Relaxed),
            Err(error) => complain(format_args!("cannot create {}, so this run is unchecked: {error}", path.display())),
        }
        thread::with_state(thread::State::id);
    });
}

fn open(path: &std::path::Path) -> std::io::Result<()> {
    if std::env::var_os(TRACE_GROUP_VARIABLE).is_none() {
        scabbard_trace::remove_traces(path)?;
    }
    let absolute = std::path::absolute(path)?;
    let file = scabbard_trace::create_trace(FIRST_TRACE.get_or_init(|| absolute))?;
    // SAFETY: the handler only stores to atomics.
    unsafe { libc::pthread_atfork(None, None, Some(stop_in_child)) };
    without_signals(|| log::open(file))
}

/// A thread started in `body` will never be picked to run one of the program's signal handlers.
fn without_signals<Output>(body: impl FnOnce() -> Output) -> Output {
    // SAFETY: a signal set is plain bits, and both sets outlive the calls.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let output = body();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        output
    }
}

/// The child has no writer thread, and may have inherited held locks.
extern "C" fn stop_in_child() {
    RECORDING.store(false, Relaxed);
    FORKED.store(true, Relaxed);
}

/// If a forked child uses the GPU, it leaves a trace that says so, lest the run pass for clean.
pub(crate) fn note_unrecorded_gpu_call() {
    let Some(first) = FIRST_TRACE.get().filter(|_| FORKED.swap(false, Relaxed)) else { return };
    let what = "GPU calls in a process that forked without `exec`".into();
    let events =
        [Event::Module { source: String::new() }, Event::Unchecked { what, site: None, fatal: true }, Event::End];
    let written = scabbard_trace::create_trace(first).and_then(Writer::new).and_then(|mut writer| {
        events.iter().try_for_each(|event| writer.write(event))?;
        writer.flush()
    });
    if let Err(error) = written {
        complain(format_args!("a forked process uses the GPU unchecked: {error}"));
    }
}

/// A shared library's finalisers run after the program's own destructors, which may still make GPU calls.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

extern "C" fn at_exit() {
    if is_recording() {
        thread::with_state(thread::State::end_stretch);
        gpu::finish_work_in_flight();
        finish();
    }
}

pub(crate) fn finish() {
    thread::guarded(|| {
        thread::end_all_stretches();
        RECORDING.store(false, Relaxed);
        log::close();
    });
}
