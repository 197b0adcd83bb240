//! Shows a long run's progress, and ends it at its limit with a whole trace.
//!
//! A job's launcher kills the other ranks when one exits. So the first rank to stop makes a *flag
//! file* beside the trace, at which the others stop too. Each adds a byte once its trace is whole,
//! and none exits before all have.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use scabbard_abi::limit::{RunLimit, SHOW_PROGRESS};
use scabbard_recorder::log::{self, complain};
use scabbard_recorder::{Position, activity, faults, filter, work};
use scabbard_trace::{Event, Launch, setting};

use super::survival::wait_until;
use super::unseen_code;
use crate::{devices, limit, process, start_ups, thread};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Each later line of progress comes after twice as long, so that they hardly part the program's.
const FIRST_PROGRESS: Duration = Duration::from_secs(5);
/// For work that is running, and for messages that are on their way.
const GRACE: Duration = Duration::from_secs(1);
const PATIENCE_WITH_RANKS: Duration = Duration::from_secs(30);

struct LongRun {
    limit: Option<RunLimit>,
    shows_progress: bool,
    ranks: u64,
    /// `None` unless there are several ranks, and a limit.
    flag_file: Option<PathBuf>,
}

static RUN: OnceLock<LongRun> = OnceLock::new();

/// `trace` is the first of the run's.
pub(super) fn watch(trace: PathBuf) {
    let launch = Launch::of_this_process();
    let limit = limit::read_the_setting();
    let mut run = LongRun {
        limit,
        shows_progress: launch.rank == 0 && setting(SHOW_PROGRESS).is_some(),
        ranks: launch.size.into(),
        flag_file: None,
    };
    if limit.is_none() && !run.shows_progress {
        return;
    }
    if limit.is_some() && run.ranks > 1 {
        let path = std::path::absolute(&trace).unwrap_or(trace);
        let path = path.with_added_extension("stopping");
        // A run that was killed may have left one.
        _ = std::fs::remove_file(&path);
        run.flag_file = Some(path);
    }
    RUN.get_or_init(|| run);
    process::spawn("scabbard-limit", || RUN.wait().keep_watching())
        .expect("the runtime cannot start its thread for long runs");
}

impl LongRun {
    fn keep_watching(&self) {
        let started = Instant::now();
        let mut next_progress = FIRST_PROGRESS;
        while !limit::is_reached() {
            std::thread::sleep(POLL_INTERVAL);
            let elapsed = started.elapsed();
            if self.shows_progress && elapsed >= next_progress {
                self.show_progress(elapsed);
                next_progress *= 2;
            }
            let is_time_up = matches!(self.limit, Some(RunLimit::Time(time)) if elapsed >= time);
            if is_time_up || self.flag_file.as_ref().is_some_and(|path| path.exists()) {
                limit::reach();
            }
        }
        self.stop();
    }

    fn show_progress(&self, elapsed: Duration) {
        let hint = match self.limit {
            None => "; `--stop-after` ends a run early",
            Some(_) => "",
        };
        complain(format_args!(
            "{} s, {} launches done{hint}",
            elapsed.as_secs(),
            work::finished_launches()
        ));
    }

    fn stop(&self) -> ! {
        let limit = self.limit.expect("it has been reached");
        let mut flag = self.flag_file.as_ref().and_then(|path| {
            let mut options = File::options();
            options.create(true).append(true).open(path).ok()
        });
        if flag.is_some() {
            std::thread::sleep(GRACE);
        }
        match limit {
            RunLimit::Launches(_) => devices::finish_work_in_flight(),
            RunLimit::Time(_) => wait_until(GRACE, || work::first_unfinished() == work::next()),
        }
        end_the_trace(limit);
        if let Some(flag) = &mut flag {
            self.wait_for_the_other_ranks(flag);
        }
        process::exit_at_once(0)
    }

    fn wait_for_the_other_ranks(&self, flag: &mut File) {
        _ = flag.write_all(b".");
        let have_all_stopped = || flag.metadata().is_ok_and(|it| it.len() >= self.ranks);
        wait_until(PATIENCE_WITH_RANKS, have_all_stopped);
        if let Some(path) = &self.flag_file {
            _ = std::fs::remove_file(path);
        }
    }
}

/// Leaks and unread errors are not looked for, since the program might yet have seen to them.
fn end_the_trace(limit: RunLimit) {
    activity::note_finishing();
    start_ups::report();
    unseen_code::report();
    filter::report_unmatched();
    Position::default().note_unchecked(format!(
        "the rest of the run, which `--stop-after {limit}` ended"
    ));
    devices::cpu::headway::report();
    thread::save_open_stretches(true);
    faults::write_counts();
    log::emit(Event::Stopped);
    log::close();
}
