//! Notices that this rank has come to a standstill, and ends it together with the rest of its job.
//!
//! The writer thread calls these in each of its rounds. Time decides only when the open waits are
//! written to the trace. Whether they are a deadlock is for the verifier to prove.
//!
//! A launcher kills the other ranks as soon as one fails, and their last events would be lost. So
//! under `run` and `check`, all ranks are told to stop on the board, and none exits until all have
//! finished their traces.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use scabbard_recorder::{lock, log};
use scabbard_trace::{BOARD_VARIABLE, Board, RankState, setting};

use super::progress::{self, Snapshot};
use super::{threads, world};

/// How long nothing must have happened.
const QUIET: Duration = Duration::from_millis(450);
const PATIENCE_WITH_RANKS: Duration = Duration::from_secs(10);
/// With no board, the time that the other ranks' writers get for another round.
const GRACE: Duration = Duration::from_millis(750);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

static BOARD: LazyLock<Option<Board>> =
    LazyLock::new(|| Some(Board(setting(BOARD_VARIABLE)?.into())));

#[derive(Default)]
struct Watch {
    /// The ledger and the other threads, and since when they have been so.
    unchanged: Option<(Snapshot, Vec<String>, Instant)>,
    is_stalled: bool,
    announced: Option<RankState>,
    /// The requests to stop that were for earlier jobs. `None` until this one starts.
    earlier_stops: Option<usize>,
    board_length: u64,
}

static WATCH: LazyLock<Mutex<Watch>> = LazyLock::new(Mutex::default);
static HAS_FAILED: AtomicBool = AtomicBool::new(false);
static MAY_ABORT: AtomicBool = AtomicBool::new(false);

fn wait_until(limit: Duration, is_done: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_done() && start.elapsed() < limit {
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// For before the library starts, when no rank of this job can have asked to stop.
pub(super) fn prepare() {
    let mut watch = lock(&WATCH);
    if watch.earlier_stops.is_none() {
        watch.earlier_stops = Some(BOARD.as_ref().map_or(0, |board| board.read().stops));
    }
}

pub(super) fn announce(state: RankState) {
    let Some(launch) = world::launch() else {
        return;
    };
    let mut watch = lock(&WATCH);
    if watch.announced != Some(state)
        && watch.announced != Some(RankState::Ended)
        && let Some(board) = &*BOARD
    {
        watch.announced = Some(state);
        // Without the entry the job only goes unwatched.
        _ = board.announce(launch, state);
    }
}

/// Writes the open waits to the trace if they have lasted, or if the process `is_dying`.
pub(crate) fn look_for_a_stall(is_dying: bool) {
    if !threads::have_started() {
        return;
    }
    let snapshot = progress::snapshot();
    let sleepers = if snapshot.waiting.is_empty() {
        None
    } else {
        threads::sleepers_besides(&snapshot.waiting)
    };
    let mut watch = lock(&WATCH);
    let Some(sleepers) = sleepers else {
        watch.unchanged = None;
        watch.is_stalled = false;
        return;
    };
    let since = match watch.unchanged.take() {
        Some((ledger, threads, since)) if ledger == snapshot && threads == sleepers => since,
        _ => {
            watch.is_stalled = false;
            Instant::now()
        }
    };
    let is_due = since.elapsed() >= QUIET || (is_dying && sleepers.is_empty());
    if is_due && !watch.is_stalled {
        watch.is_stalled = progress::write_stall(&snapshot);
    }
    watch.unchanged = Some((snapshot, sleepers, since));
}

/// For once the trace has been flushed. Returns whether the job is to be ended.
pub(crate) fn consult_the_board() -> bool {
    if HAS_FAILED.load(SeqCst) {
        return !MAY_ABORT.load(SeqCst);
    }
    let Some(board) = BOARD.as_ref().filter(|_| threads::have_started()) else {
        return false;
    };
    let is_stalled = lock(&WATCH).is_stalled;
    announce(if is_stalled {
        RankState::Waiting
    } else {
        RankState::Running
    });
    let mut watch = lock(&WATCH);
    let length = board.length();
    if length == watch.board_length || watch.announced == Some(RankState::Ended) {
        return false;
    }
    watch.board_length = length;
    let reading = board.read();
    watch
        .earlier_stops
        .is_some_and(|earlier| reading.stops > earlier)
        && !reading.is_shared()
}

/// For once the trace is closed. Returns whether the process must exit, which it need not if a
/// thread is waiting to abort it.
pub(crate) fn wait_for_the_other_ranks() -> bool {
    let has_failed = HAS_FAILED.load(SeqCst);
    announce(RankState::Ended);
    match BOARD.as_ref().filter(|board| !board.read().is_shared()) {
        Some(board) => {
            if has_failed {
                _ = board.ask_all_to_stop();
            }
            wait_until(PATIENCE_WITH_RANKS, || board.read().have_all_ended());
        }
        None => std::thread::sleep(GRACE),
    }
    MAY_ABORT.store(true, SeqCst);
    !has_failed
}

/// For a rank that a signal is ending, whose own trace has been flushed.
pub(crate) fn stop_the_other_ranks() {
    /// The dying thread does not wait long for the writer.
    const PATIENCE: Duration = Duration::from_secs(3);
    if threads::have_started()
        && let Some(board) = BOARD.as_ref().filter(|board| !board.read().is_shared())
    {
        announce(RankState::Ended);
        _ = board.ask_all_to_stop();
        wait_until(PATIENCE, || board.read().have_all_ended());
    }
}

/// For a thread that is about to abort the job. Returns once the ranks' traces are safe.
pub(super) fn prepare_to_abort() {
    HAS_FAILED.store(true, SeqCst);
    log::wake_writer();
    wait_until(2 * PATIENCE_WITH_RANKS, || MAY_ABORT.load(SeqCst));
}

pub(super) fn has_failed() -> bool {
    HAS_FAILED.load(SeqCst)
}
