//! Puts advice into words.

use scabbard_findings::words::counted;
use scabbard_findings::{Cost, Finding, FindingKind, FindingLocation, Sources, streams, words};
use scabbard_trace::Frame;

use super::subjects::{Change, ErrorCodeUse, Redundancy, Subject, SubjectKind};

const CAVEAT: &str = "this holds for this run's inputs, together with the report's other advice";

struct Phrases {
    title: String,
    label: &'static str,
    fix: String,
}

/// `None` if there is no advice on that line.
pub(super) fn note(subject: &Subject, sources: &Sources) -> Option<Finding> {
    let change = subject.change.as_ref()?;
    let (kind, cost) = match subject.kind {
        SubjectKind::KernelBarrier => (FindingKind::NeedlessWait, None),
        SubjectKind::Wait(_) | SubjectKind::JobBarrier => {
            let time = Cost::Microseconds(subject.cost);
            (FindingKind::NeedlessWait, Some(time))
        }
        SubjectKind::Copy | SubjectKind::Fill | SubjectKind::Message => {
            let bytes = Cost::Bytes(subject.cost);
            (FindingKind::RedundantTransfer, Some(bytes))
        }
    };
    let Phrases { title, label, fix } = phrases(subject, change, sources);
    let location = FindingLocation::new(subject.place.clone(), label.into());
    let mut finding = Finding::new(kind, title, vec![location], fix);
    finding.notes.push(measure(subject, cost));
    finding.notes.extend(side_effect(subject).map(String::from));
    finding.caveat = Some(CAVEAT.into());
    finding.count = subject.executions;
    finding.cost = cost;
    finding.ranks = subject.ranks.clone();
    finding.trace = Some(subject.trace.clone());
    Some(finding)
}

fn phrases(subject: &Subject, change: &Change, sources: &Sources) -> Phrases {
    let call = &subject.call;
    match change {
        Change::Remove => Phrases {
            title: format!("nothing relies on this `{call}`"),
            label: "all that needs order has it without this",
            fix: "remove it".into(),
        },
        Change::Narrow(stream) => {
            let name = streams::name(stream, sources);
            Phrases {
                title: format!("this `{call}` waits for more streams than it needs to"),
                label: "what follows relies on one stream only",
                fix: format!("call `{}StreamSynchronize` on {name} instead", stream.api),
            }
        }
        Change::Move(line) => {
            let target = Frame {
                line: *line,
                ..subject.place.frame().clone()
            };
            Phrases {
                title: format!("this `{call}` comes earlier than it needs to"),
                label: "the host's next work does not rely on this",
                fix: format!("move it down to just before {}", words::position(&target)),
            }
        }
        Change::Skip(redundancy) => of_a_transfer(subject, *redundancy),
    }
}

fn of_a_transfer(subject: &Subject, redundancy: Redundancy) -> Phrases {
    let call = &subject.call;
    let (title, label, fix) = match redundancy {
        Redundancy::NoneIsRead => (
            format!("nothing reads what this `{call}` writes"),
            "its bytes are overwritten, freed or left at the end",
            "remove it",
        ),
        Redundancy::AllAreHeld => (
            format!("the destination of this `{call}` holds those bytes already"),
            "it changes nothing",
            "remove it",
        ),
        Redundancy::OnlyTheFirstIsNew => (
            format!("after its first time, this `{call}` changes nothing"),
            "its destination holds those bytes already",
            "make the call the first time only",
        ),
        Redundancy::OnlyTheLastIsRead => (
            format!("only what this `{call}` writes the last time is read"),
            "its earlier results are never read",
            "make the call the last time only",
        ),
    };
    let mut fix = fix.to_owned();
    if subject.kind == SubjectKind::Message {
        fix.push_str(", and do the same where the message is sent");
    }
    Phrases { title, label, fix }
}

fn measure(subject: &Subject, cost: Option<Cost>) -> String {
    let times = counted(subject.executions, "time", "times");
    let on_ranks = match subject.ranks.len() {
        0 | 1 => String::new(),
        count => format!(" on {count} ranks in all"),
    };
    match cost {
        None => format!(
            "it ran in {}",
            counted(subject.executions, "launch", "launches")
        ),
        Some(Cost::Microseconds(time)) => {
            let milliseconds = time as f64 / 1000.0;
            format!("it ran {times}{on_ranks}, and the host stood waiting for {milliseconds:.3} ms")
        }
        Some(Cost::Bytes(bytes)) => {
            let bytes = counted(bytes, "byte", "bytes");
            format!("it ran {times}{on_ranks}, and wrote {bytes} for nothing")
        }
    }
}

/// What else changes if the advice is taken.
fn side_effect(subject: &Subject) -> Option<&'static str> {
    match (subject.kind, subject.error_code) {
        (SubjectKind::Message, _) => {
            Some("a message also holds its receiver back; keep it if it orders files or output")
        }
        (SubjectKind::Copy | SubjectKind::Fill | SubjectKind::KernelBarrier, _) => None,
        (_, ErrorCodeUse::Ignored) => None,
        // OpenSHMEM's barriers return nothing.
        (SubjectKind::JobBarrier, ErrorCodeUse::Used) if subject.call.starts_with("MPI_") => {
            Some("the program uses its error code")
        }
        (SubjectKind::JobBarrier, _) => None,
        (SubjectKind::Wait(_), ErrorCodeUse::Used) => Some(
            "the program uses its error code; after this change, a later call may be the first to \
             report a kernel's failure",
        ),
        (SubjectKind::Wait(_), ErrorCodeUse::AskedFor) => Some(
            "the program asks for the last error next; after this change, a later call may be the \
             first to report a kernel's failure",
        ),
        (SubjectKind::Wait(_), ErrorCodeUse::Unknown) => Some(
            "if the program uses its error code: after this change, a later call may be the first \
             to report a kernel's failure",
        ),
    }
}
