//! Replays a run as if no standard send were buffered, and every collective synchronised.
//!
//! MPI allows a library to behave so, and most do once messages are long enough. Each rank goes
//! through its waits until it meets one whose partners have not begun. When no rank can go on, each
//! points at a rank that it needs, and a cycle of those is a deadlock. The waits are then let
//! through, as the library let them, so that later deadlocks are found too.
//!
//! A rank that had a choice, through a wildcard, a test or a wait for any, might have gone another
//! way. It is in no cycle, so a deadlock that needs it is missed.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use scabbard_trace::{Operation, SendMode};

use super::pairing::{EntryId, Pairing, Partner};
use crate::job::LedgerWait;

/// One rank's part in a deadlock.
#[derive(Clone, Copy)]
pub(super) struct Link {
    /// An index into its ledger's calls: the one that waits.
    pub(super) call: u32,
    /// What that waits for.
    pub(super) entry: EntryId,
    /// A rank that has yet to do its part in it.
    pub(super) needs: u32,
}

#[derive(Default)]
pub(super) struct Replay {
    pub(super) cycles: Vec<Vec<Link>>,
    /// The rank of each wait, in an order in which the run could have passed them.
    pub(super) order: Vec<u32>,
}

#[derive(Default)]
struct RankProgress {
    next_wait: usize,
    /// How many of that wait's entries are known to be done.
    done: usize,
    begun: u32,
    /// The ranks that wait for its entries to begin, lowest entry first.
    waiters: BinaryHeap<Reverse<(u32, u32)>>,
    /// Its receives from any source, of which some may have no message yet.
    wildcards: Vec<EntryId>,
}

#[derive(Default)]
struct RoundProgress {
    arrived: usize,
    /// How many of its first calls are known to have begun.
    checked: usize,
    waiters: Vec<u32>,
}

struct Replayer<'a> {
    pairing: &'a Pairing<'a>,
    ranks: Vec<RankProgress>,
    rounds: Vec<RoundProgress>,
    ready: Vec<u32>,
    /// The ranks and calls of each cycle so far. A time loop has the same one in each round.
    known_cycles: BTreeSet<Vec<(u32, u32)>>,
    result: Replay,
}

pub(super) fn replay(pairing: &Pairing) -> Replay {
    let size = pairing.ranks.len() as u32;
    let mut replayer = Replayer {
        pairing,
        ranks: (0..size).map(|_| RankProgress::default()).collect(),
        rounds: pairing
            .rounds
            .iter()
            .map(|_| RoundProgress::default())
            .collect(),
        ready: (0..size).rev().collect(),
        known_cycles: BTreeSet::new(),
        result: Replay::default(),
    };
    loop {
        while let Some(rank) = replayer.ready.pop() {
            replayer.run(rank);
        }
        let blocked: Vec<_> = (0..size)
            .filter(|rank| replayer.wait_of(*rank).is_some())
            .collect();
        if blocked.is_empty() {
            return replayer.result;
        }
        replayer.find_cycles();
        replayer.let_through(&blocked);
    }
}

