//! Lays a run out in lanes. A trace has no times, so each step starts as soon as all that it waits for has ended.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

use petgraph::Direction::Incoming;
use petgraph::graph::{DiGraph, NodeIndex};
use scabbard_trace::{Actor, Event, JobEvent, NameId, QueueRole, SiteId, Stage, Turn, WorkKind};
use scabbard_verifier::{Occasion, Participant, Place, Report, TraceFile};

use crate::progress;
use crate::report::words;

/// What follows is left out.
const MOST_STEPS: usize = 1 << 22;

pub(super) type StepId = NodeIndex;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Host,
    Call,
    Kernel,
    Transfer,
    Issue,
    Wait,
    /// Where ranks meet. It is never drawn.
    Meeting,
}

pub(super) struct Step {
    pub(super) lane: usize,
    pub(super) shape: Shape,
    pub(super) name: Rc<str>,
    pub(super) line: Rc<str>,
    pub(super) start: u64,
    /// The step on another lane that it follows.
    pub(super) cause: Option<StepId>,
}

impl Step {
    pub(super) fn end(&self) -> u64 {
        self.start
            + match self.shape {
                Shape::Meeting => 0,
                Shape::Issue | Shape::Wait => 1,
                Shape::Host | Shape::Call | Shape::Kernel | Shape::Transfer => 6,
            }
    }
}

pub(super) struct Lane {
    pub(super) name: String,
    pub(super) trace: usize,
    pub(super) is_a_stream: bool,
    latest: Option<StepId>,
}

#[derive(Default)]
pub(super) struct Timeline {
    pub(super) steps: DiGraph<Step, ()>,
    pub(super) by_start: Vec<StepId>,
    pub(super) lanes: Vec<Lane>,
    pub(super) ranks: Vec<Option<u32>>,
    pub(super) is_cut_short: bool,
    /// The steps of the accesses in findings, by their traces.
    marks: HashMap<(usize, Occasion), StepId>,
    /// The posts and the awaits of each channel.
    channels: HashMap<u64, [Vec<(Turn, StepId)>; 2]>,
}

/// The state of reading one trace.
struct Reading<'a> {
    timeline: &'a mut Timeline,
    wanted: &'a HashSet<Occasion>,
    trace: usize,
    lanes: HashMap<Actor, usize>,
    /// Of work, and for a signal its latest release from each lane.
    steps: HashMap<Actor, BTreeMap<usize, StepId>>,
    /// By a lane and another, the latest step of the second that the first has waited for.
    waited: HashMap<[usize; 2], StepId>,
    names: HashMap<NameId, Rc<str>>,
    lines: HashMap<SiteId, Rc<str>>,
    nothing: Rc<str>,
}

impl Timeline {
    pub(super) fn of(report: &Report) -> Self {
        let wanted = report.findings.iter().flat_map(|it| &it.participants).map(|it| it.occasion).collect();
        let (mut timeline, bar) = (Self::default(), progress::over_files("drawing", &report.traces));
        for (trace, path) in report.traces.iter().enumerate() {
            timeline.ranks.push(None);
            let (lanes, steps, waited, names, lines, nothing) = Default::default();
            let mut reading = Reading {
                timeline: &mut timeline,
                wanted: &wanted,
                trace,
                lanes,
                steps,
                waited,
                names,
                lines,
                nothing,
            };
            // The report says already what could not be read.
            let file = TraceFile::open(path);
            let advance = |bytes| bar.inc(bytes);
            for event in file.iter().flat_map(|file| file.events(&advance)).flatten().flatten() {
                reading.timeline.is_cut_short = reading.timeline.steps.node_count() > MOST_STEPS;
                if reading.timeline.is_cut_short {
                    break;
                }
                reading.add(event);
            }
        }
        timeline.join_ranks();
        timeline.schedule();
        timeline
    }

    /// `trace` is the finding's, unless it is between ranks.
    pub(super) fn step_of(&self, participant: &Participant, trace: Option<&Path>, report: &Report) -> Option<StepId> {
        let is_its_own = |index: &usize| match participant.rank {
            None => trace == Some(&report.traces[*index]),
            rank => self.ranks[*index] == rank,
        };
        (0..self.ranks.len())
            .filter(is_its_own)
            .find_map(|index| self.marks.get(&(index, participant.occasion)).copied())
    }

