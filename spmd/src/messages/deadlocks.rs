//! Finds the ranks that can never go on, once none can move.

use super::pairing::Posted;
use super::{Action, Direction, Replay, SendMode, Step};
use crate::finding::{DraftFinding, FindingKind, Findings, list};
use crate::history::HistoryEntry;
use crate::program::UserSite;
use crate::value::{Ranks, each, includes, only};

/// One rank's wait for something that will not happen.
struct HopelessWait<'a> {
    step: &'a Step,
    posted: &'a Posted,
    /// Those of whom it needs one, or all.
    peers: Ranks,
}

impl Replay<'_> {
    fn wait_of(&self, rank: usize) -> Option<(&Step, &[u64])> {
        let HistoryEntry::Call(step) = self.rest[rank].first()? else {
            return None;
        };
        match &step.action {
            Action::Wait(requests) => Some((step, requests)),
            _ => None,
        }
    }

    /// The posts that keep the rank at its next step.
    pub(super) fn awaited_by(&self, rank: usize) -> Vec<&Posted> {
        let Some((_, requests)) = self.wait_of(rank) else {
            return Vec::new();
        };
        let blocks = |posted: &&Posted| {
            posted.rank == rank
                && requests.contains(&posted.post.request)
                && posted.post.direction != Direction::Send(SendMode::Buffered)
        };
        self.unmatched.0.iter().filter(blocks).collect()
    }

    /// Given that the ranks that are `stuck` make no more calls.
    fn hopeless_wait(&self, rank: usize, stuck: Ranks) -> Option<HopelessWait<'_>> {
        let (step, _) = self.wait_of(rank)?;
        for posted in self.awaited_by(rank) {
            let peers = match posted.post.direction {
                Direction::Collective => self.unmatched.absent_from(posted) & stuck,
                _ if posted.post.peers & !stuck == 0 => posted.post.peers,
                _ => 0,
            };
            if peers != 0 {
                return Some(HopelessWait {
                    step,
                    posted,
                    peers,
                });
            }
        }
        None
    }

    /// Takes every waiting rank to be stuck, and then frees those that a free one could help.
    fn stuck_in_waits(&self) -> Ranks {
        let mut stuck = self.followed;
        loop {
            let is_stuck =
                |rank: &usize| self.hopeless_wait(*rank, stuck | self.finished()).is_some();
            let still_stuck = each(stuck).filter(is_stuck).map(only).sum();
            if still_stuck == stuck {
                return stuck;
            }
            stuck = still_stuck;
        }
    }

    pub(super) fn report_deadlocks(&mut self, findings: &mut Findings) {
        let stuck = self.stuck_in_waits();
        for rank in each(stuck) {
            let waits = self.cause_of_waiting(rank, stuck);
            // Collectives that wait for each other have been compared already.
            let has_a_message =
                |wait: &HopelessWait| wait.posted.post.direction != Direction::Collective;
            if waits.iter().any(has_a_message) {
                self.report(&waits, findings);
            }
        }
        for rank in each(stuck) {
            self.rest[rank] = &[];
        }
        self.followed &= !stuck;
    }

    /// Goes from each rank to one that it waits for, and returns the cycle that this ends in, or
    /// else the one wait for ranks that have finished.
    fn cause_of_waiting(&self, mut rank: usize, stuck: Ranks) -> Vec<HopelessWait<'_>> {
        let mut waits: Vec<HopelessWait> = Vec::new();
        loop {
            if let Some(start) = waits.iter().position(|wait| wait.posted.rank == rank) {
                return waits.split_off(start);
            }
            let wait = self.hopeless_wait(rank, stuck | self.finished());
            let wait = wait.expect("the rank is stuck");
            // A wildcard could be matched by the rank itself, but that explains nothing.
            let Some(next) = each(wait.peers & stuck & !only(rank)).next() else {
                return vec![wait];
            };
            waits.push(wait);
            rank = next;
        }
    }

    fn report(&self, waits: &[HopelessWait], findings: &mut Findings) {
        let mut places: Vec<(UserSite, String)> = Vec::new();
        for wait in waits {
            if places.iter().all(|(site, _)| *site != wait.step.site) {
                places.push((wait.step.site, self.label(wait)));
            }
        }
        let sites: Vec<_> = places.iter().map(|(site, _)| *site).collect();
        let is_standard =
            |wait: &HopelessWait| wait.posted.post.direction == Direction::Send(SendMode::Standard);
        let has_another_tag = |wait: &HopelessWait| {
            let mut others = self.unmatched.0.iter();
            others.any(|other| other.faces(wait.posted))
        };
        let name = &waits[0].step.name;
        let (title, fix) = if waits.iter().any(has_another_tag) {
            (
                format!("`{name}` may never return, since a send's and a receive's tags differ"),
                "give both the same tag, or make the calls in the same order",
            )
        } else if waits.iter().any(is_standard) {
            (
                format!("ranks wait for each other in `{name}`, unless MPI buffers a message"),
                "post the receive first with `MPI_Irecv`, or use `MPI_Sendrecv`",
            )
        } else {
            (
                format!("`{name}` never returns"),
                "have the other rank make the matching call before it waits or ends",
            )
        };
        let ranks = waits.iter().map(|wait| only(wait.posted.rank)).sum();
        let draft = || DraftFinding {
            title,
            places,
            parting: None,
            fix: fix.into(),
        };
        findings.add(FindingKind::Deadlock, &sites, ranks, draft);
    }

    fn label(&self, wait: &HopelessWait) -> String {
        let rank = wait.posted.rank;
        let mut peers = wait.peers;
        if peers != only(rank) {
            peers &= !only(rank);
        }
        let deed = match wait.posted.post.direction {
            Direction::Send(_) => "receive its message",
            Direction::Receive => "send a message",
            Direction::Collective => "make the same call",
        };
        let mut label = format!("rank {rank} waits for {} to {deed}", list(peers));
        if each(peers).all(|peer| includes(self.finished(), peer)) {
            label += ", and no more calls are made there";
        }
        label
    }
}
