//! What each point of one process's run knows of the others', from their steps in order of time.

use std::collections::BTreeMap;

use scabbard_trace::HOSTS_CHANNEL;

use super::{Sharer, StepAction};
use crate::clock::{Clock, ClockSlot, Tick};

/// A clock of each process's.
#[derive(Clone)]
pub(super) struct Knowledge(Vec<Clock>);

impl Knowledge {
    fn join(&mut self, other: &Self) {
        for (own, theirs) in self.0.iter_mut().zip(&other.0) {
            own.join(theirs);
        }
    }

    pub(super) fn of_process(&self, process: usize) -> &Clock {
        &self.0[process]
    }
}

/// By tick, all that one slot has received up to then.
type Lessons = Vec<(Tick, Knowledge)>;

/// For each process.
pub(super) struct Received(Vec<BTreeMap<ClockSlot, Lessons>>);

impl Received {
    pub(super) fn by(sharers: &[Sharer]) -> Self {
        let mut steps = Vec::new();
        for (process, sharer) in sharers.iter().enumerate() {
            steps.extend(sharer.steps.iter().map(|step| (process, step)));
        }
        steps.sort_by_key(|(_, step)| step.time);

        let mut received = Self(vec![BTreeMap::new(); sharers.len()]);
        let mut channels = BTreeMap::<u64, Knowledge>::new();
        for (process, step) in steps {
            match step.action {
                StepAction::Send(ref clock) => {
                    let mut sent = received.known_to(process, clock);
                    if step.channel == HOSTS_CHANNEL
                        && let Some(earlier) = channels.get(&HOSTS_CHANNEL)
                    {
                        sent.join(earlier);
                    }
                    channels.insert(step.channel, sent);
                }
                StepAction::Receive(slot, tick) => {
                    let Some(mut known) = channels.get(&step.channel).cloned() else {
                        continue;
                    };
                    let lessons = received.0[process].entry(slot).or_default();
                    if let Some((_, earlier)) = lessons.last() {
                        known.join(earlier);
                    }
                    lessons.push((tick, known));
                }
            }
        }
        received
    }

    pub(super) fn known_to(&self, process: usize, clock: &Clock) -> Knowledge {
        let mut known = Knowledge(vec![Clock::default(); self.0.len()]);
        known.0[process] = clock.clone();
        for (slot, lessons) in &self.0[process] {
            let count = lessons.partition_point(|(tick, _)| *tick <= clock.get(*slot));
            if let Some((_, latest)) = lessons[..count].last() {
                known.join(latest);
            }
        }
        known
    }
}