    fn join_ranks(&mut self) {
        for mut sides in std::mem::take(&mut self.channels).into_values() {
            let (mut groups, mut timed) = (BTreeMap::<_, [Vec<StepId>; 2]>::new(), Vec::new());
            for (side, steps) in sides.iter_mut().enumerate() {
                steps.sort_by_key(|(Turn::Numbered(number) | Turn::InOrder(number) | Turn::At(number), _)| *number);
                for (place, (turn, step)) in (0..).zip(steps.drain(..)) {
                    match turn {
                        Turn::Numbered(number) => groups.entry(number).or_default()[side].push(step),
                        Turn::InOrder(_) => groups.entry(place).or_default()[side].push(step),
                        Turn::At(time) => timed.push((time, side, step)),
                    }
                }
            }
            timed.sort_unstable();
            let mut latest_post = None;
            for (_, side, step) in timed {
                if side == 0 { latest_post = Some(step) } else { self.meet(latest_post.as_slice(), &[step]) }
            }
            groups.into_values().for_each(|[posts, awaits]| self.meet(&posts, &awaits));
        }
    }

    fn meet(&mut self, posts: &[StepId], awaits: &[StepId]) {
        let Some(first) = posts.first().map(|post| &self.steps[*post]) else { return };
        let (name, line) = (first.name.clone(), first.line.clone());
        let meeting = self.steps.add_node(Step { shape: Shape::Meeting, name, line, cause: None, ..*first });
        posts.iter().for_each(|post| _ = self.steps.add_edge(*post, meeting, ()));
        for step in awaits {
            self.steps.add_edge(meeting, *step, ());
            self.steps[*step].cause = Some(meeting);
        }
    }

    fn schedule(&mut self) {
        // Two jobs in one folder can make a cycle, and then only the order within each trace holds.
        let order = petgraph::algo::toposort(&self.steps, None).unwrap_or_else(|_| self.steps.node_indices().collect());
        for id in order {
            let last = self.steps.neighbors_directed(id, Incoming).max_by_key(|before| self.steps[*before].end());
            let step = &self.steps[id];
            // An arrow from a meeting starts at whoever came last.
            let cause = match step.cause.map(|cause| &self.steps[cause]) {
                _ if step.shape == Shape::Meeting => last,
                Some(meeting) if meeting.shape == Shape::Meeting => meeting.cause,
                _ => step.cause,
            };
            (self.steps[id].start, self.steps[id].cause) = (last.map_or(0, |last| self.steps[last].end()), cause);
        }
        self.by_start = self.steps.node_indices().filter(|id| self.steps[*id].shape != Shape::Meeting).collect();
        self.by_start.sort_by_key(|id| self.steps[*id].start);
    }
}

