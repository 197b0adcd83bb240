//! Lets the tracing layer see work begin and end.

use std::cell::Cell;
use std::ffi::CString;
use std::io::Write;
use std::ops::Range;

use scabbard_abi::cpu::{Headway, Observer, Outcome, WidePlan};
use scabbard_abi::watch::{BarrierVerdict, Incident};
use scabbard_api::gpu::Dim3;

use crate::error::{self, Error};

thread_local! {
    static NEXT: Cell<Option<Observer>> = const { Cell::new(None) };
    static RUNNING: Cell<Option<Observer>> = const { Cell::new(None) };
}

pub(crate) extern "C" fn observe(observer: Observer) {
    NEXT.set(Some(observer));
}

pub(crate) extern "C" fn withdraw() -> bool {
    NEXT.take().is_some()
}

/// Why work did not complete.
pub(crate) enum Failure {
    Stopped(String),
    /// The program goes on, and every later call fails with this error.
    Faulted(Error, String),
    Fatal(String),
}

pub(crate) struct Observation(Observer);

impl Observation {
    pub(crate) fn take() -> Option<Self> {
        NEXT.take().map(Self)
    }

    /// `private` holds the start and end of each range of addresses that only this work can use.
    pub(crate) fn begin(&self, private: &[[u64; 2]]) {
        RUNNING.set(Some(self.0));
        // SAFETY: the list has that length, and outlives the call.
        unsafe { (self.0.begin)(self.0.context, private.as_ptr(), private.len()) };
    }

    fn end(self, outcome: Outcome, why: &str) {
        RUNNING.set(None);
        let why = CString::new(why).unwrap_or_default();
        // SAFETY: it is called once, since `self` is consumed, and the text outlives the call.
        unsafe { (self.0.end)(self.0.context, outcome, why.as_ptr()) };
    }
}

/// Lets other threads help with the work that this one is running.
#[derive(Clone, Copy)]
pub(crate) struct Helpers(Option<Observer>);

impl Helpers {
    pub(crate) fn for_the_running_work() -> Self {
        Self(RUNNING.get())
    }

    /// For a helper's own thread. `private` is as for [`Observation::begin`].
    pub(crate) fn help<Output>(
        self,
        private: &[[u64; 2]],
        share: impl FnOnce() -> Output,
    ) -> Output {
        let Some(observer) = self.0 else {
            return share();
        };
        RUNNING.set(Some(observer));
        // SAFETY: the list has that length, and outlives the call. The work cannot end first, since
        // its thread waits for its helpers.
        unsafe { (observer.begin_helping)(observer.context, private.as_ptr(), private.len()) };
        let output = share();
        (observer.end_helping)();
        RUNNING.set(None);
        output
    }

    /// For starting and joining them, which must not look like the program's doing.
    pub(crate) fn unobserved<Output>(self, act: impl FnOnce() -> Output) -> Output {
        let Some(observer) = self.0 else {
            return act();
        };
        (observer.set_calls_hidden)(true);
        let output = act();
        (observer.set_calls_hidden)(false);
        output
    }
}

pub(crate) fn heap_changed(start: u64, size: u64) {
    if let Some(observer) = RUNNING.get() {
        (observer.heap_changed)(observer.context, start, size);
    }
}

/// Whether the running kernel's threads are to be checked against each other.
pub(crate) fn offer_to_watch() -> bool {
    RUNNING
        .get()
        .is_some_and(|observer| (observer.offer_to_watch)(observer.context))
}

/// Whether the tracer has recorded all that the plan describes.
pub(crate) fn offer_plan(plan: &'static WidePlan, words: &[u64]) -> bool {
    RUNNING.get().is_some_and(|observer| {
        // SAFETY: the plugin's plan, and a list of that length.
        unsafe { (observer.offer_plan)(plan, words.as_ptr(), words.len()) }
    })
}

pub(crate) fn report(incident: &Incident) {
    if let Some(observer) = RUNNING.get() {
        // SAFETY: its frames and sites are the plugin's.
        unsafe { (observer.incident)(observer.context, incident) };
    }
}

pub(crate) fn wants_barriers_judged() -> bool {
    RUNNING.get().is_some_and(|it| it.barriers_judged.is_some())
}

/// `None` says that the launch may pass barriers that are not known.
pub(crate) fn report_barriers(verdicts: Option<&[BarrierVerdict]>) {
    if let Some(report) = RUNNING.get().and_then(|it| it.barriers_judged) {
        let start = verdicts.map_or(std::ptr::null(), <[_]>::as_ptr);
        // SAFETY: the list has that length, and its frames are the plugin's.
        unsafe { report(start, verdicts.map_or(0, <[_]>::len)) };
    }
}

pub(crate) fn note_output() {
    if let Some(observer) = RUNNING.get() {
        (observer.printed)();
    }
}

pub(crate) fn private_memory_added(addresses: Range<usize>) {
    if let Some(observer) = RUNNING.get() {
        (observer.private_memory_added)(addresses.start as u64, addresses.end as u64);
    }
}

/// The running kernel has got further by this much.
pub(crate) fn add_headway(headway: Headway, grid: Dim3) {
    if let Some(observer) = RUNNING.get() {
        (observer.add_headway)(observer.context, grid.count(), headway);
    }
}

/// Lets `round` run the block at `index`. It returns whether any of the block's threads is left.
pub(crate) fn run_block(
    index: [u32; 3],
    grid: Dim3,
    round: impl FnOnce() -> Result<bool, Failure>,
) -> Result<bool, Failure> {
    let Some(observer) = RUNNING.get() else {
        return round();
    };
    let [x, y, z] = index.map(u64::from);
    let [width, height, _] = grid.0.map(u64::from);
    (observer.block_runs)(observer.context, (z * height + y) * width + x, grid.count());
    let is_any_left = round()?;
    if !is_any_left {
        (observer.block_ended)();
    }
    Ok(is_any_left)
}

pub(crate) fn conclude(observation: Option<Observation>, result: Result<(), Failure>) {
    match (result, observation) {
        (Err(Failure::Faulted(error, why)), Some(observation)) => {
            end_the_check(Some(observation), &why);
            error::fault(error);
        }
        (Err(Failure::Fatal(why) | Failure::Faulted(_, why)), observation) => {
            abort(observation, &why)
        }
        (Err(Failure::Stopped(why)), Some(observation)) => observation.end(Outcome::Stopped, &why),
        (Ok(()), Some(observation)) => observation.end(Outcome::Completed, ""),
        (_, None) => {}
    }
}

fn end_the_check(observation: Option<Observation>, why: &str) {
    let _ = writeln!(std::io::stderr(), "scabbard: error: {why}");
    if let Some(observation) = observation {
        observation.end(Outcome::Fatal, &format!("the rest of the run, since {why}"));
    }
}

pub(crate) fn abort_running_work(why: &str) -> ! {
    abort(RUNNING.get().map(Observation), why)
}

pub(crate) fn abort(observation: Option<Observation>, why: &str) -> ! {
    end_the_check(observation, why);
    // SAFETY: null flushes every stream. The program's exit handlers are skipped, since they might wait for this work.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(2)
    }
}
