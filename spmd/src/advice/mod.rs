//! Finds, in the source, the MPI calls that a program could do without or overlap with its work.
//!
//! Advice that breaks a correct program is worse than none. So each piece is about two points of
//! one function that always run together, with only the rank's own computing between them
//! (`stretches.rs`). The change then leaves all communication in the order that it had. The control
//! flow is read from the code itself. What the arguments and the pointers are comes from running the
//! interpreter once more (`observations.rs`).
//!
//! It misses calls that are in different functions or rounds of a loop, and work on other parts of
//! an array that is being sent.

mod barriers;
mod behaviour;
mod code;
mod library;
mod observations;
mod overlaps;
mod reductions;
mod stretches;
mod surroundings;

use std::collections::BTreeSet;
use std::sync::Arc;

use scabbard_api::spmd::{Kind, Model};
use scabbard_findings::{
    Evidence, Finding, FindingKind, FindingLocation, SourcePlace, Unchecked, words,
};
use scabbard_summary::Summary;

use self::code::{Code, MpiCall, Point};
pub(crate) use self::observations::Observations;
use crate::machine::Machine;
use crate::program::{Global, LinkedProgram};
use crate::{Analysis, initialise_globals, on_a_large_stack, run_from};

/// One piece of advice, before it is made a finding.
struct Suggestion<'a> {
    kind: FindingKind,
    call: &'a MpiCall<'a>,
    title: String,
    label: &'static str,
    notes: Vec<String>,
    fix: String,
}

/// The calls that earlier advice changes or relies on. Later advice leaves them as they are, so that
/// all of it can be taken together.
type SpokenFor = BTreeSet<Point>;

/// `analysis` must be of the same `units`. The error says why the program gets no advice at all.
pub fn advise(units: &[Summary], analysis: &Analysis) -> Result<Vec<Finding>, Unchecked> {
    let outcome = on_a_large_stack(|| advise_program(&LinkedProgram::link(units), analysis));
    let outcome = outcome.unwrap_or(Err("the analysis failed"));
    outcome.map_err(|reason| Unchecked {
        what: format!("what the program could do without, since {reason}"),
        place: None,
        fatal: false,
    })
}

fn advise_program(
    program: &LinkedProgram,
    analysis: &Analysis,
) -> Result<Vec<Finding>, &'static str> {
    if let Some(reason) = reason_for_silence(program, analysis) {
        return Err(reason);
    }
    let observations = observe(program, &analysis.ranks).ok_or(NOT_FOLLOWED)?;
    let code = Code::new(program, &observations);
    if code.may_call(exposes_memory) {
        return Err("it uses one-sided communication, shared memory or signals");
    }
    let calls = code.mpi_calls();

    let mut spoken_for = SpokenFor::new();
    let mut suggestions = barriers::suggest(&code, &calls, &mut spoken_for);
    suggestions.extend(reductions::suggest(&code, &calls, &mut spoken_for));
    suggestions.extend(overlaps::suggest(&code, &calls, &spoken_for));

    let mut advice = Vec::new();
    for suggestion in suggestions {
        advice.push(finding(suggestion, &analysis.ranks));
    }
    advice.sort_by_cached_key(Finding::identity);
    Ok(advice)
}

const NOT_FOLLOWED: &str = "some of it could not be followed";

fn reason_for_silence(program: &LinkedProgram, analysis: &Analysis) -> Option<&'static str> {
    if analysis.failure.is_some() {
        Some(NOT_FOLLOWED)
    } else if !analysis.findings.is_empty() {
        Some("it has findings")
    } else if program.on_the_host("main").is_none() {
        Some("it has no `main`")
    } else if program.starts_threads() {
        Some("it starts threads of its own")
    } else {
        None
    }
}

/// With such a call, even a plain load or store may be communication.
fn exposes_memory(global: &Global) -> bool {
    match global.call {
        Some(call) => {
            matches!(call.model, Model::Shmem | Model::Nvshmem) || call.kind == Kind::NewWindow
        }
        None => library::exposes_memory(global.name),
    }
}

/// `None` if the interpreter met a call that it could not follow.
fn observe(program: &LinkedProgram, sizes: &[u32]) -> Option<Observations> {
    let mut observations = Observations::default();
    for size in sizes {
        let mut machine = Machine::new(program, *size);
        observations.forget_objects();
        machine.observations = Some(observations);
        initialise_globals(&mut machine);
        let start = machine.state.clone();
        for entry in program.host_functions(|function| function.name == "main") {
            machine.state = start.clone();
            run_from(&mut machine, entry);
        }
        let is_exhausted = machine.is_exhausted();
        let (_, not_followed) = machine.findings.finish(program);
        if is_exhausted || !not_followed.is_empty() {
            return None;
        }
        observations = machine.observations?;
    }
    Some(observations)
}

fn finding(suggestion: Suggestion, sizes: &[u32]) -> Finding {
    let call = suggestion.call;
    let place = Arc::new(SourcePlace::new(vec![call.frame.clone()]));
    let location = FindingLocation::new(place, suggestion.label.into());
    let mut finding = Finding::new(
        suggestion.kind,
        suggestion.title,
        vec![location],
        suggestion.fix,
    );
    finding.evidence = Evidence::Static { reached: None };
    finding.notes = suggestion.notes;
    if call.is_its_result_used {
        let note = "the program uses this call's error code, so that check must change too";
        finding.notes.push(note.into());
    }
    let mut jobs = Vec::new();
    for size in sizes {
        jobs.push(words::counted((*size).into(), "rank", "ranks"));
    }
    finding.notes.push(format!(
        "this comes from the source, as analysed for {}",
        jobs.join(" and ")
    ));
    finding
}
