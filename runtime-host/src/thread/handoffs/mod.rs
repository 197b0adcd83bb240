//! Hand-offs: one actor releases through an object, such as a lock or an atomic, and another
//! acquires from it.
//!
//! Each object that has been released gets a *signal* in the trace, which gathers what its releasers
//! had done. An acquire orders that signal before the acquirer. A thread remembers how far it knows
//! each object, so spinning on one, or taking one lock again and again, adds nothing to the trace.
//!
//! An acquire follows all the object's releases so far, and not just the one whose value it read.
//! That can hide a race, but never invents one.
//!
//! The CPU device's kernels have far more hand-offs, and narrower ones. `launch` takes those.

mod fences;
mod flags;
mod knowledge;
mod launch;
mod sites;
mod strand;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};

use rustc_hash::{FxHashMap, FxHashSet};
use scabbard_abi::{Atomicity, Handoff, Mark, Reach};
use scabbard_recorder::counters::Fresh;
use scabbard_recorder::{Backlog, ObjectKey, activity, lock, log};
use scabbard_trace::{Actor, SignalId};

use self::launch::Launch;
pub(crate) use self::launch::{
    end_block, end_launch, hand_off as hand_off_in_a_block, is_in_a_kernel, other_grids,
    turn_to_block,
};
use super::{State, guarded, is_in_a_library, with_state};

/// A point with no address, at which some release and others acquire. Its history ends when it is
/// dropped.
#[derive(PartialEq, Eq)]
pub(crate) struct HandoffPoint(pub(crate) ObjectKey);

impl Default for HandoffPoint {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(ObjectKey::Meeting(NEXT.fetch_add(1, Relaxed)))
    }
}

impl Drop for HandoffPoint {
    fn drop(&mut self) {
        forget(self.0);
    }
}

/// An object's history so far.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Releases {
    signal: SignalId,
    count: u64,
}

struct Object {
    releases: Releases,
    /// How many of those were by kernels, which hear of each other's in another way.
    by_kernels: u64,
    /// Where its latest release may be waiting to be put in the trace.
    backlog: Option<&'static Backlog>,
}

impl Object {
    /// Makes sure that all its releases are in the trace.
    fn settle(&mut self) -> Releases {
        if let Some(backlog) = self.backlog.take() {
            backlog.save_releases();
        }
        self.releases
    }

    fn add_release(&mut self) -> Releases {
        self.settle();
        self.releases.count += 1;
        self.releases
    }
}

type Objects = FxHashMap<ObjectKey, Object>;

static OBJECTS: LazyLock<Mutex<Objects>> = LazyLock::new(Mutex::default);

fn object_for(objects: &mut Objects, key: ObjectKey) -> &mut Object {
    let new = || Object {
        releases: Releases {
            signal: SignalId::fresh(),
            count: 0,
        },
        by_kernels: 0,
        backlog: None,
    };
    objects.entry(key).or_insert_with(new)
}

/// One thread's or piece of work's side of its hand-offs.
#[derive(Default)]
pub(crate) struct Handoffs {
    /// How far it knows each object.
    known: FxHashMap<ObjectKey, Releases>,
    /// What came before the latest release fence.
    fenced: Option<SignalId>,
    /// What relaxed reads have seen since the latest acquire fence.
    glimpsed: Option<SignalId>,
    /// For a kernel, this takes the place of all the above.
    launch: Option<Box<Launch>>,
    /// The reader-writer locks held for writing.
    pub(crate) write_locks: FxHashSet<u64>,
}

impl Handoffs {
    /// The actor knows its own release, but only if it knew all before that is there nothing new.
    /// Returns whether it did.
    fn note_own_release(&mut self, key: ObjectKey, releases: Releases) -> bool {
        let earlier = Releases {
            count: releases.count - 1,
            ..releases
        };
        let is_informed = earlier.count == 0 || self.known.get(&key) == Some(&earlier);
        if is_informed {
            self.known.insert(key, releases);
        }
        is_informed
    }

    /// `None` if it has nothing to learn from the object.
    fn news_of(&self, key: ObjectKey) -> Option<Releases> {
        let mut objects = lock(&OBJECTS);
        let object = objects.get_mut(&key)?;
        if self.known.get(&key) == Some(&object.releases) {
            None
        } else {
            Some(object.settle())
        }
    }

    /// After a release fence, a write that may set a flag does.
    pub(crate) fn resolve(&self, mark: Mark) -> Mark {
        if !mark.may_set_a_flag() {
            return mark;
        }
        let widest_fence = match &self.launch {
            Some(launch) => launch.widest_fence(),
            None => self.fenced.map(|_| Reach::System),
        };
        let atomicity = match (mark.atomicity, widest_fence) {
            (_, None) | (Atomicity::SystemOrFlag, Some(Reach::Device)) => return mark,
            (Atomicity::DeviceOrFlag, _) | (_, Some(Reach::Device)) => Atomicity::DeviceFlag,
            (_, Some(Reach::System)) => Atomicity::Volatile,
        };
        Mark { atomicity, ..mark }
    }
}

impl Drop for Handoffs {
    fn drop(&mut self) {
        for signal in [self.fenced, self.glimpsed].into_iter().flatten() {
            log::retire(Actor::Signal(signal));
        }
    }
}

pub(crate) fn hand_off_in_a_kernel(handoff: Handoff, address: u64, reach: Reach) {
    if !fences::is_a_repeat(handoff, reach) {
        with_state(|state| launch::hand_off(state, handoff, address, reach));
    }
}

