//! Replays a trace's order with vector clocks, and runs the checks on it, exact to the byte.
//!
//! The replay works out which accesses nothing orders. What that means is up to the checks, in
//! `checks/`. Verdicts come from order alone. Races between two host threads are not reported.
//! Those inside one kernel have been found as it ran, and are only put into words here.

mod advice;
mod calls;
mod catalog;
mod checks;
mod clock;
mod coverage;
mod faults;
mod file;
mod history;
mod job;
mod labels;
mod lines;
mod order;
mod places;
mod processes;
mod repeats;
mod replay;
mod report;
mod touch;

pub use advice::ProcessAdvice;
pub use coverage::MemoryCoverage;
pub use file::{MappedTrace, OpenError, verify_file};
pub use job::{Digest, is_hung};
pub use processes::Sharer;
pub use replay::{Options, verify};
pub use report::{Checked, Report};

/// An event that contradicts the events before it.
#[derive(Debug, thiserror::Error)]
#[error("the trace is inconsistent: {0}")]
pub(crate) struct Inconsistent(&'static str);
