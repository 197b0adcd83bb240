//! Looks for what is near a call, and may depend on how long the call takes.
//!
//! *Near* is anything that can run between the call and a collective on either side of it.

use std::collections::BTreeSet;

use scabbard_api::spmd::Kind;
use scabbard_summary::{BlockId, Exit};

use super::behaviour::Conduct;
use super::code::{Code, MpiCall, Point};
use crate::flow::FlowPart;

#[derive(Clone, Copy)]
enum Direction {
    Forwards,
    Backwards,
}

/// A barrier is often there to line up clocks or to sort printed lines, even in a distant caller.
pub(super) fn may_matter_to_a_barrier(code: &Code, barrier: &MpiCall) -> bool {
    conduct_near(code, barrier, |_| true) >= Conduct::Prints
        || may_have_unknown_callers(code, barrier.point.function)
}

/// Whether it may be reached through a function that only a pointer leads to.
fn may_have_unknown_callers(code: &Code, function: u64) -> bool {
    let mut visited = BTreeSet::from([function]);
    let mut to_visit = vec![function];
    while let Some(id) = to_visit.pop() {
        let callers = &code.functions[&id].callers;
        let is_main = code.program.global(id).is_some_and(|it| it.name == "main");
        if callers.is_empty() && !is_main && code.is_reached(id, 0) {
            return true;
        }
        for caller in callers {
            if visited.insert(caller.function) {
                to_visit.push(caller.function);
            }
        }
    }
    false
}

/// A clock outside the call's loop or function times the whole of that, and is no objection.
pub(super) fn may_matter_to_a_transfer(code: &Code, call: &MpiCall) -> bool {
    let flow = code.functions[&call.point.function].flow;
    let its_loop = innermost_loop(&flow.parts, call.point.block);
    let is_within = |point: Point| {
        point.function == call.point.function
            && its_loop.as_ref().is_none_or(|it| it.contains(&point.block))
    };
    conduct_near(code, call, is_within) == Conduct::MayDependOnTiming
}

fn innermost_loop(parts: &[FlowPart], block: BlockId) -> Option<Vec<BlockId>> {
    for part in parts {
        let FlowPart::Loop(_, inner) = part else {
            continue;
        };
        let mut blocks = Vec::new();
        part.add_blocks_to(&mut blocks);
        if blocks.contains(&block) {
            return innermost_loop(inner, block).or(Some(blocks));
        }
    }
    None
}

fn conduct_near(code: &Code, call: &MpiCall, is_within: impl Fn(Point) -> bool) -> Conduct {
    let mut worst = code.behaviour_at(call.point).conduct;
    for direction in [Direction::Forwards, Direction::Backwards] {
        let mut visited = BTreeSet::new();
        let mut left_functions = BTreeSet::new();
        let mut to_leave = vec![call.point];
        while let Some(point) = to_leave.pop() {
            let Some(neighbours) = neighbours(code, point, direction) else {
                if left_functions.insert(point.function) {
                    to_leave.extend(&code.functions[&point.function].callers);
                }
                continue;
            };
            for next in neighbours {
                if is_within(next) && !is_a_collective(code, next) && visited.insert(next) {
                    worst = worst.max(code.behaviour_at(next).conduct);
                    to_leave.push(next);
                }
            }
        }
    }
    worst
}

fn is_a_collective(code: &Code, point: Point) -> bool {
    let row = code.callee(point).and_then(|(_, callee)| callee.call);
    row.is_some_and(|row| matches!(row.kind, Kind::Collective(_) | Kind::Init | Kind::Finalize))
}

/// `None` where the function begins or returns.
fn neighbours(code: &Code, point: Point, direction: Direction) -> Option<Vec<Point>> {
    let function = &code.functions[&point.function];
    let at = |block, index| Point {
        function: point.function,
        block,
        index,
    };
    let exit_of = |block| at(block, function.steps(block).len());
    let exit = &function.body.blocks[point.block as usize].exit;
    match direction {
        Direction::Forwards if point != exit_of(point.block) => {
            Some(vec![at(point.block, point.index + 1)])
        }
        Direction::Forwards if matches!(exit, Exit::Return(_)) => None,
        Direction::Forwards => {
            let targets = function.successors(point.block);
            Some(targets.into_iter().map(|block| at(block, 0)).collect())
        }
        Direction::Backwards if point.index > 0 => Some(vec![at(point.block, point.index - 1)]),
        Direction::Backwards if point.block == 0 => None,
        Direction::Backwards => {
            let sources = &function.live_blocks[&point.block];
            Some(sources.iter().map(|block| exit_of(*block)).collect())
        }
    }
}
