//! The events of asynchronous work, of barriers with phases, and of clusters.
//!
//! The rules are those of "Asynchronous operations" and "mbarrier" in the PTX manual. A barrier with
//! phases is an `mbarrier` or a cluster's. A wait for one learns of the arrivals and copies of the
//! phases that have ended, and of none that have come since.

use rustc_hash::FxHashMap;
use scabbard_abi::watch::{Hazard, MemoryOrder, Reach};

use super::{BlockState, Detector};
use crate::access::{Access, Accessor, Conflict};
use crate::agents::{Agent, AsyncWork, Queue, WARPGROUP_THREADS};
use crate::clock::Knowledge;
use crate::order::{Meeting, Stamp};

#[derive(Default)]
pub(super) struct Phases {
    ended: Knowledge,
    /// With all of `ended`.
    current: Knowledge,
}

/// The latest accesses that other blocks have made to a block's shared memory, by their block,
/// thread, agent and site.
pub(super) type Visits = FxHashMap<(u32, usize, Agent, u32), (Stamp, u64)>;

impl BlockState {
    /// The thread starts work that goes into its next group.
    pub fn start_in(&mut self, thread: usize, queue: Queue) -> AsyncWork {
        self.remembers_past_barriers = true;
        self.agents.start_in(thread, queue)
    }

    /// A thread starts work that will signal the barrier at this address.
    pub fn start_for(&mut self, barrier: u64, is_in_the_async_proxy: bool) -> AsyncWork {
        self.remembers_past_barriers = true;
        self.agents.start_for(barrier, is_in_the_async_proxy)
    }

    /// All the copies that the thread has started so far, in a group or not.
    pub fn copies_of(&mut self, thread: usize) -> AsyncWork {
        self.agents.take_all(thread, Queue::Copies)
    }

    /// The warpgroup whose first thread this is starts a product. Each of its warps does so as one.
    pub fn start_product(&mut self, first: usize) -> AsyncWork {
        let mut known = Knowledge::default();
        let warp_size = self.order.warp_size();
        for thread in (first..first + WARPGROUP_THREADS).step_by(warp_size) {
            self.meet(thread / warp_size, u64::MAX, Meeting::Barrier);
            known.join(&self.order.release(thread));
        }
        let work = self.start_in(first, Queue::Products);
        self.agents.note_product(first, work, known);
        work
    }

    pub fn commit(&mut self, thread: usize, queue: Queue) {
        self.agents.commit(thread, queue);
    }

    /// The thread waits until at most `pending` of its latest groups are not done.
    pub fn wait(&mut self, thread: usize, queue: Queue, pending: usize) {
        let Some(work) = self.agents.wait(thread, queue, pending) else {
            return;
        };
        let mut news = Knowledge::default();
        if queue == Queue::Products
            && let Some(known) = self.agents.known_before_product(thread, work)
        {
            news = known.clone();
        }
        work.add_to(&mut news, self.order.number(), thread);
        self.order
            .learn(thread, &news, MemoryOrder::Acquire, Reach::Block);
    }

    /// `fence.proxy.async`
    pub fn fence_proxies(&mut self, thread: usize) {
        self.order.fence_proxies(thread);
    }
}

impl Detector {
    /// As [`Self::access`], but it may be made by asynchronous work, and to the shared memory of
    /// `owner`, which is another block of the cluster.
    pub fn access_through(
        &mut self,
        block: &mut BlockState,
        access: Access,
        work: Option<AsyncWork>,
        owner: Option<&mut BlockState>,
    ) {
        let Some(owner) = owner else {
            self.compare(block, access, work, None);
            return;
        };
        let stamp = block.order.stamp_of(access.thread, work);
        let key = (stamp.block, access.thread, stamp.agent, access.site);
        owner.visits.insert(key, (stamp, access.address));
        self.compare(block, access, work, Some(&mut owner.shared));
    }

    /// The barrier at this address starts afresh.
    pub fn forget_phases(&mut self, barrier: u64) {
        self.phases.remove(&barrier);
    }

    pub fn arrive_in_phase(
        &mut self,
        block: &mut BlockState,
        thread: usize,
        barrier: u64,
        order: MemoryOrder,
    ) {
        let known = if order.releases() {
            block.order.release(thread)
        } else {
            block.order.fenced(thread, Reach::Block)
        };
        self.phases.entry(barrier).or_default().current.join(&known);
    }

    /// The current phase does not end before this work of the thread's is done.
    pub fn signal_in_phase(
        &mut self,
        block: &mut BlockState,
        thread: usize,
        barrier: u64,
        work: AsyncWork,
    ) {
        let mut known = block.order.release(thread);
        work.add_to(&mut known, block.order.number(), thread);
        self.phases.entry(barrier).or_default().current.join(&known);
    }

    pub fn end_phase(&mut self, barrier: u64) {
        if let Some(phases) = self.phases.get_mut(&barrier) {
            phases.ended = phases.current.clone();
        }
    }

    /// The thread has seen that the last phase is over.
    pub fn await_phase(
        &mut self,
        block: &mut BlockState,
        thread: usize,
        barrier: u64,
        order: MemoryOrder,
    ) {
        if let Some(phases) = self.phases.get(&barrier) {
            block
                .order
                .learn(thread, &phases.ended, order, Reach::Block);
        }
    }

    /// To be called once the block's whole cluster has ended. Its shared memory went with its last
    /// thread, so each access by another block must have come before the end of some thread.
    pub fn check_visits(&mut self, owner: &mut BlockState) {
        if owner.visits.is_empty() {
            return;
        }
        let known = owner.order.known_to_any();
        let mut visits: Vec<_> = owner.visits.drain().collect();
        visits.sort_by_key(|((block, thread, _, site), _)| (*block, *thread, *site));
        for ((block, thread, _, site), (stamp, address)) in visits {
            if owner.order.unknown_to(&known.likely, stamp, stamp.threads) == 0 {
                continue;
            }
            let accessor = Accessor {
                site,
                block,
                thread,
            };
            self.conflicts.add(Conflict {
                hazard: Hazard::EndedBlock,
                earlier: accessor,
                later: accessor,
                address,
                size: 0,
                is_shared: true,
                variable_start: 0,
                count: 1,
            });
        }
    }
}
