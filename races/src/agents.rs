//! Work that a thread starts and does not wait for: asynchronous copies and matrix products.
//!
//! Such work comes after all that its thread knew when it started it. But nothing comes after the
//! work, not even that thread or a barrier of its block, until the wait that is meant for it. So its
//! accesses are made by an *agent*, which has an entry of its own in the vector clocks. An agent's
//! work completes in order, so one time says how much of it is known to be done.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::clock::{Group, Knowledge, Time};

/// The threads that make one matrix product together.
pub const WARPGROUP_THREADS: usize = 128;
/// A wait that leaves more groups than this pending is taken to complete nothing.
const MOST_PENDING_GROUPS: usize = 64;

/// Work that a thread commits in groups, and waits for by their count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Queue {
    /// `cp.async`
    Copies,
    /// What bulk copies out of shared memory read. A thread can wait for just this part of them.
    BulkReads,
    BulkWrites,
    /// `wgmma`
    Products,
}

/// Who makes an access for its thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Agent(u16);

impl Agent {
    pub(crate) const THE_THREAD: Self = Self(0);
    /// From here on, each stands for the copies that signal one barrier.
    const FIRST_FOR_A_BARRIER: u16 = Self::of(Queue::Products).0 + 1;

    pub(crate) const fn of(queue: Queue) -> Self {
        Self(queue as u16 + 1)
    }

    /// Its entry in a clock, for work that this thread started.
    pub(crate) fn group(self, block: u32, thread: usize) -> Group {
        let owner = if self.0 >= Self::FIRST_FOR_A_BARRIER {
            0
        } else if self == Self::of(Queue::Products) {
            thread - thread % WARPGROUP_THREADS
        } else {
            thread
        };
        Group::thread(block, owner).of_agent(self.0)
    }
}

/// One piece of work that has been started.
#[derive(Clone, Copy)]
pub struct AsyncWork {
    pub(crate) agent: Agent,
    pub(crate) time: Time,
    /// It sees ordinary writes only after a proxy fence.
    pub(crate) is_in_the_async_proxy: bool,
}

impl AsyncWork {
    /// Adds that it is done, with all its agent's earlier work.
    pub(crate) fn add_to(self, known: &mut Knowledge, block: u32, thread: usize) {
        known.advance(self.agent.group(block, thread), self.time + 1);
    }
}

/// One thread's work in one queue.
#[derive(Default)]
struct Groups {
    now: Time,
    /// The time of the last work in each group that has not been waited for, from the oldest.
    committed: VecDeque<Time>,
}

/// Those of one block.
#[derive(Default)]
pub(crate) struct Agents {
    groups: FxHashMap<(usize, Queue), Groups>,
    /// By the barriers' addresses.
    for_barriers: FxHashMap<u64, Agent>,
    barrier_copies: Time,
    have_copied: bool,
    /// For each warpgroup, what its threads knew at the last product of each recent time.
    products: FxHashMap<usize, VecDeque<(Time, Knowledge)>>,
}

impl Agents {
    pub(crate) fn clear(&mut self) {
        self.groups.clear();
        self.for_barriers.clear();
        self.barrier_copies = 0;
        self.have_copied = false;
        self.products.clear();
    }

    /// Whether any thread has started a `cp.async`.
    pub(crate) fn have_copied(&self) -> bool {
        self.have_copied
    }

    pub(crate) fn start_in(&mut self, thread: usize, queue: Queue) -> AsyncWork {
        self.have_copied |= queue == Queue::Copies;
        work_in(queue, self.groups.entry((thread, queue)).or_default().now)
    }

    pub(crate) fn start_for(&mut self, barrier: u64, is_in_the_async_proxy: bool) -> AsyncWork {
        let count = u16::try_from(self.for_barriers.len()).unwrap_or(u16::MAX);
        let fresh = Agent(Agent::FIRST_FOR_A_BARRIER.saturating_add(count));
        self.barrier_copies += 1;
        AsyncWork {
            agent: *self.for_barriers.entry(barrier).or_insert(fresh),
            time: self.barrier_copies,
            is_in_the_async_proxy,
        }
    }

    /// Gives all the thread's work so far. What it starts next can be told from that.
    pub(crate) fn take_all(&mut self, thread: usize, queue: Queue) -> AsyncWork {
        let groups = self.groups.entry((thread, queue)).or_default();
        groups.now += 1;
        work_in(queue, groups.now - 1)
    }

    pub(crate) fn commit(&mut self, thread: usize, queue: Queue) {
        let groups = self.groups.entry((thread, queue)).or_default();
        if groups.committed.len() > MOST_PENDING_GROUPS {
            groups.committed.pop_front();
        }
        groups.committed.push_back(groups.now);
        groups.now += 1;
    }

    /// Gives the last work that is done once at most `pending` groups are not.
    pub(crate) fn wait(
        &mut self,
        thread: usize,
        queue: Queue,
        pending: usize,
    ) -> Option<AsyncWork> {
        let committed = &mut self.groups.get_mut(&(thread, queue))?.committed;
        let done = committed.len().checked_sub(pending)?;
        let last = committed.drain(..done).next_back()?;
        Some(work_in(queue, last))
    }

    /// A product cannot be done before all of its warpgroup have started it.
    pub(crate) fn note_product(&mut self, thread: usize, work: AsyncWork, known: Knowledge) {
        let recent = self.products.entry(thread / WARPGROUP_THREADS).or_default();
        if recent.back().is_some_and(|(time, _)| *time == work.time) {
            recent.pop_back();
        } else if recent.len() > MOST_PENDING_GROUPS {
            recent.pop_front();
        }
        recent.push_back((work.time, known));
    }

    pub(crate) fn known_before_product(
        &self,
        thread: usize,
        work: AsyncWork,
    ) -> Option<&Knowledge> {
        let recent = self.products.get(&(thread / WARPGROUP_THREADS))?;
        let (_, known) = recent.iter().rfind(|(time, _)| *time <= work.time)?;
        Some(known)
    }
}

fn work_in(queue: Queue, time: Time) -> AsyncWork {
    AsyncWork {
        agent: Agent::of(queue),
        time,
        is_in_the_async_proxy: queue != Queue::Copies,
    }
}
