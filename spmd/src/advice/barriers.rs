//! Barriers that a neighbouring collective makes redundant.
//!
//! No member leaves an all-reduce before all have come to it, since its result depends on them all.
//! So it orders all that comes before the pair against all that comes after. Only the code between
//! the two loses order, and no other rank can see what that does.

use scabbard_api::spmd::{Kind, Pattern, Role};
use scabbard_findings::{FindingKind, words};
use scabbard_summary::SummaryOperand;

use super::behaviour::Conduct;
use super::code::{Code, MpiCall, MpiCalls};
use super::{SpokenFor, Suggestion, stretches, surroundings};

/// A barrier, and the call that can stand in for it.
struct Pair<'a> {
    barrier: &'a MpiCall<'a>,
    cover: &'a MpiCall<'a>,
}

pub(super) fn suggest<'a>(
    code: &Code,
    calls: &'a MpiCalls<'a>,
    spoken_for: &mut SpokenFor,
) -> Vec<Suggestion<'a>> {
    let mut pairs = pairs(code, calls);
    // A barrier that covers another has to stay, so that is the last resort.
    pairs.sort_by_key(|pair| is_a_barrier(pair.cover));
    let mut suggestions: Vec<Suggestion> = Vec::new();
    for Pair { barrier, cover } in pairs {
        let is_cover_removed = suggestions.iter().any(|it| it.call.point == cover.point);
        if spoken_for.contains(&barrier.point)
            || is_cover_removed
            || surroundings::may_matter_to_a_barrier(code, barrier)
        {
            continue;
        }
        spoken_for.extend([barrier.point, cover.point]);
        suggestions.push(suggestion(barrier, cover));
    }
    suggestions
}

fn pairs<'a>(code: &Code, calls: &'a MpiCalls<'a>) -> Vec<Pair<'a>> {
    let mut pairs = Vec::new();
    for first in calls.values().filter(|call| holds_all_members(call)) {
        let between = stretches::after(code, first);
        let Some(second) = between.next_call(calls).filter(|it| holds_all_members(it)) else {
            continue;
        };
        // An access that was not seen might change a variable that holds the communicator.
        let can_be_trusted =
            between.behaviour().conduct == Conduct::Computes || has_a_fixed_communicator(second);
        if first.seen.communicators != second.seen.communicators || !can_be_trusted {
            continue;
        }
        for (barrier, cover) in [(second, first), (first, second)] {
            if is_a_barrier(barrier) {
                pairs.push(Pair { barrier, cover });
            }
        }
    }
    pairs
}

fn is_a_barrier(call: &MpiCall) -> bool {
    call.row.kind == Kind::Collective(Pattern::Barrier)
}

/// A collective need not wait for a member that gives it no data.
fn holds_all_members(call: &MpiCall) -> bool {
    let Kind::Collective(pattern) = call.row.kind else {
        return false;
    };
    is_a_barrier(call) || (pattern.is_a_barrier() && !call.seen.may_move_nothing)
}

fn has_a_fixed_communicator(call: &MpiCall) -> bool {
    let position = call.row.position(Role::Comm);
    matches!(
        position.and_then(|position| call.arguments.get(position)),
        Some(SummaryOperand::Number(_) | SummaryOperand::Address(..))
    )
}

fn suggestion<'a>(barrier: &'a MpiCall<'a>, cover: &MpiCall) -> Suggestion<'a> {
    let place = words::position(&cover.frame);
    Suggestion {
        kind: FindingKind::NeedlessWait,
        call: barrier,
        title: format!(
            "`{}` adds no order to the `{}` next to it",
            barrier.name, cover.name
        ),
        label: "this barrier can go",
        notes: vec![format!(
            "no rank leaves the `{}` at {place} before all have come to it, and they only compute \
             between the two",
            cover.name
        )],
        fix: format!("remove the barrier, and keep the call at {place}"),
    }
}
