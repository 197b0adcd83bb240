//! Finds the steps of a timeline that advice is about.
//!
//! Advice names only a line. A trace that was recorded for advice has a hint before and after each
//! wait and transfer, with its site, and those tie the line to the steps.

use std::collections::{BTreeMap, HashMap};

use scabbard_findings::{FindingKind, SourcePlace};
use scabbard_trace::{CallSite, ThreadId};

use crate::report::entry::ReportEntry;

/// Each piece's number in the page, by its kind, file and line.
#[derive(Default)]
pub(super) struct AdvisedLines(BTreeMap<(FindingKind, String, u32), usize>);

impl AdvisedLines {
    pub(super) fn of(entries: &[ReportEntry]) -> Self {
        let mut lines = BTreeMap::new();
        for (number, entry) in (1..).zip(entries) {
            let kind = entry.finding.kind;
            if let Some(frame) = entry.finding.frames().next().filter(|_| kind.is_advice()) {
                lines.insert((kind, frame.file.clone(), frame.line), number);
            }
        }
        Self(lines)
    }

    pub(super) fn number_of(&self, kind: FindingKind, place: &SourcePlace) -> Option<usize> {
        let (file, line) = place.line();
        self.0.get(&(kind, file.to_owned(), line)).copied()
    }
}

/// An advised call that has begun.
pub(super) struct OpenCall {
    pub(super) call: CallSite,
    /// Of its advice.
    pub(super) number: usize,
    pub(super) has_a_step: bool,
}

pub(super) type OpenCalls = HashMap<ThreadId, OpenCall>;

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use scabbard_findings::{Finding, FindingLocation};
    use scabbard_trace::*;
    use scabbard_verifier::Report;

    use super::*;
    use crate::triage::Verdict;

    const THREAD: ThreadId = ThreadId(0);
    const QUEUE: QueueId = QueueId(1);
    /// Each is on the line after the one before, and has that line for its ids.
    const CALLS: [&str; 3] = ["copy<b>", "spare_wait", "needed_wait"];

    fn frame(line: u64) -> Frame {
        Frame {
            file: "<i>.cu".into(),
            line: line as u32,
            ..Frame::default()
        }
    }

    fn call_at(line: u64) -> CallSite {
        CallSite {
            name: NameId(line),
            site: SiteId(line),
        }
    }

    /// Three rounds of the calls.
    fn events() -> Vec<Event> {
        let mut events = Vec::new();
        for (line, name) in (1..).zip(CALLS) {
            events.push(Event::Name {
                id: NameId(line),
                text: name.into(),
            });
            events.push(Event::Site {
                id: SiteId(line),
                frames: vec![frame(line)],
            });
        }
        events.push(Event::StartThread { id: THREAD });
        events.push(Event::CreateQueue(Queue {
            id: QUEUE,
            device: 0,
            role: QueueRole::Default,
            api: NameId(1),
            site: None,
        }));
        for round in 1..=3 {
            events.extend(transfer(round));
            events.extend([2, 3].into_iter().flat_map(wait));
        }
        events
    }

    fn transfer(round: u64) -> [Event; 3] {
        let call = call_at(1);
        let begins = TransferHint {
            thread: THREAD,
            call,
            to: Span {
                allocation: AllocationId::HOST,
                start: 0,
                size: 4,
            },
            source: TransferSource::Fill { value: 0, width: 1 },
            is_unchanged: true,
        };
        let work = Work {
            id: WorkId(round),
            thread: THREAD,
            queue: QUEUE,
            kind: WorkKind::Transfer,
            name: call.name,
            site: call.site,
            issued: Stamp(round),
        };
        [
            Event::Hint(Hint::TransferBegins(Box::new(begins))),
            Event::Enqueue(work),
            Event::Hint(Hint::TransferEnds {
                thread: THREAD,
                has_succeeded: true,
            }),
        ]
    }

    fn wait(line: u64) -> [Event; 3] {
        [
            Event::Hint(Hint::WaitBegins {
                thread: THREAD,
                call: call_at(line),
                kind: WaitKind::Device,
            }),
            Event::Order {
                from: Actor::Queue(QUEUE),
                to: Actor::Thread(THREAD),
            },
            Event::Hint(Hint::WaitEnds {
                thread: THREAD,
                microseconds: Some(1),
            }),
        ]
    }

    fn advice(kind: FindingKind, line: u64) -> Finding {
        let place = Arc::new(SourcePlace::new(vec![frame(line)]));
        let location = FindingLocation::new(place, "here".into());
        Finding::new(kind, "title".into(), vec![location], "fix".into())
    }

    #[test]
    fn each_advised_call_is_marked_on_the_timeline_with_its_advice() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut writer = Writer::new(file.as_file()).unwrap();
        for event in events() {
            writer.write(&event).unwrap();
        }
        writer.end_for_now().unwrap();
        let mut report = Report::default();
        report.traces.push(file.path().into());
        report.advice = Some(vec![
            advice(FindingKind::NeedlessWait, 2),
            advice(FindingKind::RedundantTransfer, 1),
        ]);

        let page = super::super::render(&Verdict::of(&report));
        let sections: Vec<_> = page.split("<section").skip(1).collect();
        assert_eq!(sections.len(), 3);
        let wait = "href=#finding-1><g class='call'><title>spare_wait at &lt;i&gt;.cu:2";
        let copy = "href=#finding-2><g class='transfer'><title>copy&lt;b&gt; at &lt;i&gt;.cu:1";
        assert!(sections[0].contains(wait) && sections[1].contains(copy));
        assert_eq!(
            [wait, copy].map(|it| sections[2].matches(it).count()),
            [3, 3]
        );
        assert!(!page.contains("needed_wait") && !page.contains("<i>"));
    }
}
