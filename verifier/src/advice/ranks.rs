//! The barriers that a job could do without.
//!
//! A collective of all ranks from which none returns before all have come divides the run into
//! *phases*. Taking a barrier out joins two phases. That is safe if the later one reads no clock and
//! does no I/O, and if at most one of them does anything by which ranks can race. Plain messages
//! cannot, since each finds the same receive whenever it is sent.
//!
//! It does not compare the bytes that the two phases touch, and says nothing of a barrier of only
//! some ranks.

use rustc_hash::FxHashSet;
use scabbard_trace::{
    Actor, Exposure, JobEvent, Operation, ProgressEvent, Span, Stage, ThreadId, WorkId,
};
use serde::{Deserialize, Serialize};

use super::ProcessAdvice;
use super::contents::overlaps;
use super::dependences::Touch;
use super::subjects::{Change, SubjectId, SubjectKey};

/// What a rank, or all of them, did from one blocking collective of all ranks to the next.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Phase {
    has_a_guard: bool,
    uses_shared_memory: bool,
    communicates: bool,
}

impl Phase {
    fn add(&mut self, other: Self) {
        self.has_a_guard |= other.has_a_guard;
        self.uses_shared_memory |= other.uses_shared_memory;
        self.communicates |= other.communicates;
    }
}

/// A blocking collective of all ranks.
#[derive(Debug, Serialize, Deserialize)]
struct Meeting {
    /// Its line, if it is a barrier that does nothing else.
    barrier: Option<SubjectId>,
    has_posted: bool,
    has_awaited: bool,
    /// The phase that follows it.
    after: Phase,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct RankPhases {
    pub(super) rank: u32,
    size: u32,
    first: Phase,
    meetings: Vec<Meeting>,
    /// Messages may give the order that protects shared memory, or may race with each other.
    messages_matter: bool,
    is_in_doubt: bool,
}

#[derive(Default)]
pub(super) struct RankWatch {
    phases: RankPhases,
    /// The channel of the latest meeting, until it has been left.
    open_channel: Option<u64>,
    /// The barrier whose call is in progress, and whether it has become a meeting.
    in_barrier: Option<(SubjectId, bool)>,
    exposed: Vec<(u64, Exposure)>,
    /// The unfinished calls that hold exposed memory.
    holders: FxHashSet<WorkId>,
    /// Such a call came last, and may be the next meeting's own.
    may_hold_into_a_meeting: bool,
    /// The thread that makes the rank's calls.
    caller: Option<ThreadId>,
}

impl RankWatch {
    fn phase(&mut self) -> &mut Phase {
        match self.phases.meetings.last_mut() {
            Some(meeting) => &mut meeting.after,
            None => &mut self.phases.first,
        }
    }

    pub(super) fn doubt(&mut self) {
        self.phases.is_in_doubt = true;
    }

    pub(super) fn guard(&mut self) {
        self.phase().has_a_guard = true;
    }

    pub(super) fn enter_barrier(&mut self, subject: SubjectId) {
        self.in_barrier = Some((subject, false));
    }

    /// Returns whether it was a meeting of all ranks, and nothing more.
    pub(super) fn leave_barrier(&mut self) -> bool {
        self.in_barrier.take().is_some_and(|(_, has_met)| has_met)
    }

    /// The call in progress completes accesses, so it is more than a barrier.
    pub(super) fn complete(&mut self, call: Option<WorkId>) {
        if let Some(call) = call {
            self.holders.remove(&call);
        }
        self.in_barrier = None;
    }

    /// `call` is the one that holds the bytes, if any does.
    pub(super) fn touch(&mut self, actor: Actor, touch: &Touch, call: Option<WorkId>) {
        let is_exposed = |(_, exposure): &(u64, Exposure)| {
            let span = Span {
                allocation: exposure.allocation,
                start: exposure.start,
                size: exposure.size,
            };
            span.allocation == touch.allocation && overlaps(span, touch.bytes)
        };
        if self.exposed.iter().any(is_exposed) {
            self.use_shared_memory(actor);
            self.holders.extend(call);
            self.may_hold_into_a_meeting |= call.is_some();
        }
    }

