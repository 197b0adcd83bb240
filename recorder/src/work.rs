//! Work: a kernel, a transfer or a host function, from its issue until all that it did is in the
//! trace. Its id also gives the order of issue.

use std::collections::BTreeSet;
use std::sync::Mutex;

use scabbard_trace::{Actor, Event, QueueId, Stamp, ThreadId, Work, WorkId, WorkKind};

use crate::names::WorkName;
use crate::position::Position;
use crate::{counters, filter, lock, log};

/// Work that the trace has been told of. It must be retired or abandoned, once.
#[derive(Clone, Copy)]
pub struct IssuedWork {
    pub id: WorkId,
    pub kind: WorkKind,
    pub queue: QueueId,
    /// Of the call that issued it.
    pub position: Position,
    pub stamp: Stamp,
    pub is_left_out: bool,
    /// It is a launch of its own, and not the early part of another.
    is_a_launch: bool,
}

struct Progress {
    next: WorkId,
    unfinished: BTreeSet<WorkId>,
    launches: u64,
    finished_launches: u64,
    failed_launches: u64,
}

static PROGRESS: Mutex<Progress> = Mutex::new(Progress {
    next: WorkId(0),
    unfinished: BTreeSet::new(),
    launches: 0,
    finished_launches: 0,
    failed_launches: 0,
});

/// The id that the next work will have.
pub fn next() -> WorkId {
    lock(&PROGRESS).next
}

/// All work before this one has been recorded.
pub fn first_unfinished() -> WorkId {
    let progress = lock(&PROGRESS);
    progress
        .unfinished
        .first()
        .copied()
        .unwrap_or(progress.next)
}

/// How many kernels have been launched.
pub fn launches() -> u64 {
    lock(&PROGRESS).launches
}

pub fn finished_launches() -> u64 {
    lock(&PROGRESS).finished_launches
}

/// As when there is no driver, or only the host's side of a link was instrumented.
pub fn has_every_launch_failed() -> bool {
    let progress = lock(&PROGRESS);
    progress.launches > 0 && progress.failed_launches == progress.launches
}

fn fresh_id(kind: WorkKind) -> WorkId {
    let mut progress = lock(&PROGRESS);
    if kind == WorkKind::Kernel {
        progress.launches += 1;
    }
    let id = progress.next;
    progress.next.0 += 1;
    progress.unfinished.insert(id);
    id
}

impl IssuedWork {
    /// All that `thread` has done must be in the trace already.
    pub fn announce(
        thread: ThreadId,
        queue: QueueId,
        kind: WorkKind,
        name: WorkName,
        position: Position,
    ) -> Self {
        let id = fresh_id(kind);
        let stamp = counters::tick();
        let is_left_out = name.is_left_out || filter::is_stopped();
        log::emit(Event::Enqueue(Work {
            id,
            thread,
            queue,
            kind: if is_left_out { WorkKind::LeftOut } else { kind },
            name: name.id,
            site: position.site(),
            issued: stamp,
        }));
        Self {
            id,
            kind,
            queue,
            position,
            stamp,
            is_left_out,
            is_a_launch: kind == WorkKind::Kernel,
        }
    }

    /// For a kernel that is only the early part of another, and so is not counted.
    pub fn into_part(mut self) -> Self {
        debug_assert!(self.is_a_launch);
        lock(&PROGRESS).launches -= 1;
        self.is_a_launch = false;
        self
    }

    pub fn actor(self) -> Actor {
        Actor::Work(self.id)
    }

    /// Announces a strand of this kernel, which must be retired before the kernel is.
    pub fn fork(self) -> WorkId {
        let mut progress = lock(&PROGRESS);
        let id = progress.next;
        progress.next.0 += 1;
        drop(progress);
        log::emit(Event::Fork {
            id,
            kernel: self.id,
        });
        id
    }

    /// All its accesses are in the trace.
    pub fn retire(self) {
        log::emit(Event::Retire(self.actor()));
        let mut progress = lock(&PROGRESS);
        progress.finished_launches += u64::from(self.is_a_launch);
        let was_unfinished = progress.unfinished.remove(&self.id);
        debug_assert!(was_unfinished, "work is retired only once");
    }

    /// Its call failed, so it will never run.
    pub fn abandon(self) {
        self.retire();
        if self.is_a_launch {
            lock(&PROGRESS).failed_launches += 1;
            self.position.note_unchecked("a kernel whose launch failed");
        }
    }
}
