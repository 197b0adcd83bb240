//! The report as one page, which has no scripts and loads nothing.

mod advice;
mod barriers;
mod figure;
mod filters;
mod reading;
mod threads;
mod timeline;

use std::collections::BTreeSet;

use scabbard_findings::{Sources, words};

use self::filters::Filters;
use self::timeline::Timeline;
use super::entry::{Label, ReportEntry};
use super::summary;
use crate::triage::Verdict;

/// In the timeline's units, of which a launch takes six.
const AROUND_AN_ACCESS: u64 = 30;
const AROUND_THE_ENDS: u64 = 900;
const MOST_FIGURES: usize = 200;
const CONTEXT_LINES: u32 = 2;
const MOST_BYTES_OF_A_LINE: usize = 400;

const LEGEND: &str = "<p class=legend>Left to right is order, not time. <b class=wait>Blue \
    arrows</b> are waits, grey ones issue work, and <b class=race>red</b> marks a finding's \
    accesses. Point at a step for its line.</p>";

const LEGEND_OF_ADVICE: &str = "<p class=legend><b class=advised>Teal</b> marks each call that \
    advice is about, with the number of that advice.</p>";

fn escaped(text: &str) -> String {
    let is_unprintable = |character: char| character.is_control() && character != '\t';
    html_escape::encode_quoted_attribute(&text.replace(is_unprintable, "\u{fffd}")).into_owned()
}

/// Names stand between backquotes.
fn prose(text: &str) -> String {
    let mut html = String::new();
    for (index, part) in text.split('`').enumerate() {
        if index % 2 == 1 {
            html += &format!("<code>{}</code>", escaped(part));
        } else {
            html += &escaped(part);
        }
    }
    html
}

pub(super) fn render(verdict: &Verdict) -> String {
    let timeline = Timeline::of(verdict);
    let filters = Filters::of(&verdict.entries);
    let arrowhead = |class| {
        format!(
            "<marker id={class} class={class} viewBox='0 0 8 8' refX=7 refY=4 markerWidth=5 \
             markerHeight=5 orient=auto><path d='M0 0L8 4L0 8z' /></marker>"
        )
    };
    let mut page = format!(
        "<!doctype html>\n<html lang=en><meta charset=utf-8><meta name=viewport \
         content='width=device-width'>\n\
         <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src \
         'unsafe-inline'\">\n\
         <title>Scabbard report</title><style>\n{}{}</style>\n<svg class=markers>{}</svg>\n\
         <h1>Scabbard report</h1><p id=summary>{}</p>\n",
        include_str!("page.css"),
        filters.style(),
        ["wait", "issue"].map(arrowhead).concat(),
        escaped(&summary::of(verdict)),
    );
    for unchecked in &verdict.report.unchecked {
        page += &format!(
            "<p><span class='kind {}'>{}</span> {}</p>\n",
            unchecked.level().name(),
            unchecked.heading(),
            prose(&words::unchecked(unchecked))
        );
    }
    if verdict.entries.len() > 1 {
        page += &filters.menus();
        page += &contents(&verdict.entries, &filters);
    }
    for (number, entry) in (1..).zip(&verdict.entries) {
        let mut classes = filters.classes(entry);
        if entry.finding.kind.is_advice() {
            classes += " advice";
        }
        page += &format!("<section id=finding-{number} class='{classes}'>");
        page += &describe(entry, &verdict.sources);
        if number <= MOST_FIGURES {
            page.extend(threads::draw(entry.finding, &verdict.sources));
            page.extend(figure_of(entry, &timeline, verdict));
            page.extend(figure_of_advice(number, &timeline));
        }
        page += "</section>\n";
    }
    if !timeline.by_start.is_empty() {
        let figure = figure::draw(&timeline, &[0, timeline.last_start()], AROUND_THE_ENDS, &[]);
        let cut = if timeline.is_cut_short {
            "<p>The run was too long to lay out whole, so its end is left out.</p>"
        } else {
            ""
        };
        page += &format!("<section id=run><h2>The whole run</h2>{cut}{figure}{LEGEND}");
        if !timeline.advised.is_empty() {
            page += LEGEND_OF_ADVICE;
        }
        page += "</section>\n";
    }
    page + "</html>\n"
}

