//! Finds the ranks that were waiting when their traces ended, and would have waited for ever.
//!
//! This is a proof, in which time has no part. Suppose that all the waiting ranks are stuck. Any
//! whose wait could be ended by what has begun already, or by a rank that is not stuck, is taken
//! out, until none can be. Each of the rest needs another of them to go on first. That holds even if
//! the traces were cut off at different moments, so a slow rank never looks stuck.
//!
//! A rank that polls with tests, or waits for a lock, is never known to be stuck.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use scabbard_trace::{Operation, SendMode};

use super::pairing::{EntryId, Pairing, Partner};
use super::unbuffered::Link;
use crate::job::LedgerWait;

struct Prover<'a> {
    pairing: &'a Pairing<'a>,
    /// For each rank, whether it is still supposed never to begin anything more.
    is_silent: Vec<bool>,
    absent_by_round: FxHashMap<u32, BTreeSet<u32>>,
    members_by_group: FxHashMap<u64, BTreeSet<u32>>,
}

/// One link for each stuck rank.
pub(super) fn stuck_ranks(pairing: &Pairing) -> Vec<Link> {
    let ledgers = || pairing.ranks.iter().map(|rank| &rank.ledger);
    let mut prover = Prover {
        pairing,
        is_silent: ledgers()
            .map(|it| it.has_finished() || !it.stalled.is_empty())
            .collect(),
        absent_by_round: FxHashMap::default(),
        members_by_group: FxHashMap::default(),
    };
    loop {
        let mut links = Vec::new();
        let mut has_changed = false;
        for (rank, ledger) in (0..).zip(ledgers()) {
            if ledger.stalled.is_empty() || !prover.is_silent[rank as usize] {
                continue;
            }
            // Any one of its threads could set the rest going.
            let of_threads: Option<Vec<_>> = ledger
                .stalled
                .iter()
                .map(|wait| prover.obstacle_to_wait(rank, wait))
                .collect();
            if let Some(of_threads) = of_threads {
                links.push(of_threads[0]);
            } else if !ledger.has_finished() {
                prover.is_silent[rank as usize] = false;
                has_changed = true;
            }
        }
        if !has_changed {
            return links;
        }
    }
}

impl Prover<'_> {
    fn obstacle_to_wait(&mut self, rank: u32, wait: &LedgerWait) -> Option<Link> {
        let mut first = None;
        for index in &wait.entries {
            let entry = EntryId {
                rank,
                index: *index,
            };
            match self.obstacle_to(entry) {
                Some(needs) => {
                    first = first.or(Some(Link {
                        call: wait.call,
                        entry,
                        needs,
                    }))
                }
                None if wait.needs_all => {}
                None => return None,
            }
        }
        first
    }

    /// A silent rank without which it cannot complete.
    fn obstacle_to(&mut self, id: EntryId) -> Option<u32> {
        let pairing = self.pairing;
        let entry = pairing.entry(id);
        let is_silent = |rank: &u32| self.is_silent.get(*rank as usize) == Some(&true);
        match (entry.operation, pairing.partner(id)) {
            _ if entry.is_cancelled => None,
            (_, Partner::Entry(_)) => None,
            (operation, Partner::Round(round)) => {
                let absent = self.absent_by_round.entry(round);
                let absent =
                    absent.or_insert_with(|| pairing.absent_from(&pairing.rounds[round as usize]));
                // A rank that has exited does not hold up the others' end.
                let holds_it_up = |rank: &u32| {
                    is_silent(rank)
                        && !(operation == Operation::Finish && pairing.ledger(*rank).has_exited)
                };
                absent.iter().copied().find(holds_it_up)
            }
            (
                Operation::Send {
                    to,
                    mode: SendMode::Standard | SendMode::Synchronous,
                    ..
                },
                _,
            ) => {
                if !is_silent(&to) {
                    return None;
                }
                let has_a_taker = pairing
                    .open_receives_of(to)
                    .iter()
                    .any(|receive| pairing.accepts(*receive, id));
                if has_a_taker { None } else { Some(to) }
            }
            (Operation::Receive { group, from, .. }, _) => {
                if pairing
                    .unreceived_by(id.rank)
                    .any(|send| pairing.accepts(id, send))
                {
                    return None;
                }
                if from.is_some() {
                    return from.filter(is_silent);
                }
                let members = self.members_by_group.entry(group);
                let members = members.or_insert_with(|| pairing.members_of(group));
                let other = members.iter().copied().find(|rank| *rank != id.rank);
                if members.iter().all(is_silent) {
                    other.or(Some(id.rank))
                } else {
                    None
                }
            }
            _ => None,
        }
    }
}
