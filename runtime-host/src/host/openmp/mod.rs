//! OpenMP's regions, barriers, locks and tasks.
//!
//! Its runtime orders threads by spinning on flags of its own, which nothing else would see. So
//! this library registers as an OpenMP tool, and turns each callback into a release or an acquire.
//! A runtime with no tools interface makes none of these calls. Tasks that happen to run on one
//! thread are ordered by it, which can hide a race between them.

mod tasks;

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::Arc;

use scabbard_abi::Handoff::{Acquire, Release};
use scabbard_recorder::ObjectKey;

use self::tasks::{Dependence, OmpTask, OmpTeam};
use super::own_locks;
use crate::offload;
use crate::thread::handoffs::hand_off;
use crate::thread::{omp_locks, teams};

// The numbers are those of the OpenMP 5.1 specification's `omp-tools.h`.

// `ompt_callbacks_t`
const ON_PARALLEL_BEGIN: c_int = 3;
const ON_PARALLEL_END: c_int = 4;
const ON_TASK_CREATE: c_int = 5;
const ON_TASK_SCHEDULE: c_int = 6;
const ON_IMPLICIT_TASK: c_int = 7;
const ON_MUTEX_RELEASED: c_int = 17;
const ON_DEPENDENCES: c_int = 18;
const ON_WORK: c_int = 20;
const ON_SYNC_REGION: c_int = 23;
const ON_MUTEX_ACQUIRE: c_int = 26;
const ON_MUTEX_ACQUIRED: c_int = 27;
const ON_REDUCTION: c_int = 31;
// `ompt_scope_endpoint_t`
const BEGIN: c_int = 1;
// `ompt_sync_region_t`, whose other kinds are barriers
const TASKWAIT: c_int = 5;
const TASKGROUP: c_int = 6;
const REDUCTION: c_int = 7;
// `ompt_task_status_t`
const COMPLETE: c_int = 1;
const CANCELLED: c_int = 3;
const DETACHED: c_int = 4;
const FULFILLED_EARLY: c_int = 5;
const FULFILLED_LATE: c_int = 6;
const TASKWAIT_COMPLETE: c_int = 8;
// `ompt_dependence_type_t`
const DEPENDS_IN: c_int = 1;
const DEPENDS_SOURCE: c_int = 5;
const DEPENDS_SINK: c_int = 6;
// `ompt_mutex_t`
const TEST_LOCK: c_int = 2;
const TEST_NEST_LOCK: c_int = 4;
// `ompt_work_t`
const SINGLE_EXECUTOR: c_int = 3;
const TASKLOOP: c_int = 7;
// `ompt_task_flag_t`
const TARGET_TASK: c_int = 8;

/// Each is an `ompt_data_t`: a word that OpenMP's runtime keeps for the tool, and starts as zero.
/// They are boxed, because only a box's `None` is promised to be zero.
type TaskWord = Option<Box<OmpTask>>;
type TeamWord = Option<Box<Arc<OmpTeam>>>;

/// An argument that is not needed.
type Unused = *const c_void;

/// An `ompt_dependence_t`.
#[repr(C)]
struct ListedDependence {
    /// For `ordered depend`, one index of an iteration.
    address: u64,
    kind: c_int,
}

/// A runtime may leave an ended task's word in a task that it uses again, so what was there must
/// not be dropped.
fn overwrite(word: &mut TaskWord, task: Option<OmpTask>) {
    std::mem::forget(std::mem::replace(word, task.map(Box::new)));
}

thread_local! {
    static NEXT_REGION_ONLY_COMPUTES: Cell<bool> = const { Cell::new(false) };
    static IS_FORMING_A_TEAM: Cell<bool> = const { Cell::new(false) };
}

/// The plugin has proved that the region that this thread is about to begin makes no call of a GPU's
/// or of MPI's.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_region_only_computes() {
    NEXT_REGION_ONLY_COMPUTES.set(true);
}

/// If so, a thread that is started now is for OpenMP's pool.
pub(super) fn is_forming_a_team() -> bool {
    IS_FORMING_A_TEAM.get()
}

extern "C" fn parallel_begin(_task: Unused, _frame: Unused, team: &mut TeamWord) {
    let only_computes = NEXT_REGION_ONLY_COMPUTES.take();
    *team = Some(Box::new(Arc::new(OmpTeam::fork(only_computes))));
    IS_FORMING_A_TEAM.set(true);
}

extern "C" fn parallel_end(team: &mut TeamWord) {
    IS_FORMING_A_TEAM.set(false);
    if let Some(team) = team.take() {
        team.join();
    }
}

extern "C" fn implicit_task(
    endpoint: c_int,
    team: Option<&TeamWord>,
    task: &mut TaskWord,
    threads: c_uint,
    index: c_uint,
) {
    if endpoint == BEGIN {
        IS_FORMING_A_TEAM.set(false);
        let team = team.and_then(Option::as_deref).cloned().unwrap_or_default();
        if threads > 1 {
            team.note_several_threads();
            team.count_as_a_caller();
        }
        overwrite(task, Some(OmpTask::begin_implicit(team, index == 0)));
    } else {
        *task = None;
    }
}

extern "C" fn sync_region(kind: c_int, endpoint: c_int, _team: Unused, task: Option<&TaskWord>) {
    let Some(Some(task)) = task else {
        return;
    };
    task.end_stretch_in_a_region();
    match (kind, endpoint) {
        (REDUCTION, _) | (TASKWAIT, BEGIN) => {}
        (TASKWAIT, _) => task.follow_children(),
        (TASKGROUP, BEGIN) => task.begin_group(),
        (TASKGROUP, _) => task.end_group(),
        (_, BEGIN) => task.arrive_at_barrier(),
        _ => task.pass_barrier(),
    }
}

