//! Pairs each send with its receive, and gathers each collective's calls into a *round*.
//!
//! Messages between two ranks with one tag cannot overtake each other, so they are paired by count.
//! A wildcard counts as the source and tag that its status gave. One that never completed is paired
//! only if it has a single sender to choose from.

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::FxHashMap;
use scabbard_trace::{NO_RANK, Operation};

use crate::Digest;
use crate::job::{Entry, Ledger};

/// An entry in one rank's ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct EntryId {
    pub(super) rank: u32,
    pub(super) index: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Partner {
    None,
    Entry(EntryId),
    Round(u32),
}

pub(super) struct Round {
    /// `None` for the end of communication, in which all ranks take part.
    group: Option<u64>,
    pub(super) members: u32,
    /// In the order of their ranks.
    pub(super) calls: Vec<EntryId>,
}

/// A group, a source and a tag.
type Channel = (u64, u32, u64);

pub(super) struct Pairing<'a> {
    pub(super) ranks: &'a [Digest],
    partners: Vec<Vec<Partner>>,
    pub(super) rounds: Vec<Round>,
    /// For each rank, the sends to it, in the order of their ranks and then of their beginnings.
    pub(super) incoming: Vec<Vec<EntryId>>,
}

impl<'a> Pairing<'a> {
    pub(super) fn of(ranks: &'a [Digest]) -> Self {
        let unpaired = |rank: &Digest| vec![Partner::None; rank.ledger.entries.len()];
        let mut pairing = Self {
            ranks,
            partners: ranks.iter().map(unpaired).collect(),
            rounds: Vec::new(),
            incoming: vec![Vec::new(); ranks.len()],
        };
        let mut rounds_by_group = FxHashMap::default();
        for rank in 0..ranks.len() as u32 {
            pairing.add_sends_and_collectives(rank, &mut rounds_by_group);
        }
        for rank in 0..ranks.len() as u32 {
            pairing.pair_receives(rank);
        }
        pairing
    }

