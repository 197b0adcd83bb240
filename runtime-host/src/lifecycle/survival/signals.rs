//! Stands in for the default action of each fatal signal, and runs the program's own handlers.
//! Asking for a signal's action still gives what the program set.

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use libc::{SIG_DFL, SIG_ERR, SIG_IGN, sighandler_t};

use crate::ffi::keeping_errno;
use crate::host::broken_heap;
use crate::{process, thread};

/// The thread that gets one of these cannot go on.
const FAULTS: [c_int; 7] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGABRT,
    libc::SIGTRAP,
    libc::SIGSYS,
];
const REQUESTS: [c_int; 10] = {
    use libc::*;
    [
        SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGPIPE, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ,
    ]
};
/// One more than the highest signal's number.
const SIGNALS: usize = 65;

/// A handler that takes only the signal's number ignores the registers of the rest.
type Handler = unsafe extern "C-unwind" fn(c_int, *mut c_void, *mut c_void);

static HANDLERS: [AtomicUsize; SIGNALS] = [const { AtomicUsize::new(SIG_DFL) }; _];

// The C library's other names for the functions that are interposed below.
unsafe extern "C" {
    fn __sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int;
    fn ssignal(signal: c_int, handler: sighandler_t) -> sighandler_t;
    fn sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t;
}

pub(crate) fn watch() {
    for signal in 1..SIGNALS as c_int {
        adopt(signal);
    }
}

fn address_of(handler: Handler) -> sighandler_t {
    handler as sighandler_t
}

/// Puts one of this module's handlers in the place of whatever the signal has now.
fn adopt(signal: c_int) {
    if !process::is_being_traced() {
        return;
    }
    // SAFETY: an action is plain bits, and outlives the calls.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        __sigaction(signal, null(), &mut action);
        match action.sa_sigaction {
            SIG_DFL if FAULTS.contains(&signal) || REQUESTS.contains(&signal) => {
                action.sa_sigaction = address_of(die);
                action.sa_flags = libc::SA_ONSTACK | libc::SA_RESTART;
                libc::sigfillset(&mut action.sa_mask);
            }
            SIG_DFL | SIG_IGN => return,
            own if [die, run_handler].map(address_of).contains(&own) => return,
            handler => {
                HANDLERS[signal as usize].store(handler, SeqCst);
                action.sa_sigaction = address_of(run_handler);
            }
        }
        __sigaction(signal, &action, null_mut());
    }
}

fn as_the_program_set_it(signal: c_int, handler: sighandler_t) -> sighandler_t {
    match handler {
        _ if handler == address_of(die) => SIG_DFL,
        _ if handler == address_of(run_handler) => HANDLERS[signal as usize].load(SeqCst),
        _ => handler,
    }
}

extern "C-unwind" fn die(signal: c_int, _: *mut c_void, _: *mut c_void) {
    if keeping_errno(|| super::prepare_to_die(signal, REQUESTS.contains(&signal))) {
        // SAFETY: neither takes a pointer. The signal arrives as this returns, so a core dump shows
        // where it first did.
        unsafe {
            ssignal(signal, SIG_DFL);
            libc::raise(signal);
        }
    }
}

/// For a thread that has every signal blocked.
pub(super) fn end_with(signal: c_int) {
    // SAFETY: a signal set is plain bits, and outlives the calls.
    unsafe {
        let mut only = std::mem::zeroed();
        libc::sigaddset(&mut only, signal);
        ssignal(signal, SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, null_mut());
        libc::raise(signal);
    }
}

/// A handler that interrupted the runtime could record none of its accesses. So the signal is sent
/// again, and stays blocked until the thread has left the runtime. False if it must be handled now.
///
/// # Safety
/// The pointers must be those that the kernel gave to a handler.
unsafe fn put_off(signal: c_int, information: *mut c_void, context: *mut c_void) -> bool {
    if !thread::is_in_the_runtime() || FAULTS.contains(&signal) {
        return false;
    }
    // SAFETY: the caller's promise. An action and a signal set are plain bits, and outlive the
    // calls.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        __sigaction(signal, null(), &mut action);
        if action.sa_flags & libc::SA_RESETHAND != 0 {
            // This arrival has used the handler up, and the next one must find it again.
            action.sa_sigaction = address_of(run_handler);
            __sigaction(signal, &action, null_mut());
        }
        let mut only = std::mem::zeroed();
        libc::sigaddset(&mut only, signal);
        libc::pthread_sigmask(libc::SIG_BLOCK, &only, null_mut());
        libc::sigaddset(
            &mut (*context.cast::<libc::ucontext_t>()).uc_sigmask,
            signal,
        );
        if action.sa_flags & libc::SA_SIGINFO != 0 {
            libc::syscall(
                libc::SYS_rt_tgsigqueueinfo,
                libc::getpid(),
                libc::gettid(),
                signal,
                information,
            );
        } else {
            libc::raise(signal);
        }
    }
    thread::hold_signal(signal);
    true
}

unsafe extern "C-unwind" fn run_handler(
    signal: c_int,
    information: *mut c_void,
    context: *mut c_void,
) {
    // SAFETY: the kernel's own arguments.
    if keeping_errno(|| unsafe { put_off(signal, information, context) }) {
        return;
    }
    // SAFETY: `adopt` stored the program's handler before it installed this one.
    let handler =
        unsafe { std::mem::transmute::<usize, Handler>(HANDLERS[signal as usize].load(SeqCst)) };
    // A handler may be for one use only, and `abort` restores the default action without
    // `sigaction`.
    keeping_errno(|| {
        adopt(signal);
        if FAULTS.contains(&signal) {
            broken_heap::note_fault();
        }
        if signal == libc::SIGABRT {
            super::save();
        }
    });
    // SAFETY: the kernel's own arguments.
    super::allocator::avoiding_malloc(|| unsafe { handler(signal, information, context) });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the program's own arguments.
    let status = unsafe { __sigaction(signal, new, old) };
    if status != 0 {
        return status;
    }
    // SAFETY: it is null, or the call has just filled it.
    if let Some(old) = unsafe { old.as_mut() } {
        if old.sa_sigaction == address_of(die) {
            old.sa_flags = 0;
        }
        old.sa_sigaction = as_the_program_set_it(signal, old.sa_sigaction);
    }
    if !new.is_null() {
        adopt(signal);
    }
    status
}

fn replaced(signal: c_int, old: sighandler_t) -> sighandler_t {
    let old = as_the_program_set_it(signal, old);
    if old != SIG_ERR {
        adopt(signal);
    }
    old
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: the program's own arguments.
    replaced(signal, unsafe { ssignal(signal, handler) })
}

/// What `signal` stands for in strict C.
#[unsafe(no_mangle)]
unsafe extern "C" fn __sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: the program's own arguments.
    replaced(signal, unsafe { sysv_signal(signal, handler) })
}
