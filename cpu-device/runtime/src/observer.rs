//! Lets the tracing layer see work begin and end.

use std::cell::Cell;
use std::ffi::CString;
use std::io::Write;
use std::ops::Range;

use scabbard_abi::cpu::{Hooks, Observer, Outcome};

use crate::device;

thread_local! {
    static NEXT: Cell<Option<Observer>> = const { Cell::new(None) };
}

#[unsafe(export_name = "scabbard_cpu_device_hooks")]
static HOOKS: Hooks = Hooks { observe, withdraw, drain };

extern "C" fn observe(observer: Observer) {
    NEXT.set(Some(observer));
}

extern "C" fn withdraw() -> bool {
    NEXT.take().is_some()
}

extern "C" fn drain() {
    crate::kernel::limit_polling();
    device::wait_for_all();
}

/// Why work did not complete.
pub(crate) enum Failure {
    Stopped(String),
    Fatal(String),
}

pub(crate) struct Observation(Observer);

impl Observation {
    pub(crate) fn take() -> Option<Self> {
        NEXT.take().map(Self)
    }

    pub(crate) fn begin(&self, private: Range<u64>) {
        (self.0.begin)(self.0.context, private.start, private.end);
    }

    fn end(self, outcome: Outcome, why: &str) {
        let why = CString::new(why).unwrap_or_default();
        // SAFETY: it is called once, since `self` is consumed, and the text outlives the call.
        unsafe { (self.0.end)(self.0.context, outcome, why.as_ptr()) };
    }
}

pub(crate) fn conclude(observation: Option<Observation>, result: Result<(), Failure>) {
    match (result, observation) {
        (Err(Failure::Fatal(why)), observation) => abort(observation, &why),
        (Err(Failure::Stopped(why)), Some(observation)) => observation.end(Outcome::Stopped, &why),
        (Ok(()), Some(observation)) => observation.end(Outcome::Completed, ""),
        (_, None) => {}
    }
}

pub(crate) fn abort(observation: Option<Observation>, why: &str) -> ! {
    let _ = writeln!(std::io::stderr(), "scabbard: error: {why}");
    observation
        .into_iter()
        .for_each(|observation| observation.end(Outcome::Fatal, &format!("the rest of the run, since {why}")));
    // SAFETY: null flushes every stream. The program's exit handlers are skipped, since they might wait for this work.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(2)
    }
}