    pub(super) fn ledger(&self, rank: u32) -> &'a Ledger {
        &self.ranks[rank as usize].ledger
    }

    pub(super) fn entry(&self, id: EntryId) -> &'a Entry {
        &self.ledger(id.rank).entries[id.index as usize]
    }

    pub(super) fn entries(
        &self,
        rank: u32,
    ) -> impl Iterator<Item = (EntryId, &'a Entry)> + use<'a> {
        let numbered = (0..).zip(&self.ledger(rank).entries);
        numbered.map(move |(index, entry)| (EntryId { rank, index }, entry))
    }

    pub(super) fn partner(&self, id: EntryId) -> Partner {
        self.partners[id.rank as usize][id.index as usize]
    }

    fn set_partner(&mut self, id: EntryId, partner: Partner) {
        self.partners[id.rank as usize][id.index as usize] = partner;
    }

    pub(super) fn is_collective(&self, id: EntryId) -> bool {
        matches!(self.partner(id), Partner::Round(_))
    }

    /// Every rank, unless the traces show all of the group's members.
    pub(super) fn members_of(&self, group: u64) -> BTreeSet<u32> {
        let mut members = BTreeSet::new();
        let mut size = usize::MAX;
        for digest in self.ranks {
            if let Some(call) = digest
                .collectives
                .iter()
                .find(|call| call.what.group == group)
            {
                members.insert(digest.rank);
                size = call.what.members as usize;
            }
        }
        if members.len() < size {
            return (0..self.ranks.len() as u32).collect();
        }
        members
    }

    /// The members that never made the call, as far as they are known.
    pub(super) fn absent_from(&self, round: &Round) -> BTreeSet<u32> {
        if round.calls.len() >= round.members as usize {
            return BTreeSet::new();
        }
        let mut absent = match round.group {
            Some(group) if round.members as usize != self.ranks.len() => self.members_of(group),
            _ => (0..self.ranks.len() as u32).collect(),
        };
        if absent.len() > round.members as usize {
            return BTreeSet::new();
        }
        for call in &round.calls {
            absent.remove(&call.rank);
        }
        absent
    }

    /// Whether `receive` would take the message of `send`.
    pub(super) fn accepts(&self, receive: EntryId, send: EntryId) -> bool {
        let Operation::Receive {
            group, from, tag, ..
        } = self.entry(receive).operation
        else {
            return false;
        };
        let Some((sent_group, source, sent_tag)) = self.channel_of_send(send) else {
            return false;
        };
        group == sent_group
            && from.is_none_or(|from| from == source)
            && tag.is_none_or(|tag| tag == sent_tag)
    }

    /// The sends to `rank` that no receive has been paired with.
    pub(super) fn unreceived_by(&self, rank: u32) -> impl Iterator<Item = EntryId> {
        let sends = self.incoming[rank as usize].iter().copied();
        sends.filter(|send| self.partner(*send) == Partner::None)
    }

    /// The receives of `rank` that might still take a message.
    pub(super) fn open_receives_of(&self, rank: u32) -> Vec<EntryId> {
        let mut open = Vec::new();
        for (id, entry) in self.entries(rank) {
            let is_a_receive = matches!(entry.operation, Operation::Receive { takes: true, .. });
            if is_a_receive && self.partner(id) == Partner::None && !self.is_surely_cancelled(id) {
                open.push(id);
            }
        }
        open
    }

    fn is_surely_cancelled(&self, id: EntryId) -> bool {
        let entry = self.entry(id);
        entry.is_cancelled && entry.is_complete
    }

    /// Whether some rank has communicated unseen, so that counting would pair the wrong calls.
    pub(super) fn lacks_messages(&self) -> bool {
        for rank in 0..self.ranks.len() as u32 {
            if self.ledger(rank).has_unseen {
                return true;
            }
            for (id, entry) in self.entries(rank) {
                if entry.is_complete
                    && self.partner(id) == Partner::None
                    && let Some((_, source, _)) = self.channel_of_receive(id)
                    && self
                        .ranks
                        .get(source as usize)
                        .is_none_or(|it| it.ledger.has_finished())
                {
                    return true;
                }
            }
        }
        false
    }

    fn add_sends_and_collectives(
        &mut self,
        rank: u32,
        rounds_by_group: &mut FxHashMap<Option<u64>, Vec<u32>>,
    ) {
        let mut counts = FxHashMap::<Option<u64>, usize>::default();
        for (id, entry) in self.entries(rank) {
            let (group, members) = match entry.operation {
                Operation::Collective { group, members, .. } => (Some(group), members),
                Operation::Finish => (None, self.ranks.len() as u32),
                Operation::Send { to, .. } if !entry.is_cancelled => {
                    if let Some(sends) = self.incoming.get_mut(to as usize) {
                        sends.push(id);
                    }
                    continue;
                }
                _ => continue,
            };
            let count = counts.entry(group).or_default();
            let rounds = rounds_by_group.entry(group).or_default();
            if rounds.len() == *count {
                rounds.push(self.rounds.len() as u32);
                self.rounds.push(Round {
                    group,
                    members,
                    calls: Vec::new(),
                });
            }
            let round = rounds[*count];
            *count += 1;
            self.rounds[round as usize].calls.push(id);
            self.set_partner(id, Partner::Round(round));
        }
    }

    fn channel_of_send(&self, id: EntryId) -> Option<Channel> {
        match self.entry(id).operation {
            Operation::Send { group, tag, .. } => Some((group, id.rank, tag)),
            _ => None,
        }
    }

    /// `None` if it has no source, or is a wildcard that is not known to have got a message.
    fn channel_of_receive(&self, id: EntryId) -> Option<Channel> {
        let entry = self.entry(id);
        match entry.operation {
            _ if entry.is_cancelled => None,
            Operation::Receive {
                from: Some(NO_RANK),
                ..
            } => None,
            Operation::Receive {
                group,
                from: Some(from),
                tag: Some(tag),
                ..
            } => Some((group, from, tag)),
            Operation::Receive { group, .. } => {
                let (from, tag) = self.ledger(id.rank).envelopes.get(&id.index)?;
                Some((group, *from, *tag))
            }
            _ => None,
        }
    }

    fn pair_receives(&mut self, rank: u32) {
        let mut queues = FxHashMap::<Channel, VecDeque<EntryId>>::default();
        for send in &self.incoming[rank as usize] {
            if let Some(channel) = self.channel_of_send(*send) {
                queues.entry(channel).or_default().push_back(*send);
            }
        }
        let mut undecided = Vec::new();
        for (id, entry) in self.entries(rank) {
            let Operation::Receive { takes, .. } = entry.operation else {
                continue;
            };
            let Some(channel) = self.channel_of_receive(id) else {
                if takes && !entry.is_cancelled {
                    undecided.push(id);
                }
                continue;
            };
            // A receive that is still waiting may have lost its message to an earlier wildcard.
            if !entry.is_complete {
                self.decide_wildcards(&mut undecided, &mut queues);
            }
            if let Some(queue) = queues.get_mut(&channel)
                && let Some(send) = queue.front().copied()
            {
                self.set_partner(id, Partner::Entry(send));
                if takes {
                    queue.pop_front();
                    self.set_partner(send, Partner::Entry(id));
                }
            }
        }
        self.decide_wildcards(&mut undecided, &mut queues);
    }

    /// Gives each the first message that is left for it, if all such are from one rank.
    fn decide_wildcards(
        &mut self,
        undecided: &mut Vec<EntryId>,
        queues: &mut FxHashMap<Channel, VecDeque<EntryId>>,
    ) {
        for receive in std::mem::take(undecided) {
            let firsts = queues.values().filter_map(|queue| queue.front().copied());
            let choices: BTreeSet<_> = firsts.filter(|send| self.accepts(receive, *send)).collect();
            if let (Some(first), Some(last)) = (choices.first().copied(), choices.last())
                && first.rank == last.rank
                && let Some(channel) = self.channel_of_send(first)
                && let Some(queue) = queues.get_mut(&channel)
            {
                queue.pop_front();
                self.set_partner(receive, Partner::Entry(first));
                self.set_partner(first, Partner::Entry(receive));
            }
        }
    }
}