    fn use_shared_memory(&mut self, actor: Actor) {
        self.phase().uses_shared_memory = true;
        // A kernel's or another thread's accesses may belong to another phase than they arrive in.
        if self.caller.map(Actor::Thread) != Some(actor) {
            self.doubt();
        }
    }

    pub(super) fn see(&mut self, event: &JobEvent) {
        match *event {
            JobEvent::Rank { rank, size } => {
                self.phases.rank = rank;
                self.phases.size = size;
            }
            JobEvent::Collective { call, .. }
                if call.stage == Stage::Blocking && call.members == self.phases.size =>
            {
                self.begin_meeting(call.group);
            }
            JobEvent::Post { actor, channel, .. } => self.pass_order(actor, channel, true),
            JobEvent::Await { actor, channel, .. } => self.pass_order(actor, channel, false),
            JobEvent::Expose {
                space, exposure, ..
            } => {
                self.exposed.push((space, exposure));
                self.phases.messages_matter = true;
                self.phase().uses_shared_memory = true;
            }
            JobEvent::Conceal { space } => {
                self.exposed.retain(|(theirs, _)| *theirs != space);
                self.phase().uses_shared_memory = true;
            }
            JobEvent::Remote { actor, .. } | JobEvent::Observe { actor, .. } => {
                self.use_shared_memory(actor);
            }
            JobEvent::Deliver { actor, .. } => {
                self.use_shared_memory(actor);
                self.complete(None);
            }
            JobEvent::Progress(ProgressEvent::Begin { operation, .. }) => match operation {
                Operation::Receive { from: None, .. } => {
                    self.phases.messages_matter = true;
                    self.phase().communicates = true;
                }
                Operation::Send { .. } | Operation::Receive { .. } => {
                    self.phase().communicates = true;
                }
                Operation::Collective { .. } | Operation::Finish => {}
            },
            JobEvent::Progress(ProgressEvent::Concurrent | ProgressEvent::Unseen)
            | JobEvent::Share { .. } => self.doubt(),
            _ => {}
        }
    }

    fn begin_meeting(&mut self, group: u64) {
        let mut barrier = None;
        if let Some((subject, has_met)) = &mut self.in_barrier {
            barrier = Some(*subject);
            *has_met = true;
        }
        let is_held = std::mem::take(&mut self.may_hold_into_a_meeting) || !self.holders.is_empty();
        self.open_channel = Some(group);
        self.phases.meetings.push(Meeting {
            barrier,
            has_posted: false,
            has_awaited: false,
            after: Phase {
                uses_shared_memory: is_held,
                ..Phase::default()
            },
        });
    }

    fn pass_order(&mut self, actor: Actor, channel: u64, is_a_post: bool) {
        if let (None, Actor::Thread(thread)) = (self.caller, actor) {
            self.caller = Some(thread);
        }
        let is_the_meetings = self.open_channel == Some(channel);
        match self.phases.meetings.last_mut().filter(|_| is_the_meetings) {
            Some(meeting) if is_a_post && !meeting.has_posted => meeting.has_posted = true,
            Some(meeting) if !is_a_post && meeting.has_posted => {
                meeting.has_awaited = true;
                self.open_channel = None;
            }
            _ => {
                self.open_channel = None;
                self.phase().communicates = true;
            }
        }
    }

