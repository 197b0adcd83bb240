//! Works out which posts each await is for.
//!
//! Tracing adds no messages of its own, so no trace says whom a rank heard from. Instead, messages,
//! collectives, locks and MPI's access epochs all become *posts* and *awaits* on *channels*, whose
//! numbers every rank works out alike. They are paired here: by number, by their order, or by time.
//! A flag is a channel too, on which each remote write to it is a post.
//!
//! Locks and flags are paired by time, so the order that they give is that of this run, and another
//! run may have another.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use scabbard_footprint::{ADDRESS_LIMIT, ByteSet};
use scabbard_trace::{AllocationId, RemoteAccess, RemotePlace, Turn};
use smallvec::SmallVec;

use super::Digest;
use super::digest::{Informant, PostOrAwait, RankPoint, Remote, StepAction};
use super::timing::Timing;
use crate::clock::Tick;

/// A rank, and one of its steps.
pub(super) type JobStepId = (usize, usize);
/// A slot among all the job's, and its tick.
pub(super) type JobPoint = (usize, Tick);
/// With their times. Most channels are one message.
type TimedSteps = SmallVec<[(u64, JobStepId); 1]>;
/// The rank, allocation and offset of a flag.
type FlagAddress = (u32, AllocationId, u64);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ChannelKey {
    Numbered { channel: u64, number: u64 },
    InOrder { channel: u64, number: u64 },
    Timed { channel: u64 },
    Flag(FlagAddress),
}

/// Each await is for all the posts with an earlier time.
#[derive(Default)]
pub(super) struct MatchedChannel {
    /// By time.
    pub(super) posts: TimedSteps,
    pub(super) awaits: TimedSteps,
}

/// A post or an await that is paired by its place among its channel's.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Queued {
    channel: u64,
    end: PostOrAwait,
    serial: u64,
    step: usize,
    /// False for a probe, which leaves the message for the next await.
    takes_its_turn: bool,
}

#[derive(Default)]
pub(super) struct Matching {
    /// Where each rank's slots begin.
    pub(super) first_slots: Vec<usize>,
    pub(super) channels: Vec<MatchedChannel>,
    /// What [`Self::awaited_by`] gives. A job has millions of steps, so these are kept small.
    awaited: Vec<Vec<Option<(u32, u32)>>>,
    /// For remote accesses whose end another rank sees.
    pub(super) seen: FxHashMap<JobStepId, JobPoint>,
    /// The channels that are flags.
    pub(super) flags: BTreeMap<FlagAddress, usize>,
    /// The clocks leave the order of some lock's holders open.
    pub(super) are_locks_in_doubt: bool,
    indices: FxHashMap<ChannelKey, usize>,
}

/// Of a count of steps or channels. Each takes over 100 bytes, so memory runs out first.
pub(super) fn narrow(count: usize) -> u32 {
    u32::try_from(count).expect("a job has fewer than 2^32 steps")
}

pub(super) fn locate(ranks: &[Digest], place: RemotePlace) -> Option<(AllocationId, u64)> {
    let (exposure, _) = ranks.get(place.rank as usize)?.spaces.get(&place.space)?;
    let distance = place.displacement.wrapping_mul(exposure.unit);
    Some((exposure.allocation, exposure.base.wrapping_add(distance)))
}

/// In its target's terms.
pub(super) fn bytes_of(ranks: &[Digest], access: &RemoteAccess) -> Option<(AllocationId, ByteSet)> {
    let (allocation, start) = locate(ranks, access.place)?;
    if start >= ADDRESS_LIMIT {
        return None;
    }
    let bytes = access.bytes.moved_by(start.wrapping_sub(access.lead))?;
    Some((allocation, bytes))
}

pub(super) fn remotes(ranks: &[Digest]) -> Vec<(JobStepId, &Remote)> {
    let mut remotes = Vec::new();
    for (rank, digest) in ranks.iter().enumerate() {
        for (index, step) in digest.steps.iter().enumerate() {
            if let StepAction::Remote(remote) = &step.action {
                remotes.push(((rank, index), &**remote));
            }
        }
    }
    remotes
}

impl Matching {
    pub(super) fn of(timing: Timing) -> Self {
        let ranks = timing.ranks;
        let mut matching = Self::default();
        let mut slots = 0;
        let mut receives = Vec::new();
        for (rank, digest) in ranks.iter().enumerate() {
            matching.first_slots.push(slots);
            slots += digest.slots;
            matching.awaited.push(vec![None; digest.steps.len()]);
            matching.add_rank(ranks, rank, &mut receives);
        }
        // A synchronous send awaits the beginning of its receive, by its message's number.
        for (key, begun) in receives {
            if matching.indices.contains_key(&key) {
                matching.add_untimed(key, PostOrAwait::Post, begun);
            }
        }
        matching.add_writes_to_flags(ranks);
        if timing.alignment.has_several_clocks() {
            matching.align_times(timing);
        }
        matching.count_awaited_posts();
        matching.seen = super::sightings::find_ends(ranks, &matching);
        // There is an entry for each message, and none is needed again.
        matching.indices = FxHashMap::default();
        matching
    }

    /// For a step that awaits, its channel, and how many of that one's posts.
    pub(super) fn awaited_by(&self, (rank, step): JobStepId) -> Option<(usize, usize)> {
        let (channel, count) = self.awaited[rank][step]?;
        Some((channel as usize, count as usize))
    }

