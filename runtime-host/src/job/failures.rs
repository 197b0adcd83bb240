//! Names the line of a call in which the library finds a fatal error.
//!
//! An MPI aborts the job at once, with no signal that the runtime could catch. So wherever errors
//! are fatal, a handler of the runtime's stands in, which reports the call, has the ranks finish
//! their traces, and then aborts. The program still sees `MPI_ERRORS_ARE_FATAL` if it asks.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use scabbard_recorder::{Position, log};
use scabbard_trace::ProgressEvent;

use super::call::{JobCall, OnReturn, on_return};
use super::library::{Guarded, Mpi};
use super::misuse::{self, Complaint};
use super::{progress, standstill};
use crate::{process, thread};

thread_local! {
    static CURRENT_CALL: Cell<Option<(&'static str, Position)>> = const { Cell::new(None) };
}

pub(super) fn set_current_call(call: Option<JobCall>) {
    CURRENT_CALL.set(call.map(|call| (call.name(), call.position())));
}

/// Does nothing unless the object's errors are fatal.
pub(super) fn guard(object: Guarded) {
    Mpi::get().replace_fatal_handler(object, on_error);
}

/// For a call that sets or gets a handler.
pub(super) fn hide_from(call: JobCall) -> OnReturn {
    let handle = call.first_handle();
    let object = match call.name() {
        "MPI_Comm_set_errhandler" | "MPI_Comm_get_errhandler" => Guarded::Communicator(handle),
        "MPI_Win_set_errhandler" | "MPI_Win_get_errhandler" => Guarded::Window(handle),
        _ => return None,
    };
    Mpi::get().restore_fatal_handler(object, on_error);
    on_return(move |_, _| guard(object))
}

extern "C" fn on_error(_object: *mut c_void, code: &c_int) {
    let code = *code;
    thread::as_the_runtime(|| {
        let text = Mpi::get().error_text(code);
        log::complain(format_args!("MPI has found an error: {text}"));
        if let Some((name, position)) = CURRENT_CALL.get() {
            report(name, position, code, &text);
        }
        if process::is_being_traced() {
            standstill::prepare_to_abort();
        }
        Mpi::get().abort(code);
    });
}

fn report(name: &'static str, position: Position, code: c_int, text: &str) {
    if Mpi::get().is_an_error_of_receipt(code) {
        // The verifier can say more, from the send.
        progress::note(ProgressEvent::Truncated(progress::call_site(
            name, position,
        )));
    } else if !misuse::explains_a_failure() {
        // MPICH gives a stack of `function(line): reason`, of which the last says the most.
        let last = text.lines().last().unwrap_or_default();
        let reason = last.split_once(": ").map_or(last, |(_, reason)| reason);
        let fix =
            "check its arguments, and that each handle has been made, committed and not freed";
        Complaint::new(format!("failed: {}", reason.trim()), fix).report_at(name, position);
    }
}
