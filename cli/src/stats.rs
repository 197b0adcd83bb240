//! What traces hold, and which lines take most room in them.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use scabbard_findings::SourcePlace;
use scabbard_findings::words::{call, counted, inert};
use scabbard_trace::{Event, Meter, Stretch, WorkKind};
use scabbard_verifier::MappedTrace;

use crate::{CLEAN, COULD_NOT_CHECK, progress, report, verify};

#[derive(Clone, Copy, Default)]
struct Cost {
    count: u64,
    bytes: u64,
}

#[derive(Default)]
struct Statistics {
    file_bytes: u64,
    events: BTreeMap<&'static str, Cost>,
    lines: BTreeMap<String, Cost>,
    faults: Vec<String>,
}

impl Cost {
    fn one(bytes: u64) -> Self {
        Self { count: 1, bytes }
    }

    fn add(&mut self, more: Self) {
        self.count += more.count;
        self.bytes += more.bytes;
    }
}

pub(crate) fn print(files: &[PathBuf], most_lines: usize) -> Result<u8> {
    let traces = verify::find_traces(files)?;
    let mut all = Statistics::default();
    let bar = progress::over_files("reading", &traces);
    for trace in &traces {
        all.add(trace, &|bytes| bar.inc(bytes))
            .with_context(|| format!("cannot read {}", trace.display()))?;
    }
    drop(bar);
    let count = counted(traces.len() as u64, "trace", "traces");
    let plain: u64 = all.events.values().map(|cost| cost.bytes).sum();
    let mut text = format!(
        "{count}: {} bytes, or {plain} before compression\n",
        all.file_bytes
    );
    text += &table("Events", "Kind", &all.events, usize::MAX);
    text += &table("Footprints", "Line", &all.lines, most_lines);
    for fault in &all.faults {
        text += &format!("\nincomplete: {fault}\n");
    }
    report::print(&text, report::ReportStream::Stdout)?;
    Ok(if all.faults.is_empty() {
        CLEAN
    } else {
        COULD_NOT_CHECK
    })
}

/// The `most` largest rows, under the headings `counted` and `named`.
fn table(
    counted: &str,
    named: &str,
    rows: &BTreeMap<impl AsRef<str>, Cost>,
    most: usize,
) -> String {
    let mut rows: Vec<_> = rows.iter().collect();
    rows.sort_by_key(|(_, cost)| std::cmp::Reverse(cost.bytes));
    let mut text = format!("\n{:>12} {counted:>12}  {named}\n", "Bytes");
    for (name, cost) in rows.iter().take(most) {
        let name = inert(name.as_ref());
        text += &format!("{:>12} {:>12}  {name}\n", cost.bytes, cost.count);
    }
    if rows.len() > most {
        text += &format!("{:27}and {} more\n", "", rows.len() - most);
    }
    text
}

impl Statistics {
    fn add(&mut self, path: &Path, progress: &dyn Fn(u64)) -> Result<()> {
        let file = MappedTrace::open(path)?;
        let mut of_events = Meter::default();
        let mut of_footprints = Meter::default();
        let mut names = HashMap::new();
        let mut sites: HashMap<_, Cost> = HashMap::new();
        self.file_bytes += path.metadata()?.len();
        for event in file.events(progress)? {
            let event = match event {
                Ok(event) => event,
                Err(fault) => {
                    self.faults
                        .push(inert(&format!("{}: {fault}", path.display())));
                    break;
                }
            };
            let cost = Cost::one(of_events.event(&event));
            self.events.entry(kind(&event)).or_default().add(cost);
            match event {
                Event::Site { id, frames } => {
                    names.insert(id, call(SourcePlace::new(frames).frame()));
                }
                Event::Stretch(Stretch { footprints, .. })
                | Event::Provisional(Stretch { footprints, .. })
                | Event::Call(scabbard_trace::Call { footprints, .. }) => {
                    for footprint in &footprints {
                        let cost = Cost::one(of_footprints.footprint(footprint));
                        sites.entry(footprint.site).or_default().add(cost);
                    }
                }
                _ => {}
            }
        }
        for (id, cost) in sites {
            let line = names.remove(&id).unwrap_or_default();
            self.lines.entry(line).or_default().add(cost);
        }
        Ok(())
    }
}

fn kind(event: &Event) -> &'static str {
    match event {
        Event::Stretch(_) | Event::Provisional(_) => "stretches of accesses",
        Event::Map { .. }
        | Event::Looked { .. }
        | Event::Fault { .. }
        | Event::FaultCount { .. } => "memory checks",
        Event::Watched { .. } | Event::Incident { .. } => "checks inside kernels",
        Event::Enqueue(work) if work.kind == WorkKind::Transfer => "transfers",
        Event::Enqueue(work) if work.kind == WorkKind::Callback => "callbacks",
        Event::Enqueue(work) if work.kind == WorkKind::LeftOut => "work left out",
        Event::Enqueue(_) => "kernel launches",
        Event::Order { .. }
        | Event::OrderAhead { .. }
        | Event::OrderEnd { .. }
        | Event::Share { .. }
        | Event::Send { .. }
        | Event::Receive { .. }
        | Event::Fork { .. } => "signals and waits",
        Event::Allocate(_) | Event::AllocatePart(_) => "allocations",
        Event::StartThread { .. } => "threads",
        Event::CreateQueue(_) => "streams",
        Event::Call(_) | Event::Job(_) => "communication",
        Event::Free { .. } | Event::Retire(_) | Event::Complete { .. } | Event::End => {
            "completions and frees"
        }
        Event::Module { .. } | Event::Identity(_) | Event::Name { .. } | Event::Site { .. } => {
            "names and source lines"
        }
        Event::Hint(_) => "hints for advice",
        Event::Label(_) => "ranges and their names",
        Event::Unchecked { .. } | Event::Stopped | Event::PartlyRun { .. } => "things not checked",
    }
}
