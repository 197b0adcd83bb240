//! Ends a process whose handler of a crash waits for the allocator's lock.
//!
//! A corrupt heap makes `malloc` fault while it holds that lock. Handlers such as UCX's then
//! allocate, and so would hang for ever, with the rest of their job. A handler may also recover, so
//! only an allocation that does not return ends the process.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr::null_mut;

const PATIENCE_IN_SECONDS: libc::time_t = 3;

#[derive(Clone, Copy, PartialEq)]
enum AllocatorUse {
    Outside,
    Inside,
    /// The thread faulted there, and that call has not returned.
    Faulted,
}

thread_local! {
    static USE: Cell<AllocatorUse> = const { Cell::new(AllocatorUse::Outside) };
}

/// Makes a call of the allocator.
#[inline]
pub(super) fn watching<Output>(call: impl FnOnce() -> Output) -> Output {
    let before = USE.replace(AllocatorUse::Inside);
    let mut _deadline = None;
    if before == AllocatorUse::Faulted {
        _deadline = Deadline::set();
    }
    let output = call();
    USE.set(before);
    output
}

/// For a thread that is about to run the program's handler of a fault.
pub(crate) fn note_fault() {
    if USE.get() == AllocatorUse::Inside {
        USE.set(AllocatorUse::Faulted);
    }
}

/// A timer that kills the process unless it is dropped. The C library's calls for it may allocate.
struct Deadline(c_int);

impl Deadline {
    #[cold]
    fn set() -> Option<Self> {
        let mut timer: c_int = 0;
        // SAFETY: both structs are plain bits, and outlive the calls.
        unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            event.sigev_notify = libc::SIGEV_SIGNAL;
            event.sigev_signo = libc::SIGKILL;
            let clock = libc::CLOCK_MONOTONIC;
            if libc::syscall(libc::SYS_timer_create, clock, &event, &mut timer) != 0 {
                return None;
            }
            let mut when: libc::itimerspec = std::mem::zeroed();
            when.it_value.tv_sec = PATIENCE_IN_SECONDS;
            libc::syscall(libc::SYS_timer_settime, timer, 0, &when, null_mut::<()>());
        }
        Some(Self(timer))
    }
}

impl Drop for Deadline {
    fn drop(&mut self) {
        // SAFETY: it takes no pointer.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.0) };
    }
}
