//! The text report, in the manner of rustc's diagnostics.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Element, Level, Origin, Renderer, Snippet};
use scabbard_trace::{Frame, WorkKind};
use scabbard_verifier::{Diagnosis, Finding, FindingKind, Report, Who};

use super::words::{self, counted};

struct Label<'a> {
    frame: &'a Frame,
    kind: AnnotationKind,
    text: String,
}

pub(super) fn render(report: &Report, colour: bool) -> String {
    let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
    let mut text = String::new();
    for finding in &report.findings {
        text += &render_finding(finding, &renderer);
        text += "\n\n";
    }
    for diagnosis in &report.diagnoses {
        text += &render_diagnosis(diagnosis, &renderer);
        text += "\n\n";
    }
    for unchecked in &report.unchecked {
        let (level, heading) =
            if unchecked.fatal { (Level::ERROR, "incomplete") } else { (Level::NOTE, "not checked") };
        let title = level.primary_title(format!("{heading}: {}", inert(&words::unchecked(unchecked))));
        text += &renderer.render(&[annotate_snippets::Group::with_title(title)]);
        text += "\n";
    }
    text + &summary(report)
}

fn summary(report: &Report) -> String {
    let whole = if report.analysed_ranks.is_some() { "program" } else { "run" };
    let verdict = match (report.failures() as u64, report.is_complete()) {
        (0, true) => "clean".into(),
        (0, false) => format!("could not check the whole {whole}"),
        (count, true) => counted(count, "finding", "findings"),
        (count, false) => format!("{} in part of the {whole}", counted(count, "finding", "findings")),
    };
    let checked = report.checked;
    if let Some(ranks) = &report.analysed_ranks {
        let counts: Vec<_> =
            ranks.iter().map(|count| format!(" {}", counted((*count).into(), "rank", "ranks"))).collect();
        let on = if counts.is_empty() { "" } else { " for" };
        return format!(
            "scabbard: {verdict}; analysed {}{on}{}\n",
            counted(checked.modules, "file", "files"),
            counts.join(" and")
        );
    }
    let prebuilt = match checked.prebuilt_kernels {
        0 => String::new(),
        count => format!("; not checked: {}", counted(count, "prebuilt kernel launch", "prebuilt kernel launches")),
    };
    let left_out = match checked.left_out {
        0 => String::new(),
        count => format!("; left out: {}", counted(count, "launch or transfer", "launches and transfers")),
    };
    let job = match checked.ranks {
        0 => String::new(),
        ranks => format!("{}, ", counted(ranks, "rank", "ranks")),
    };
    format!(
        "scabbard: {verdict}; checked {job}{} and {} on {}, with {}, in {}{prebuilt}{left_out}\n",
        counted(checked.kernels, "kernel launch", "kernel launches"),
        counted(checked.transfers, "transfer", "transfers"),
        counted(checked.streams, "stream", "streams"),
        counted(checked.threads, "host thread", "host threads"),
        counted(checked.modules, "instrumented file", "instrumented files"),
    )
}

/// A name from the program must not be able to steer the terminal.
fn inert(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

fn labels(finding: &Finding) -> Vec<Label<'_>> {
    let (mut labels, count) = (Vec::new(), finding.participants.len());
    for (number, participant) in (1..).zip(&finding.participants) {
        let tag = if count > 1 { format!("({number}) ") } else { String::new() };
        labels.push(Label {
            frame: participant.place.frame(),
            kind: if number == count { AnnotationKind::Primary } else { AnnotationKind::Context },
            text: inert(&format!("{tag}{} by {}", words::access(participant.access), words::who(participant))),
        });
        if let Who::Work { kind: WorkKind::Kernel | WorkKind::Callback, issued_at, .. } = &participant.who {
            labels.push(Label {
                frame: issued_at.frame(),
                kind: AnnotationKind::Context,
                text: format!("{tag}launched here"),
            });
        }
    }
    labels.sort_by_key(|label| label.kind != AnnotationKind::Primary);
    labels
}

