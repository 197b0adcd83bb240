//! The state of one launch and of its running blocks, and the events that change it.

mod asynchronous;

use rustc_hash::FxHashMap;
use scabbard_abi::check::Direction;
use scabbard_abi::watch::{MemoryOrder, Reach};

use self::asynchronous::{Phases, Visits};
use crate::access::{Access, Conflict, LaunchShape};
use crate::agents::{Agents, AsyncWork};
use crate::comparison::{Comparison, Conflicts};
use crate::flags::{Flags, Signal};
use crate::order::{BlockOrder, Meeting};
use crate::shadow::Shadow;

/// What is kept for one memory: the device's, or a block's own.
#[derive(Default)]
struct Memory {
    shadow: Shadow,
    flags: Flags,
}

/// A block that is running.
pub struct BlockState {
    order: BlockOrder,
    shared: Memory,
    agents: Agents,
    visits: Visits,
    /// Not all that uses its shared memory is ordered by its barriers.
    remembers_past_barriers: bool,
}

impl BlockState {
    pub fn new(shape: LaunchShape) -> Self {
        Self {
            order: BlockOrder::new(shape.threads_per_block, shape.warp_size),
            shared: Memory::default(),
            agents: Agents::default(),
            visits: Visits::default(),
            remembers_past_barriers: shape.has_async_work,
        }
    }

    /// Becomes the block with this number in its grid.
    pub fn restart(&mut self, number: u32) {
        self.order.restart(number);
        self.agents.clear();
        self.forget_shared_memory();
    }

    /// All the block's threads that have not ended have come to a barrier.
    pub fn pass_barrier(&mut self) {
        self.order.pass_barrier();
        if self.agents.have_copied() {
            self.order.look_up_finished_copies();
        }
        if !self.remembers_past_barriers {
            self.forget_shared_memory();
        }
    }

    /// `lanes` has a bit for each of the warp's that has taken part.
    pub fn meet(&mut self, warp: usize, lanes: u64, meeting: Meeting) {
        self.order.meet(warp, lanes, meeting);
    }

    pub fn fence(&mut self, thread: usize, order: MemoryOrder, reach: Reach) {
        self.order.fence(thread, order, reach);
    }

    /// After some billions of barriers and fences, nothing more can be said of it.
    pub fn has_run_too_long(&self) -> bool {
        self.order.has_run_out_of_time()
    }

    fn forget_shared_memory(&mut self) {
        self.shared.shadow.forget_accesses();
        self.shared.flags.clear();
    }
}

/// For one launch.
pub struct Detector {
    shape: LaunchShape,
    global: Memory,
    /// By the barriers' addresses.
    phases: FxHashMap<u64, Phases>,
    conflicts: Conflicts,
}

impl Detector {
    pub fn new(shape: LaunchShape) -> Self {
        Self {
            shape,
            global: Memory::default(),
            phases: FxHashMap::default(),
            conflicts: Conflicts::default(),
        }
    }

    /// Becomes one for another launch, and keeps only its memory.
    pub fn restarted(self, shape: LaunchShape) -> Self {
        let mut new = Self::new(shape);
        new.global.shadow = self.global.shadow;
        new.global.shadow.clear();
        new
    }

    /// What it holds of global memory's past. The caller must stop well before a hundred gigabytes.
    pub fn bytes_in_use(&self) -> usize {
        self.global.shadow.bytes()
    }

    /// Whether there is a conflict that has never been taken.
    pub fn has_news(&self) -> bool {
        self.conflicts.has_news
    }

    /// Those that have had an instance since the last call.
    pub fn take_conflicts(&mut self) -> Vec<Conflict> {
        self.conflicts.has_news = false;
        let mut taken = Vec::new();
        for conflict in self.conflicts.all.values_mut() {
            if conflict.count > 0 {
                taken.push(*conflict);
                conflict.count = 0;
            }
        }
        taken.sort_by_key(|it| (it.earlier.site, it.later.site, it.hazard));
        taken
    }

    #[inline]
    pub fn access(&mut self, block: &mut BlockState, access: Access) {
        self.compare(block, access, None, None);
    }

    /// `remote` is the shared memory of another block, if the access is to that.
    #[inline(always)]
    fn compare(
        &mut self,
        block: &mut BlockState,
        access: Access,
        work: Option<AsyncWork>,
        remote: Option<&mut Memory>,
    ) {
        let memory = match remote {
            Some(memory) => memory,
            None if access.is_shared => &mut block.shared,
            None => &mut self.global,
        };
        let operation = access.operation;
        let mut signal = None;
        if self.shape.has_handoffs {
            signal = signal_of(access).filter(|_| work.is_none());
            if operation.writes() && !access.is_shared {
                block.order.note_global_write(access.thread);
            }
        }
        if let Some(signal) = signal.filter(|_| operation.reads()) {
            memory.flags.read(signal, &mut block.order);
        }
        let stamp = match signal {
            Some(_) if operation.writes() => block.order.stamp_a_flag(access.thread),
            _ => block.order.stamp_of(access.thread, work),
        };
        let mut comparison = Comparison {
            stamp,
            is_in_the_async_proxy: work.is_some_and(|it| it.is_in_the_async_proxy),
            shape: self.shape,
            order: &block.order,
            shadow: &mut memory.shadow,
            conflicts: &mut self.conflicts,
            access,
        };
        comparison.go_through_the_words();
        if let Some(signal) = signal.filter(|_| operation.writes()) {
            memory.flags.write(signal, &mut block.order);
        }
    }

    /// For a barrier that only some threads wait at, which is known by the address of its counter.
    pub fn arrive(&mut self, block: &mut BlockState, thread: usize, counter: u64) {
        let signal = barrier_signal(thread, counter);
        self.global.flags.write(signal, &mut block.order);
    }

    /// The thread has seen all arrive there.
    pub fn depart(&mut self, block: &mut BlockState, thread: usize, counter: u64) {
        let signal = barrier_signal(thread, counter);
        self.global.flags.read(signal, &mut block.order);
    }
}

fn signal_of(access: Access) -> Option<Signal> {
    Some(Signal {
        thread: access.thread,
        address: access.address,
        direction: access.operation.direction(),
        order: access.order,
        reach: access.operation.strength().reach()?,
    })
}

fn barrier_signal(thread: usize, counter: u64) -> Signal {
    Signal {
        thread,
        address: counter,
        direction: Direction::Update,
        order: MemoryOrder::Both,
        reach: Reach::Device,
    }
}
