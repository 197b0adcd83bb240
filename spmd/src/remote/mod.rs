//! Races on windows and symmetric memory.
//!
//! Barriers across all ranks cut the program into *phases*. Every access to memory that other
//! ranks can reach is noted under its phase, and at the end those of one phase are compared.
//!
//! Two accesses are ordered if `handoffs` finds a chain from one to the other, or if both are made
//! under locks. Locks are not told apart, nor are flags. A race is also missed if its offset is not
//! known, or if it lies under an unknown condition that differs between ranks.

mod deferred;
mod handoffs;
mod races;
mod timeline;

use rustc_hash::{FxHashMap, FxHashSet};
use scabbard_api::spmd::Kind;

use self::deferred::Region;
use self::handoffs::{Handoff, Handoffs};
pub(crate) use self::handoffs::{HandoffSide, Means};
use self::timeline::{NEVER, Timeline};
use crate::machine::Machine;
use crate::pending::{Owner, Use};
use crate::state::{Decision, Guards};
use crate::value::{Ranks, Scalar, includes, only};

/// Later ones in one phase are like the earlier.
const MOST_ACCESSES: usize = 2000;

/// The one-sided call that makes an access.
#[derive(Clone)]
pub(crate) struct RemoteCall {
    pub(crate) name: String,
    /// Of its operation.
    pub(crate) serial: u64,
    /// If it is atomic, a hash of its elements' type and alignment.
    pub(crate) atomic: Option<u64>,
}

#[derive(Clone)]
struct ExposedAccess {
    rank: usize,
    target: usize,
    what: Use,
    /// `None` if the rank touches its own memory itself.
    remote: Option<RemoteCall>,
    begun: u64,
    guards: Guards,
    is_under_a_lock: bool,
}

#[derive(Default)]
pub(crate) struct ExposedMemory {
    objects: FxHashSet<u64>,
    /// By target, object and phase.
    accesses: FxHashMap<(usize, u64, Scalar), Vec<ExposedAccess>>,
    /// Each remote access, by its operation's serial number.
    by_operation: FxHashMap<u64, ExposedAccess>,
    /// The accesses of kernels that may still be running, each with its work's serial number.
    of_kernels: Vec<(u64, ExposedAccess)>,
    /// When each operation was first completed.
    completions: FxHashMap<u64, u64>,
    handoffs: Handoffs,
    /// The ranks that have released anything while they held a lock.
    announcing_locks: Ranks,
    timeline: Timeline,
    region: Option<Region>,
}

impl ExposedMemory {
    pub(crate) fn expose(&mut self, object: u64) {
        self.objects.insert(object);
    }

    pub(crate) fn holds(&self, object: u64) -> bool {
        !self.objects.is_empty() && self.objects.contains(&object)
    }

    pub(crate) fn note_an_exclusive_lock(&mut self) {
        self.handoffs.has_exclusive_locks = true;
    }

    pub(crate) fn note_completion(&mut self, operation: u64, now: u64) {
        self.completions.entry(operation).or_insert(now);
    }

    /// For an operation that is completed at a time that is not known.
    pub(crate) fn take_as_completed_at_once(&mut self, operation: u64) {
        if let Some(access) = self.by_operation.get(&operation) {
            self.completions.insert(operation, access.begun);
        }
    }

    fn add(&mut self, phase: Scalar, access: ExposedAccess) {
        if let Some(region) = &mut self.region {
            region.accesses.push((phase, access));
            return;
        }
        let object = access.what.place.start.object;
        let known = self
            .accesses
            .entry((access.target, object, phase))
            .or_default();
        if known.len() < MOST_ACCESSES {
            known.push(access);
        }
    }

    fn add_handoff(&mut self, phase: Scalar, handoff: Handoff) {
        match &mut self.region {
            Some(region) => region.handoffs.push((phase, handoff)),
            None => self.handoffs.add(phase, handoff, &self.timeline),
        }
    }

    fn ended(&self, access: &ExposedAccess) -> u64 {
        match &access.remote {
            Some(call) => *self.completions.get(&call.serial).unwrap_or(&NEVER),
            None => access.begun,
        }
    }
}

