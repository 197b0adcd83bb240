//! Checks collectives, messages, pending buffers and thread levels without running the program.
//!
//! All ranks are interpreted together, each with its real number, down every way that it may go
//! (`machine.rs`). Values that are not known are still told to be the same on two ranks or not
//! (`value.rs`). Five checks watch the interpreter:
//!
//! - `comparison.rs` compares the ranks' collectives.
//! - `messages/` pairs up messages, and finds deadlocks.
//! - `pending.rs` finds accesses to buffers that an operation still owns, and missing waits.
//! - `remote/` finds races on windows and symmetric memory.
//! - `threads.rs` finds OpenMP threads' misuse of MPI.
//!
//! `advice/` then finds the calls that a clean program could do without.
//!
//! It is neither sound nor complete. `docs/spmd.md` says what it can miss.
#![forbid(unsafe_code)]

mod abi;
mod accesses;
mod advice;
mod arithmetic;
mod calls;
mod cells;
mod comparison;
mod control;
mod externals;
mod finding;
mod flow;
mod gpu_calls;
mod handles;
mod history;
mod kernels;
mod machine;
mod memory;
mod messages;
mod openmp;
mod operations;
mod pending;
mod place;
mod program;
mod remote;
mod sizes;
mod starting_values;
mod state;
mod streams;
mod threads;
mod value;

use scabbard_api::spmd::Kind;
use scabbard_findings::{Finding, FindingKind, Unchecked};
use scabbard_summary::{Definition, Summary};

pub use crate::advice::advise;
use crate::finding::{Findings, is_about_messages};
use crate::machine::Machine;
use crate::program::LinkedProgram;
use crate::sizes::NamedSizes;
use crate::starting_values::KeptInStep;
use crate::state::State;
use crate::value::{Scalar, Value, each};

pub const MOST_RANKS: u32 = 64;
/// With no number given, this many of the usual ones are tried, and then more until the program
/// accepts one.
const ALWAYS_TRIED: usize = 2;
const USUAL_RANKS: [u32; 6] = [4, 2, 3, 8, 9, 1];
/// How many of the larger sizes that the program's conditions name are tried too.
const MOST_NAMED_SIZES: usize = 3;
/// As a report's last line lists them.
pub const SUBJECTS: [&str; 6] = [
    "races on buffers in use",
    "mismatched collectives",
    "mismatched messages",
    "deadlocks",
    "missing waits",
    "misuse of MPI by threads",
];
/// The interpreter recurses as deeply as the program's calls and loops nest.
const STACK_BYTES: usize = 1 << 30;
/// How many unknown arguments an entry point is given.
const ENTRY_ARGUMENTS: i32 = 32;

#[derive(Default)]
pub struct Analysis {
    pub findings: Vec<Finding>,
    /// What was not checked, and where.
    pub notes: Vec<Unchecked>,
    /// Why the program cannot be called clean.
    pub failure: Option<String>,
    pub ranks: Vec<u32>,
}

/// `ranks` must be from 1 to [`MOST_RANKS`].
pub fn analyse(units: &[Summary], ranks: Option<u32>) -> Analysis {
    debug_assert!(ranks.is_none_or(|ranks| (1..=MOST_RANKS).contains(&ranks)));
    let outcome = on_a_large_stack(|| analyse_each_size(units, ranks));
    outcome.unwrap_or_else(|| Analysis {
        failure: Some("the analysis failed".into()),
        ..Analysis::default()
    })
}

/// `None` if the work panics, or its thread cannot be started.
fn on_a_large_stack<Outcome: Send>(work: impl FnOnce() -> Outcome + Send) -> Option<Outcome> {
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
        builder.spawn_scoped(scope, work).ok()?.join().ok()
    })
}

/// What the analysis makes of a job of one size.
struct Job {
    size: u32,
    findings: Findings,
    failure: Option<String>,
    named_sizes: NamedSizes,
    kept_in_step: KeptInStep,
}

fn analyse_each_size(units: &[Summary], ranks: Option<u32>) -> Analysis {
    let program = LinkedProgram::link(units);
    let mut jobs = match ranks {
        Some(size) => vec![analyse_job(&program, size)],
        None => analyse_usual_sizes(&program),
    };
    let most = if ranks.is_some() { 0 } else { MOST_NAMED_SIZES };
    analyse_named_sizes(&program, &mut jobs, most);

    let mut all = Analysis::default();
    let mut has_a_size_whose_messages_match = false;
    for job in jobs {
        let (mut findings, notes) = job.findings.finish(&program);
        // Whether messages match depends on the size far more often than the rest does.
        for finding in &mut findings {
            if is_about_messages(finding.kind) && ranks.is_none() {
                finding.title += &format!(" (with {} ranks)", job.size);
            }
        }
        if job.failure.is_none() {
            all.ranks.push(job.size);
            has_a_size_whose_messages_match |=
                !findings.iter().any(|it| is_about_messages(it.kind));
        }
        all.failure = all.failure.or(job.failure);
        all.findings.extend(findings);
        all.notes.extend(notes);
    }
    if !all.ranks.is_empty() {
        all.failure = None;
    }
    // A program that never asks for the size is written for just one.
    if has_a_size_whose_messages_match && !program.calls(Kind::Size) {
        all.findings
            .retain(|finding| !is_about_messages(finding.kind));
    }
    all.findings.sort_by_cached_key(Finding::identity);
    all.findings.dedup_by_key(|finding| finding.identity());
    all.notes.sort_by(|one, other| one.what.cmp(&other.what));
    all.notes.dedup_by(|next, kept| next.what == kept.what);
    all
}

