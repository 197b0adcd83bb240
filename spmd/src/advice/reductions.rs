//! A reduce whose result is then broadcast as it is, which one all-reduce does.

use scabbard_api::spmd::{Kind, Pattern};
use scabbard_findings::{FindingKind, words};

use super::code::{Code, MpiCall, MpiCalls};
use super::{SpokenFor, Suggestion, stretches, surroundings};

pub(super) fn suggest<'a>(
    code: &Code,
    calls: &'a MpiCalls<'a>,
    spoken_for: &mut SpokenFor,
) -> Vec<Suggestion<'a>> {
    let mut suggestions = Vec::new();
    for reduce in calls.values() {
        if let Some(broadcast) = broadcast_of_its_result(code, calls, reduce)
            && !surroundings::may_matter_to_a_transfer(code, reduce)
            && !surroundings::may_matter_to_a_transfer(code, broadcast)
        {
            spoken_for.extend([reduce.point, broadcast.point]);
            suggestions.push(suggestion(reduce, broadcast));
        }
    }
    suggestions
}

fn broadcast_of_its_result<'a>(
    code: &Code,
    calls: &'a MpiCalls<'a>,
    reduce: &MpiCall,
) -> Option<&'a MpiCall<'a>> {
    // Only a reduce lets the other ranks give one buffer for both sides.
    if reduce.row.kind != Kind::Collective(Pattern::Reduce)
        || reduce.seen.may_be_in_place
        || !code.knows_the_buffers_of(reduce)
    {
        return None;
    }
    let between = stretches::after(code, reduce);
    let next = between.next_call(calls)?;
    let sends_it_on = next.row.kind == Kind::Collective(Pattern::Broadcast)
        && next.seen.communicators == reduce.seen.communicators
        && next.seen.results == reduce.seen.results
        && between.behaviour().is_independent_of(reduce);
    sends_it_on.then_some(next)
}

fn suggestion<'a>(reduce: &MpiCall, broadcast: &'a MpiCall<'a>) -> Suggestion<'a> {
    let all_reduce = reduce.name.replace("Reduce", "Allreduce");
    Suggestion {
        kind: FindingKind::RedundantTransfer,
        call: broadcast,
        title: format!(
            "`{}` only passes on the result of `{}`",
            broadcast.name, reduce.name
        ),
        label: "an all-reduce would give every rank this",
        notes: vec![
            "an all-reduce may combine floating-point numbers in another order, and round them \
             differently"
                .into(),
        ],
        fix: format!(
            "remove the broadcast, and call `{all_reduce}` in the place of the reduce at {}",
            words::position(&reduce.frame)
        ),
    }
}
