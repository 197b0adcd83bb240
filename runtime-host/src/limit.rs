//! Holds the program's threads once the run has reached the limit that its user has set.
//!
//! They are held at their next call of a GPU's or a job's API, so that no order and no message
//! comes after the end of the trace.

use std::sync::OnceLock;

use scabbard_abi::limit::{RunLimit, STOP_AFTER};
use scabbard_recorder::work;
use scabbard_trace::setting;

use crate::process;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    AtTheLimit,
    ByExiting,
}

static LIMIT: OnceLock<RunLimit> = OnceLock::new();
/// Whichever comes first gets to end the trace.
static ENDING: OnceLock<Ending> = OnceLock::new();

pub(crate) fn read_the_setting() -> Option<RunLimit> {
    let text = setting(STOP_AFTER).filter(|text| !text.is_empty())?;
    let text = text.to_string_lossy();
    match text.parse() {
        Ok(limit) => Some(*LIMIT.get_or_init(|| limit)),
        Err(why) => process::stop(&format!("{STOP_AFTER} is `{text}`: {why}")),
    }
}

pub(crate) fn is_a_time() -> bool {
    matches!(LIMIT.get(), Some(RunLimit::Time(_)))
}

/// Does nothing if the program is exiting already.
pub(crate) fn reach() {
    ENDING.get_or_init(|| Ending::AtTheLimit);
}

pub(crate) fn is_reached() -> bool {
    ENDING.get() == Some(&Ending::AtTheLimit)
}

/// For a thread that is about to make such a call.
pub(crate) fn hold_if_reached() {
    let Some(limit) = LIMIT.get() else { return };
    if matches!(limit, RunLimit::Launches(count) if work::launches() >= *count) {
        reach();
    }
    if is_reached() {
        hold();
    }
}

/// For a thread that is about to end the trace, because the program is exiting.
pub(crate) fn hold_unless_first_to_end() {
    if *ENDING.get_or_init(|| Ending::ByExiting) == Ending::AtTheLimit {
        hold();
    }
}

/// A forked child is let go, since it has no thread that would end it.
fn hold() {
    while process::is_the_first_process() {
        std::thread::park();
    }
}
