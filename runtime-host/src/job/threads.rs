//! Which threads make MPI's calls, and whether any that is not in one could still do so.

use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use scabbard_api::spmd::Kind;
use scabbard_recorder::Position;
use scabbard_trace::{MisuseKind, ProgressEvent};

use super::call::JobCall;
use super::misuse::Complaint;
use super::progress;
use crate::call::CallOrigin;
use crate::thread::{omp_locks, teams};

const SINGLE: i64 = 0;
pub(super) const SERIALIZED: i64 = 2;
pub(super) const MULTIPLE: i64 = 3;

struct Threading {
    /// What the library has granted.
    level: i64,
    /// The thread that started it, if that was seen.
    main: Option<libc::pthread_t>,
    /// The kernel's ids of those that it started for itself.
    of_the_library: BTreeSet<i32>,
}

static THREADING: OnceLock<Threading> = OnceLock::new();
static ARE_SEVERAL_CALLING: AtomicBool = AtomicBool::new(false);
static CALLS_UNDER_WAY: AtomicU32 = AtomicU32::new(0);

fn own_thread() -> libc::pthread_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

/// The kernel's ids of the process's threads.
pub(super) fn list() -> BTreeSet<i32> {
    let mut ids = BTreeSet::new();
    for entry in std::fs::read_dir("/proc/self/task")
        .into_iter()
        .flatten()
        .flatten()
    {
        ids.extend(entry.file_name().to_string_lossy().parse::<i32>().ok());
    }
    ids
}

/// `earlier` is the [`list`] from before the library started.
pub(super) fn start(level: i64, earlier: &BTreeSet<i32>) {
    THREADING.get_or_init(|| Threading {
        level,
        main: Some(own_thread()),
        of_the_library: &list() - earlier,
    });
}

pub(super) fn start_unseen(level: i64) {
    THREADING.get_or_init(|| Threading {
        level,
        main: None,
        of_the_library: BTreeSet::new(),
    });
}

pub(super) fn have_started() -> bool {
    THREADING.get().is_some()
}

pub(super) fn level() -> Option<i64> {
    Some(THREADING.get()?.level)
}

/// For the end of the run. `name` is that of the call that started the library.
pub(super) fn check_for_teams(name: &str, position: Position) {
    if level() == Some(SINGLE) && teams::has_had_a_team() {
        let what = "gives `MPI_THREAD_SINGLE`, but the program runs several threads";
        let fix = "ask `MPI_Init_thread` for at least `MPI_THREAD_FUNNELED`";
        let complaint = Complaint {
            kind: MisuseKind::Threads,
            // No common library minds, as long as only the main thread calls it.
            is_harmless: true,
            ..Complaint::new(what, fix)
        };
        complaint.report_at(name, position);
    }
}

/// Counts a call as under way, until it is dropped.
pub(super) struct CallUnderWay;

impl Drop for CallUnderWay {
    fn drop(&mut self) {
        CALLS_UNDER_WAY.fetch_sub(1, Relaxed);
    }
}

/// Reports a call that the level of thread support does not allow.
pub(super) fn enter(call: JobCall) -> CallUnderWay {
    let overlaps_another = CALLS_UNDER_WAY.fetch_add(1, Relaxed) > 0;
    // The verifier judges the program's own calls by their order, whether they overlap or not.
    let has_company = overlaps_another && call.program.origin != CallOrigin::Instrumented;
    let Some(threading) = THREADING.get() else {
        return CallUnderWay;
    };
    static FIRST_CALLER: OnceLock<libc::pthread_t> = OnceLock::new();
    let is_main = threading.main.is_none_or(|main| main == own_thread());
    if *FIRST_CALLER.get_or_init(own_thread) != own_thread()
        && !ARE_SEVERAL_CALLING.swap(true, Relaxed)
    {
        progress::note(ProgressEvent::Concurrent);
    }
    let is_the_end = call.description.kind == Kind::Finalize;
    let (what, fix) = if is_the_end && (has_company || !is_main) {
        (
            "is not the main thread's, or comes while another thread is in a call",
            "call it from the thread that started MPI, once the others are done",
        )
    } else if !is_main && threading.level < SERIALIZED {
        (
            "is called by a thread that did not start MPI",
            "ask `MPI_Init_thread` for `MPI_THREAD_SERIALIZED` or `MPI_THREAD_MULTIPLE`",
        )
    } else if teams::is_in_a_single() && threading.level < SERIALIZED {
        (
            "is in a `single` construct, which a thread that did not start MPI may run",
            "use `masked` or `master`, or ask `MPI_Init_thread` for `MPI_THREAD_SERIALIZED`",
        )
    } else if has_company && threading.level < MULTIPLE {
        (
            "is called while another thread is in MPI",
            "ask `MPI_Init_thread` for `MPI_THREAD_MULTIPLE`, or make the calls under one lock",
        )
    } else {
        return CallUnderWay;
    };
    Complaint {
        kind: MisuseKind::Threads,
        ..Complaint::new(what, fix)
    }
    .report(call);
    CallUnderWay
}

/// `None` if a thread that is not `waiting` in MPI could still make a call. Otherwise, for each that
/// must first be woken, a text that changes if it ever is.
pub(super) fn sleepers_besides(waiting: &[i32]) -> Option<Vec<String>> {
    let threading = THREADING.get()?;
    let mut sleepers = Vec::new();
    if threading.level < MULTIPLE && !ARE_SEVERAL_CALLING.load(Relaxed) {
        return Some(sleepers);
    }
    for id in list() {
        let read =
            |file: &str| std::fs::read_to_string(format!("/proc/self/task/{id}/{file}")).ok();
        let is_ours = matches!(read("comm")?.trim(), "scabbard-writer" | "scabbard-limit");
        if is_ours || waiting.contains(&id) || threading.of_the_library.contains(&id) {
            continue;
        }
        if let Some(wait) = omp_locks::wait_of(id) {
            sleepers.push(format!("wait {wait} for a lock of OpenMP's"));
            continue;
        }
        if !is_an_endless_sleep(&read("syscall")?) {
            return None;
        }
        let status = read("status")?;
        sleepers.push(
            status
                .lines()
                .filter(|line| line.contains("ctxt_switches"))
                .collect(),
        );
    }
    Some(sleepers)
}

/// `line` has the number of the system call that a thread is in, and its arguments. A lock, a
/// condition or a join with no time limit is a `futex` whose fourth argument is null.
fn is_an_endless_sleep(line: &str) -> bool {
    let words: Vec<_> = line.split(' ').collect();
    matches!(words[..], [number, _, _, _, "0x0", ..] if number.parse() == Ok(libc::SYS_futex))
}