/// The page's style counts the items that the filters leave.
fn contents(entries: &[ReportEntry], filters: &Filters) -> String {
    let mut list = String::from("<ol>");
    for (number, entry) in (1..).zip(entries) {
        list += &format!(
            "<li value={number} class='{}'><a href=#finding-{number}>{} <span \
             class=place>{}</span></a></li>",
            filters.classes(entry),
            heading(entry),
            escaped(&words::position(entry.labels[0].frame))
        );
    }
    list + &format!("</ol><p id=shown> of {} shown</p>\n", entries.len())
}

fn heading(entry: &ReportEntry) -> String {
    let class = if entry.finding.kind.is_advice() {
        "advice"
    } else {
        entry.finding.level().name()
    };
    format!(
        "<span class='kind {class}'>{}</span> {}",
        entry.finding.kind.name(),
        prose(&entry.finding.title)
    )
}

fn describe(entry: &ReportEntry, sources: &Sources) -> String {
    let mut text = format!("<h2>{}</h2>", heading(entry));
    let mut labels: Vec<_> = entry.labels.iter().collect();
    while let Some(file) = labels.first().map(|label| &label.frame.file) {
        let in_this_file: Vec<_> = labels
            .extract_if(.., |label| label.frame.file == *file)
            .collect();
        text += &excerpt(&in_this_file, sources);
    }
    text += "<ul>";
    for chain in &entry.chains {
        let calls: Vec<_> = chain
            .frames
            .iter()
            .map(|frame| prose(&words::call(frame)))
            .collect();
        let calls = calls.join("<br>called from ");
        text += &format!("<li>{} in {calls}</li>", escaped(&chain.title));
    }
    for note in &entry.notes {
        text += &format!("<li>{}</li>", prose(note));
    }
    text += "</ul>";
    text + &format!("<p class=fix><b>Fix:</b> {}</p>", prose(&entry.finding.fix))
}

/// The labels are all in one file.
fn excerpt(labels: &[&Label], sources: &Sources) -> String {
    let source = sources.of(labels[0].frame);
    let mut numbers = BTreeSet::new();
    for label in labels {
        let line = label.frame.line;
        numbers.extend(line.saturating_sub(CONTEXT_LINES)..=line.saturating_add(CONTEXT_LINES));
    }
    let mut rows = String::new();
    let mut previous = None;
    for number in numbers {
        let own: Vec<_> = labels
            .iter()
            .filter(|label| label.frame.line == number)
            .collect();
        let line = match source.line(number) {
            Some(range) => &source.text[range],
            None if own.is_empty() => continue,
            // The file has gone or shrunk, but the label is still wanted.
            None => "",
        };
        if previous.is_some_and(|previous| previous + 1 < number) {
            rows += "<tr><th>⋮<td>";
        }
        previous = Some(number);
        let class = if own.is_empty() { "" } else { " class=hit" };
        let code = escaped(&line[..line.floor_char_boundary(MOST_BYTES_OF_A_LINE)]);
        rows += &format!("<tr{class}><th>{number}<td><code>{code}</code>");
        for label in own {
            rows += &format!("<span class=label>{}</span>", prose(&label.text));
        }
    }
    format!(
        "<table><caption>{}</caption>{rows}</table>",
        escaped(&words::file(labels[0].frame))
    )
}

fn figure_of(entry: &ReportEntry, timeline: &Timeline, verdict: &Verdict) -> Option<String> {
    let finding = entry.finding;
    let mut marked = Vec::new();
    let mut times = Vec::new();
    for (number, participant) in (1..).zip(finding.participants()) {
        if let Some(step) = timeline.step_of(participant, finding.trace.as_deref(), verdict.report)
        {
            marked.push((number, step));
            times.push(timeline.steps[step].start);
        }
    }
    if marked.is_empty() {
        return None;
    }
    let reach = figure::reach_in_view(timeline, &times, AROUND_AN_ACCESS);
    Some(figure::draw(timeline, &times, reach, &marked))
}

/// Around the first and the last time that the call was made.
fn figure_of_advice(number: usize, timeline: &Timeline) -> Option<String> {
    let times = timeline.span_of_advice(number)?;
    let reach = figure::reach_in_view(timeline, &times, AROUND_AN_ACCESS);
    Some(figure::draw(timeline, &times, reach, &[]) + LEGEND_OF_ADVICE)
}
