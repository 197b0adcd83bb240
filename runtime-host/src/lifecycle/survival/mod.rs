//! Keeps the trace up to date with a program that crashes, hangs, is killed or replaces itself.
//!
//! A signal handler can trust no lock, so the writer thread does the saving, and the dying thread
//! waits for it.

mod allocator;
mod exec;
mod signals;

use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};
use std::time::{Duration, Instant};

use scabbard_recorder::{Position, activity, faults, log, work};

pub(super) use self::signals::watch;
use crate::devices::{self, Cpu};
use crate::memory_errors::unread_errors;
use crate::{job, process, thread};

const WRITE_INTERVAL: Duration = Duration::from_millis(250);

/// For work that was issued just before the end, which may well be what the program raced with.
const GRACE: Duration = Duration::from_millis(250);
/// The dying thread may hold a lock that the writer needs.
const PATIENCE: Duration = Duration::from_secs(5);

static SAVES_ASKED: AtomicU64 = AtomicU64::new(0);
static SAVES_DONE: AtomicU64 = AtomicU64::new(0);
static IS_DYING: AtomicBool = AtomicBool::new(false);
static IS_ABORTING: AtomicBool = AtomicBool::new(false);
/// The signal that the writer is to end the process with, or zero.
static PUT_OFF: AtomicI32 = AtomicI32::new(0);

pub(super) fn wait_until(limit: Duration, is_done: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_done() && start.elapsed() < limit {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The writer thread's whole life.
pub(super) fn keep_writing() {
    loop {
        std::thread::park_timeout(WRITE_INTERVAL);
        write_a_round();
    }
}

fn write_a_round() {
    let asked = SAVES_ASKED.load(SeqCst);
    let is_the_end = asked > SAVES_DONE.load(SeqCst);
    if is_the_end {
        Cpu::report_crash();
        let issued = work::next();
        wait_until(GRACE, || work::first_unfinished() >= issued);
        if IS_ABORTING.load(SeqCst) {
            devices::report_abort();
        }
    }
    thread::save_open_stretches(is_the_end);
    if is_the_end {
        // An error that nobody read may well be why the program is dying.
        unread_errors::report();
        faults::write_counts();
    }
    job::look_for_a_stall(is_the_end);
    log::flush();
    if is_the_end && IS_DYING.load(SeqCst) {
        job::stop_the_other_ranks();
    }
    SAVES_DONE.store(asked, SeqCst);
    let signal = PUT_OFF.load(SeqCst);
    if signal != 0 && is_the_end {
        signals::end_with(signal);
    }
    allocator::free_what_was_put_off();
    if job::consult_the_board() && process::is_being_traced() {
        end_with_the_job();
    }
}

/// The job hangs, or one of its ranks is about to abort it.
fn end_with_the_job() {
    IS_DYING.store(true, SeqCst);
    Position::default().make_incomplete("the rest of the run, since the job could not go on");
    activity::note_finishing();
    thread::save_open_stretches(true);
    faults::write_counts();
    log::close();
    let must_exit = job::wait_for_the_other_ranks();
    IS_DYING.store(false, SeqCst);
    if must_exit {
        process::exit_at_once(2);
    }
}

/// Returns once all that has happened is in the trace. A signal handler may call it.
fn save() {
    if process::is_being_traced() {
        let ticket = SAVES_ASKED.fetch_add(1, SeqCst) + 1;
        log::wake_writer();
        wait_until(PATIENCE, || SAVES_DONE.load(SeqCst) >= ticket);
    }
}

/// For a signal that would have ended the process at once. False if the writer will end it instead.
fn prepare_to_die(signal: c_int, can_go_on: bool) -> bool {
    if !process::is_being_traced() {
        return true;
    }
    IS_ABORTING.fetch_or(signal == libc::SIGABRT, SeqCst);
    if !can_go_on {
        Cpu::note_crash();
    }
    let is_the_first = !IS_DYING.swap(true, SeqCst);
    // Waiting here would keep this thread's own accesses locked away.
    if is_the_first && can_go_on && thread::is_in_the_runtime() {
        PUT_OFF.store(signal, SeqCst);
        SAVES_ASKED.fetch_add(1, SeqCst);
        log::wake_writer();
        return false;
    }
    save();
    true
}

/// The program runs on while its trace is saved, and must not get to choose another exit status.
pub(super) fn stay_if_dying() {
    if process::is_the_first_process() {
        wait_until(2 * PATIENCE, || !IS_DYING.load(SeqCst));
    }
}

#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    process::end_forked_child();
    stay_if_dying();
    save();
    // SAFETY: it takes no pointer.
    unsafe { libc::syscall(libc::SYS_exit_group, status) };
    unreachable!("the process has ended")
}

#[unsafe(no_mangle)]
extern "C" fn _Exit(status: c_int) -> ! {
    _exit(status)
}
