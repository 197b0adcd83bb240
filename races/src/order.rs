//! What each thread of one block is bound to come after.
//!
//! Nearly all order comes from barriers of the whole block or of a whole warp, and each of those
//! needs only the time of the latest. A thread has a vector clock only once it has met a part of its
//! warp, or has acquired from a flag.
//!
//! The rules are those of "Memory Consistency Model" in the PTX manual. A release is an atomic write
//! that says so, or any atomic or volatile write after a fence. An acquire is the same in reverse.

use scabbard_abi::watch::{MemoryOrder, Reach};

use crate::agents::{Agent, AsyncWork, Queue};
use crate::clock::{Clock, Group, Knowledge, Time};

/// What lanes of a warp have come together for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meeting {
    /// `__syncwarp`, or on AMD a fence.
    Barrier,
    /// A shuffle or a vote. The model gives it no order, but no lane can pass it alone.
    Exchange,
}

#[derive(Clone, Copy, Default)]
struct WarpOrder {
    /// The time of its lanes' next accesses.
    now: Time,
    /// Of its latest barrier, and of its latest barrier or exchange.
    synced: Time,
    met: Time,
    /// The lanes that have written global memory since their latest fence for the device.
    unfenced: u64,
}

/// All that came before one moment of a thread. Few are ever published, so its own block's part is
/// kept apart from the clocks until then.
#[derive(Clone)]
struct Snapshot {
    known: Knowledge,
    barrier: Time,
    warp: WarpOrder,
}

/// The arrays are by [`Reach`].
#[derive(Clone, Default)]
struct ThreadOrder {
    /// Since its latest release. Lanes that have released equally often have the same time, so
    /// their accesses share records.
    now: Time,
    known: Knowledge,
    /// Its latest release fence that reaches at least so far.
    fenced: [Option<Snapshot>; 2],
    /// What its relaxed reads have seen, and an acquire fence of that reach would make sure.
    glimpsed: [Clock; 2],
    /// It has set no flag since its latest release fence.
    has_just_fenced: bool,
}

/// Those of some accesses' threads that another is not bound to come after.
#[derive(Clone, Copy, Default)]
pub(crate) struct Unordered {
    pub(crate) by_the_model: u32,
    /// Each of these is among those.
    pub(crate) in_practice: u32,
}

/// Accesses that some of 32 neighbouring threads made at one time.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stamp {
    pub(crate) block: u32,
    pub(crate) time: Time,
    /// A bit for each thread of the row.
    pub(crate) threads: u32,
    pub(crate) row: u8,
    /// The time is this one's own.
    pub(crate) agent: Agent,
}

impl Stamp {
    const ROW_THREADS: usize = 32;

    pub(crate) fn thread(self, bit: u32) -> usize {
        usize::from(self.row) * Self::ROW_THREADS + bit as usize
    }
}

/// The least that holds two threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Distance {
    Warp,
    Block,
    Grid,
}

pub(crate) struct BlockOrder {
    number: u32,
    thread_count: usize,
    warp_shift: u32,
    now: Time,
    /// Of its latest barrier.
    barrier: Time,
    warps: Vec<WarpOrder>,
    /// Empty until some thread needs one.
    threads: Vec<ThreadOrder>,
    has_fenced_since_the_barrier: bool,
    /// What any thread had fenced before a barrier. A flag that another sets after that barrier
    /// publishes it in practice.
    fenced_by_any: Clock,
    /// What all its threads have known since its latest barrier.
    known_to_all: Clock,
    /// Its entry for each thread's `cp.async`, or empty. Every read of a copied tile asks for one.
    copies_known_to_all: Vec<Time>,
}

impl BlockOrder {
    pub(crate) fn new(thread_count: usize, warp_size: usize) -> Self {
        debug_assert!(warp_size == 32 || warp_size == 64);
        Self {
            number: 0,
            thread_count,
            warp_shift: warp_size.ilog2(),
            now: 0,
            barrier: 0,
            warps: vec![WarpOrder::default(); thread_count.div_ceil(warp_size)],
            threads: Vec::new(),
            has_fenced_since_the_barrier: false,
            fenced_by_any: Clock::default(),
            known_to_all: Clock::default(),
            copies_known_to_all: Vec::new(),
        }
    }

