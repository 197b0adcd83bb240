//! Keeps the program's signal handlers off the device's threads, where what a handler touches would
//! be taken for the work of the running kernel.

use std::ffi::c_int;

/// These go to the thread that caused them, which must not have them blocked.
const CAUSED_BY_A_THREAD: [c_int; 9] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGABRT,
    libc::SIGTRAP,
    libc::SIGSYS,
    libc::SIGPIPE,
    libc::SIGXFSZ,
];

/// A thread that `start` starts has all other signals blocked, and so have those that it starts.
pub(crate) fn blocked_for_new_threads<Output>(start: impl FnOnce() -> Output) -> Output {
    // SAFETY: a signal set is plain bits, and both sets outlive the calls.
    unsafe {
        let mut blocked = std::mem::zeroed();
        let mut before = std::mem::zeroed();
        libc::sigfillset(&mut blocked);
        for signal in CAUSED_BY_A_THREAD {
            libc::sigdelset(&mut blocked, signal);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut before);
        let output = start();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        output
    }
}
