//! Blocking calls that could run during the work that follows them.
//!
//! The wait comes before the rank's next communication, so other ranks see the same calls in the
//! same order.

use std::collections::BTreeSet;

use scabbard_api::spmd::{Kind, Pattern, Role};
use scabbard_findings::FindingKind;
use scabbard_summary::PositionId;

use super::code::{Code, MpiCall, MpiCalls};
use super::{SpokenFor, Suggestion, stretches, surroundings};

/// The first and the last line, in the file of the call.
type WorkLines = [u32; 2];

pub(super) fn suggest<'a>(
    code: &Code,
    calls: &'a MpiCalls<'a>,
    spoken_for: &SpokenFor,
) -> Vec<Suggestion<'a>> {
    let mut suggestions = Vec::new();
    for call in calls.values() {
        if !spoken_for.contains(&call.point)
            && code.knows_the_buffers_of(call)
            && let Some(replacement) = replacement(call)
            && let Some(work) = independent_work(code, call)
            && !surroundings::may_matter_to_a_transfer(code, call)
        {
            suggestions.push(suggestion(call, &replacement, work));
        }
    }
    suggestions
}

/// What to call instead, in words. `None` if there is nothing to gain, or if the call also reads
/// arrays of counts.
fn replacement(call: &MpiCall) -> Option<String> {
    let row = call.row;
    let has_arrays = row.has(Role::SendCounts) || row.has(Role::RecvCounts);
    match row.kind {
        Kind::Collective(Pattern::Barrier) => return None,
        Kind::Collective(_) if !has_arrays => {}
        Kind::Message if row.is_buffered || row.has(Role::Both) => return None,
        // `MPI_Isendrecv` needs MPI 4.
        Kind::Message if row.has(Role::To) && row.has(Role::From) => {
            return Some("`MPI_Irecv` and `MPI_Isend`".into());
        }
        Kind::Message if row.has(Role::To) || row.has(Role::From) => {}
        _ => return None,
    }
    let (prefix, operation) = call.name.split_once('_')?;
    Some(format!("`{prefix}_I{}`", operation.to_lowercase()))
}

fn lines_of(
    code: &Code,
    call: &MpiCall,
    positions: impl IntoIterator<Item = PositionId>,
) -> BTreeSet<u32> {
    let function = &code.functions[&call.point.function];
    let mut lines = BTreeSet::new();
    for site in positions.into_iter().filter_map(|it| function.site(it)) {
        let frame = code.program.frame(site);
        if frame.file == call.frame.file {
            lines.insert(frame.line);
        }
    }
    lines
}

/// The lines from the first long loop after the call to the last that it can overlap with.
fn independent_work(code: &Code, call: &MpiCall) -> Option<WorkLines> {
    let stretch = stretches::after(code, call);
    let mut loops = Vec::new();
    let mut end = call.point;
    for piece in &stretch.pieces {
        if !piece.behaviour.is_independent_of(call) {
            break;
        }
        if piece.behaviour.has_a_long_loop {
            loops.push(lines_of(code, call, piece.positions.iter().copied()));
        }
        end = piece.after;
    }

    // The wait goes between two lines, so the work must end on a line before all that follows it.
    let function = &code.functions[&end.function];
    let rest = &function.steps(end.block)[end.index..];
    let mut later: Vec<_> = rest.iter().map(|step| step.position).collect();
    let exit = &function.body.blocks[end.block as usize];
    if function.successors(end.block).len() > 1 {
        later.push(exit.exit_position);
    }
    let limit = lines_of(code, call, later).first().copied();
    let mut work = BTreeSet::new();
    for lines in loops {
        let is_in_order = lines.first() > Some(&call.frame.line)
            && limit.is_none_or(|limit| lines.last() < Some(&limit));
        if !is_in_order {
            break;
        }
        work.extend(lines);
    }
    Some([*work.first()?, *work.last()?])
}

fn suggestion<'a>(call: &'a MpiCall<'a>, replacement: &str, work: WorkLines) -> Suggestion<'a> {
    let [first, last] = work;
    let lines = if first == last {
        format!("line {first}")
    } else {
        format!("lines {first} to {last}")
    };
    Suggestion {
        kind: FindingKind::NeedlessWait,
        call,
        title: format!("`{}` blocks before work that does not need it", call.name),
        label: "the wait for this can come later",
        notes: vec![
            format!("the work on {lines} could run meanwhile"),
            "the buffers must stay in scope until the wait".into(),
        ],
        fix: format!("call {replacement} here, and wait after the work that ends on line {last}"),
    }
}