/// A large team combines a reduction inside a barrier: a thread that has arrived reads the private
/// copies of others.
extern "C" fn reduction(_kind: c_int, endpoint: c_int, _team: Unused, task: Option<&TaskWord>) {
    if let Some(Some(task)) = task {
        task.hand_off_in_barrier(if endpoint == BEGIN { Acquire } else { Release });
    }
}

extern "C" fn work(kind: c_int, endpoint: c_int, _team: Unused, task: Option<&TaskWord>) {
    let Some(Some(task)) = task else {
        return;
    };
    // Only one thread meets a taskloop.
    if endpoint == BEGIN && kind != TASKLOOP {
        task.begin_construct();
    }
    if kind == SINGLE_EXECUTOR && task.has_company() {
        if endpoint == BEGIN {
            teams::enter_single();
        } else {
            teams::leave_single();
        }
    }
}

extern "C" fn task_create(
    parent: Option<&TaskWord>,
    _frame: Unused,
    task: &mut TaskWord,
    flags: c_int,
) {
    let created = match parent {
        Some(Some(parent)) => Some(parent.create_child(flags & TARGET_TASK != 0)),
        _ => None,
    };
    overwrite(task, created);
}

unsafe extern "C" fn dependences(task: &TaskWord, list: *const ListedDependence, count: c_int) {
    let Some(task) = task else {
        return;
    };
    if count <= 0 {
        return;
    }
    // SAFETY: the runtime gives `count` of them.
    let list = unsafe { std::slice::from_raw_parts(list, count as usize) };
    let indices = || list.iter().map(|item| item.address).collect();
    match list[0].kind {
        DEPENDS_SOURCE => task.release_iteration(indices()),
        DEPENDS_SINK => task.acquire_iteration(indices()),
        _ => {
            for item in list {
                task.add_dependence(Dependence {
                    address: item.address,
                    writes: item.kind != DEPENDS_IN,
                });
            }
        }
    }
}

extern "C" fn task_schedule(prior: Option<&mut TaskWord>, status: c_int, next: Option<&TaskWord>) {
    if let Some(prior) = prior {
        leave_task(prior, status);
    }
    if let Some(Some(next)) = next {
        next.resume();
    }
}

fn leave_task(word: &mut TaskWord, status: c_int) {
    let Some(task) = word else {
        return;
    };
    task.end_stretch_in_a_region();
    match status {
        TASKWAIT_COMPLETE => task.acquire_dependences(),
        COMPLETE | CANCELLED | FULFILLED_LATE | DETACHED | FULFILLED_EARLY => {
            task.release_to_its_waiters()
        }
        _ => task.suspend(),
    }
    let was_running_here = !matches!(status, TASKWAIT_COMPLETE | FULFILLED_EARLY | FULFILLED_LATE);
    if was_running_here {
        task.swap_threads();
    }
    let has_ended = matches!(
        status,
        TASKWAIT_COMPLETE | COMPLETE | CANCELLED | FULFILLED_LATE
    );
    if has_ended && let Some(task) = word.take() {
        task.retire_thread();
    }
}

extern "C" fn mutex_acquire(kind: c_int, _hint: c_uint, _implementation: c_uint, id: u64) {
    if kind != TEST_LOCK && kind != TEST_NEST_LOCK {
        omp_locks::begin_waiting(id);
    }
}

/// OpenMP reports a release only once the lock is free, so the next holder waits until that has
/// been recorded.
extern "C" fn mutex_acquired(_kind: c_int, id: u64) {
    while !omp_locks::try_to_hold(id) {
        std::thread::yield_now();
    }
    hand_off(Acquire, ObjectKey::Address(id));
}

extern "C" fn mutex_released(_kind: c_int, id: u64) {
    hand_off(Release, ObjectKey::Address(id));
    omp_locks::release(id);
}

type SetCallback = extern "C" fn(event: c_int, callback: *const ()) -> c_int;

/// Returns whether the tool stays active.
extern "C" fn initialize(look_up: extern "C" fn(*const c_char) -> Option<SetCallback>) -> c_int {
    let Some(set) = look_up(c"ompt_set_callback".as_ptr()) else {
        return false.into();
    };
    own_locks::note_library_of(set as *const () as u64);
    // Each takes the first few of its event's arguments, which the C ABI allows.
    set(ON_PARALLEL_BEGIN, parallel_begin as *const ());
    set(ON_PARALLEL_END, parallel_end as *const ());
    set(ON_TASK_CREATE, task_create as *const ());
    set(ON_TASK_SCHEDULE, task_schedule as *const ());
    set(ON_IMPLICIT_TASK, implicit_task as *const ());
    set(ON_MUTEX_RELEASED, mutex_released as *const ());
    set(ON_DEPENDENCES, dependences as *const ());
    set(ON_WORK, work as *const ());
    set(ON_SYNC_REGION, sync_region as *const ());
    set(ON_MUTEX_ACQUIRE, mutex_acquire as *const ());
    set(ON_MUTEX_ACQUIRED, mutex_acquired as *const ());
    set(ON_REDUCTION, reduction as *const ());
    for (event, callback) in offload::callbacks() {
        set(event, callback);
    }
    true.into()
}

extern "C" fn finalize() {}

/// An `ompt_start_tool_result_t`.
#[repr(C)]
struct OmpTool {
    initialize: *const (),
    finalize: *const (),
    data: u64,
}

#[unsafe(no_mangle)]
extern "C" fn ompt_start_tool(_version: c_uint, _runtime: *const c_char) -> Box<OmpTool> {
    Box::new(OmpTool {
        initialize: initialize as *const (),
        finalize: finalize as *const (),
        data: 0,
    })
}
