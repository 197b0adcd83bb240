//! Lays a run out in lanes, one for each thread and stream.
//!
//! A trace has no times. So the run is made into a graph of steps, with an edge for each wait, and
//! each step starts as soon as all that it waits for has ended. Left to right is therefore an order
//! that the run could have had, and not the one that it had. The picture has no bearing on any
//! verdict.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use petgraph::Direction::Incoming;
use petgraph::graph::{DiGraph, NodeIndex};
use scabbard_findings::{Finding, Occasion, Participant};
use scabbard_trace::Turn;
use scabbard_verifier::{MappedTrace, Report};

use super::advice::AdvisedLines;
use super::reading;
use crate::progress;
use crate::triage::Verdict;

pub(super) type StepId = NodeIndex;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StepShape {
    Host,
    Call,
    Kernel,
    Transfer,
    Issue,
    Wait,
    /// Where ranks meet. It is never drawn.
    Meeting,
}

pub(super) struct LaneStep {
    pub(super) lane: usize,
    pub(super) shape: StepShape,
    pub(super) name: Rc<str>,
    pub(super) line: Rc<str>,
    pub(super) start: u64,
    /// The step on another lane that it follows.
    pub(super) cause: Option<StepId>,
}

impl LaneStep {
    pub(super) fn end(&self) -> u64 {
        self.start
            + match self.shape {
                StepShape::Meeting => 0,
                StepShape::Issue | StepShape::Wait => 1,
                StepShape::Host | StepShape::Call | StepShape::Kernel | StepShape::Transfer => 6,
            }
    }
}

pub(super) struct TimelineLane {
    pub(super) name: String,
    pub(super) trace: usize,
    pub(super) is_a_stream: bool,
    pub(super) latest: Option<StepId>,
}

/// The steps by which ranks signal each other through one channel: a post releases an await.
#[derive(Default)]
pub(super) struct ChannelSteps {
    pub(super) posts: Vec<(Turn, StepId)>,
    pub(super) awaits: Vec<(Turn, StepId)>,
}

/// A post comes first, so that it releases an await of the same time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ChannelEnd {
    Post,
    Await,
}

fn number_of(turn: &Turn) -> u64 {
    let (Turn::Numbered(number) | Turn::InOrder(number) | Turn::At(number) | Turn::Next(number)) =
        turn;
    *number
}

#[derive(Default)]
pub(super) struct Timeline {
    pub(super) steps: DiGraph<LaneStep, ()>,
    pub(super) by_start: Vec<StepId>,
    pub(super) lanes: Vec<TimelineLane>,
    pub(super) ranks: Vec<Option<u32>>,
    pub(super) is_cut_short: bool,
    /// The steps of the accesses in findings, by their traces.
    pub(super) marks: HashMap<(usize, Occasion), StepId>,
    /// For the steps that the program has put in ranges of its own, the names of those.
    pub(super) ranges: HashMap<StepId, Rc<str>>,
    /// The steps that advice is about, each with that advice's number.
    pub(super) advised: HashMap<StepId, usize>,
    pub(super) channels: HashMap<u64, ChannelSteps>,
}

impl Timeline {
    pub(super) fn of(verdict: &Verdict) -> Self {
        let report = verdict.report;
        let advice = AdvisedLines::of(&verdict.entries);
        let wanted = report
            .findings
            .iter()
            .flat_map(Finding::participants)
            .map(|participant| participant.occasion)
            .collect();
        let mut timeline = Self::default();
        let bar = progress::over_files("drawing", &report.traces);
        let advance = |bytes| bar.inc(bytes);
        for path in &report.traces {
            // Errors are dropped, since the report says already what could not be read.
            let file = MappedTrace::open(path).ok();
            let events = file.as_ref().and_then(|file| file.events(&advance).ok());
            let readable = events.into_iter().flatten().filter_map(Result::ok);
            reading::add_trace(&mut timeline, &wanted, &advice, &verdict.sources, readable);
        }
        for channel in std::mem::take(&mut timeline.channels).into_values() {
            timeline.join_ranks(channel);
        }
        timeline.schedule();
        timeline
    }

    /// `trace` is the finding's, unless it is between ranks.
    pub(super) fn step_of(
        &self,
        participant: &Participant,
        trace: Option<&Path>,
        report: &Report,
    ) -> Option<StepId> {
        let is_its_own = |index: &usize| match participant.rank {
            None => trace == Some(&report.traces[*index]),
            rank => self.ranks[*index] == rank,
        };
        (0..self.ranks.len())
            .filter(is_its_own)
            .find_map(|index| self.marks.get(&(index, participant.occasion)).copied())
    }

