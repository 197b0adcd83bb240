//! Replays the ranks' steps in an order in which each comes after all that it knows.
//!
//! Each rank runs until it meets an await whose posts have not all been made, and is woken when
//! they have. A step's clock over the whole job is the join of its rank's own, those of the rank's
//! earlier awaits, and those of the posts that it awaits. A job has millions of steps, so each
//! clock is kept only until its last user has had it.

use smallvec::SmallVec;

use super::Digest;
use super::alignment::Alignment;
use super::clock::JobClock;
use super::digest::StepAction;
use super::matching::{JobStepId, MatchedChannel, Matching, narrow};
use super::timing::{Reading, Timing};
use super::windows::{ExposedHistory, WindowFaults};

/// Once more than this many await the same posts, their clocks get a base to share.
const MOST_UNSHARED_USERS: usize = 2;

/// A clock that is dropped once all who need it have had it.
#[derive(Clone, Default)]
struct Counted {
    clock: Option<JobClock>,
    users: usize,
}

impl Counted {
    fn take(&mut self) -> Option<JobClock> {
        self.users = self.users.saturating_sub(1);
        if self.users == 0 {
            self.clock.take()
        } else {
            self.clock.clone()
        }
    }
}

#[derive(Default)]
struct ChannelProgress {
    /// How many of the channel's first posts have been made, and how many of those are in `joined`.
    made: usize,
    merged: usize,
    joined: Option<JobClock>,
    /// By the number of posts that are awaited.
    results: SmallVec<[(usize, Counted); 1]>,
    blocked: SmallVec<[usize; 2]>,
}

impl ChannelProgress {
    fn new(channel: &MatchedChannel, matching: &Matching) -> Self {
        let awaited =
            |(_, step): &(u64, JobStepId)| matching.awaited_by(*step).map_or(0, |(_, count)| count);
        let mut progress = Self::default();
        for alike in channel
            .awaits
            .chunk_by(|one, next| awaited(one) == awaited(next))
        {
            let result = Counted {
                clock: None,
                users: alike.len(),
            };
            progress.results.push((awaited(&alike[0]), result));
        }
        progress
    }
}

fn result_for(results: &mut [(usize, Counted)], count: usize) -> Option<&mut Counted> {
    results
        .binary_search_by_key(&count, |(count, _)| *count)
        .ok()
        .map(|index| &mut results[index].1)
}

struct Schedule<'a> {
    ranks: &'a [Digest],
    matching: &'a Matching,
    /// What each step knew, for the later steps and the channels that need it.
    known: Vec<Vec<Counted>>,
    /// For each rank, its steps and the channels that they post to, last first.
    posts: Vec<Vec<(u32, u32)>>,
    channels: Vec<ChannelProgress>,
    /// Each rank's steps that are still to come, last first.
    to_do: Vec<Vec<u32>>,
    ready: Vec<usize>,
    is_blocked: Vec<bool>,
    windows: ExposedHistory<'a>,
}

pub(crate) fn find_races(ranks: &[Digest]) -> WindowFaults {
    if ranks.iter().all(|rank| rank.spaces.is_empty()) {
        return WindowFaults::default();
    }
    let alignment = Alignment::of(ranks);
    let timing = |reading| Timing {
        ranks,
        alignment: &alignment,
        reading,
    };
    let likeliest = replay(timing(Reading::Likeliest));
    if !alignment.has_several_clocks() || likeliest.faults.is_empty() {
        return likeliest.faults;
    }
    // What is still a race with all the order that the clocks allow is one for certain.
    let most_ordered = replay(timing(Reading::MostOrder));
    if most_ordered.has_all_order || most_ordered.faults.is_empty() {
        return most_ordered.faults;
    }
    WindowFaults {
        are_in_doubt: true,
        ..likeliest.faults
    }
}

struct Outcome {
    faults: WindowFaults,
    /// No await has gone without a post that may have come before it.
    has_all_order: bool,
}

fn replay(timing: Timing) -> Outcome {
    let ranks = timing.ranks;
    let matching = Matching::of(timing);
    let mut schedule = Schedule::new(ranks, &matching);
    let mut has_all_order = !matching.are_locks_in_doubt;
    loop {
        if let Some(rank) = schedule.ready.pop() {
            schedule.run(rank, false);
        } else if let Some(rank) = (0..ranks.len())
            .filter(|rank| schedule.is_blocked[*rank])
            .min_by_key(|rank| schedule.awaited_time(*rank).unwrap_or(u64::MAX))
        {
            // Only times that are uncertain make a cycle. That await takes what has been posted.
            has_all_order = false;
            schedule.is_blocked[rank] = false;
            schedule.run(rank, true);
        } else {
            return Outcome {
                faults: schedule.windows.finish(),
                has_all_order,
            };
        }
    }
}

