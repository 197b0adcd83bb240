//! User code that was not instrumented, and that can run while work is pending.
//!
//! Code that only gets pointers from instrumented callers is judged call by call. But `main`, a
//! caller of the GPU or MPI API, and a caller of instrumented functions can all come by a pointer
//! unseen. A run that has such code and has issued any work is therefore incomplete. The link finds
//! most of it, and names it here.
//!
//! An interpreter that opens the driver by name can never be instrumented. While it keeps to device
//! memory and blocking copies, none of its accesses can meet any work's, so nothing is hidden.

use std::ffi::c_char;
use std::fs::File;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::Mmap;
use scabbard_recorder::{Position, allocations, copy_text, lock, work};
use scabbard_trace::WorkId;

use crate::thread::{State, with_state};
use crate::{job, process};

static NAMED_BY_LINKS: Mutex<Vec<String>> = Mutex::new(Vec::new());
static HAS_OPENED_LIBRARIES: AtomicBool = AtomicBool::new(false);

pub(crate) fn note_libraries_opened_by_name() {
    HAS_OPENED_LIBRARIES.store(true, Relaxed);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_unseen_code(what: *const c_char) {
    super::start();
    // SAFETY: a constant of the link's.
    lock(&NAMED_BY_LINKS).push(unsafe { copy_text(what) });
}

/// The link gives each of the vendors' functions that the CPU device lacks a body which calls this.
#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_missing_function(what: *const c_char) -> ! {
    super::start();
    // SAFETY: a constant of the link's.
    let what = unsafe { copy_text(what) };
    give_up_at_the_latest_call(&format!("the CPU device does not support {what}"))
}

/// For the CPU device's libraries.
#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_give_up(why: *const c_char) -> ! {
    super::start();
    // SAFETY: the library has terminated it.
    give_up_at_the_latest_call(&unsafe { copy_text(why) })
}

fn give_up_at_the_latest_call(why: &str) -> ! {
    let position = with_state(State::latest_caller).unwrap_or_default();
    process::give_up(position, why)
}

/// For the end of the trace.
pub(crate) fn report() {
    let has_issued_work = work::next() != WorkId(0) || job::has_communicated();
    let mut unseen = lock(&NAMED_BY_LINKS).clone();
    if has_issued_work && unseen.is_empty() && !program_has_instrumented_code() {
        if HAS_OPENED_LIBRARIES.load(Relaxed) && !job::has_communicated() {
            report_an_interpreter();
            return;
        }
        unseen.push(
            "the accesses in the main program, of which only libraries are instrumented".into(),
        );
    }
    for what in unseen {
        Position::default().report_unchecked(what, has_issued_work);
    }
}

fn report_an_interpreter() {
    let mut what = "the interpreter's or main program's own accesses".to_owned();
    let may_hide_a_race = allocations::is_any_shared_with_the_host();
    if may_hide_a_race {
        what += ", which may race with work on managed, pinned or other host memory";
    }
    Position::default().report_unchecked(what, may_hide_a_race);
}

/// A program that opens instrumented libraries may never have been through our link.
fn program_has_instrumented_code() -> bool {
    // SAFETY: the kernel lets nobody write to a running program's file.
    let program = File::open("/proc/self/exe").and_then(|file| unsafe { Mmap::map(&file) });
    match program {
        Ok(bytes) => {
            memchr::memmem::find(&bytes, scabbard_abi::REGISTER_MODULE.as_bytes()).is_some()
        }
        // With no `/proc`, or no right to read the program, only the link can tell.
        Err(_) => true,
    }
}