    pub(crate) fn restart(&mut self, number: u32) {
        self.number = number;
        self.now = 0;
        self.barrier = 0;
        self.warps.fill(WarpOrder::default());
        self.threads.clear();
        self.has_fenced_since_the_barrier = false;
        self.fenced_by_any = Clock::default();
        self.known_to_all = Clock::default();
        self.copies_known_to_all.clear();
    }

    pub(crate) fn warp_size(&self) -> usize {
        1 << self.warp_shift
    }

    pub(crate) fn number(&self) -> u32 {
        self.number
    }

    /// Later accesses can then no longer be told from earlier ones.
    pub(crate) fn has_run_out_of_time(&self) -> bool {
        self.now == Time::MAX
    }

    fn tick(&mut self) -> Time {
        self.now = self.now.saturating_add(1);
        self.now
    }

    fn lane_bit(&self, thread: usize) -> u64 {
        1 << (thread & ((1 << self.warp_shift) - 1))
    }

    fn thread_mut(&mut self, thread: usize) -> &mut ThreadOrder {
        self.threads
            .resize_with(self.thread_count, ThreadOrder::default);
        &mut self.threads[thread]
    }

    /// For an access that the thread makes now.
    #[inline]
    pub(crate) fn stamp(&self, thread: usize) -> Stamp {
        let own_time = self.threads.get(thread).map_or(0, |own| own.now);
        Stamp {
            block: self.number,
            time: self.warps[thread >> self.warp_shift].now.max(own_time),
            agent: Agent::THE_THREAD,
            threads: 1 << (thread % Stamp::ROW_THREADS),
            row: (thread / Stamp::ROW_THREADS) as u8,
        }
    }

    /// The same, or for one that is made by work that the thread has started.
    #[inline]
    pub(crate) fn stamp_of(&self, thread: usize, work: Option<AsyncWork>) -> Stamp {
        let mut stamp = self.stamp(thread);
        if let Some(work) = work {
            stamp.agent = work.agent;
            stamp.time = work.time;
        }
        stamp
    }

    /// For an atomic or volatile write. Whoever reads a flag comes after the write that set it, so
    /// one that follows a fence is dated to before that, and is published with the rest.
    pub(crate) fn stamp_a_flag(&mut self, thread: usize) -> Stamp {
        let mut stamp = self.stamp(thread);
        if let Some(own) = self.threads.get_mut(thread)
            && std::mem::take(&mut own.has_just_fenced)
            && let Some(fence) = &own.fenced[Reach::Block as usize]
            && fence.barrier == self.barrier
            && fence.warp.met == self.warps[thread >> self.warp_shift].met
        {
            stamp.time = fence.warp.now - 1;
        }
        stamp
    }

    #[inline]
    pub(crate) fn distance(&self, thread: usize, other: Stamp) -> Distance {
        if other.block != self.number {
            Distance::Grid
        } else if other.thread(0) >> self.warp_shift != thread >> self.warp_shift {
            Distance::Block
        } else {
            Distance::Warp
        }
    }

    /// The nearest that a thread can be and still not know of `earlier`, going by barriers alone.
    pub(crate) fn nearest_stranger_to(&self, earlier: Stamp) -> Distance {
        if earlier.block != self.number {
            Distance::Warp
        } else if earlier.agent != Agent::THE_THREAD {
            match self.unknown_to(&self.known_to_all, earlier, earlier.threads) {
                0 => Distance::Grid,
                _ => Distance::Warp,
            }
        } else if earlier.time < self.barrier {
            Distance::Grid
        } else if earlier.time < self.warps[earlier.thread(0) >> self.warp_shift].synced {
            Distance::Block
        } else {
            Distance::Warp
        }
    }

    #[inline]
    pub(crate) fn unordered(&self, thread: usize, earlier: Stamp) -> Unordered {
        let mut by_the_model = earlier.threads;
        let mut in_practice = earlier.threads;
        let obeys_barriers = earlier.agent == Agent::THE_THREAD;
        if obeys_barriers && earlier.block == self.number && earlier.time < self.barrier {
            return Unordered::default();
        }
        if self.is_a_copy_known_to_all(earlier) {
            return Unordered::default();
        }
        if obeys_barriers && self.distance(thread, earlier) == Distance::Warp {
            let warp = self.warps[thread >> self.warp_shift];
            let own = self.stamp(thread);
            if earlier.time < warp.synced {
                return Unordered::default();
            }
            if earlier.row == own.row {
                by_the_model &= !own.threads;
            }
            in_practice = if earlier.time < warp.met {
                0
            } else {
                by_the_model
            };
        }
        if let Some(ThreadOrder { known, .. }) = self.threads.get(thread) {
            by_the_model = self.unknown_to(&known.sure, earlier, by_the_model);
            in_practice = self.unknown_to(&known.likely, earlier, in_practice & by_the_model);
        }
        Unordered {
            by_the_model,
            in_practice,
        }
    }

