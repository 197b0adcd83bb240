//! Which threads hold OpenMP's locks, and which wait for them.
//!
//! A thread spins while it waits for one, so the kernel cannot say that it is stuck.

use std::sync::Mutex;

use scabbard_recorder::lock;

#[derive(Clone, Copy)]
struct Claim {
    /// The kernel's id of the thread.
    thread: i32,
    lock: u64,
}

struct Locks {
    held: Vec<Claim>,
    /// Each with how many waits began before it.
    wanted: Vec<(Claim, u64)>,
    waits_begun: u64,
}

static LOCKS: Mutex<Locks> = Mutex::new(Locks {
    held: Vec::new(),
    wanted: Vec::new(),
    waits_begun: 0,
});

thread_local! {
    // SAFETY: it has no preconditions.
    static THREAD: i32 = unsafe { libc::gettid() };
}

fn own_claim(lock: u64) -> Claim {
    let thread = THREAD.with(|id| *id);
    Claim { thread, lock }
}

impl Locks {
    fn holder_of(&self, id: u64) -> Option<i32> {
        Some(self.held.iter().find(|claim| claim.lock == id)?.thread)
    }
}

/// This thread will do nothing more until it has the lock.
pub(crate) fn begin_waiting(id: u64) {
    let own = own_claim(id);
    let mut locks = lock(&LOCKS);
    // A nestable lock's holder gets it again at once, and that is not reported as an acquire.
    if locks.holder_of(id) != Some(own.thread) {
        let serial = locks.waits_begun;
        locks.waits_begun += 1;
        locks.wanted.push((own, serial));
    }
}

/// False if its last holder's release has yet to be recorded.
pub(crate) fn try_to_hold(id: u64) -> bool {
    let own = own_claim(id);
    let mut locks = lock(&LOCKS);
    if locks.holder_of(id).is_some() {
        return false;
    }
    locks.held.push(own);
    locks.wanted.retain(|(claim, _)| claim.thread != own.thread);
    true
}

pub(crate) fn release(id: u64) {
    lock(&LOCKS).held.retain(|claim| claim.lock != id);
}

/// If the thread waits for a lock that another holds, a number that no other wait has.
pub(crate) fn wait_of(thread: i32) -> Option<u64> {
    let locks = lock(&LOCKS);
    let mut wanted = locks.wanted.iter();
    let (claim, serial) = wanted.rfind(|(claim, _)| claim.thread == thread)?;
    locks.holder_of(claim.lock)?;
    Some(*serial)
}
