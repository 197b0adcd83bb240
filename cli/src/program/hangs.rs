//! Ends a job that will never go on.
//!
//! Each rank says on the board when it has waited for a while. Once all have, their traces are read,
//! and the job is told to stop only if those prove that it hangs.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use scabbard_trace::{Board, traces_of_run};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The job is watched until this is dropped.
pub(super) struct HangWatch {
    pub(super) board: PathBuf,
    _alive: Sender<()>,
}

impl HangWatch {
    /// `trace` is the run's first, in a folder of the run's own.
    pub(super) fn start(trace: &Path) -> std::io::Result<Self> {
        let trace = std::path::absolute(trace)?;
        let board = trace.with_added_extension("board");
        let (alive, end) = mpsc::channel();
        let watched = Board(board.clone());
        std::thread::Builder::new().spawn(move || watch(&watched, &trace, &end))?;
        Ok(Self {
            board,
            _alive: alive,
        })
    }
}

fn watch(board: &Board, trace: &Path, end: &Receiver<()>) {
    let mut length = 0;
    while end.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        let earlier_length = std::mem::replace(&mut length, board.length());
        if length == earlier_length {
            continue;
        }
        let reading = board.read();
        if !reading.is_at_a_standstill() || reading.is_shared() || reading.is_stopping {
            continue;
        }
        // A trace that cannot be read is reported once the job has ended.
        if scabbard_verifier::is_hung(&traces_of_run(trace), reading.size).unwrap_or(false) {
            eprintln!("scabbard: no rank can go on, so the job is being ended");
            _ = board.ask_all_to_stop();
        }
    }
}
