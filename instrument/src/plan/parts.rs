//! Sorts a kernel's marks into those that a plan can describe and those that it must record itself.

use scabbard_ir::Value;
use scabbard_plan::NodeId;

use super::{Flow, Purpose, Region, Translator};
use crate::marks::{self, MarkedAccess};

/// A part of the kernel that has marks.
pub(crate) enum Part {
    Recorded(Value),
    Described {
        mark: Value,
        guard: NodeId,
        address: NodeId,
        size: NodeId,
    },
    Loop {
        /// `None` if its rounds are not known. Then nothing in it is described.
        rounds: Option<Rounds>,
        parts: Vec<Part>,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct Rounds {
    pub(crate) dimension: u8,
    pub(crate) guard: NodeId,
    pub(crate) repeats: NodeId,
}

impl Part {
    /// Each with whether it is described.
    pub(crate) fn marks(&self) -> Vec<(Value, bool)> {
        match self {
            Self::Recorded(mark) => vec![(*mark, false)],
            Self::Described { mark, .. } => vec![(*mark, true)],
            Self::Loop { parts, .. } => parts.iter().flat_map(Self::marks).collect(),
        }
    }
}

/// In the order in which the kernel runs them.
pub(crate) fn parts_of_a_kernel(translator: &mut Translator<impl Purpose>) -> Vec<Part> {
    parts_of(None, true, translator)
}

fn parts_of(
    region: Region,
    are_its_rounds_known: bool,
    translator: &mut Translator<impl Purpose>,
) -> Vec<Part> {
    let flow = translator.flow;
    let mut parts = Vec::new();
    for member in flow.members(region) {
        if flow.is_a_header(member) && Some(member) != region {
            let mut rounds = None;
            if are_its_rounds_known && loop_has_marks(member, flow) {
                rounds = rounds_of(member, region, translator);
            }
            let inner = parts_of(Some(member), rounds.is_some(), translator);
            if !inner.is_empty() {
                parts.push(Part::Loop {
                    rounds,
                    parts: inner,
                });
            }
            continue;
        }
        let marks = marks::among(&flow.blocks[member].instructions());
        let mut guard = None;
        if are_its_rounds_known && !marks.is_empty() {
            guard = translator.reaches(region, member);
        }
        for mark in marks {
            let described = guard.and_then(|guard| describe(mark, guard, translator));
            parts.push(described.unwrap_or(Part::Recorded(mark)));
        }
    }
    parts
}

fn loop_has_marks(header: usize, flow: &Flow) -> bool {
    (header..flow.blocks.len())
        .filter(|block| flow.is_inside(*block, header))
        .any(|block| !marks::among(&flow.blocks[block].instructions()).is_empty())
}

fn rounds_of(
    header: usize,
    around: Region,
    translator: &mut Translator<impl Purpose>,
) -> Option<Rounds> {
    Some(Rounds {
        dimension: translator.dimension_of(header)?,
        guard: translator.reaches(around, header)?,
        repeats: translator.repeats(header)?,
    })
}

fn describe(mark: Value, guard: NodeId, translator: &mut Translator<impl Purpose>) -> Option<Part> {
    let access = MarkedAccess::of_mark(mark);
    if access.repeat.is_some() {
        return None;
    }
    Some(Part::Described {
        mark,
        guard,
        address: translator.operand(access.address, mark)?,
        size: translator.operand(access.size, mark)?,
    })
}
