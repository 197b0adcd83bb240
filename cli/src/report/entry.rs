//! A finding as the text, SARIF and HTML reports lay it out.

use scabbard_findings::{Evidence, Finding, SourcePlace, Who, words};
use scabbard_trace::{Frame, WorkKind};

pub(crate) struct ReportEntry<'a> {
    pub(crate) finding: &'a Finding,
    /// The first is where the finding is reported.
    pub(crate) labels: Vec<Label<'a>>,
    pub(crate) chains: Vec<Chain<'a>>,
    pub(crate) notes: Vec<String>,
    pub(crate) fingerprint: String,
}

pub(crate) struct Label<'a> {
    pub(crate) frame: &'a Frame,
    pub(crate) text: String,
}

/// Of two or more frames, innermost first.
pub(crate) struct Chain<'a> {
    pub(crate) title: String,
    pub(crate) frames: Vec<&'a Frame>,
}

impl<'a> ReportEntry<'a> {
    /// It has no fingerprint yet.
    pub(crate) fn new(finding: &'a Finding) -> Self {
        let mut entry = Self {
            finding,
            labels: Vec::new(),
            chains: Vec::new(),
            notes: notes(finding),
            fingerprint: String::new(),
        };
        let is_numbered = finding.participants().count() > 1;
        for (number, location) in (1..).zip(&finding.locations) {
            let tag = if is_numbered {
                format!("({number}) ")
            } else {
                String::new()
            };
            let label = Label {
                frame: location.place.frame(),
                text: format!("{tag}{}", location.label),
            };
            // A finding is reported at its last location, which is where things go wrong.
            if number == finding.locations.len() {
                entry.labels.insert(0, label);
            } else {
                entry.labels.push(label);
            }
            let Some(participant) = &location.participant else {
                entry.add_chain("the call is".into(), &location.place);
                continue;
            };
            entry.add_chain(
                format!("{tag}the {} is", words::access(participant.access)),
                &location.place,
            );
            if let Who::Work {
                kind: WorkKind::Kernel | WorkKind::Callback,
                issued_at,
                ..
            } = &participant.who
                // Two threads of a kernel have one launch.
                && (location.thread.is_none() || number == 1)
            {
                let tag = if location.thread.is_some() { "" } else { &tag };
                entry.labels.push(Label {
                    frame: issued_at.frame(),
                    text: format!("{tag}launched here"),
                });
                entry.add_chain(format!("{tag}it was launched"), issued_at);
            }
        }
        if let Some(object) = finding.scene.as_ref().and_then(|it| it.object.as_ref()) {
            entry.add_event("allocated", object.memory.allocated_at.as_deref());
            entry.add_event("freed", object.freed_at.as_deref());
        }
        if let Some(branch) = &finding.branch {
            entry.labels.push(Label {
                frame: branch.place.frame(),
                text: branch.label.clone(),
            });
        }
        entry
    }

    /// Points at where the finding's memory was allocated or freed.
    fn add_event(&mut self, verb: &str, place: Option<&'a SourcePlace>) {
        if let Some(place) = place {
            self.labels.push(Label {
                frame: place.frame(),
                text: format!("{verb} here"),
            });
            self.add_chain(format!("it was {verb}"), place);
        }
    }

    fn add_chain(&mut self, title: String, place: &'a SourcePlace) {
        let frames: Vec<_> = place.call_chain().collect();
        if frames.len() > 1 {
            self.chains.push(Chain { title, frames });
        }
    }
}

fn notes(finding: &Finding) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(first_byte) = &finding.first_byte {
        notes.push(format!(
            "the first byte concerned is at {}",
            words::first_byte(first_byte)
        ));
    }
    notes.extend(finding.notes.iter().cloned());
    notes.extend(finding.caveat.clone());
    notes.extend(words::evidence_note(finding.evidence).map(String::from));
    if finding.ranks.len() > finding.named_ranks {
        let on = if matches!(finding.evidence, Evidence::Static { .. }) {
            "on"
        } else {
            "seen on"
        };
        notes.push(format!("{on} {}", words::ranks(&finding.ranks)));
    }
    // Advice says in its own words how often its call was made.
    if finding.count > 1 && !finding.kind.is_advice() {
        notes.push(format!(
            "this happened {} times; one is shown",
            finding.count
        ));
    }
    notes
}