/// A footprint may be in the trace long after it began, so it goes just after the last step that it
/// is known to follow.
fn order_of(digest: &Digest) -> Vec<u32> {
    let mut order: Vec<_> = (0..narrow(digest.steps.len())).collect();
    order.sort_by_cached_key(|index| match &digest.steps[*index as usize] {
        step if matches!(step.action, StepAction::Local(_)) => {
            (step.after.iter().max().copied(), *index)
        }
        _ => (Some(*index as usize), 0),
    });
    order.reverse();
    order
}

impl<'a> Schedule<'a> {
    fn new(ranks: &'a [Digest], matching: &'a Matching) -> Self {
        let mut known = Vec::with_capacity(ranks.len());
        for digest in ranks {
            let mut of_rank = vec![Counted::default(); digest.steps.len()];
            for earlier in digest.steps.iter().flat_map(|step| &step.after) {
                of_rank[*earlier].users += 1;
            }
            known.push(of_rank);
        }
        let mut channels = Vec::with_capacity(matching.channels.len());
        let mut posts = vec![Vec::new(); ranks.len()];
        for (number, channel) in matching.channels.iter().enumerate() {
            for (_, (rank, step)) in &channel.posts {
                known[*rank][*step].users += 1;
                posts[*rank].push((narrow(*step), narrow(number)));
            }
            channels.push(ChannelProgress::new(channel, matching));
        }
        for of_rank in &mut posts {
            of_rank.sort_unstable_by(|first, second| second.cmp(first));
        }
        Self {
            ranks,
            matching,
            known,
            posts,
            channels,
            to_do: ranks.iter().map(order_of).collect(),
            ready: (0..ranks.len()).rev().collect(),
            is_blocked: vec![false; ranks.len()],
            windows: ExposedHistory::new(ranks, matching),
        }
    }

    fn next_step(&self, rank: usize) -> Option<usize> {
        Some(*self.to_do[rank].last()? as usize)
    }

    /// The time of the last post that a blocked rank awaits, if that post has a time.
    fn awaited_time(&self, rank: usize) -> Option<u64> {
        let step = self.next_step(rank)?;
        let (channel, count) = self.matching.awaited_by((rank, step))?;
        let (time, _) = self.matching.channels[channel].posts[..count].last()?;
        (*time > 0).then_some(*time)
    }

    /// If `is_forced`, the rank passes one await whose posts have not all been made.
    fn run(&mut self, rank: usize, mut is_forced: bool) {
        while let Some(index) = self.next_step(rank) {
            let mut clocks = SmallVec::<[_; 3]>::new();
            if let Some((channel, count)) = self.matching.awaited_by((rank, index)) {
                let progress = &mut self.channels[channel];
                let is_early = progress.made < count;
                if is_early && !is_forced {
                    progress.blocked.push(rank);
                    self.is_blocked[rank] = true;
                    return;
                }
                let result = result_for(&mut progress.results, count).and_then(Counted::take);
                if is_early {
                    is_forced = false;
                    clocks.extend(progress.joined.clone());
                } else {
                    clocks.extend(result);
                }
            }
            self.to_do[rank].pop();
            let step = &self.ranks[rank].steps[index];
            for earlier in &step.after {
                clocks.extend(self.known[rank][*earlier].take());
            }
            let first_slot = self.matching.first_slots[rank];
            let own = step.clock.ticks();
            let own = own.map(|(slot, tick)| (first_slot + slot.0, tick));
            let clock = JobClock::join(&clocks, own.collect());
            self.windows.check((rank, index), &clock);
            let own = &mut self.known[rank][index];
            if own.users > 0 {
                own.clock = Some(clock);
            }
            while let Some((_, channel)) =
                self.posts[rank].pop_if(|(step, _)| *step as usize == index)
            {
                self.advance(channel as usize);
            }
        }
    }

    /// Takes in the channel's new posts, and wakes its ranks if any await is now satisfied.
    fn advance(&mut self, channel: usize) {
        let posts = &self.matching.channels[channel].posts;
        let progress = &mut self.channels[channel];
        let mut has_news = false;
        while let Some((_, (rank, step))) = posts.get(progress.made)
            && self.known[*rank][*step].clock.is_some()
        {
            progress.made += 1;
            let Some(result) = result_for(&mut progress.results, progress.made) else {
                continue;
            };
            let mut clocks = Vec::new();
            for (_, (rank, step)) in &posts[progress.merged..progress.made] {
                clocks.extend(self.known[*rank][*step].take());
            }
            clocks.extend(progress.joined.take());
            let mut joined = JobClock::join(&clocks, Vec::new());
            if result.users > MOST_UNSHARED_USERS {
                joined = joined.shared();
            }
            progress.merged = progress.made;
            if progress.made < posts.len() {
                progress.joined = Some(joined.clone());
            }
            result.clock = Some(joined);
            has_news = true;
        }
        if !has_news {
            return;
        }
        for rank in std::mem::take(&mut progress.blocked) {
            if self.is_blocked[rank] {
                self.is_blocked[rank] = false;
                self.ready.push(rank);
            }
        }
    }
}