    /// Those of `earlier`'s threads from whose accesses no proxy fence leads to this thread.
    pub(crate) fn not_proxied(&self, thread: usize, earlier: Stamp) -> u32 {
        match self.threads.get(thread) {
            Some(own) => self.unknown_to(&own.known.proxied, earlier, earlier.threads),
            None => earlier.threads,
        }
    }

    pub(crate) fn fence_proxies(&mut self, thread: usize) {
        let known = self.release(thread);
        self.threads[thread].known.proxied.join(&known.likely);
    }

    pub(crate) fn unknown_to(&self, clock: &Clock, earlier: Stamp, threads: u32) -> u32 {
        if threads == 0 || clock.is_empty() {
            return threads;
        }
        let knows = |group| clock.time_of(group) > earlier.time;
        let warp = earlier.thread(0) >> self.warp_shift;
        if earlier.agent == Agent::THE_THREAD
            && (knows(Group::block(earlier.block)) || knows(Group::warp(earlier.block, warp)))
        {
            return 0;
        }
        let mut unknown = 0;
        for bit in bits_of(threads.into()) {
            let thread = earlier.thread(bit as u32);
            if !knows(earlier.agent.group(earlier.block, thread)) {
                unknown |= 1 << bit;
            }
        }
        unknown
    }

    /// Threads that have ended count as having come to it.
    pub(crate) fn pass_barrier(&mut self) {
        let now = self.tick();
        self.barrier = now;
        if std::mem::take(&mut self.has_fenced_since_the_barrier) {
            self.gather_fences();
        }
        for warp in &mut self.warps {
            warp.now = now;
        }
        let all = self.known_to_any();
        for thread in &mut self.threads {
            thread.known = all.clone();
        }
        self.known_to_all = all.sure;
    }

    /// To be called after a barrier, if any thread has started a `cp.async`. It only saves time.
    pub(crate) fn look_up_finished_copies(&mut self) {
        self.copies_known_to_all.clear();
        for thread in 0..self.thread_count {
            let group = Agent::of(Queue::Copies).group(self.number, thread);
            self.copies_known_to_all
                .push(self.known_to_all.time_of(group));
        }
    }

    #[inline]
    fn is_a_copy_known_to_all(&self, earlier: Stamp) -> bool {
        if earlier.agent != Agent::of(Queue::Copies) || earlier.block != self.number {
            return false;
        }
        bits_of(earlier.threads.into()).all(|bit| {
            let known = self.copies_known_to_all.get(earlier.thread(bit as u32));
            known.is_some_and(|time| *time > earlier.time)
        })
    }

    pub(crate) fn known_to_any(&self) -> Knowledge {
        known_to_any_of(&self.threads)
    }

    fn gather_fences(&mut self) {
        let mut fenced = std::mem::take(&mut self.fenced_by_any);
        let has_all_been_fenced = self.warps.iter().all(|warp| warp.unfenced == 0);
        if has_all_been_fenced {
            fenced.advance(Group::block(self.number), self.barrier);
        }
        for (thread, order) in self.threads.iter().enumerate() {
            match &order.fenced[Reach::Device as usize] {
                Some(snapshot) if has_all_been_fenced => fenced.join(&snapshot.known.likely),
                Some(snapshot) => fenced.join(&self.spell_out(thread, snapshot).likely),
                None => {}
            }
        }
        self.fenced_by_any = fenced;
    }