    /// When the first and the last of the steps start that this advice is about.
    pub(super) fn span_of_advice(&self, number: usize) -> Option<[u64; 2]> {
        let own = self.advised.iter().filter(|(_, it)| **it == number);
        let starts = own.map(|(id, _)| self.steps[*id].start);
        Some([starts.clone().min()?, starts.max()?])
    }

    pub(super) fn last_start(&self) -> u64 {
        self.by_start.last().map_or(0, |id| self.steps[*id].start)
    }

    pub(super) fn starting_in(&self, times: &Range<u64>) -> &[StepId] {
        let count_before = |time| {
            self.by_start
                .partition_point(|id| self.steps[*id].start < time)
        };
        &self.by_start[count_before(times.start)..count_before(times.end)]
    }

    pub(super) fn lane_name(&self, lane: usize) -> String {
        let lane = &self.lanes[lane];
        match self.ranks[lane.trace] {
            Some(rank) => format!("rank {rank}: {}", lane.name),
            None if self.ranks.len() > 1 => format!("process {}: {}", lane.trace + 1, lane.name),
            None => lane.name.clone(),
        }
    }

    /// Makes each of a channel's awaits follow the posts that release it.
    fn join_ranks(&mut self, channel: ChannelSteps) {
        let mut timed = Vec::new();
        let posts = group_by_turn(channel.posts, ChannelEnd::Post, &mut timed);
        let awaits = group_by_turn(channel.awaits, ChannelEnd::Await, &mut timed);

        timed.sort_unstable();
        let mut latest_post = None;
        for (_, end, step) in timed {
            match end {
                ChannelEnd::Post => latest_post = Some(step),
                ChannelEnd::Await => self.meet(latest_post.as_slice(), &[step]),
            }
        }
        for (turn, posts) in &posts {
            self.meet(posts, awaits.get(turn).map_or(&[], Vec::as_slice));
        }
    }

    fn meet(&mut self, posts: &[StepId], awaits: &[StepId]) {
        let Some(first) = posts.first().map(|post| &self.steps[*post]) else {
            return;
        };
        let name = first.name.clone();
        let line = first.line.clone();
        let meeting = self.steps.add_node(LaneStep {
            shape: StepShape::Meeting,
            name,
            line,
            cause: None,
            ..*first
        });
        for post in posts {
            self.steps.add_edge(*post, meeting, ());
        }
        for step in awaits {
            self.steps.add_edge(meeting, *step, ());
            self.steps[*step].cause = Some(meeting);
        }
    }

    fn schedule(&mut self) {
        // Two jobs in one folder can make a cycle, and then only the order within each trace holds.
        let order = petgraph::algo::toposort(&self.steps, None)
            .unwrap_or_else(|_| self.steps.node_indices().collect());
        for id in order {
            let last = self
                .steps
                .neighbors_directed(id, Incoming)
                .max_by_key(|before| self.steps[*before].end());
            let step = &self.steps[id];
            // An arrow from a meeting starts at whoever came last.
            let cause = match step.cause.map(|cause| &self.steps[cause]) {
                _ if step.shape == StepShape::Meeting => last,
                Some(meeting) if meeting.shape == StepShape::Meeting => meeting.cause,
                _ => step.cause,
            };
            self.steps[id].start = last.map_or(0, |last| self.steps[last].end());
            self.steps[id].cause = cause;
        }
        self.by_start = self
            .steps
            .node_indices()
            .filter(|id| self.steps[*id].shape != StepShape::Meeting)
            .collect();
        self.by_start.sort_by_key(|id| self.steps[*id].start);
    }
}

/// Groups the steps at one end of a channel by the turn at which they meet the other end's. Those
/// that go by a time instead are added to `timed`.
fn group_by_turn(
    mut steps: Vec<(Turn, StepId)>,
    end: ChannelEnd,
    timed: &mut Vec<(u64, ChannelEnd, StepId)>,
) -> BTreeMap<u64, Vec<StepId>> {
    steps.sort_by_key(|(turn, _)| number_of(turn));
    let mut groups: BTreeMap<u64, Vec<StepId>> = BTreeMap::new();
    let mut next_in_order = 0;
    for (turn, step) in steps {
        match turn {
            Turn::Numbered(number) => groups.entry(number).or_default().push(step),
            Turn::Next(_) => groups.entry(next_in_order).or_default().push(step),
            Turn::InOrder(_) => {
                groups.entry(next_in_order).or_default().push(step);
                next_in_order += 1;
            }
            Turn::At(time) => timed.push((time, end, step)),
        }
    }
    groups
}
