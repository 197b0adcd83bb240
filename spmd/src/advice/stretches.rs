//! The code after a call that always runs with it, and that involves no other process.
//!
//! It is a row of *pieces*. Each is one instruction, or a whole branch or loop that has one way in
//! and one way out. So whatever reaches the end of a piece has made the call exactly once before.

use std::collections::BTreeSet;

use scabbard_summary::{BlockId, PositionId};

use super::behaviour::{Behaviour, Conduct};
use super::code::{Code, HostFunction, MpiCall, MpiCalls, Point};
use crate::flow::END;

pub(super) struct Piece {
    pub(super) behaviour: Behaviour,
    pub(super) positions: Vec<PositionId>,
    /// What runs next.
    pub(super) after: Point,
}

pub(super) struct Stretch {
    pub(super) pieces: Vec<Piece>,
    /// The instruction that ends it, unless a branch, a loop or a return does.
    end: Option<Point>,
}

impl Stretch {
    /// The call that ends it.
    pub(super) fn next_call<'a>(&self, calls: &'a MpiCalls<'a>) -> Option<&'a MpiCall<'a>> {
        calls.get(&self.end?)
    }

    pub(super) fn behaviour(&self) -> Behaviour {
        let mut sum = Behaviour::default();
        for piece in &self.pieces {
            sum.add(&piece.behaviour);
        }
        sum
    }
}

pub(super) fn after(code: &Code, call: &MpiCall) -> Stretch {
    let mut pieces = Vec::new();
    let mut point = call.point;
    point.index += 1;
    while let Some(piece) = piece_at(code, point) {
        if piece.behaviour.conduct > Conduct::UsesMemoryUnseen {
            let end = Some(point);
            return Stretch { pieces, end };
        }
        point = piece.after;
        pieces.push(piece);
    }
    Stretch { pieces, end: None }
}

fn piece_at(code: &Code, point: Point) -> Option<Piece> {
    if let Some(step) = code.step(point) {
        return Some(Piece {
            behaviour: code.behaviour_at(point),
            positions: vec![step.position],
            after: Point {
                index: point.index + 1,
                ..point
            },
        });
    }
    let function = &code.functions[&point.function];
    let (inside, next) = region_after(function, point.block)?;
    let mut piece = Piece {
        behaviour: Behaviour::default(),
        positions: Vec::new(),
        after: Point {
            function: point.function,
            block: next,
            index: 0,
        },
    };
    for id in inside {
        let behaviour = code.behaviour_of_block(point.function, id);
        piece.behaviour.add(&behaviour);
        let block = &function.body.blocks[id as usize];
        let positions = block.steps.iter().map(|step| step.position);
        piece.positions.extend(positions);
        piece.positions.push(block.exit_position);
    }
    Some(piece)
}

/// The first block that runs exactly once for each run of `start`, and the blocks between the two.
fn region_after(function: &HostFunction, start: BlockId) -> Option<(BTreeSet<BlockId>, BlockId)> {
    let mut next = function.flow.meetings[start as usize];
    while next != END && next != start && function.live_blocks.contains_key(&next) {
        let inside = blocks_between(function, start, next);
        if inside.contains(&start) {
            return None;
        }
        let has_another_way_in = |block: &BlockId| {
            let mut sources = function.live_blocks[block].iter();
            sources.any(|source| *source != start && !inside.contains(source))
        };
        if !inside.iter().chain([&next]).any(has_another_way_in) {
            return Some((inside, next));
        }
        next = function.flow.meetings[next as usize];
    }
    None
}

fn blocks_between(function: &HostFunction, start: BlockId, end: BlockId) -> BTreeSet<BlockId> {
    let mut found = BTreeSet::new();
    let mut to_visit = function.successors(start);
    while let Some(block) = to_visit.pop() {
        if block != end && found.insert(block) {
            to_visit.extend(function.successors(block));
        }
    }
    found
}
