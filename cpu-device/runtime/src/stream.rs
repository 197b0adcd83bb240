//! One stream: its queue, and the running of that.

mod threads;

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use scabbard_api::gpu::StreamKind;

use crate::kernel::{Arena, KernelRun};
use crate::observer::{self, Observation};
use crate::spin::spin_until;
use crate::{lock, nested};

pub(crate) const THREAD_NAME: &str = "scabbard-stream";
/// As on a GPU, a thread that is this far ahead waits. Unlike there, it goes on if the stream is stuck.
const QUEUE_DEPTH: u64 = 2048;
const PATIENCE: Duration = Duration::from_millis(200);

pub(crate) enum StreamTask {
    Kernel(Box<KernelRun>),
    Host(Box<dyn FnOnce() + Send>),
}

pub(crate) struct QueuedTask {
    pub(crate) after: Vec<StreamPoint>,
    pub(crate) task: StreamTask,
    pub(crate) observation: Option<Observation>,
}

pub(crate) struct Stream {
    pub(crate) kind: StreamKind,
    pub(crate) device: usize,
    progress: Mutex<StreamProgress>,
    /// Copies of its counts, which may lag, for a spin to read without the lock.
    enqueued: AtomicU64,
    completed: AtomicU64,
    work_completed: Condvar,
}

#[derive(Default)]
struct StreamProgress {
    queue: VecDeque<QueuedTask>,
    enqueued: u64,
    completed: u64,
    has_thread: bool,
    /// Waking is a system call, so this says whether anyone needs it.
    awaited: Option<u64>,
    stuck_at: Option<u64>,
}

/// The moment at which a stream has completed so many operations.
#[derive(Clone)]
pub(crate) struct StreamPoint {
    stream: Arc<Stream>,
    count: u64,
}

impl StreamPoint {
    pub(crate) fn is_reached(&self) -> bool {
        lock(&self.stream.progress).completed >= self.count
    }

    pub(crate) fn wait(&self) {
        spin_until(|| self.stream.completed.load(Relaxed) >= self.count);
        drop(
            self.stream
                .work_completed
                .wait_while(lock(&self.stream.progress), |progress| {
                    progress.must_wait_for(self.count)
                }),
        );
    }
}

impl StreamProgress {
    fn must_wait_for(&mut self, count: u64) -> bool {
        if self.completed < count {
            self.awaited = Some(self.awaited.map_or(count, |other| other.min(count)));
        }
        self.completed < count
    }
}

impl Stream {
    pub(crate) fn new(kind: StreamKind, device: usize) -> Arc<Self> {
        Arc::new(Self {
            kind,
            device,
            progress: Mutex::default(),
            enqueued: AtomicU64::new(0),
            completed: AtomicU64::new(0),
            work_completed: Condvar::new(),
        })
    }

    pub(crate) fn end(self: &Arc<Self>) -> StreamPoint {
        StreamPoint {
            stream: self.clone(),
            count: lock(&self.progress).enqueued,
        }
    }

    pub(crate) fn wait_for_room(&self) {
        let mut progress = lock(&self.progress);
        while progress.enqueued - progress.completed > QUEUE_DEPTH
            && progress.stuck_at != Some(progress.completed)
        {
            let before = progress.completed;
            let half_done = progress.enqueued - QUEUE_DEPTH / 2;
            progress = self
                .work_completed
                .wait_timeout_while(progress, PATIENCE, |progress| {
                    progress.must_wait_for(half_done)
                })
                .expect("a panic aborts")
                .0;
            progress.stuck_at = Some(before);
        }
    }

    pub(crate) fn push(self: &Arc<Self>, operation: QueuedTask) -> StreamPoint {
        let mut progress = lock(&self.progress);
        progress.queue.push_back(operation);
        progress.enqueued += 1;
        let had_thread = std::mem::replace(&mut progress.has_thread, true);
        let end = StreamPoint {
            stream: self.clone(),
            count: progress.enqueued,
        };
        drop(progress);
        self.enqueued.fetch_add(1, Relaxed);
        if !had_thread {
            threads::serve(self.clone());
        }
        end
    }

    fn next_operation(&self) -> Option<QueuedTask> {
        spin_until(|| self.enqueued.load(Relaxed) > self.completed.load(Relaxed));
        let mut progress = lock(&self.progress);
        progress.has_thread = !progress.queue.is_empty();
        progress.queue.pop_front()
    }

    /// Returns once its queue is empty.
    fn run(&self, arena: &mut Arena) {
        while let Some(QueuedTask {
            after,
            task,
            observation,
        }) = self.next_operation()
        {
            for point in after {
                point.wait();
            }
            if let Some(observation) = &observation {
                observation.begin(&arena.addresses());
            }
            let result = match task {
                StreamTask::Kernel(launch) => nested::run_parent(&launch, arena),
                StreamTask::Host(function) => {
                    function();
                    Ok(())
                }
            };
            observer::conclude(observation, result);
            nested::run_children(arena);
            let mut progress = lock(&self.progress);
            progress.completed += 1;
            let completed = progress.completed;
            let must_wake = progress
                .awaited
                .take_if(|count| *count <= completed)
                .is_some();
            drop(progress);
            self.completed.fetch_add(1, Relaxed);
            if must_wake {
                self.work_completed.notify_all();
            }
        }
    }
}