    pub(super) fn in_job(&self, rank: usize, (slot, tick): RankPoint) -> JobPoint {
        (self.first_slots[rank] + slot.0, tick)
    }

    pub(super) fn first_await(&self, channel: u64, number: u64) -> Option<JobStepId> {
        let index = self
            .indices
            .get(&ChannelKey::Numbered { channel, number })?;
        let (_, step) = self.channels[*index].awaits.first()?;
        Some(*step)
    }

    /// `receives` gets the step at which each message's receive began.
    fn add_rank(
        &mut self,
        ranks: &[Digest],
        rank: usize,
        receives: &mut Vec<(ChannelKey, JobStepId)>,
    ) {
        let digest = &ranks[rank];
        let mut queued = Vec::new();
        let mut receives_begun = FxHashMap::default();
        for (step, what) in digest.steps.iter().enumerate() {
            let id = (rank, step);
            let (end, channel, turn) = match what.action {
                StepAction::Post {
                    turn: Turn::Next(serial),
                    ..
                } => {
                    receives_begun.insert(serial, id);
                    continue;
                }
                StepAction::Post { channel, turn } => (PostOrAwait::Post, channel, turn),
                StepAction::Learn {
                    from: Informant::Channel(channel, turn),
                    ..
                } => (PostOrAwait::Await, channel, turn),
                StepAction::Learn {
                    from: Informant::Flag(ref read),
                    ..
                } => {
                    let (place, time) = **read;
                    self.add_read_of_flag(ranks, place, time, id);
                    continue;
                }
                _ => continue,
            };
            match turn {
                Turn::Numbered(number) => {
                    self.add_untimed(ChannelKey::Numbered { channel, number }, end, id)
                }
                Turn::At(time) => self.add(ChannelKey::Timed { channel }, end, time, id),
                Turn::InOrder(serial) | Turn::Next(serial) => queued.push(Queued {
                    channel,
                    end,
                    serial,
                    step,
                    takes_its_turn: matches!(turn, Turn::InOrder(_)),
                }),
            }
        }
        queued.sort_unstable();
        for queue in queued.chunk_by(|one, next| one.channel == next.channel && one.end == next.end)
        {
            let Queued { channel, end, .. } = queue[0];
            let mut number = digest.skipped.get(&(channel, end)).copied().unwrap_or(0);
            for entry in queue {
                if end == PostOrAwait::Await
                    && let Some(begun) = receives_begun.get(&entry.serial)
                {
                    receives.push((ChannelKey::Numbered { channel, number }, *begun));
                }
                let key = ChannelKey::InOrder { channel, number };
                self.add_untimed(key, end, (rank, entry.step));
                number += u64::from(entry.takes_its_turn);
            }
        }
    }

    fn add_read_of_flag(
        &mut self,
        ranks: &[Digest],
        place: RemotePlace,
        time: u64,
        step: JobStepId,
    ) {
        if let Some((allocation, offset)) = locate(ranks, place) {
            let address = (place.rank, allocation, offset);
            let key = ChannelKey::Flag(address);
            self.add(key, PostOrAwait::Await, time, step);
            self.flags.insert(address, self.indices[&key]);
        }
    }

    fn add_writes_to_flags(&mut self, ranks: &[Digest]) {
        if self.flags.is_empty() {
            return;
        }
        for (id, Remote { access, .. }) in remotes(ranks) {
            if access.writes
                && let Some((allocation, bytes)) = bytes_of(ranks, access)
            {
                let address = |offset| (access.place.rank, allocation, offset);
                for range in bytes.ranges() {
                    for (_, channel) in self.flags.range(address(range.start)..address(range.end)) {
                        self.channels[*channel].posts.push((access.time, id));
                    }
                }
            }
        }
    }

    fn align_times(&mut self, timing: Timing) {
        for (key, index) in &self.indices {
            let channel = &mut self.channels[*index];
            match key {
                ChannelKey::Timed { .. } => self.are_locks_in_doubt |= timing.align_lock(channel),
                ChannelKey::Flag(_) => timing.align_flag(channel),
                ChannelKey::Numbered { .. } | ChannelKey::InOrder { .. } => {}
            }
        }
    }

    fn count_awaited_posts(&mut self) {
        for (index, channel) in self.channels.iter_mut().enumerate() {
            channel.posts.sort_unstable();
            channel.awaits.sort_unstable();
            for (time, (rank, step)) in &channel.awaits {
                let count = channel.posts.partition_point(|(posted, _)| posted < time);
                self.awaited[*rank][*step] = Some((narrow(index), narrow(count)));
            }
        }
    }

    /// On such a channel, every await is for every post.
    fn add_untimed(&mut self, key: ChannelKey, end: PostOrAwait, step: JobStepId) {
        let time = match end {
            PostOrAwait::Post => 0,
            PostOrAwait::Await => 1,
        };
        self.add(key, end, time, step);
    }

    fn add(&mut self, key: ChannelKey, end: PostOrAwait, time: u64, step: JobStepId) {
        let index = *self.indices.entry(key).or_insert(self.channels.len());
        if index == self.channels.len() {
            self.channels.push(MatchedChannel::default());
        }
        match end {
            PostOrAwait::Post => self.channels[index].posts.push((time, step)),
            PostOrAwait::Await => self.channels[index].awaits.push((time, step)),
        }
    }
}
