//! A wait for a stream or a device is a wait for NCCL's collectives on it, and so for other ranks.
//!
//! A collective counts as begun once it is enqueued, so one that is stuck behind another on its
//! stream is missed. So are waits through events and blocking copies.

use std::collections::VecDeque;
use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;
use scabbard_api::gpu::{Awaited, StreamName};
use scabbard_recorder::lock;

use super::progress::{self, OperationId};
use super::threads;
use crate::call::{AfterCall, ProgramCall};
use crate::thread::with_state;

/// Of a stream that is never waited for in these ways, only the latest are kept.
const MOST_KEPT: usize = 256;

static ENQUEUED: LazyLock<Mutex<FxHashMap<StreamName, VecDeque<OperationId>>>> =
    LazyLock::new(Mutex::default);

/// What the running call has begun is work on this stream.
pub(super) fn enqueue_begun(stream: StreamName) {
    let begun = progress::take_begun();
    // Each thread's stream of that name is another.
    if stream == StreamName::PerThread {
        return;
    }
    let mut all = lock(&ENQUEUED);
    let queue = all.entry(stream).or_default();
    queue.extend(begun);
    queue.drain(..queue.len().saturating_sub(MOST_KEPT));
}

/// Adds the wait for other ranks to what is to be done `after` the program's blocking call.
pub(crate) fn around_stream_wait(
    call: ProgramCall,
    awaited: Awaited,
    after: Option<AfterCall>,
) -> Option<AfterCall> {
    if !threads::have_started() {
        return after;
    }
    let opened = with_state(|_| {
        let operations: Vec<_> = match awaited {
            Awaited::Device => lock(&ENQUEUED)
                .drain()
                .flat_map(|(_, queue)| queue)
                .collect(),
            Awaited::Stream(stream) => lock(&ENQUEUED).remove(&stream)?.into(),
            _ => return None,
        };
        if operations.is_empty() {
            return None;
        }
        let site = progress::call_site(call.name, call.position);
        progress::open_wait(site, operations.clone(), true);
        Some((site, operations))
    });
    let Some((site, operations)) = opened.flatten() else {
        return after;
    };
    Some(Box::new(move |result| {
        if let Some(after) = after {
            after(result);
        }
        with_state(|_| progress::close_wait(site, &operations, true));
    }))
}