fn render_finding(finding: &Finding, renderer: &Renderer) -> String {
    let mut notes = vec![format!("the first byte concerned is at {}", words::memory(finding))];
    notes.extend(match finding.kind {
        FindingKind::MissingSync => Some("this run had (1) before (2), but only by luck of timing".into()),
        FindingKind::DataRace | FindingKind::UnmatchedRead => None,
    });
    notes.extend(words::caveat(finding).map(String::from));
    notes.extend(words::evidence_note(finding.evidence).map(String::from));
    notes.extend(
        (!finding.ranks.is_empty())
            .then(|| format!("seen on {}", words::ranks(&Vec::from_iter(finding.ranks.clone())))),
    );
    if finding.count > 1 {
        notes.push(format!("this happened {} times; one is shown", finding.count));
    }
    let level = if finding.kind == FindingKind::DataRace { Level::ERROR } else { Level::WARNING };
    let group =
        level.primary_title(inert(&words::title(finding))).id(words::kind(finding)).elements(excerpts(labels(finding)));
    let group = group.elements(notes.iter().map(|note| Level::NOTE.message(inert(note))));
    renderer.render(&[group.element(Level::HELP.message(inert(&words::fix(finding))))])
}

fn render_diagnosis(diagnosis: &Diagnosis, renderer: &Renderer) -> String {
    let what = &diagnosis.what;
    let kinds = std::iter::once(AnnotationKind::Primary).chain(std::iter::repeat(AnnotationKind::Context));
    let places = what.places.iter().rev().chain(&what.branch).zip(kinds);
    let labels = places.map(|((frame, text), kind)| Label { frame, kind, text: inert(&words::with_symbols(text)) });
    let level = match (diagnosis.is_a_note(), diagnosis.is_an_error()) {
        (true, _) => Level::NOTE,
        (false, true) => Level::ERROR,
        (false, false) => Level::WARNING,
    };
    let title = level.primary_title(inert(&words::with_symbols(&what.title))).id(words::diagnosis_kind(what.kind));
    let ranks = (what.ranks.len() > 2 || what.kind != scabbard_spmd::Kind::CollectiveMismatch)
        .then(|| format!("on {}", words::ranks(&what.ranks)));
    let notes = words::evidence_note(diagnosis.evidence)
        .map(String::from)
        .into_iter()
        .chain(ranks.filter(|_| !what.ranks.is_empty()));
    let notes = notes.map(|note| Level::NOTE.message(note));
    let group = title.elements(excerpts(labels.collect())).elements(notes);
    renderer.render(&[group.element(Level::HELP.message(inert(&what.fix)))])
}

/// One excerpt for each file. A line that can no longer be read is only named.
fn excerpts(mut labels: Vec<Label>) -> Vec<Element<'static>> {
    let mut elements = Vec::new();
    while let Some(frame) = labels.first().map(|label| label.frame) {
        let path = inert(&words::file(frame));
        let is_a_file = std::path::Path::new(&frame.file).is_file();
        let source = is_a_file.then(|| crate::read_text(frame.file.as_ref()).ok()).flatten().unwrap_or_default();
        let mut annotations = Vec::new();
        for label in labels.extract_if(.., |label| label.frame.file == frame.file) {
            match span(&source, label.frame) {
                Some(span) => annotations.push(label.kind.span(span).label(label.text)),
                None => {
                    let origin = Origin::path(path.clone()).line(label.frame.line as usize);
                    elements.extend([origin.into(), Level::NOTE.message(label.text).into()]);
                }
            }
        }
        if !annotations.is_empty() {
            elements.push(Snippet::source(source).path(path).annotations(annotations).into());
        }
    }
    elements
}

/// The word or the sign at a frame's column.
fn span(source: &str, frame: &Frame) -> Option<Range<usize>> {
    let mut lines = source.split_inclusive('\n');
    let line_start: usize = lines.by_ref().take((frame.line as usize).checked_sub(1)?).map(str::len).sum();
    let line = lines.next()?.trim_end();
    let column = line.floor_char_boundary((frame.column as usize).saturating_sub(1));
    let is_in_a_word = |it: char| it.is_alphanumeric() || it == '_';
    let word = line[column..].find(|it| !is_in_a_word(it)).unwrap_or(line.len() - column);
    Some(line_start + column..line_start + line.ceil_char_boundary(column + word.max(1)))
}