pub(crate) fn hand_off(handoff: Handoff, key: ObjectKey) {
    // A fence also decides whether a later volatile store is a flag.
    let matters =
        activity::has_company() || (handoff == Handoff::ReleaseFence && !activity::is_quiet());
    if !matters || is_in_a_library() {
        return;
    }
    if !Backlog::current().is_some_and(|backlog| repeat(backlog, handoff, key)) {
        with_state(|state| apply(state, handoff, key));
    }
}

/// The path for a thread that uses the same object again. False if there is more to do.
#[inline]
fn repeat(backlog: &Backlog, handoff: Handoff, key: ObjectKey) -> bool {
    match handoff {
        Handoff::Release => {
            activity::is_recording() && guarded(|| backlog.release_again(key)) != Some(false)
        }
        Handoff::Acquire | Handoff::RelaxedRead | Handoff::VolatileRead => {
            backlog.is_up_to_date_with(key)
        }
        _ => false,
    }
}

fn apply(state: &mut State, handoff: Handoff, key: ObjectKey) {
    match handoff {
        Handoff::Release => match state.actor() {
            thread @ Actor::Thread(_) => put_off_release(state, thread, key),
            work => {
                state.end_stretch();
                state.handoffs.note_own_release(key, release(work, key));
            }
        },
        Handoff::RelaxedWrite => {
            if let Some(fenced) = state.handoffs.fenced {
                release(Actor::Signal(fenced), key);
            }
        }
        Handoff::ReleaseFence => {
            let fenced = *state.handoffs.fenced.get_or_insert_with(SignalId::fresh);
            state.precede(Actor::Signal(fenced));
        }
        Handoff::Acquire | Handoff::VolatileRead => {
            if let Some(releases) = state.handoffs.news_of(key) {
                state.handoffs.known.insert(key, releases);
                acquire(state, releases.signal);
            }
        }
        Handoff::RelaxedRead => {
            if let Some(releases) = state.handoffs.news_of(key) {
                let glimpsed = *state.handoffs.glimpsed.get_or_insert_with(SignalId::fresh);
                log::order(Actor::Signal(releases.signal), Actor::Signal(glimpsed));
            }
        }
        Handoff::AcquireFence => {
            if let Some(glimpsed) = state.handoffs.glimpsed.take() {
                acquire(state, glimpsed);
                log::retire(Actor::Signal(glimpsed));
            }
        }
    }
}

fn put_off_release(state: &mut State, thread: Actor, key: ObjectKey) {
    let backlog = match Backlog::current() {
        Some(backlog) => backlog,
        None => {
            state.end_stretch();
            state.recorder.open_backlog(thread)
        }
    };
    let mut objects = lock(&OBJECTS);
    let object = object_for(&mut objects, key);
    // This release replaces the thread's own earlier one, which therefore need not be saved.
    object
        .backlog
        .take_if(|other| std::ptr::eq(*other, backlog));
    let releases = object.add_release();
    let is_informed = state.handoffs.note_own_release(key, releases);
    backlog.release(key, releases.signal, is_informed);
    object.backlog = Some(backlog);
}

fn acquire(state: &mut State, signal: SignalId) {
    state.catch_up();
    state.follow(Actor::Signal(signal));
}

/// All that `from` has done must be in the trace already.
pub(crate) fn release(from: Actor, key: ObjectKey) -> Releases {
    let mut objects = lock(&OBJECTS);
    let releases = object_for(&mut objects, key).add_release();
    log::order(from, Actor::Signal(releases.signal));
    releases
}

/// The signal of all that has been released through the object, if anything has.
pub(crate) fn signal_of(key: ObjectKey) -> Option<SignalId> {
    Some(lock(&OBJECTS).get_mut(&key)?.settle().signal)
}

/// Lets the host acquire what a kernel has released.
fn release_for_a_kernel(from: SignalId, address: u64) {
    let mut objects = lock(&OBJECTS);
    let object = object_for(&mut objects, ObjectKey::Address(address));
    object.by_kernels += 1;
    let releases = object.add_release();
    log::order(Actor::Signal(from), Actor::Signal(releases.signal));
}

/// An object's history, in which only the host's releases are counted. `None` if it has had none.
fn releases_by_the_host(address: u64) -> Option<Releases> {
    let mut objects = lock(&OBJECTS);
    let object = objects.get_mut(&ObjectKey::Address(address))?;
    let count = object.releases.count - object.by_kernels;
    if count == 0 {
        return None;
    }
    Some(Releases {
        count,
        ..object.settle()
    })
}

/// Whoever acquires `to` will also follow what has been released through `from`.
pub(crate) fn pass_on(from: ObjectKey, to: ObjectKey) {
    let earlier = lock(&OBJECTS).get_mut(&from).map(Object::settle);
    if let Some(earlier) = earlier {
        release(Actor::Signal(earlier.signal), to);
    }
}

/// The object is gone, and whatever comes there next has no history.
pub(crate) fn forget(key: ObjectKey) {
    if activity::has_had_several_threads() || activity::is_work_pending() {
        with_state(|state| {
            state.handoffs.known.remove(&key);
            retire(key);
        });
    }
}

/// The same, from inside the runtime.
pub(crate) fn retire(key: ObjectKey) {
    let mut objects = lock(&OBJECTS);
    let Some(object) = objects.remove(&key) else {
        return;
    };
    if let Some(backlog) = object.backlog {
        backlog.forget(key);
    }
    log::retire(Actor::Signal(object.releases.signal));
}
