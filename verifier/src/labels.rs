//! Tells of each finding which of the program's own ranges its accesses were in, and what the
//! program calls their streams and threads.
//!
//! Few traces have labels and few of those have findings. So the trace is read a second time for
//! them, and the replay need remember nothing. A bad access of host code is in no stretch, and so
//! gets no range. Nor does a finding between ranks.

use std::collections::{HashMap, HashSet};

use scabbard_findings::{Finding, Labels, Occasion, Participant, Who, words};
use scabbard_trace::{Actor, Event, NameId};

#[derive(Default)]
struct Reading {
    labels: Labels,
    names: HashMap<NameId, String>,
    /// Only of the occasions that findings name.
    ranges: HashMap<Occasion, String>,
}

pub(crate) fn add_notes(findings: &mut [Finding], events: impl Iterator<Item = Event>) {
    let participants = findings.iter().flat_map(Finding::participants);
    let wanted: HashSet<Occasion> = participants.map(|it| it.occasion).collect();
    let mut reading = Reading::default();
    for event in events {
        reading.add(event, &wanted);
    }
    for finding in findings {
        let notes: Vec<String> = finding
            .participants()
            .flat_map(|it| reading.notes_on(it))
            .collect();
        for note in notes {
            if !finding.notes.contains(&note) {
                finding.notes.push(note);
            }
        }
    }
}

impl Reading {
    fn add(&mut self, event: Event, wanted: &HashSet<Occasion>) {
        let (occasion, actor) = match event {
            Event::Name { id, text } => {
                self.names.insert(id, text);
                return;
            }
            Event::Label(label) => return self.labels.apply(label),
            Event::Enqueue(work) => (Occasion::Issue(work.issued), Actor::Thread(work.thread)),
            Event::Call(call) => (Occasion::Issue(call.issued), call.actor),
            Event::Stretch(stretch) | Event::Provisional(stretch) => match stretch.actor {
                Actor::Thread(thread) => (Occasion::Stretch(thread, stretch.ended), stretch.actor),
                _ => return,
            },
            _ => return,
        };
        if let Actor::Thread(thread) = actor
            && wanted.contains(&occasion)
            && let Some(range) = self.labels.range_of(thread, &self.names)
        {
            self.ranges.insert(occasion, range);
        }
    }

    fn notes_on(&self, participant: &Participant) -> Vec<String> {
        let access = format!(
            "the {} at {}",
            words::access(participant.access),
            words::line_of(&participant.place)
        );
        let mut notes = Vec::new();
        if let Some(range) = self.ranges.get(&participant.occasion) {
            notes.push(format!("{access} is in the range `{range}`"));
        }
        let (noun, actor) = match &participant.who {
            Who::Thread(id) => ("thread", Actor::Thread(*id)),
            Who::Work { stream, .. } => ("stream", Actor::Queue(stream.id)),
            Who::Call { .. } => return notes,
        };
        if let Some(name) = self.labels.name_of(actor, &self.names) {
            notes.push(format!("{access} is on the {noun} named `{name}`"));
        }
        notes
    }
}
