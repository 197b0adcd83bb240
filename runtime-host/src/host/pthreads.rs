//! Interposes pthreads, so that calls inside prebuilt libraries, such as libstdc++'s, count too.
//!
//! An unlock releases through the lock's address before the real call, and a lock acquires after
//! it. A condition variable orders nothing but through its mutex. Code that makes `futex` calls of
//! its own is not seen.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;

use libc::{clockid_t, pthread_t, timespec};
use scabbard_abi::Handoff::{Acquire, Release};
use scabbard_recorder::{ObjectKey, activity, lock, log};
use scabbard_trace::{Actor, ThreadId};

use super::own_locks::{is_of_memory_hooks, is_openmps};
use super::{openmp, reuse};
use crate::ffi::interposing::{interpose, passing_the_caller, real};
use crate::thread::handoffs::{forget, hand_off, release};
use crate::thread::{self, is_nested, start_thread, start_thread_of_a_pool, with_state};

pub(super) type Object = *mut c_void;
pub(super) type Deadline = *const timespec;
pub(super) type Initialiser = unsafe extern "C-unwind" fn();
pub(super) type Routine = unsafe extern "C-unwind" fn(Object) -> Object;

pub(super) fn acquired(object: Object, status: c_int) -> c_int {
    if (status == 0 || status == libc::EOWNERDEAD) && !is_of_memory_hooks(object as u64) {
        hand_off(Acquire, ObjectKey::Address(object as u64));
    }
    status
}

pub(super) fn released(object: Object) -> Object {
    if !is_of_memory_hooks(object as u64) {
        hand_off(Release, ObjectKey::Address(object as u64));
    }
    object
}

pub(super) fn destroyed(object: Object) -> Object {
    forget(ObjectKey::Address(object as u64));
    object
}

/// A wait holds its mutex again however it ends.
pub(super) fn relocked(mutex: Object, status: c_int) -> c_int {
    acquired(mutex, 0);
    status
}

thread_local! {
    static ONCE: Cell<Option<(Object, Initialiser)>> = const { Cell::new(None) };
}

