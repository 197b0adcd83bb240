//! Turns one trace's events into a timeline's steps.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use scabbard_findings::streams::{self, StreamCounts};
use scabbard_findings::{FindingKind, Labels, Occasion, SourcePlace, Sources, words};
use scabbard_trace::{
    Actor, CallSite, Event, Hint, JobEvent, Label, NameId, Queue, QueueRole, SiteId, Stage,
    ThreadId, WorkKind,
};

use super::advice::{AdvisedLines, OpenCall, OpenCalls};
use super::timeline::{LaneStep, StepId, StepShape, Timeline, TimelineLane};

/// The part of a run that comes after this many steps is left out.
const MOST_STEPS: usize = 1 << 22;

struct Reading<'a> {
    timeline: &'a mut Timeline,
    wanted: &'a HashSet<Occasion>,
    advice: &'a AdvisedLines,
    open_calls: OpenCalls,
    sources: &'a Sources,
    trace: usize,
    lanes: HashMap<Actor, usize>,
    /// The steps that a wait for an actor follows, by their lanes. For a kernel or copy that is its
    /// own step. For a signal, such as a CUDA event, it is the latest step on each lane that has
    /// set it.
    steps: HashMap<Actor, BTreeMap<usize, StepId>>,
    /// By a lane and another, the latest step of the second that the first has waited for.
    waited: HashMap<[usize; 2], StepId>,
    names: HashMap<NameId, Rc<str>>,
    lines: HashMap<SiteId, Rc<str>>,
    places: HashMap<SiteId, SourcePlace>,
    stream_counts: StreamCounts,
    labels: Labels,
    /// The names of the ranges that each thread is in.
    ranges: HashMap<Actor, Rc<str>>,
    nothing: Rc<str>,
}

/// The steps of the `wanted` occasions are marked.
pub(super) fn add_trace(
    timeline: &mut Timeline,
    wanted: &HashSet<Occasion>,
    advice: &AdvisedLines,
    sources: &Sources,
    events: impl Iterator<Item = Event>,
) {
    let trace = timeline.ranks.len();
    timeline.ranks.push(None);
    let mut reading = Reading {
        timeline,
        wanted,
        advice,
        open_calls: OpenCalls::new(),
        sources,
        trace,
        lanes: HashMap::new(),
        steps: HashMap::new(),
        waited: HashMap::new(),
        names: HashMap::new(),
        lines: HashMap::new(),
        places: HashMap::new(),
        stream_counts: StreamCounts::default(),
        labels: Labels::default(),
        ranges: HashMap::new(),
        nothing: Rc::default(),
    };
    for event in events {
        if reading.timeline.steps.node_count() > MOST_STEPS {
            reading.timeline.is_cut_short = true;
            return;
        }
        reading.add(event);
    }
}