impl Reading<'_> {
    /// `None` if the event names something unknown.
    fn add(&mut self, event: Event) -> Option<()> {
        match event {
            Event::Name { id, text } => _ = self.names.insert(id, words::demangled(&text).into()),
            Event::Site { id, frames } => _ = self.lines.insert(id, words::position(Place::new(frames).frame()).into()),
            Event::StartThread { id } => self.add_lane(Actor::Thread(id), words::thread(id)),
            Event::CreateQueue(queue) => {
                let name = match queue.role {
                    QueueRole::Default => "default stream".into(),
                    QueueRole::Graph => format!("graph branch {}", queue.id.0),
                    QueueRole::Region => "offload device".into(),
                    QueueRole::PerThread | QueueRole::Created | QueueRole::Unordered => {
                        format!("stream {}", queue.id.0)
                    }
                };
                let name = if queue.device == 0 { name } else { format!("{name}, device {}", queue.device) };
                self.add_lane(Actor::Queue(queue.id), name);
            }
            Event::Enqueue(work) => {
                let shape = if work.kind == WorkKind::Transfer { Shape::Transfer } else { Shape::Kernel };
                let issue =
                    self.step(Actor::Thread(work.thread), Shape::Issue, Some(work.name), Some(work.site), None)?;
                let step = self.step(Actor::Queue(work.queue), shape, Some(work.name), Some(work.site), Some(issue))?;
                self.steps.insert(Actor::Work(work.id), [(self.timeline.steps[step].lane, step)].into());
                self.mark(Occasion::Issue(work.issued), step);
            }
            Event::Stretch(stretch) | Event::Provisional(stretch) => {
                let Actor::Thread(thread) = stretch.actor else { return None };
                let site = stretch.footprints.first().map(|it| it.site);
                let step = self.step(stretch.actor, Shape::Host, None, site, None)?;
                self.mark(Occasion::Stretch(thread, stretch.ended), step);
            }
            Event::Call(call) => {
                let step = self.step(call.actor, Shape::Call, Some(call.name), Some(call.site), None)?;
                self.mark(Occasion::Issue(call.issued), step);
            }
            // As when an event is recorded: the stream waits for nothing that is still running.
            Event::Order { from: Actor::Thread(_), to: Actor::Queue(_) } => {}
            Event::Order { from, to } => self.order(from, to),
            Event::Retire(actor) => _ = self.steps.remove(&actor),
            Event::Job(event) => self.add_of_the_job(event)?,
            _ => {}
        }
        Some(())
    }

    fn add_of_the_job(&mut self, event: JobEvent) -> Option<()> {
        let (side, actor, channel, turn) = match event {
            JobEvent::Rank { rank, .. } => {
                self.timeline.ranks[self.trace] = Some(rank);
                return Some(());
            }
            JobEvent::Collective { call, name, site } if matches!(call.stage, Stage::Blocking | Stage::NonBlocking) => {
                return self
                    .step(Actor::Thread(scabbard_trace::ThreadId(0)), Shape::Call, Some(name), Some(site), None)
                    .map(drop);
            }
            JobEvent::Remote { id, actor, name, site, .. } => {
                // A call that has a local buffer too is there already.
                let latest = self.lanes.get(&actor).and_then(|lane| self.timeline.lanes[*lane].latest);
                let is_the_same = |it: &Step| it.shape == Shape::Call && self.lines.get(&site) == Some(&it.line);
                let step = latest.filter(|latest| is_the_same(&self.timeline.steps[*latest]));
                let step = step.or_else(|| self.step(actor, Shape::Call, Some(name), Some(site), None));
                return step.map(|step| self.mark(Occasion::Remote(id), step));
            }
            JobEvent::Post { actor, channel, turn } => (0, actor, channel, turn),
            JobEvent::Await { actor, channel, turn } => (1, actor, channel, turn),
            _ => return None,
        };
        let step = self.step(actor, [Shape::Issue, Shape::Wait][side], None, None, None)?;
        self.timeline.channels.entry(channel).or_default()[side].push((turn, step));
        Some(())
    }

    fn add_lane(&mut self, actor: Actor, name: String) {
        self.lanes.insert(actor, self.timeline.lanes.len());
        self.timeline.lanes.push(Lane {
            name,
            trace: self.trace,
            is_a_stream: matches!(actor, Actor::Queue(_)),
            latest: None,
        });
    }

    fn mark(&mut self, occasion: Occasion, step: StepId) {
        self.wanted.contains(&occasion).then(|| self.timeline.marks.insert((self.trace, occasion), step));
    }

    fn step(
        &mut self,
        actor: Actor,
        shape: Shape,
        name: Option<NameId>,
        site: Option<SiteId>,
        cause: Option<StepId>,
    ) -> Option<StepId> {
        let lane = *self.lanes.get(&actor).or_else(|| self.steps.get(&actor)?.keys().next())?;
        let texts = [name.and_then(|id| self.names.get(&id)), site.and_then(|id| self.lines.get(&id))];
        let [name, line] = texts.map(|text| text.unwrap_or(&self.nothing).clone());
        let step = self.timeline.steps.add_node(Step { lane, shape, name, line, start: 0, cause });
        for before in self.timeline.lanes[lane].latest.replace(step).into_iter().chain(cause) {
            self.timeline.steps.add_edge(before, step, ());
        }
        Some(step)
    }

    fn order(&mut self, from: Actor, to: Actor) {
        let latest = self.lanes.get(&from).and_then(|lane| Some((*lane, self.timeline.lanes[*lane].latest?)));
        let sources = self.steps.get(&from).cloned().unwrap_or_else(|| latest.into_iter().collect());
        let Some(&lane) = self.lanes.get(&to) else {
            return if let Actor::Signal(_) = to {
                self.steps.entry(to).or_default().extend(sources)
            };
        };
        for (other, source) in sources.into_iter().filter(|(other, _)| *other != lane) {
            if self.waited.get(&[lane, other]).is_none_or(|known| *known < source) {
                self.waited.insert([lane, other], source);
                self.step(to, Shape::Wait, None, None, Some(source));
            }
        }
    }
}
