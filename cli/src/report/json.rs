//! The JSON report. Its fields are a contract, described in `docs/reports.md`.

use scabbard_findings::{
    Cost, FaultScene, FindingLocation, FirstByte, NamedMemory, SourcePlace, Sources, Who, words,
};
use scabbard_trace::{Frame, MemoryCheck};
use scabbard_verifier::MemoryCoverage;
use serde_json::{Value, json};

use super::{ReportEntry, memory_checks};
use crate::triage::Verdict;

pub(super) fn render(verdict: &Verdict) -> String {
    let report = verdict.report;
    let checked = report.checked;
    let findings = verdict
        .entries
        .iter()
        .map(|shown| entry(shown, &verdict.sources));
    let unchecked = report
        .unchecked
        .iter()
        .map(|gap| json!({ "what": words::unchecked(gap), "fatal": gap.fatal }));
    let report = json!({
        "complete": report.is_complete(),
        "findings": findings.collect::<Value>(),
        "harmless_races": verdict.harmless,
        "suppressed": verdict.suppressed,
        "in_baseline": verdict.in_baseline,
        "needs_unified_memory": report.needs_unified_memory,
        "checked": {
            "for": report.subjects,
            "memory": coverage(&report.memory_coverage),
            "files": checked.modules,
            "threads": checked.threads,
            "streams": checked.streams,
            "kernels": checked.kernels,
            "insides_of_kernels": checked.watched_kernels,
            "partial_kernels": checked.partial_kernels,
            "prebuilt_kernels": checked.prebuilt_kernels,
            "transfers": checked.transfers,
            "ranks": checked.ranks,
            "left_out": checked.left_out,
        },
        "unchecked": unchecked.collect::<Value>(),
    });
    format!("{report:#}\n")
}

/// For each memory check that the run had, the code that it covered.
fn coverage(coverage: &MemoryCoverage) -> Value {
    let mut value = json!({});
    for check in MemoryCheck::ALL {
        let covered = coverage.covered(check);
        if !covered.is_empty() {
            value[check.name()] = covered.into_iter().map(memory_checks::name_of).collect();
        }
    }
    value
}

fn entry(entry: &ReportEntry, sources: &Sources) -> Value {
    let finding = entry.finding;
    let locations = finding.locations.iter().map(|each| location(each, sources));
    let mut value = json!({
        "kind": finding.kind.name(),
        "evidence": words::evidence(finding.evidence),
        "count": finding.count,
        "message": finding.title,
        "locations": locations.collect::<Value>(),
    });
    match &finding.first_byte {
        Some(first_byte) => value["memory"] = memory(first_byte),
        None => {
            let branch = finding.branch.as_ref();
            value["branch"] = branch.map(|branch| location(branch, sources)).into();
        }
    }
    if let Some(scene) = &finding.scene {
        add_scene(&mut value, scene);
        value["notes"] = json!(finding.notes);
    }
    let evidence_note =
        words::evidence_note(finding.evidence).filter(|_| finding.first_byte.is_none());
    if finding.kind.is_advice() {
        value["notes"] = json!(finding.notes);
    }
    match finding.cost {
        Some(Cost::Microseconds(time)) => value["microseconds"] = time.into(),
        Some(Cost::Bytes(bytes)) => value["bytes"] = bytes.into(),
        None => {}
    }
    value["ranks"] = json!(finding.ranks);
    value["caveat"] = finding.caveat.as_deref().or(evidence_note).into();
    value["fix"] = finding.fix.as_str().into();
    value["level"] = finding.level().name().into();
    value["fingerprint"] = entry.fingerprint.as_str().into();
    value
}

fn memory(first_byte: &FirstByte) -> Value {
    match first_byte {
        FirstByte::Address(address) => json!({ "kind": "host", "address": address }),
        FirstByte::In { memory, offset } => place_in(memory, (*offset).into()),
    }
}

fn place_in(memory: &NamedMemory, offset: Value) -> Value {
    json!({
        "kind": words::memory_kind(memory.kind),
        "size": memory.size,
        "offset": offset,
        "name": memory.name.as_deref().map(words::demangled),
        "allocated_at": memory.allocated_at.as_ref().map(|place| frame(place.frame())),
    })
}

fn add_scene(finding: &mut Value, scene: &FaultScene) {
    if let Some(access) = scene.access {
        finding["address"] = access.address.into();
        finding["size"] = access.size.into();
    }
    if let Some(thread) = scene.thread {
        finding["block"] = json!(thread.block);
        finding["thread"] = json!(thread.thread);
    }
    if let Some(object) = &scene.object {
        let freed_at = object.freed_at.as_ref().map(|place| frame(place.frame()));
        finding["memory"] = place_in(&object.memory, object.offset.into());
        finding["memory"]["freed_at"] = freed_at.into();
    }
}

fn location(location: &FindingLocation, sources: &Sources) -> Value {
    let mut value = frame(location.place.frame());
    value["call_chain"] = call_chain(&location.place);
    if let Some(thread) = location.thread {
        value["block"] = json!(thread.block);
        value["thread"] = json!(thread.thread);
    }
    let Some(participant) = &location.participant else {
        value["label"] = location.label.as_str().into();
        return value;
    };
    value["access"] = words::access(participant.access).into();
    value["by"] = words::who(participant, sources).into();
    if let Who::Work { issued_at, .. } = &participant.who {
        value["issued_at"] = frame(issued_at.frame());
        value["issued_at"]["call_chain"] = call_chain(issued_at);
    }
    value["inline_chain"] = location.place.inline_chain().iter().map(frame).collect();
    value
}

fn call_chain(place: &SourcePlace) -> Value {
    place.call_chain().map(frame).collect()
}

fn frame(frame: &Frame) -> Value {
    json!({
        "file": words::file(frame),
        "line": frame.line,
        "column": frame.column,
        "function": words::function(frame),
    })
}
