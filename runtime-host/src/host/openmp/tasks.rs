//! OpenMP's teams and tasks, and the points at which they hand work to each other.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;
use scabbard_abi::Handoff::{self, Acquire, Release};
use scabbard_recorder::{ObjectKey, activity, lock, log};
use scabbard_trace::{Actor, ThreadId};

use crate::thread::handoffs::{HandoffPoint, Handoffs, hand_off};
use crate::thread::{self, RunningWork, State, with_state};

#[derive(Default)]
pub(super) struct OmpTeam {
    start: HandoffPoint,
    /// They take turns, so that a fast thread's next barrier does not reach a slow thread's last.
    barriers: [HandoffPoint; 2],
    /// The iterations of `ordered(n)` loops that have passed their `depend(source)`.
    iterations: Mutex<FxHashMap<Iteration, HandoffPoint>>,
    /// It was forked in a library's call.
    is_internal: bool,
    /// The target region that it was forked in.
    work: Option<RunningWork>,
    /// Its threads make no call that an access could race with.
    only_computes: bool,
    /// Set once it has been counted among those that may.
    counted: OnceLock<()>,
    /// It is the program's own, and has more than one thread.
    has_several_threads: AtomicBool,
}

#[derive(PartialEq, Eq, Hash)]
struct Iteration {
    /// Which of the team's worksharing constructs the loop is.
    construct: usize,
    indices: Vec<u64>,
}

impl OmpTeam {
    pub(super) fn fork(only_computes: bool) -> Self {
        let is_internal = thread::is_in_a_library();
        let mut work = None;
        with_state(|state| {
            if is_internal {
                work = state.running_work();
            }
            if work.is_some() {
                state.end_stretch();
            }
        });
        let team = Self {
            is_internal,
            work,
            only_computes,
            ..Self::default()
        };
        hand_off(Release, team.start.0);
        team
    }

    pub(super) fn note_several_threads(&self) {
        if !self.is_internal {
            self.has_several_threads.store(true, Relaxed);
            thread::teams::note_team();
        }
    }

    /// Each of its threads comes here before it runs any of the region.
    pub(super) fn count_as_a_caller(&self) {
        if self.only_computes || self.is_internal || !activity::has_several_threads() {
            return;
        }
        self.counted.get_or_init(activity::add_caller);
        // Its cursors may be set to ignore ordinary memory.
        with_state(State::end_stretch);
    }

    /// The thread that forked it has passed its last barrier.
    pub(super) fn join(&self) {
        if self.counted.get().is_some() {
            activity::remove_caller();
        }
    }

    /// A thread of the pool is whatever its latest team makes it.
    fn adopt_this_thread(&self) {
        let mut shared = self.work.clone();
        if let Some(shared) = &mut shared {
            shared.private_memory.push(thread::stack_below_here());
        }
        with_state(|state| state.share_work(shared));
        thread::set_owned_by_a_library(self.is_internal);
    }
}

/// One item of a `depend` clause.
#[derive(Clone, Copy)]
pub(super) struct Dependence {
    pub(super) address: u64,
    pub(super) writes: bool,
}

/// What only an explicit task has.
struct TaskOrigin {
    /// Its creator releases here, and so does a thread that suspends it.
    start: HandoffPoint,
    /// Its parent's `children`.
    siblings: Arc<HandoffPoint>,
}

#[derive(Default)]
struct SwappedThread {
    id: Option<ThreadId>,
    handoffs: Handoffs,
}

#[derive(Default)]
pub(super) struct OmpTask {
    team: Arc<OmpTeam>,
    /// How many barriers the team had passed. An explicit task belongs to the next one.
    barriers_passed: AtomicUsize,
    is_in_a_barrier: AtomicBool,
    /// How many worksharing constructs it has begun. All threads of a team meet the same ones, in
    /// the same order.
    constructs_begun: AtomicUsize,
    origin: Option<TaskOrigin>,
    children: Arc<HandoffPoint>,
    /// The task groups that it is in, the innermost last.
    groups: Mutex<Vec<Arc<HandoffPoint>>>,
    dependences: Mutex<Vec<Dependence>>,
    /// A target task is a thread of its own, whichever runs it. This holds that one, or while it
    /// runs, the real one.
    other_thread: Option<Mutex<SwappedThread>>,
}

impl OmpTask {
    /// This thread's share of a parallel region.
    pub(super) fn begin_implicit(team: Arc<OmpTeam>, is_the_primary: bool) -> Self {
        if !is_the_primary && (team.is_internal || thread::is_in_a_library()) {
            team.adopt_this_thread();
        }
        hand_off(Acquire, team.start.0);
        Self {
            team,
            ..Self::default()
        }
    }

    pub(super) fn create_child(&self, is_a_target_task: bool) -> Self {
        let start = HandoffPoint::default();
        hand_off(Release, start.0);
        let innermost_group = lock(&self.groups).last().cloned();
        Self {
            team: self.team.clone(),
            barriers_passed: self.barriers_passed.load(Relaxed).into(),
            origin: Some(TaskOrigin {
                start,
                siblings: self.children.clone(),
            }),
            groups: Mutex::new(Vec::from_iter(innermost_group)),
            other_thread: is_a_target_task.then(Mutex::default),
            ..Self::default()
        }
    }