    /// `lanes` may name some that the block is too short to have.
    pub(crate) fn meet(&mut self, warp: usize, lanes: u64, meeting: Meeting) {
        let first = warp << self.warp_shift;
        let count = (self.thread_count - first).min(1 << self.warp_shift);
        let all = u64::MAX >> (u64::BITS as usize - count);
        let lanes = lanes & all;
        let now = self.tick();
        self.warps[warp].now = now;

        let mut known = Knowledge::default();
        if lanes == all {
            self.warps[warp].met = now;
            if meeting == Meeting::Barrier {
                self.warps[warp].synced = now;
            }
            if self.threads.is_empty() {
                return;
            }
        } else {
            for lane in bits_of(lanes) {
                known
                    .likely
                    .advance(Group::thread(self.number, first + lane), now);
            }
            known.sure = known.likely.clone();
        }
        for lane in bits_of(lanes) {
            let own = &self.thread_mut(first + lane).known;
            known.likely.join(&own.likely);
            known.proxied.join(&own.proxied);
            if meeting == Meeting::Barrier {
                known.sure.join(&own.sure);
            }
        }
        for lane in bits_of(lanes) {
            let own = &mut self.threads[first + lane].known;
            own.likely = known.likely.clone();
            own.proxied = known.proxied.clone();
            if meeting == Meeting::Barrier {
                own.sure = known.sure.clone();
            }
        }
    }

    #[inline]
    pub(crate) fn note_global_write(&mut self, thread: usize) {
        self.warps[thread >> self.warp_shift].unfenced |= self.lane_bit(thread);
    }

    pub(crate) fn fence(&mut self, thread: usize, order: MemoryOrder, reach: Reach) {
        let own = self.thread_mut(thread);
        if order.acquires() {
            for glimpsed in &mut own.glimpsed[..=reach as usize] {
                own.known.sure.join(&std::mem::take(glimpsed));
            }
        }
        if order.releases() {
            let snapshot = self.snapshot(thread);
            self.threads[thread].fenced[..=reach as usize].fill(Some(snapshot));
            self.threads[thread].has_just_fenced = true;
            if reach == Reach::Device {
                self.warps[thread >> self.warp_shift].unfenced &= !self.lane_bit(thread);
                self.has_fenced_since_the_barrier = true;
            }
        }
    }

    fn snapshot(&mut self, thread: usize) -> Snapshot {
        let now = self.stamp(thread).time.saturating_add(1);
        self.now = self.now.max(now);
        self.thread_mut(thread).now = now;
        Snapshot {
            known: self.threads[thread].known.clone(),
            barrier: self.barrier,
            warp: WarpOrder {
                now,
                ..self.warps[thread >> self.warp_shift]
            },
        }
    }

    fn spell_out(&self, thread: usize, snapshot: &Snapshot) -> Knowledge {
        let mut known = snapshot.known.clone();
        let warp = Group::warp(self.number, thread >> self.warp_shift);
        known.advance(Group::block(self.number), snapshot.barrier);
        known.advance(Group::thread(self.number, thread), snapshot.warp.now);
        known.sure.advance(warp, snapshot.warp.synced);
        known.likely.advance(warp, snapshot.warp.met);
        known
    }

    /// All that the thread has done and knows, for a write that releases.
    pub(crate) fn release(&mut self, thread: usize) -> Knowledge {
        let snapshot = self.snapshot(thread);
        self.spell_out(thread, &snapshot)
    }

    /// What a relaxed write passes on to threads within `reach`.
    pub(crate) fn fenced(&self, thread: usize, reach: Reach) -> Knowledge {
        let own = self.threads.get(thread);
        let mut known = match own.and_then(|own| own.fenced[reach as usize].as_ref()) {
            Some(snapshot) => self.spell_out(thread, snapshot),
            None => Knowledge::default(),
        };
        known.likely.join(&self.fenced_by_any);
        known
    }

    /// For a read that finds what was published within `reach`.
    pub(crate) fn learn(
        &mut self,
        thread: usize,
        news: &Knowledge,
        order: MemoryOrder,
        reach: Reach,
    ) {
        let own = self.thread_mut(thread);
        own.known.likely.join(&news.likely);
        own.known.proxied.join(&news.proxied);
        if order.acquires() {
            own.known.sure.join(&news.sure);
        } else {
            own.glimpsed[reach as usize].join(&news.sure);
        }
    }
}

/// Each may know a little that the others do not. A join costs as much as its clocks differ, so
/// adding them one by one would take quadratic time.
fn known_to_any_of(threads: &[ThreadOrder]) -> Knowledge {
    match threads {
        [] => Knowledge::default(),
        [only] => only.known.clone(),
        _ => {
            let (low, high) = threads.split_at(threads.len() / 2);
            let mut known = known_to_any_of(low);
            known.join(&known_to_any_of(high));
            known
        }
    }
}

/// The places of the ones, from the lowest.
fn bits_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        if mask == 0 {
            return None;
        }
        let place = mask.trailing_zeros();
        mask &= mask - 1;
        Some(place as usize)
    })
}
