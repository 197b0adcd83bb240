//! Races on the memory that ranks expose.
//!
//! A remote access lasts from its call until something completes it, perhaps on another rank.
//! Accesses arrive here in an order in which each comes after all that it knows, so each is
//! compared only with earlier ones whose end it does not know. As in `history.rs`, those are kept
//! in lanes, sorted by their ends, so that a binary search passes over the rest.

use std::borrow::Cow;
use std::ops::Range;

use rustc_hash::FxHashMap;
use scabbard_findings::{Finding, FindingKind, FindingLocation, FirstByte, Participant};
use scabbard_footprint::ByteSet;
use scabbard_trace::{AllocationId, Element};

use super::Digest;
use super::clock::JobClock;
use super::digest::{Local, Remote, StepAction};
use super::matching::{JobPoint, JobStepId, Matching, bytes_of, locate};
use crate::checks::races::{Race, RaceTable};
use crate::clock::Tick;
use crate::lines::{LineIds, LinePair};
use crate::places::Spans;

/// What decides whether two accesses can race at all.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Manner<'a> {
    writes: bool,
    /// The origin and its context, for a remote access.
    stream: Option<(usize, u64)>,
    /// With its alignment.
    atomic: Option<(Element, u64)>,
    operator: Option<&'a str>,
    /// The rank that makes it.
    maker: usize,
}

impl Manner<'_> {
    fn may_race_with(self, other: Self) -> bool {
        let are_atomic = self.atomic.is_some() && self.atomic == other.atomic;
        // A rank's own replay has compared its loads and stores.
        let is_across_ranks = self.stream.or(other.stream).is_some() || self.maker != other.maker;
        (self.writes || other.writes) && is_across_ranks && !are_atomic
    }

    /// MPI promises that accumulates are atomic only if they have the same operator. One origin's
    /// are made in order.
    fn clashes_with(self, other: Self) -> bool {
        let have_operators = self.operator.is_some() && other.operator.is_some();
        have_operators && self.operator != other.operator && self.maker != other.maker
    }
}

/// A local or a remote access, in the job's terms.
struct JobAccess<'a> {
    participant: &'a Participant,
    /// The rank whose memory it is.
    target: usize,
    allocation: AllocationId,
    bytes: Cow<'a, ByteSet>,
    manner: Manner<'a>,
    /// `None` if nothing completes it.
    end: Option<JobPoint>,
    /// If both its own rank and another see it end, its own rank's point.
    other_end: Option<JobPoint>,
    fenced: Option<JobPoint>,
}

/// One line's accesses that end together.
struct Batch<'a> {
    /// In its lane's slot.
    end: Tick,
    other_end: Option<JobPoint>,
    fenced: Option<JobPoint>,
    participant: &'a Participant,
    first: Cow<'a, ByteSet>,
    /// Most batches have no other set, and so need no memory for these two.
    later: Vec<Cow<'a, ByteSet>>,
    covered_by_later: Spans,
}

impl<'a> Batch<'a> {
    fn add(&mut self, bytes: Cow<'a, ByteSet>, span: Range<u64>) {
        if *self.later.last().unwrap_or(&self.first) != bytes {
            self.covered_by_later.add(span);
            self.later.push(bytes);
        }
    }

    /// A byte that it shares with `bytes`, from the latest of its sets that has one.
    fn common_byte(&self, bytes: &ByteSet, span: &Range<u64>) -> Option<u64> {
        if self.covered_by_later.meets(span) {
            for set in self.later.iter().rev() {
                if let Some(offset) = set.first_common(bytes) {
                    return Some(offset);
                }
            }
        }
        self.first.first_common(bytes)
    }
}

/// The slot in which its batches end, if they do, and the batches, by that.
type Lanes<'a> = FxHashMap<(Manner<'a>, Option<usize>), Vec<Batch<'a>>>;

pub(super) struct ExposedHistory<'a> {
    ranks: &'a [Digest],
    matching: &'a Matching,
    lanes: FxHashMap<(usize, AllocationId), Lanes<'a>>,
    lines: LineIds,
    races: RaceTable,
    clashes: FxHashMap<LinePair, Finding>,
    /// Two ranks have used atomics on memory that they share, which orders them in ways not seen.
    has_shared_atomics: bool,
}

