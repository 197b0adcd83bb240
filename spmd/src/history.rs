//! The calls that each rank has made, in order.
//!
//! Where a rank's way is not known, its history forks, and the two arms become one *choice* when
//! the ways meet again. Every branch copies the histories, so they are linked lists that share
//! their past. At the end, `comparison.rs` compares those of collectives, and `messages/` replays
//! those of messages.

use std::rc::Rc;

use crate::MOST_RANKS;
use crate::program::UserSite;
use crate::value::{Ranks, Scalar, Value, each};

/// A branch that not all ranks take alike.
#[derive(Clone, Copy)]
pub(crate) struct Parting {
    pub(crate) site: UserSite,
    /// If known, the ranks that came this way, and the rest.
    pub(crate) ways: Option<[Ranks; 2]>,
}

/// What one block of a collective holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Signature {
    pub(crate) basic_type: Scalar,
    pub(crate) count: Scalar,
}

/// What one rank sends to and receives from another, in a collective with a count for each.
#[derive(Clone, Copy, Default)]
pub(crate) struct Exchange {
    pub(crate) sent: Option<Signature>,
    pub(crate) received: Option<Signature>,
}

#[derive(Clone)]
pub(crate) struct CollectiveRecord {
    pub(crate) name: Rc<str>,
    pub(crate) site: UserSite,
    pub(crate) communicator: u64,
    pub(crate) members: Ranks,
    pub(crate) root: Scalar,
    pub(crate) operator: Scalar,
    pub(crate) signature: Option<Signature>,
    /// By rank of the world. Empty unless the call has a count for each.
    pub(crate) exchanges: Vec<Exchange>,
    pub(crate) parting: Option<Parting>,
}

/// Where two ways have met.
#[derive(Clone, Copy)]
pub(crate) struct Junction {
    pub(crate) serial: u64,
    /// All the ranks that might have come either way came the same way.
    pub(crate) is_taken_alike: bool,
    /// Its one arm stands for the rounds of a loop that were not followed.
    pub(crate) is_for_later_rounds: bool,
    pub(crate) parting: Option<Parting>,
}

/// One of two sequences, of which at most one is empty.
pub(crate) struct Alternatives<Record = CollectiveRecord> {
    /// The lineage of the condition that decides. Ranks with the same one choose alike.
    pub(crate) cause: u64,
    pub(crate) arms: [Vec<HistoryEntry<Record>>; 2],
    pub(crate) junction: Junction,
}

#[derive(Clone)]
pub(crate) enum HistoryEntry<Record = CollectiveRecord> {
    Call(Rc<Record>),
    Choice(Rc<Alternatives<Record>>),
}

impl<Record> HistoryEntry<Record> {
    /// `None` if neither arm has a call.
    pub(crate) fn choice(cause: u64, arms: [Vec<Self>; 2], junction: Junction) -> Option<Self> {
        if arms.iter().all(Vec::is_empty) {
            return None;
        }
        Some(Self::Choice(Rc::new(Alternatives {
            cause,
            arms,
            junction,
        })))
    }

    pub(crate) fn first_call(&self) -> &Record {
        match self {
            Self::Call(call) => call,
            Self::Choice(choice) => {
                let first = choice.arms.iter().flatten().next();
                first.expect("an arm has a call").first_call()
            }
        }
    }
}

impl HistoryEntry {
    pub(crate) fn parting(&self) -> Option<Parting> {
        match self {
            Self::Call(call) => call.parting,
            Self::Choice(choice) => choice.junction.parting.or(self.first_call().parting),
        }
    }
}

#[derive(Clone)]
struct RankHistory<Record>(Option<Rc<HistoryLink<Record>>>);

struct HistoryLink<Record> {
    latest: HistoryEntry<Record>,
    earlier: RankHistory<Record>,
    len: usize,
}

impl<Record: Clone> RankHistory<Record> {
    fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |link| link.len)
    }

    fn push(&mut self, latest: HistoryEntry<Record>) {
        let link = HistoryLink {
            latest,
            earlier: self.clone(),
            len: self.len() + 1,
        };
        self.0 = Some(Rc::new(link));
    }

    fn pop(&mut self) -> Option<HistoryEntry<Record>> {
        let link = self.0.take()?;
        *self = link.earlier.clone();
        Some(link.latest.clone())
    }

    fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Rc::as_ptr) == other.0.as_ref().map(Rc::as_ptr)
    }

    /// Makes a choice of what each has added since their shared past.
    fn join(&mut self, mut other: Self, cause: u64, junction: Junction) {
        let mut mine = Vec::new();
        let mut theirs = Vec::new();
        while !self.is(&other) {
            if self.len() >= other.len() {
                mine.extend(self.pop());
            } else {
                theirs.extend(other.pop());
            }
        }
        mine.reverse();
        theirs.reverse();
        if let Some(choice) = HistoryEntry::choice(cause, [mine, theirs], junction) {
            self.push(choice);
        }
    }
}

/// By rank.
#[derive(Clone)]
pub(crate) struct Histories<Record = CollectiveRecord>(
    Option<Rc<[RankHistory<Record>; MOST_RANKS as usize]>>,
);

impl<Record> Default for Histories<Record> {
    fn default() -> Self {
        Self(None)
    }
}

impl<Record: Clone> Histories<Record> {
    fn of(&self, rank: usize) -> RankHistory<Record> {
        match &self.0 {
            Some(all) => all[rank].clone(),
            None => RankHistory(None),
        }
    }

    fn of_mut(&mut self, rank: usize) -> &mut RankHistory<Record> {
        let empty = || Rc::new(std::array::from_fn(|_| RankHistory(None)));
        &mut Rc::make_mut(self.0.get_or_insert_with(empty))[rank]
    }

    pub(crate) fn push(&mut self, rank: usize, call: Record) {
        self.of_mut(rank).push(HistoryEntry::Call(Rc::new(call)));
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Rc::as_ptr) == other.0.as_ref().map(Rc::as_ptr)
    }

    /// Adds a choice between nothing and what `after` has added to `before`.
    pub(crate) fn push_optional(
        &mut self,
        rank: usize,
        [before, after]: [&Self; 2],
        junction: Junction,
    ) {
        let mut choice = before.of(rank);
        let shared = choice.clone();
        choice.join(after.of(rank), 0, junction);
        if !choice.is(&shared)
            && let Some(entry) = choice.pop()
        {
            self.of_mut(rank).push(entry);
        }
    }

    /// `mine` and `theirs` are the ranks that may have come each way.
    pub(crate) fn join(
        &mut self,
        other: &Self,
        [mine, theirs]: [Ranks; 2],
        cause: &Value,
        junction: Junction,
    ) {
        if self.is(other) {
            return;
        }
        for rank in each(theirs & !mine) {
            *self.of_mut(rank) = other.of(rank);
        }
        for rank in each(theirs & mine) {
            self.of_mut(rank)
                .join(other.of(rank), cause.on(rank).lineage, junction);
        }
    }

    /// Oldest first.
    pub(crate) fn entries(&self, rank: usize) -> Vec<HistoryEntry<Record>> {
        let mut history = self.of(rank);
        let mut entries = Vec::new();
        while let Some(entry) = history.pop() {
            entries.push(entry);
        }
        entries.reverse();
        entries
    }
}