interpose! {
    pthread_mutex_lock(mutex: Object) |real| acquired(mutex, real(mutex));
    pthread_mutex_trylock(mutex: Object) |real| acquired(mutex, real(mutex));
    pthread_mutex_timedlock(mutex: Object, until: Deadline) |real|
        acquired(mutex, real(mutex, until));
    pthread_mutex_clocklock(mutex: Object, clock: clockid_t, until: Deadline) |real|
        acquired(mutex, real(mutex, clock, until));
    pthread_mutex_destroy(mutex: Object) |real| real(destroyed(mutex));
    pthread_spin_lock(object: Object) |real| acquired(object, real(object));
    pthread_spin_trylock(object: Object) |real| acquired(object, real(object));
    pthread_spin_unlock(object: Object) |real| real(released(object));

    pthread_cond_clockwait(
        condition: Object, mutex: Object, clock: clockid_t, until: Deadline,
    ) |real|
        relocked(mutex, real(condition, released(mutex), clock, until));

    pthread_rwlock_rdlock(object: Object) |real| acquired(object, real(object));
    pthread_rwlock_tryrdlock(object: Object) |real| acquired(object, real(object));
    pthread_rwlock_timedrdlock(object: Object, until: Deadline) |real|
        acquired(object, real(object, until));
    pthread_rwlock_clockrdlock(object: Object, clock: clockid_t, until: Deadline) |real|
        acquired(object, real(object, clock, until));
    pthread_rwlock_wrlock(object: Object) |real| write_locked(object, real(object));
    pthread_rwlock_trywrlock(object: Object) |real| write_locked(object, real(object));
    pthread_rwlock_timedwrlock(object: Object, until: Deadline) |real|
        write_locked(object, real(object, until));
    pthread_rwlock_clockwrlock(object: Object, clock: clockid_t, until: Deadline) |real|
        write_locked(object, real(object, clock, until));
    pthread_rwlock_unlock(object: Object) |real| {
        release_reader_writer_lock(object as u64);
        real(object)
    };

    sem_post(semaphore: Object) |real| real(released(semaphore));
    sem_wait(semaphore: Object) |real| acquired(semaphore, real(semaphore));
    sem_trywait(semaphore: Object) |real| acquired(semaphore, real(semaphore));
    sem_timedwait(semaphore: Object, until: Deadline) |real|
        acquired(semaphore, real(semaphore, until));
    sem_clockwait(semaphore: Object, clock: clockid_t, until: Deadline) |real|
        acquired(semaphore, real(semaphore, clock, until));
    sem_destroy(semaphore: Object) |real| real(destroyed(semaphore));

    // Waiting twice keeps a fast thread's next release from reaching a slow thread's acquire.
    pthread_barrier_wait(barrier: Object) |real| {
        let status = real(released(barrier));
        acquired(barrier, 0);
        real(barrier);
        status
    };

    pthread_once(control: Object, routine: Initialiser) |real| once(control, routine, real);

    pthread_create(
        out: *mut pthread_t, attributes: Object, routine: Routine, argument: Object,
    ) |real|
        create(out, routine, argument, |routine, argument| {
            real(out, attributes, routine, argument)
        });
    pthread_join(thread: pthread_t, result: Object) |real| join(thread, || real(thread, result));
    pthread_tryjoin_np(thread: pthread_t, result: Object) |real|
        join(thread, || real(thread, result));
    pthread_timedjoin_np(thread: pthread_t, result: Object, until: Deadline) |real|
        join(thread, || real(thread, result, until));
    pthread_clockjoin_np(
        thread: pthread_t, result: Object, clock: clockid_t, until: Deadline,
    ) |real|
        join(thread, || real(thread, result, clock, until));
}

passing_the_caller!(
    pthread_mutex_unlock => unlock,
    pthread_cond_wait => wait,
    pthread_cond_timedwait => wait_until
);

fn released_by(caller: u64, mutex: Object) -> Object {
    if is_openmps(caller) {
        mutex
    } else {
        released(mutex)
    }
}

unsafe extern "C-unwind" fn unlock(mutex: Object, _: Object, _: Deadline, caller: u64) -> c_int {
    let real = real!(pthread_mutex_unlock(mutex: Object));
    real(released_by(caller, mutex))
}

unsafe extern "C-unwind" fn wait(
    condition: Object,
    mutex: Object,
    _: Deadline,
    caller: u64,
) -> c_int {
    let real = real!(pthread_cond_wait(condition: Object, mutex: Object));
    relocked(mutex, real(condition, released_by(caller, mutex)))
}

unsafe extern "C-unwind" fn wait_until(
    condition: Object,
    mutex: Object,
    until: Deadline,
    caller: u64,
) -> c_int {
    let real = real!(pthread_cond_timedwait(condition: Object, mutex: Object, until: Deadline));
    relocked(mutex, real(condition, released_by(caller, mutex), until))
}

/// Readers do not order each other, so what they release reaches only writers.
fn release_reader_writer_lock(address: u64) {
    if is_nested() || is_of_memory_hooks(address) {
        return;
    }
    let was_writing = with_state(|state| state.handoffs.write_locks.remove(&address));
    if was_writing == Some(true) {
        hand_off(Release, ObjectKey::Address(address));
    } else {
        hand_off(Release, ObjectKey::Readers(address));
    }
}

fn write_locked(object: Object, status: c_int) -> c_int {
    if status == 0 && !is_nested() && !is_of_memory_hooks(object as u64) {
        with_state(|state| state.handoffs.write_locks.insert(object as u64));
        hand_off(Acquire, ObjectKey::Readers(object as u64));
    }
    acquired(object, status)
}