fn analyse_usual_sizes(program: &LinkedProgram) -> Vec<Job> {
    let mut jobs: Vec<Job> = Vec::new();
    for size in USUAL_RANKS {
        if jobs.len() >= ALWAYS_TRIED && jobs.iter().any(|job| job.failure.is_none()) {
            break;
        }
        jobs.push(analyse_job(program, size));
    }
    jobs
}

/// Adds jobs of the larger sizes that the program's conditions call for, and names the rest.
fn analyse_named_sizes(program: &LinkedProgram, jobs: &mut Vec<Job>, most: usize) {
    let named: Vec<_> = jobs.iter().map(|job| job.named_sizes.clone()).collect();
    let accepted = jobs.iter().filter(|job| job.failure.is_none());
    let largest = accepted.map(|job| job.size).max().unwrap_or(0);
    let limit = jobs.len() + most;
    for (size, site) in sizes::called_for(&named) {
        if size <= largest.into() || jobs.iter().any(|job| size == job.size.into()) {
            continue;
        }
        if jobs.len() < limit && size <= MOST_RANKS.into() {
            jobs.push(analyse_job(program, size as u32));
        } else {
            let what = format!("what a condition does with {size} ranks or more");
            jobs[0].findings.note(what, site);
        }
    }
}

fn analyse_job(program: &LinkedProgram, size: u32) -> Job {
    let job = interpret(program, size, KeptInStep::default());
    if job.findings.has_any(FindingKind::CollectiveMismatch) && !job.kept_in_step.is_empty() {
        return interpret(program, size, job.kept_in_step);
    }
    job
}

fn interpret(program: &LinkedProgram, size: u32, kept_in_step: KeptInStep) -> Job {
    let mut machine = Machine::new(program, size);
    machine.starting_values.assumed = kept_in_step;
    initialise_globals(&mut machine);
    let mut entries = program.host_functions(|function| function.name == "main");
    let is_a_library = entries.is_empty();
    if is_a_library {
        entries = program.host_functions(|function| function.communicates && !function.is_used);
    }
    let start = machine.state.clone();
    let mut has_ended = true;
    for entry in entries {
        machine.state = start.clone();
        let end = run_from(&mut machine, entry);
        has_ended &= end.ranks != 0 || is_a_library;
        check_histories(&mut machine, &end);
    }
    machine.report_remote_races();
    let failure = if machine.is_exhausted() {
        Some("the program is too large to follow to its end".into())
    } else if !has_ended {
        Some(format!(
            "with {size} ranks, no way through the program was found to reach its end"
        ))
    } else {
        None
    };
    Job {
        size,
        findings: machine.findings,
        failure,
        named_sizes: machine.named_sizes,
        kept_in_step: machine.starting_values.found,
    }
}

fn check_histories(machine: &mut Machine, end: &State) {
    let is_whole = !machine.is_exhausted();
    let findings = &mut machine.findings;
    for group in &machine.handles.collectives {
        let members: Vec<_> = each(group & end.ranks).collect();
        for (index, member) in members.iter().enumerate() {
            if index > 0 {
                comparison::compare(&end.histories, [members[0], *member], findings);
            }
            if machine.handles.has_vector_collectives {
                for earlier in &members[..=index] {
                    comparison::compare_exchanges(&end.histories, [*earlier, *member], findings);
                }
            }
        }
    }
    // Ranks that disagree on collectives would only seem to deadlock as well.
    if is_whole && !findings.has_any(FindingKind::CollectiveMismatch) {
        messages::replay(&end.steps, machine.world, end.ranks, findings);
    }
}

/// Stores the variables' first values, and runs C++'s static constructors.
fn initialise_globals(machine: &mut Machine) {
    let program = machine.program;
    for (id, global) in program.globals() {
        let Definition::Variable {
            size,
            values,
            is_whole,
        } = global.definition
        else {
            continue;
        };
        let start = Scalar::address(id);
        if *is_whole {
            machine.store(&start.into(), *size, &Value::number(0));
        }
        for (offset, size, value) in values {
            let value = machine.constant(global.unit, *value).into();
            machine.store(&start.plus(*offset as i64).into(), (*size).into(), &value);
        }
    }
    for id in program.host_functions(|function| function.name.starts_with("_GLOBAL__sub_I")) {
        machine.call(&Scalar::address(id).into(), &[]);
    }
}

/// Returns the state at the end of communication, or else at the entry point's return.
fn run_from(machine: &mut Machine, entry: u64) -> State {
    let arguments: Vec<Value> = (0..ENTRY_ARGUMENTS)
        .map(|index| Scalar::unknown((entry, index), index).into())
        .collect();
    machine.call(&Scalar::address(entry).into(), &arguments);
    let finished = std::mem::take(&mut machine.finished);
    let returned = std::mem::take(&mut machine.state);
    if finished.ranks != 0 {
        finished
    } else {
        returned
    }
}