impl Machine<'_> {
    /// A time that can be compared with those of other threads.
    pub(crate) fn now(&mut self) -> u64 {
        let time = self.next_serial();
        if let Some(team) = &mut self.team {
            self.exposure.timeline.note(time, team.next_moment());
        }
        time
    }

    fn may_hold_a_lock(&self, rank: usize) -> bool {
        self.state.locks.on(rank).as_number() != Some(0)
    }

    /// `rank` accesses the memory of `target`.
    pub(crate) fn note_exposed(
        &mut self,
        rank: usize,
        target: usize,
        what: Use,
        remote: Option<RemoteCall>,
    ) {
        if !what.writes {
            self.note_a_read_of_exposed_memory(rank);
        }
        // Such a condition may be just what keeps two ranks apart.
        let is_obscure =
            |decision: &Decision| decision.branch.undecided != 0 && decision.parts_the_ranks();
        if !what.place.has_a_known_offset() || self.state.decisions.iter().any(is_obscure) {
            return;
        }
        let access = ExposedAccess {
            rank,
            target,
            what,
            remote,
            begun: self.now(),
            guards: self.state.guards(rank),
            is_under_a_lock: self.may_hold_a_lock(rank),
        };
        if let Some(call) = &access.remote {
            self.exposure
                .by_operation
                .insert(call.serial, access.clone());
        }
        if let Some(work) = self.stream_work
            && self.kernel.is_some()
            && self.exposure.of_kernels.len() < MOST_ACCESSES
        {
            self.exposure.of_kernels.push((work, access.clone()));
        }
        self.exposure.add(self.state.phase.on(rank), access);
    }

    pub(crate) fn note_a_read_of_exposed_memory(&mut self, rank: usize) {
        if self.may_hold_a_lock(rank) {
            self.hand_off(rank, HandoffSide::Acquire, Means::ReadUnderLock, None);
        }
    }

    pub(crate) fn take_a_lock(&mut self) {
        self.hand_off_to_any(HandoffSide::Acquire, Means::AnnouncedLock);
        self.state.locks = self
            .state
            .locks
            .map(self.state.ranks, |count| count.plus(1));
    }

    pub(crate) fn give_up_a_lock(&mut self) {
        self.state.locks = self
            .state
            .locks
            .map(self.state.ranks, |count| count.plus(-1));
        for rank in self.running() {
            self.hand_off(rank, HandoffSide::Release, Means::ReadUnderLock, None);
            if includes(self.exposure.announcing_locks, rank) {
                self.hand_off(rank, HandoffSide::Release, Means::AnnouncedLock, None);
            }
        }
    }

    /// The running ranks may pass order to, or take it from, any other.
    pub(crate) fn hand_off_to_any(&mut self, side: HandoffSide, means: Means) {
        for rank in self.running() {
            self.hand_off(rank, side, means, None);
        }
    }

    /// `peers` are the ranks that may be at its other end, if they are known.
    pub(crate) fn hand_off(
        &mut self,
        rank: usize,
        side: HandoffSide,
        means: Means,
        peers: Option<Ranks>,
    ) {
        if !self.follows_operations() {
            return;
        }
        // Any put may be a flag, but it tells nothing unless some rank waits for one.
        if side == HandoffSide::Release
            && self.may_hold_a_lock(rank)
            && (means != Means::Flag || self.program.calls(Kind::Watch))
        {
            self.exposure.announcing_locks |= only(rank);
        }
        let handoff = Handoff {
            rank,
            time: self.now(),
            side,
            means,
            peers: peers.unwrap_or(self.world),
        };
        self.exposure
            .add_handoff(self.state.phase.on(rank), handoff);
    }

    /// What is still under way belongs to the next phase too.
    pub(crate) fn pass_a_barrier(&mut self) {
        if !self.follows_operations() {
            return;
        }
        for rank in self.running() {
            let now = self.now();
            if let Some(region) = &mut self.exposure.region {
                region.barriers.push((rank, now));
            }
            if self.may_hold_a_lock(rank) {
                self.exposure.announcing_locks |= only(rank);
            }
        }
        let state = &mut self.state;
        state.phase = state.phase.map(state.ranks, |phase| phase.plus(1));
        for operation in state.pending.iter() {
            if includes(state.ranks, operation.rank)
                && operation.owners.iter().any(Owner::is_a_flush)
                && let Some(access) = self.exposure.by_operation.get(&operation.serial)
            {
                self.exposure
                    .add(state.phase.on(operation.rank), access.clone());
            }
        }
        self.carry_over_kernels();
    }
}