    /// `None` if the process is no rank.
    pub(super) fn finish(self) -> Option<RankPhases> {
        (self.phases.size > 0).then_some(self.phases)
    }
}

/// A meeting as all ranks saw it.
struct JointMeeting {
    orders_all: bool,
    /// Only if all ranks made it on the same line.
    barrier: Option<SubjectKey>,
    after: Phase,
}

struct Job {
    first: Phase,
    meetings: Vec<JointMeeting>,
    messages_matter: bool,
    /// The lines that must stay, such as those where ranks meet from different lines.
    staying: FxHashSet<SubjectKey>,
}

impl Job {
    /// `None` unless the processes are the ranks of one job, and agree on their meetings.
    fn of(processes: &[ProcessAdvice]) -> Option<Self> {
        let mut ranks = Vec::new();
        for process in processes {
            ranks.extend(process.phases.as_ref().map(|it| (it, &process.subjects)));
        }
        let count = ranks.first()?.0.meetings.len();
        let mut job = Self {
            first: Phase::default(),
            meetings: Vec::new(),
            messages_matter: false,
            staying: FxHashSet::default(),
        };
        for (rank, subjects) in &ranks {
            if rank.is_in_doubt || rank.size as usize != ranks.len() || rank.meetings.len() != count
            {
                return None;
            }
            job.first.add(rank.first);
            job.messages_matter |= rank.messages_matter;
            for (index, own) in rank.meetings.iter().enumerate() {
                job.add(index, own, own.barrier.map(|it| subjects[it.0].key()));
            }
        }
        Some(job)
    }

    fn add(&mut self, index: usize, own: &Meeting, barrier: Option<SubjectKey>) {
        if index == self.meetings.len() {
            self.meetings.push(JointMeeting {
                orders_all: true,
                barrier: barrier.clone(),
                after: Phase::default(),
            });
        }
        let joint = &mut self.meetings[index];
        joint.orders_all &= own.has_posted && own.has_awaited;
        joint.after.add(own.after);
        if joint.barrier != barrier {
            self.staying.extend(joint.barrier.take());
            self.staying.extend(barrier);
        }
    }

    fn can_race(&self, phase: Phase) -> bool {
        phase.uses_shared_memory || (self.messages_matter && phase.communicates)
    }

    fn can_do_without(&self, removed: &FxHashSet<SubjectKey>) -> bool {
        // These are about all since the latest meeting that stays and orders all ranks.
        let mut can_race = self.can_race(self.first);
        let mut could_race_before_a_gap = false;
        let mut has_a_gap = false;
        for meeting in &self.meetings {
            let mut after = meeting.after;
            if meeting
                .barrier
                .as_ref()
                .is_some_and(|it| removed.contains(it))
            {
                has_a_gap = true;
                could_race_before_a_gap = can_race;
            } else if meeting.orders_all {
                can_race = false;
                could_race_before_a_gap = false;
                has_a_gap = false;
            } else {
                after.communicates = true;
            }
            if (has_a_gap && after.has_a_guard) || (could_race_before_a_gap && self.can_race(after))
            {
                return false;
            }
            can_race |= self.can_race(after);
        }
        true
    }
}

/// Advises the removal of as many barriers as can go together.
pub(super) fn judge_barriers(processes: &mut [ProcessAdvice]) {
    let Some(mut job) = Job::of(processes) else {
        return;
    };
    let mut candidates = Vec::new();
    for meeting in &job.meetings {
        if let Some(line) = meeting
            .barrier
            .as_ref()
            .filter(|it| !candidates.contains(*it))
        {
            candidates.push(line.clone());
        }
    }
    for subject in processes.iter().flat_map(|it| &it.subjects) {
        if subject.must_stay {
            job.staying.insert(subject.key());
        }
    }
    let mut removed = FxHashSet::default();
    for line in candidates
        .into_iter()
        .filter(|it| !job.staying.contains(it))
    {
        removed.insert(line.clone());
        if !job.can_do_without(&removed) {
            removed.remove(&line);
        }
    }
    for subject in processes.iter_mut().flat_map(|it| &mut it.subjects) {
        if removed.contains(&subject.key()) {
            subject.change = Some(Change::Remove);
        }
    }
}
