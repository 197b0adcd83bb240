//! Host functions on a stream: work like any other, whichever thread the vendor runs them on.

use std::ffi::c_int;

use scabbard_api::gpu::{Callback, GpuFunction, Parameter};
use scabbard_recorder::activity;
use scabbard_recorder::work::IssuedWork;
use scabbard_trace::WorkKind;

use super::context::CallContext;
use super::{Sequel, processes};
use crate::devices;
use crate::thread::{self, State, with_state};

struct HostFunction {
    work: IssuedWork,
    callback: Callback,
}

/// Puts a function of ours in the place of the program's.
pub(super) fn enqueue(
    state: &mut State,
    context: CallContext,
    function: &GpuFunction,
    callback: Callback,
) -> Sequel {
    activity::note_work_that_hands_off();
    let work = context
        .enqueue(state, callback.stream, WorkKind::Callback)
        .work;
    let boxed = Box::into_raw(Box::new(HostFunction { work, callback }));
    let ours = if callback.takes_status {
        with_status as *const ()
    } else {
        plain as *const ()
    };
    for (parameter, word) in [
        (Parameter::Function, ours as u64),
        (Parameter::Data, boxed as u64),
    ] {
        context.call.arguments.set(
            function
                .position(parameter)
                .expect("a callback's row has it"),
            word,
        );
    }
    Box::new(move |_, succeeded| {
        if !succeeded {
            // SAFETY: the function will never run, and so never free it.
            drop(unsafe { Box::from_raw(boxed) });
            work.abandon();
        }
    })
}

extern "C" fn plain(host: Box<HostFunction>) {
    // SAFETY: the program gave a function of this type.
    let function =
        unsafe { std::mem::transmute::<u64, extern "C" fn(u64)>(host.callback.function) };
    run(host.work, || function(host.callback.data));
}

extern "C" fn with_status(stream: u64, status: c_int, host: Box<HostFunction>) {
    // SAFETY: the program gave a function of this type.
    let function = unsafe {
        std::mem::transmute::<u64, extern "C" fn(u64, c_int, u64)>(host.callback.function)
    };
    run(host.work, || function(stream, status, host.callback.data));
}

fn run(work: IssuedWork, function: impl FnOnce()) {
    with_state(|state| {
        devices::drain();
        // Its local variables are its own, though other streams' callbacks may use the same stack.
        state.begin_work(work, vec![thread::stack()]);
        processes::tell_other_hosts(state);
    });
    function();
    with_state(State::end_work);
}