impl<'a> Replayer<'a> {
    fn wait_of(&self, rank: u32) -> Option<&'a LedgerWait> {
        self.pairing
            .ledger(rank)
            .waits
            .get(self.ranks[rank as usize].next_wait)
    }

    fn has_begun(&self, id: EntryId) -> bool {
        id.index < self.ranks[id.rank as usize].begun
    }

    /// The entry that a rank's wait is stuck at.
    fn awaited_by(&self, rank: u32) -> Option<EntryId> {
        let index = *self
            .wait_of(rank)?
            .entries
            .get(self.ranks[rank as usize].done)?;
        Some(EntryId { rank, index })
    }

    fn begin_up_to(&mut self, rank: u32, end: u32) {
        for index in self.ranks[rank as usize].begun..end {
            let id = EntryId { rank, index };
            if let Partner::Round(round) = self.pairing.partner(id) {
                let progress = &mut self.rounds[round as usize];
                progress.arrived += 1;
                if progress.arrived == self.pairing.rounds[round as usize].calls.len() {
                    self.ready.append(&mut progress.waiters);
                }
            } else if is_from_any_source(self.pairing, id) {
                self.ranks[rank as usize].wildcards.push(id);
            }
        }
        let own = &mut self.ranks[rank as usize];
        own.begun = own.begun.max(end);
        while let Some(Reverse((index, waiter))) = own.waiters.peek().copied()
            && index < end
        {
            own.waiters.pop();
            self.ready.push(waiter);
        }
    }

    /// If it is not done, its rank will be made ready when it is. What has no partner at all is
    /// another check's to report.
    fn is_done_or_subscribe(&mut self, id: EntryId) -> bool {
        let is_buffered = matches!(
            self.pairing.entry(id).operation,
            Operation::Send {
                mode: SendMode::Buffered | SendMode::Epoch,
                ..
            }
        );
        match self.pairing.partner(id) {
            Partner::Entry(other) if !is_buffered && !self.has_begun(other) => {
                let waiters = &mut self.ranks[other.rank as usize].waiters;
                waiters.push(Reverse((other.index, id.rank)));
                false
            }
            Partner::Round(round) => {
                let progress = &mut self.rounds[round as usize];
                let is_done = progress.arrived == self.pairing.rounds[round as usize].calls.len();
                if !is_done {
                    progress.waiters.push(id.rank);
                }
                is_done
            }
            _ => true,
        }
    }

    fn pass(&mut self, rank: u32) {
        let own = &mut self.ranks[rank as usize];
        own.next_wait += 1;
        own.done = 0;
        self.result.order.push(rank);
    }

    fn run(&mut self, rank: u32) {
        let ledger = self.pairing.ledger(rank);
        while let Some(wait) = self.wait_of(rank) {
            self.begin_up_to(rank, wait.begun);
            while let Some(id) = self.awaited_by(rank) {
                if !ledger.is_concurrent && !self.is_done_or_subscribe(id) {
                    return;
                }
                self.ranks[rank as usize].done += 1;
            }
            self.pass(rank);
        }
        self.begin_up_to(rank, ledger.entries.len() as u32);
    }

    /// Whether one of the receives from any source that `to` has begun could take this message in
    /// the place of its own.
    fn has_another_taker(&mut self, send: EntryId, to: u32) -> bool {
        let mut wildcards = std::mem::take(&mut self.ranks[to as usize].wildcards);
        wildcards.retain(|receive| match self.pairing.partner(*receive) {
            Partner::Entry(own_send) => !self.has_begun(own_send),
            _ => true,
        });
        let has_one = wildcards
            .iter()
            .any(|receive| self.pairing.accepts(*receive, send));
        self.ranks[to as usize].wildcards = wildcards;
        has_one
    }

    /// `None` if the rank is not waiting, or might have gone another way.
    fn link_of(&mut self, rank: u32) -> Option<Link> {
        let wait = self.wait_of(rank)?;
        let entry = self.awaited_by(rank)?;
        if !wait.needs_all || is_from_any_source(self.pairing, entry) {
            return None;
        }
        let needs = match self.pairing.partner(entry) {
            Partner::Entry(other) if self.has_another_taker(entry, other.rank) => return None,
            Partner::Entry(other) => other.rank,
            Partner::Round(round) => {
                let calls = &self.pairing.rounds[round as usize].calls;
                while self.has_begun(*calls.get(self.rounds[round as usize].checked)?) {
                    self.rounds[round as usize].checked += 1;
                }
                calls[self.rounds[round as usize].checked].rank
            }
            Partner::None => return None,
        };
        Some(Link {
            call: wait.call,
            entry,
            needs,
        })
    }

    fn find_cycles(&mut self) {
        let size = self.ranks.len() as u32;
        let mut links: Vec<_> = (0..size).map(|rank| self.link_of(rank)).collect();
        for first in 0..size {
            // Each link is followed once, so a path that joins an earlier one ends there.
            let mut path: Vec<Link> = Vec::new();
            let mut rank = first;
            while let Some(link) = links[rank as usize].take() {
                path.push(link);
                rank = link.needs;
            }
            if let Some(start) = path.iter().position(|link| link.entry.rank == rank) {
                let cycle = path.split_off(start);
                let calls = cycle
                    .iter()
                    .map(|link| (link.entry.rank, link.call))
                    .collect();
                if self.known_cycles.insert(calls) {
                    self.result.cycles.push(cycle);
                }
            }
        }
    }

    /// Ends the waits for sends, as buffering did. Collectives come next, and receives only if the
    /// ledgers make no sense.
    fn let_through(&mut self, blocked: &[u32]) {
        let reluctance = |rank: &u32| match self
            .awaited_by(*rank)
            .map(|id| self.pairing.entry(id).operation)
        {
            Some(Operation::Send {
                mode: SendMode::Standard,
                ..
            }) => 0,
            Some(Operation::Collective { .. }) => 1,
            _ => 2,
        };
        let least = blocked.iter().map(reluctance).min();
        let chosen: Vec<_> = blocked
            .iter()
            .copied()
            .filter(|rank| Some(reluctance(rank)) == least)
            .collect();
        for rank in chosen {
            self.ranks[rank as usize].done += 1;
            self.ready.push(rank);
        }
    }
}

fn is_from_any_source(pairing: &Pairing, id: EntryId) -> bool {
    let entry = pairing.entry(id);
    matches!(entry.operation, Operation::Receive { from: None, .. }) && !entry.is_cancelled
}