#[derive(Default)]
pub(crate) struct WindowFaults {
    pub(crate) races: RaceTable,
    pub(crate) clashes: Vec<Finding>,
    pub(crate) has_shared_atomics: bool,
    /// They rest on an order of locks or flags that the machines' clocks leave open.
    pub(crate) are_in_doubt: bool,
}

impl WindowFaults {
    pub(super) fn is_empty(&self) -> bool {
        self.races.is_empty() && self.clashes.is_empty()
    }
}

impl<'a> ExposedHistory<'a> {
    pub(super) fn new(ranks: &'a [Digest], matching: &'a Matching) -> Self {
        Self {
            ranks,
            matching,
            lanes: FxHashMap::default(),
            lines: LineIds::default(),
            races: RaceTable::default(),
            clashes: FxHashMap::default(),
            has_shared_atomics: ranks.iter().any(has_shared_atomics),
        }
    }

    pub(super) fn check(&mut self, id: JobStepId, clock: &JobClock) {
        let (rank, step) = id;
        let access = match &self.ranks[rank].steps[step].action {
            StepAction::Local(local) => self.local_access(rank, local),
            StepAction::Remote(remote) if !remote.access.is_left_out => {
                self.remote_access(id, remote)
            }
            _ => None,
        };
        if let Some(access) = access
            && let Some(span) = access.bytes.span()
        {
            self.compare(&access, &span, clock);
            self.remember(access, span);
        }
    }