pub(super) fn once(
    control: Object,
    routine: Initialiser,
    real: impl FnOnce(Object, Initialiser) -> c_int,
) -> c_int {
    ONCE.set(Some((control, routine)));
    acquired(control, real(control, run_once))
}

unsafe extern "C-unwind" fn run_once() {
    let (control, routine) = ONCE.take().expect("`pthread_once` has just set it");
    // SAFETY: the program's own routine, called as `pthread_once` would.
    unsafe { routine() };
    released(control);
}

static CHILDREN: Mutex<BTreeMap<pthread_t, Joinable>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy)]
struct Joinable {
    id: ThreadId,
    is_of_a_pool: bool,
}

struct Child {
    id: Option<ThreadId>,
    /// A thread of the vendor's, or of the runtime's own.
    is_internal: bool,
    routine: Routine,
    argument: Object,
}

/// `real` starts a thread with the routine and argument that it is given, and stores its handle at
/// `out`.
pub(super) fn create(
    out: *mut pthread_t,
    routine: Routine,
    argument: Object,
    real: impl FnOnce(Routine, Object) -> c_int,
) -> c_int {
    let is_internal = is_nested();
    let is_of_a_pool = openmp::is_forming_a_team();
    let id = if is_internal {
        None
    } else {
        announce_child(is_of_a_pool)
    };
    let child = Box::new(Child {
        id,
        is_internal,
        routine,
        argument,
    });
    let status = real(run_child, Box::into_raw(child).cast());
    if let Some(id) = id {
        with_state(|_| {
            if status == 0 {
                // SAFETY: the call has just written the handle there.
                let handle = unsafe { *out };
                lock(&CHILDREN).insert(handle, Joinable { id, is_of_a_pool });
            } else {
                log::retire(Actor::Thread(id));
            }
        });
    }
    status
}

fn announce_child(is_of_a_pool: bool) -> Option<ThreadId> {
    with_state(|state| {
        // The parent comes first in the trace, and its accesses so far were a lone thread's.
        state.end_stretch();
        state.actor();
        let child = if is_of_a_pool {
            start_thread_of_a_pool()
        } else {
            start_thread()
        };
        state.precede(Actor::Thread(child));
        child
    })
}

unsafe extern "C-unwind" fn run_child(child: Object) -> Object {
    // SAFETY: `pthread_create` above boxed it for this thread alone.
    let Child {
        id,
        is_internal,
        routine,
        argument,
    } = *unsafe { Box::from_raw(child.cast::<Child>()) };
    thread::set_owned_by_a_library(is_internal);
    if let Some(id) = id {
        with_state(|state| state.become_thread(id));
        reuse::take_stack();
    }
    // SAFETY: the program's own routine and argument.
    unsafe { routine(argument) }
}

pub(crate) fn thread_ends(thread: ThreadId) {
    release(Actor::Thread(thread), ObjectKey::EndOf(thread));
    reuse::give_back_stack(thread);
}

pub(super) fn join(handle: pthread_t, real: impl FnOnce() -> c_int) -> c_int {
    let child = with_state(|_| lock(&CHILDREN).get(&handle).copied()).flatten();
    let status = real();
    if status == 0
        && let Some(child) = child
    {
        hand_off(Acquire, ObjectKey::EndOf(child.id));
        forget(ObjectKey::EndOf(child.id));
        // A library's thread may have the handle next, and a library's join orders nothing.
        let was_listed = with_state(|_| unlist(handle, child.id)) == Some(true);
        if was_listed && !child.is_of_a_pool && !is_nested() {
            activity::note_join();
        }
    }
    status
}

/// False if the thread has been joined before. A newer thread may have its handle by now.
fn unlist(handle: pthread_t, id: ThreadId) -> bool {
    let mut children = lock(&CHILDREN);
    let is_listed = children.get(&handle).is_some_and(|child| child.id == id);
    if is_listed {
        children.remove(&handle);
    }
    is_listed
}
