//! The order that messages, epochs, flags and locks add within one phase.
//!
//! A *handoff* is one rank's release or acquire, with its means and the ranks that may be at its
//! other end. A release is taken to reach every acquire that fits it, even one that an earlier
//! release has satisfied. So this may see order where there is none, and never the reverse.

use rustc_hash::{FxHashMap, FxHashSet};

use super::timeline::Timeline;
use crate::value::{Ranks, Scalar, each, includes};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum HandoffSide {
    Acquire,
    Release,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Means {
    Message,
    Collective,
    /// Post, start, complete and wait.
    Epoch,
    Flag,
    /// Either rank may get a lock first, so it orders what follows it only if its holder reads
    /// something that could say which it was.
    ReadUnderLock,
    /// Or if the first holder has told others that it has the lock.
    AnnouncedLock,
}

#[derive(Clone, Copy)]
pub(super) struct Handoff {
    pub(super) rank: usize,
    pub(super) time: u64,
    pub(super) side: HandoffSide,
    pub(super) means: Means,
    pub(super) peers: Ranks,
}

#[derive(Default)]
pub(super) struct Handoffs {
    by_rank_and_phase: FxHashMap<(usize, Scalar), Vec<Handoff>>,
    /// Locks order nothing if all of them are shared, which is known only at the end.
    pub(super) has_exclusive_locks: bool,
}

impl Handoffs {
    /// Of those that are alike, only the first acquire and the last release matter.
    pub(super) fn add(&mut self, phase: Scalar, new: Handoff, timeline: &Timeline) {
        let known = self.by_rank_and_phase.entry((new.rank, phase)).or_default();
        for old in known.iter_mut() {
            let is_alike = (old.side, old.means, old.peers) == (new.side, new.means, new.peers);
            if is_alike && timeline.precedes(old.time, new.time) {
                if new.side == HandoffSide::Release {
                    old.time = new.time;
                }
                return;
            }
        }
        known.push(new);
    }

    fn of(&self, rank: usize, phase: Scalar, side: HandoffSide) -> impl Iterator<Item = &Handoff> {
        let all = self.by_rank_and_phase.get(&(rank, phase));
        all.into_iter().flatten().filter(move |handoff| {
            let is_of_a_lock = matches!(handoff.means, Means::ReadUnderLock | Means::AnnouncedLock);
            handoff.side == side && (self.has_exclusive_locks || !is_of_a_lock)
        })
    }

    /// The acquires that may come after this time of the rank's, each as its rank and time.
    pub(super) fn reached_from(
        &self,
        start: (usize, u64),
        phase: Scalar,
        timeline: &Timeline,
    ) -> FxHashSet<(usize, u64)> {
        let mut reached = FxHashSet::default();
        let mut followed = FxHashSet::default();
        let mut to_visit = vec![start];
        while let Some((rank, time)) = to_visit.pop() {
            for release in self.of(rank, phase, HandoffSide::Release) {
                if !timeline.precedes(time, release.time) || !followed.insert(release.time) {
                    continue;
                }
                for peer in each(release.peers) {
                    for acquire in self.of(peer, phase, HandoffSide::Acquire) {
                        let fits = acquire.means == release.means && includes(acquire.peers, rank);
                        if fits && reached.insert((peer, acquire.time)) {
                            to_visit.push((peer, acquire.time));
                        }
                    }
                }
            }
        }
        reached
    }
}