impl Reading<'_> {
    /// `None` if the event names something unknown.
    fn add(&mut self, event: Event) -> Option<()> {
        match event {
            Event::Name { id, text } => {
                self.names.insert(id, words::demangled(&text).into());
            }
            Event::Site { id, frames } => {
                let place = SourcePlace::new(frames);
                self.lines.insert(id, words::position(place.frame()).into());
                self.places.insert(id, place);
            }
            Event::StartThread { id } => self.add_lane(Actor::Thread(id), words::thread(id)),
            Event::CreateQueue(queue) => {
                let name = self.name_of(&queue);
                self.add_lane(Actor::Queue(queue.id), name);
            }
            Event::Enqueue(work) => {
                let shape = if work.kind == WorkKind::Transfer {
                    StepShape::Transfer
                } else {
                    StepShape::Kernel
                };
                let issue = self.step(
                    Actor::Thread(work.thread),
                    StepShape::Issue,
                    Some(work.name),
                    Some(work.site),
                    None,
                )?;
                let step = self.step(
                    Actor::Queue(work.queue),
                    shape,
                    Some(work.name),
                    Some(work.site),
                    Some(issue),
                )?;
                let lane = self.timeline.steps[step].lane;
                self.steps
                    .insert(Actor::Work(work.id), BTreeMap::from([(lane, step)]));
                self.mark(Occasion::Issue(work.issued), step);
                self.put_in_range(step, Actor::Thread(work.thread));
                self.mark_if_advised(step, work.thread);
            }
            Event::Stretch(stretch) | Event::Provisional(stretch) => {
                let Actor::Thread(thread) = stretch.actor else {
                    return None;
                };
                let site = stretch.footprints.first().map(|footprint| footprint.site);
                let step = self.step(stretch.actor, StepShape::Host, None, site, None)?;
                self.mark(Occasion::Stretch(thread, stretch.ended), step);
            }
            Event::Call(call) => {
                let step = self.step(
                    call.actor,
                    StepShape::Call,
                    Some(call.name),
                    Some(call.site),
                    None,
                )?;
                self.mark(Occasion::Issue(call.issued), step);
            }
            // As when an event is recorded: the stream waits for nothing that is still running.
            Event::Order {
                from: Actor::Thread(_),
                to: Actor::Queue(_),
            } => {}
            Event::Order { from, to } => self.order(from, to),
            Event::OrderAhead { from, to } | Event::OrderEnd { from, to } => {
                self.order(Actor::Work(from), Actor::Signal(to))
            }
            Event::Fork { id, kernel } => {
                let steps = self.steps_to_follow(Actor::Work(kernel));
                self.steps.insert(Actor::Work(id), steps);
            }
            Event::Retire(actor) => {
                self.steps.remove(&actor);
            }
            Event::Label(label) => self.add_label(label)?,
            Event::Hint(hint) => self.add_hint(hint)?,
            Event::Job(event) => self.add_of_the_job(event)?,
            _ => {}
        }
        Some(())
    }

    fn add_label(&mut self, label: Label) -> Option<()> {
        self.labels.apply(label);
        match label {
            Label::OpenRange { thread, .. } | Label::CloseRange { thread, .. } => {
                match self.labels.range_of(thread, &self.names) {
                    Some(range) => self.ranges.insert(Actor::Thread(thread), range.into()),
                    None => self.ranges.remove(&Actor::Thread(thread)),
                };
            }
            Label::NameActor { actor, .. } => {
                let noun = if matches!(actor, Actor::Queue(_)) {
                    "stream"
                } else {
                    "thread"
                };
                let name = self.labels.name_of(actor, &self.names)?;
                self.timeline.lanes[*self.lanes.get(&actor)?].name = format!("{noun} `{name}`");
            }
        }
        Some(())
    }

    fn add_hint(&mut self, hint: Hint) -> Option<()> {
        match hint {
            Hint::WaitBegins { thread, call, .. } => {
                self.open_call(thread, call, FindingKind::NeedlessWait)
            }
            Hint::TransferBegins(transfer) => self.open_call(
                transfer.thread,
                transfer.call,
                FindingKind::RedundantTransfer,
            ),
            Hint::WaitEnds { thread, .. } | Hint::TransferEnds { thread, .. } => {
                self.close_call(thread)
            }
            Hint::Received { call, .. } => {
                self.open_call(ThreadId(0), call, FindingKind::RedundantTransfer)?;
                self.close_call(ThreadId(0))
            }
            _ => None,
        }
    }

    /// `None` if no advice of this kind is about the call.
    fn open_call(&mut self, thread: ThreadId, call: CallSite, kind: FindingKind) -> Option<()> {
        let open = OpenCall {
            call,
            number: self.advice.number_of(kind, self.places.get(&call.site)?)?,
            has_a_step: false,
        };
        self.open_calls.insert(thread, open);
        Some(())
    }

    /// A wait is otherwise only a dot, and not even that if it adds no order. So it gets a bar.
    fn close_call(&mut self, thread: ThreadId) -> Option<()> {
        let open = self
            .open_calls
            .remove(&thread)
            .filter(|it| !it.has_a_step)?;
        let CallSite { name, site } = open.call;
        let actor = Actor::Thread(thread);
        let step = match self.latest_call_at(actor, site) {
            Some(step) if !self.timeline.advised.contains_key(&step) => step,
            _ => self.step(actor, StepShape::Call, Some(name), Some(site), None)?,
        };
        self.timeline.advised.insert(step, open.number);
        Some(())
    }

    /// For a step that the thread's call has made.
    fn mark_if_advised(&mut self, step: StepId, thread: ThreadId) {
        if let Some(open) = self.open_calls.get_mut(&thread) {
            open.has_a_step = true;
            self.timeline.advised.insert(step, open.number);
        }
    }

    fn put_in_range(&mut self, step: StepId, thread: Actor) {
        if let Some(range) = self.ranges.get(&thread) {
            self.timeline.ranges.insert(step, range.clone());
        }
    }

    fn add_of_the_job(&mut self, event: JobEvent) -> Option<()> {
        match event {
            JobEvent::Rank { rank, .. } => self.timeline.ranks[self.trace] = Some(rank),
            JobEvent::Collective { call, name, site }
                if matches!(call.stage, Stage::Blocking | Stage::NonBlocking) =>
            {
                let main_thread = Actor::Thread(ThreadId(0));
                let step = self.step(main_thread, StepShape::Call, Some(name), Some(site), None)?;
                self.mark_if_advised(step, ThreadId(0));
            }
            JobEvent::Remote {
                id,
                actor,
                name,
                site,
                ..
            } => {
                // A call that has a local buffer too is there already.
                let step = match self.latest_call_at(actor, site) {
                    Some(step) => step,
                    None => self.step(actor, StepShape::Call, Some(name), Some(site), None)?,
                };
                self.mark(Occasion::Remote(id), step);
            }
            JobEvent::Post {
                actor,
                channel,
                turn,
            } => {
                let step = self.step(actor, StepShape::Issue, None, None, None)?;
                let channel = self.timeline.channels.entry(channel).or_default();
                channel.posts.push((turn, step));
            }
            JobEvent::Await {
                actor,
                channel,
                turn,
            } => {
                let step = self.step(actor, StepShape::Wait, None, None, None)?;
                let channel = self.timeline.channels.entry(channel).or_default();
                channel.awaits.push((turn, step));
            }
            _ => {}
        }
        Some(())
    }

    /// The actor's latest step, if that is a call on the line of `site`.
    fn latest_call_at(&self, actor: Actor, site: SiteId) -> Option<StepId> {
        let latest = self.timeline.lanes[*self.lanes.get(&actor)?].latest?;
        let step = &self.timeline.steps[latest];
        (step.shape == StepShape::Call && self.lines.get(&site) == Some(&step.line))
            .then_some(latest)
    }

    fn name_of(&mut self, queue: &Queue) -> String {
        let name = match (queue.role, queue.site.and_then(|id| self.places.get(&id))) {
            (QueueRole::Default, _) => "default stream".into(),
            (QueueRole::PerThread, _) => "per-thread stream".into(),
            (QueueRole::Graph, _) => "graph branch".into(),
            (QueueRole::Region, _) => "offload device".into(),
            (QueueRole::Early, _) => "early starts".into(),
            (QueueRole::Nested, _) => "kernel's stream".into(),
            (QueueRole::Created | QueueRole::Unordered, Some(place)) => streams::short_name(
                place.frame(),
                self.stream_counts.add(queue.role, place),
                self.sources,
            ),
            (QueueRole::Created | QueueRole::Unordered, None) => "stream".into(),
        };
        if queue.device == 0 {
            name
        } else {
            format!("{name}, device {}", queue.device)
        }
    }

    fn add_lane(&mut self, actor: Actor, name: String) {
        self.lanes.insert(actor, self.timeline.lanes.len());
        self.timeline.lanes.push(TimelineLane {
            name,
            trace: self.trace,
            is_a_stream: matches!(actor, Actor::Queue(_)),
            latest: None,
        });
    }

    fn mark(&mut self, occasion: Occasion, step: StepId) {
        if self.wanted.contains(&occasion) {
            self.timeline.marks.insert((self.trace, occasion), step);
        }
    }

    fn step(
        &mut self,
        actor: Actor,
        shape: StepShape,
        name: Option<NameId>,
        site: Option<SiteId>,
        cause: Option<StepId>,
    ) -> Option<StepId> {
        let lane = match self.lanes.get(&actor) {
            Some(lane) => *lane,
            // A kernel or copy is on its stream's lane.
            None => *self.steps.get(&actor)?.keys().next()?,
        };
        let name = name.and_then(|id| self.names.get(&id));
        let name = name.unwrap_or(&self.nothing).clone();
        let line = site.and_then(|id| self.lines.get(&id));
        let line = line.unwrap_or(&self.nothing).clone();
        let step = self.timeline.steps.add_node(LaneStep {
            lane,
            shape,
            name,
            line,
            start: 0,
            cause,
        });
        if let Some(previous) = self.timeline.lanes[lane].latest.replace(step) {
            self.timeline.steps.add_edge(previous, step, ());
        }
        if let Some(cause) = cause {
            self.timeline.steps.add_edge(cause, step, ());
        }
        self.put_in_range(step, actor);
        Some(step)
    }

    /// By lane, the steps that a wait for `actor` must come after.
    fn steps_to_follow(&self, actor: Actor) -> BTreeMap<usize, StepId> {
        if let Some(steps) = self.steps.get(&actor) {
            return steps.clone();
        }
        if let Some(&lane) = self.lanes.get(&actor)
            && let Some(latest) = self.timeline.lanes[lane].latest
        {
            return BTreeMap::from([(lane, latest)]);
        }
        BTreeMap::new()
    }

    fn order(&mut self, from: Actor, to: Actor) {
        let sources = self.steps_to_follow(from);
        let Some(&lane) = self.lanes.get(&to) else {
            if let Actor::Signal(_) = to {
                self.steps.entry(to).or_default().extend(sources);
            }
            return;
        };
        for (other, source) in sources {
            // A second wait for the same step would only clutter the figure.
            let is_new = self
                .waited
                .get(&[lane, other])
                .is_none_or(|known| *known < source);
            if other != lane && is_new {
                self.waited.insert([lane, other], source);
                self.step(to, StepShape::Wait, None, None, Some(source));
            }
        }
    }
}
