//! Host functions on a stream: work like any other, whichever thread the vendor runs them on.

use std::ffi::c_int;
use std::ops::Range;

use scabbard_api::Arg;

use super::work::Issued;
use super::{After, Context, device};
use crate::thread::with_state;

struct Callback {
    issued: Issued,
    function: u64,
    data: u64,
}

/// Puts a function of ours in the place of the program's.
pub(super) fn redirect(it: Context, issued: Issued, function: Arg, data: Arg, takes_status: bool) -> After {
    crate::process::note_work_that_hands_off();
    let callback = Box::into_raw(Box::new(Callback { issued, function: it.get(function), data: it.get(data) }));
    let ours = if takes_status { with_status as *const () } else { plain as *const () };
    it.call.arguments.set(function, ours as u64);
    it.call.arguments.set(data, callback as u64);
    Box::new(move |_, succeeded| {
        if !succeeded {
            // SAFETY: the function will never run, and so never free it.
            drop(unsafe { Box::from_raw(callback) });
            issued.abandon();
        }
    })
}

extern "C" fn plain(callback: Box<Callback>) {
    // SAFETY: the program gave a function of this type.
    let function = unsafe { std::mem::transmute::<u64, extern "C" fn(u64)>(callback.function) };
    run(callback.issued, || function(callback.data));
}

extern "C" fn with_status(stream: u64, status: c_int, callback: Box<Callback>) {
    // SAFETY: the program gave a function of this type.
    let function = unsafe { std::mem::transmute::<u64, extern "C" fn(u64, c_int, u64)>(callback.function) };
    run(callback.issued, || function(stream, status, callback.data));
}

fn run(issued: Issued, function: impl FnOnce()) {
    with_state(|state| {
        device::drain();
        state.begin_work(issued.view(), vec![stack()]);
    });
    function();
    with_state(|state| state.end_work());
}

pub(super) fn stack() -> Range<u64> {
    STACK.with(Range::clone)
}

/// Where the frames of whatever this thread calls next will be.
pub(crate) fn stack_below_here() -> Range<u64> {
    /// The runtime's own frames, between here and the caller that goes on, take less than this.
    const SLACK: u64 = 1024;
    let here = 0u8;
    stack().start..std::hint::black_box(&raw const here) as u64 + SLACK
}

thread_local! {
    /// A callback's local variables are its own, though callbacks of other streams may use the same stack.
    // SAFETY: the attributes are initialised by the first call, read by the second, and destroyed by the third.
    static STACK: Range<u64> = unsafe {
        let (mut attributes, mut start, mut size) = (std::mem::zeroed(), std::ptr::null_mut(), 0);
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
        }
        start as u64..start as u64 + size as u64
    };
}
