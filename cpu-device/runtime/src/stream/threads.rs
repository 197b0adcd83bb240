//! The threads that run streams.
//!
//! Each stream that has work gets a thread at once, since its kernel may wait for another stream's.
//! A thread whose stream has run dry serves whichever needs one next, so a program that goes through
//! thousands of streams has only as many threads as it keeps busy.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use super::{Stream, THREAD_NAME};
use crate::kernel::Arena;
use crate::{lock, signals};

const IDLE_THREAD_LIFETIME: Duration = Duration::from_millis(200);

struct Pool {
    idle_threads: usize,
    /// There is an idle thread for each.
    promised: VecDeque<Arc<Stream>>,
}

static POOL: Mutex<Pool> = Mutex::new(Pool {
    idle_threads: 0,
    promised: VecDeque::new(),
});
static STREAM_ARRIVED: Condvar = Condvar::new();

pub(super) fn serve(stream: Arc<Stream>) {
    let mut pool = lock(&POOL);
    if pool.promised.len() < pool.idle_threads {
        pool.promised.push_back(stream);
        drop(pool);
        STREAM_ARRIVED.notify_one();
        return;
    }
    drop(pool);
    let thread = std::thread::Builder::new().name(THREAD_NAME.into());
    let spawned = signals::blocked_for_new_threads(|| thread.spawn(move || run_from(stream)));
    spawned.expect("the CPU device cannot start a thread for a stream");
}

fn run_from(first: Arc<Stream>) {
    let mut arena = Arena::default();
    let mut next = Some(first);
    while let Some(stream) = next {
        stream.run(&mut arena);
        drop(stream);
        next = wait_for_a_stream();
    }
}

fn wait_for_a_stream() -> Option<Arc<Stream>> {
    let mut pool = lock(&POOL);
    pool.idle_threads += 1;
    let is_idle = |pool: &mut Pool| pool.promised.is_empty();
    let waited = STREAM_ARRIVED.wait_timeout_while(pool, IDLE_THREAD_LIFETIME, is_idle);
    let mut pool = waited.expect("a panic aborts").0;
    pool.idle_threads -= 1;
    pool.promised.pop_front()
}