    /// A target region's threads have no hand-offs to end their stretches, which must be in the
    /// trace before it ends.
    pub(super) fn end_stretch_in_a_region(&self) {
        if self.team.work.is_some() {
            with_state(State::end_stretch);
        }
    }

    pub(super) fn has_company(&self) -> bool {
        self.team.has_several_threads.load(Relaxed)
    }

    fn barrier(&self) -> ObjectKey {
        self.team.barriers[self.barriers_passed.load(Relaxed) % 2].0
    }

    pub(super) fn arrive_at_barrier(&self) {
        self.is_in_a_barrier.store(true, Relaxed);
        hand_off(Release, self.barrier());
    }

    /// Does nothing outside a barrier.
    pub(super) fn hand_off_in_barrier(&self, handoff: Handoff) {
        if self.is_in_a_barrier.load(Relaxed) {
            hand_off(handoff, self.barrier());
        }
    }

    pub(super) fn pass_barrier(&self) {
        self.is_in_a_barrier.store(false, Relaxed);
        hand_off(Acquire, self.barrier());
        self.barriers_passed.fetch_add(1, Relaxed);
        // A faster thread may have begun a later loop already.
        let latest_finished = self.constructs_begun.load(Relaxed);
        lock(&self.team.iterations).retain(|iteration, _| iteration.construct > latest_finished);
    }

    pub(super) fn follow_children(&self) {
        hand_off(Acquire, self.children.0);
    }

    pub(super) fn begin_group(&self) {
        lock(&self.groups).push(Arc::default());
    }

    pub(super) fn end_group(&self) {
        let group = lock(&self.groups).pop();
        if let Some(group) = group {
            hand_off(Acquire, group.0);
        }
    }

    pub(super) fn begin_construct(&self) {
        self.constructs_begun.fetch_add(1, Relaxed);
    }

    fn iteration(&self, indices: Vec<u64>) -> Iteration {
        let construct = self.constructs_begun.load(Relaxed);
        Iteration { construct, indices }
    }

    /// For `ordered depend(source)`, which is reported before its sinks can go on.
    pub(super) fn release_iteration(&self, indices: Vec<u64>) {
        let iteration = self.iteration(indices);
        let key = lock(&self.team.iterations).entry(iteration).or_default().0;
        hand_off(Release, key);
    }

    /// For `ordered depend(sink)`, which is reported once it has waited.
    pub(super) fn acquire_iteration(&self, indices: Vec<u64>) {
        let iteration = self.iteration(indices);
        let key = lock(&self.team.iterations)
            .get(&iteration)
            .map(|point| point.0);
        if let Some(key) = key {
            hand_off(Acquire, key);
        }
    }

    pub(super) fn add_dependence(&self, dependence: Dependence) {
        if self.origin.is_some() {
            lock(&self.dependences).push(dependence);
        }
    }

    /// Every task follows the earlier writers, and a writer follows the earlier readers too.
    pub(super) fn acquire_dependences(&self) {
        for &Dependence { address, writes } in lock(&self.dependences).iter() {
            hand_off(
                Acquire,
                ObjectKey::Dependence {
                    address,
                    writes: true,
                },
            );
            if writes {
                hand_off(
                    Acquire,
                    ObjectKey::Dependence {
                        address,
                        writes: false,
                    },
                );
            }
        }
    }

    pub(super) fn release_to_its_waiters(&self) {
        let dependences = lock(&self.dependences).clone();
        for Dependence { address, writes } in dependences {
            hand_off(Release, ObjectKey::Dependence { address, writes });
        }
        let group = lock(&self.groups).last().map(|group| group.0);
        if let Some(group) = group {
            hand_off(Release, group);
        }
        if let Some(origin) = &self.origin {
            hand_off(Release, origin.siblings.0);
        }
        hand_off(Release, self.barrier());
    }

    /// It may go on elsewhere.
    pub(super) fn suspend(&self) {
        if let Some(origin) = &self.origin {
            hand_off(Release, origin.start.0);
        }
    }

    /// This thread starts it, or goes on with it.
    pub(super) fn resume(&self) {
        if let Some(origin) = &self.origin {
            self.swap_threads();
            hand_off(Acquire, origin.start.0);
            self.acquire_dependences();
        }
    }

    pub(super) fn swap_threads(&self) {
        if let Some(other) = &self.other_thread {
            with_state(|state| {
                let SwappedThread { id, handoffs } = &mut *lock(other);
                state.swap_thread(id, handoffs);
            });
        }
    }

    /// It has ended, and been swapped out.
    pub(super) fn retire_thread(self) {
        if let Some(other) = &self.other_thread {
            with_state(|_| {
                let ended = std::mem::take(&mut *lock(other));
                if let Some(id) = ended.id {
                    log::retire(Actor::Thread(id));
                }
            });
        }
    }
}