    fn local_access(&self, rank: usize, local: &'a Local) -> Option<JobAccess<'a>> {
        let (target, allocation, bytes) = match local.elsewhere {
            None => (rank, local.allocation, Cow::Borrowed(&local.bytes)),
            Some(_) if self.has_shared_atomics => return None,
            Some(place) => {
                let (allocation, start) = locate(self.ranks, place)?;
                (
                    place.rank as usize,
                    allocation,
                    Cow::Owned(local.bytes.moved_by(start)?),
                )
            }
        };
        Some(JobAccess {
            participant: &local.participant,
            target,
            allocation,
            bytes,
            manner: Manner {
                writes: local.participant.access.writes(),
                stream: None,
                atomic: None,
                operator: None,
                maker: rank,
            },
            end: Some(self.matching.in_job(rank, local.end)),
            other_end: None,
            fenced: None,
        })
    }

    fn remote_access(&self, id: JobStepId, remote: &'a Remote) -> Option<JobAccess<'a>> {
        let (rank, _) = id;
        let access = &remote.access;
        let (allocation, bytes) = bytes_of(self.ranks, access)?;
        let start = bytes.span()?.start;
        let with_alignment = |element: Element| (element, start % u64::from(element.size.max(1)));
        let in_job = |point| self.matching.in_job(rank, point);
        let seen_end = self.matching.seen.get(&id).copied();
        let own_end = remote.end.map(in_job);
        Some(JobAccess {
            participant: &remote.participant,
            target: access.place.rank as usize,
            allocation,
            bytes: Cow::Owned(bytes),
            manner: Manner {
                writes: access.writes,
                stream: Some((rank, access.context)),
                atomic: access.atomic.map(with_alignment),
                operator: remote.operator.as_deref(),
                maker: rank,
            },
            end: seen_end.or(own_end),
            other_end: seen_end.and(own_end),
            fenced: remote.fenced.map(in_job),
        })
    }

    fn compare(&mut self, new: &JobAccess, span: &Range<u64>, clock: &JobClock) {
        let Some(lanes) = self.lanes.get(&(new.target, new.allocation)) else {
            return;
        };
        let knows = |(slot, tick): JobPoint| tick <= clock.get(slot);
        for ((theirs, slot), batches) in lanes {
            let may_race = theirs.may_race_with(new.manner);
            if !may_race && !theirs.clashes_with(new.manner) {
                continue;
            }
            let heeds_fences = theirs.stream == new.manner.stream
                && (new.manner.writes || new.manner.atomic.is_some());
            let known = match *slot {
                Some(slot) => count_leading(batches, |old| knows((slot, old.end))),
                None => 0,
            };
            for old in &batches[known..] {
                let is_ordered = old.other_end.is_some_and(knows)
                    || (heeds_fences && old.fenced.is_some_and(knows));
                if is_ordered {
                    continue;
                }
                if let Some(offset) = old.common_byte(&new.bytes, span) {
                    let race = self.describe(new, old, *theirs, offset);
                    let first = self.lines.of(&race.first.place);
                    let second = self.lines.of(&race.second.place);
                    let lines = LinePair::new(first, second);
                    if may_race {
                        self.races.add(lines, race);
                    } else {
                        let parties = [(old.participant, *theirs), (new.participant, new.manner)];
                        self.clashes
                            .entry(lines)
                            .or_insert_with(|| describe_clash(parties));
                    }
                }
            }
        }
    }

    fn describe(&self, new: &JobAccess, old: &Batch, old_manner: Manner, offset: u64) -> Race {
        // The remote access comes first, since the fix is to complete it.
        let (first, second) = match old_manner.stream {
            Some(_) => (old.participant, new.participant),
            None => (new.participant, old.participant),
        };
        let mut spaces = self.ranks[new.target].spaces.values();
        let space = spaces.find(|(exposure, _)| exposure.allocation == new.allocation);
        let memory = space.and_then(|(_, memory)| memory.clone());
        Race {
            kind: FindingKind::DataRace,
            first: first.clone(),
            second: second.clone(),
            first_byte: FirstByte::new(memory, offset),
            are_issued_in_order: false,
            target: Some(new.target as u32),
            count: 1,
        }
    }

    fn remember(&mut self, new: JobAccess<'a>, span: Range<u64>) {
        let slot = new.end.map(|(slot, _)| slot);
        let (_, end) = new.end.unwrap_or_default();
        let lanes = self.lanes.entry((new.target, new.allocation)).or_default();
        let batches = lanes.entry((new.manner, slot)).or_default();
        let after = count_leading(batches, |old| old.end <= end);
        let mut with_that_end = (0..after)
            .rev()
            .take_while(|index| batches[*index].end == end);
        let alike = with_that_end.find(|index| {
            let old = &batches[*index];
            old.other_end == new.other_end
                && old.fenced == new.fenced
                && old.participant.place.frame() == new.participant.place.frame()
        });
        if let Some(index) = alike {
            batches[index].add(new.bytes, span);
        } else {
            let batch = Batch {
                end,
                other_end: new.other_end,
                fenced: new.fenced,
                participant: new.participant,
                first: new.bytes,
                later: Vec::new(),
                covered_by_later: Spans::default(),
            };
            batches.insert(after, batch);
        }
    }

    pub(super) fn finish(self) -> WindowFaults {
        WindowFaults {
            races: self.races,
            clashes: self.clashes.into_values().collect(),
            has_shared_atomics: self.has_shared_atomics,
            are_in_doubt: false,
        }
    }
}

/// As a rule it is all of them. A binary search would then miss the cache at each of its steps.
fn count_leading(batches: &[Batch], is_leading: impl Fn(&Batch) -> bool) -> usize {
    if batches.last().is_none_or(&is_leading) {
        batches.len()
    } else {
        batches.partition_point(is_leading)
    }
}

fn has_shared_atomics(rank: &Digest) -> bool {
    rank.steps.iter().any(|step| match &step.action {
        StepAction::Local(local) => {
            local.elsewhere.is_some() && local.participant.access.atomic.is_some()
        }
        _ => false,
    })
}

fn describe_clash(parties: [(&Participant, Manner); 2]) -> Finding {
    let mut locations = Vec::new();
    for (participant, manner) in parties {
        let operator = manner.operator.unwrap_or_default();
        let label = format!("rank {} accumulates with `{operator}`", manner.maker);
        locations.push(FindingLocation::new(participant.place.clone(), label));
    }
    let mut finding = Finding::new(
        FindingKind::ApiError,
        "accumulates with different operators reach the same memory at once".into(),
        locations,
        "use one operator, or `MPI_NO_OP`, until the ranks have synchronised".into(),
    );
    finding.ranks = parties
        .iter()
        .map(|(_, manner)| manner.maker as u32)
        .collect();
    finding.named_ranks = 2;
    finding
}
