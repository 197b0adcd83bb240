//! Evaluates a plan's expressions over one cell.
//!
//! Only the operands that decide a result are evaluated, so what a guard excludes causes no cuts.
//! What is undefined on a GPU, such as a division by zero, gives zero.

use crate::budget::Budget;
use crate::cell::{Cell, Cut};
use crate::format::{
    BLOCK_INDEX, Expression, FIRST_LOOP, MOST_CARRIED, Node, NodeId, Operator, THREAD_INDEX,
};
use crate::launch::Arguments;
use crate::linear::{Division, Linear};
use crate::renumbering::Renumbering;
use crate::sources::Sources;

const COST_OF_A_NODE: u64 = 100;

/// What is known at some place in a kernel, beyond the launch's arguments.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Assumptions {
    unknown: Sources,
    /// Zero for those that are unknown.
    carried: [u64; MOST_CARRIED as usize],
}

impl Default for Assumptions {
    fn default() -> Self {
        Self {
            unknown: Sources::MEMORY | Sources::ALL_CARRIED,
            carried: [0; _],
        }
    }
}

impl Assumptions {
    pub(crate) fn know(&mut self, sources: Sources) {
        self.unknown = self.unknown.without(sources);
    }

    pub(crate) fn set(&mut self, carried: u8, value: u64) {
        self.know(Sources::carried(carried));
        self.carried[usize::from(carried)] = value;
    }

    pub(crate) fn forget(&mut self, sources: Sources) {
        self.unknown = self.unknown | sources;
        for (number, value) in (0..).zip(&mut self.carried) {
            if sources.meets(Sources::carried(number)) {
                *value = 0;
            }
        }
    }
}

pub(crate) struct Values<'a> {
    nodes: &'a [Node],
    /// For each node.
    sources: Vec<Sources>,
    arguments: &'a Arguments,
    assumptions: Assumptions,
    pub(crate) budget: Budget,
    cell: Cell,
    /// How many cells there have been. Each known value has the number of its own.
    cell_number: u64,
    known: Vec<(u64, Linear)>,
    renumbering: Option<Renumbering>,
}

impl<'a> Values<'a> {
    pub(crate) fn new(nodes: &'a [Node], arguments: &'a Arguments, budget: Budget) -> Self {
        Self {
            nodes,
            sources: Sources::of_each(nodes),
            arguments,
            assumptions: Assumptions::default(),
            budget,
            cell: Cell::of_extents(&[]),
            cell_number: 1,
            known: vec![Default::default(); nodes.len()],
            renumbering: None,
        }
    }

    pub(crate) fn extents(&self) -> [u64; FIRST_LOOP as usize] {
        self.arguments.extents
    }

    pub(crate) fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn renumber(&mut self, renumbering: Renumbering) {
        self.renumbering = Some(renumbering);
        self.cell_number += 1;
    }

    pub(crate) fn move_to(&mut self, cell: &Cell) {
        if self.cell != *cell {
            self.cell = *cell;
            self.cell_number += 1;
        }
    }

    pub(crate) fn assume(&mut self, assumptions: &Assumptions) {
        if self.assumptions != *assumptions {
            self.assumptions = assumptions.clone();
            self.cell_number += 1;
        }
    }

    pub(crate) fn expression(&self, id: NodeId) -> Expression {
        self.nodes[id.0 as usize].expression
    }

    pub(crate) fn sources(&self, id: NodeId) -> Sources {
        self.sources[id.0 as usize]
    }

    /// Of any other node, only [`Self::may_be`] may be asked.
    pub(crate) fn is_known(&self, id: NodeId) -> bool {
        !self.sources(id).meets(self.assumptions.unknown)
    }

    pub(crate) fn may_be(&mut self, condition: NodeId, truth: bool) -> Result<bool, Cut> {
        if self.is_known(condition) {
            return Ok(self.holds(condition)? == truth);
        }
        // Shared operands are visited again, which can take long.
        let may_go_on = self.budget.spend(COST_OF_A_NODE).is_ok();
        match self.expression(condition) {
            Expression::Select(test, then, otherwise) if may_go_on => {
                if self.may_be(test, true)? && self.may_be(then, truth)? {
                    return Ok(true);
                }
                Ok(self.may_be(test, false)? && self.may_be(otherwise, truth)?)
            }
            _ => Ok(true),
        }
    }

    fn holds(&mut self, condition: NodeId) -> Result<bool, Cut> {
        Ok(self.constant(condition, false)? != 0)
    }

    pub(crate) fn constant(&mut self, id: NodeId, is_signed: bool) -> Result<i128, Cut> {
        self.exact(id, is_signed)?.as_constant(&self.cell)
    }

    pub(crate) fn exact(&mut self, id: NodeId, is_signed: bool) -> Result<Linear, Cut> {
        self.wrapping(id)?
            .exact(self.bits(id), is_signed, &self.cell)
    }

    fn bits(&self, id: NodeId) -> u32 {
        self.nodes[id.0 as usize].bits.into()
    }

    /// Only as many of its low bits count as the node has.
    pub(crate) fn wrapping(&mut self, id: NodeId) -> Result<Linear, Cut> {
        let index = id.0 as usize;
        if self.known[index].0 == self.cell_number {
            return Ok(self.known[index].1);
        }
        debug_assert!(self.is_known(id));
        self.budget.note(COST_OF_A_NODE);
        if let Some(renumbering) = self.renumbering.as_ref().filter(|it| it.stands_for(id)) {
            return Ok(renumbering.number_over(&self.cell));
        }
        let constant = |value: u64| Linear::constant(value.into());
        let value = match self.nodes[index].expression {
            Expression::Constant(value) => constant(value),
            Expression::Input(number) => constant(self.arguments.inputs[number as usize]),
            Expression::Extent(dimension) => constant(self.arguments.extents[dimension as usize]),
            Expression::Index(dimension) => self.index(dimension)?,
            Expression::Binary(operator, left, right) => self.binary(operator, left, right)?,
            Expression::Select(condition, then, otherwise) => {
                let chosen = if self.holds(condition)? {
                    then
                } else {
                    otherwise
                };
                self.wrapping(chosen)?
            }
            Expression::ZeroExtendOrTruncate(value) if self.bits(id) <= self.bits(value) => {
                self.wrapping(value)?
            }
            Expression::ZeroExtendOrTruncate(value) => self.exact(value, false)?,
            Expression::SignExtend(value) => self.exact(value, true)?,
            Expression::Carried(number) => constant(self.assumptions.carried[number as usize]),
            Expression::Unknown => unreachable!("only what is known is evaluated"),
        };
        self.known[index] = (self.cell_number, value);
        Ok(value)
    }

    fn index(&self, dimension: u8) -> Result<Linear, Cut> {
        let Some(renumbering) = self.renumbering.as_ref().filter(|_| dimension < FIRST_LOOP) else {
            return Ok(Linear::index(dimension.into(), &self.cell));
        };
        let width = self.arguments.extents[usize::from(THREAD_INDEX)];
        let parts = || {
            renumbering
                .number_over(&self.cell)
                .divide(width.into(), &self.cell)
        };
        Ok(match dimension {
            THREAD_INDEX => parts()?.remainder,
            BLOCK_INDEX => parts()?.quotient,
            _ => Linear::default(),
        })
    }

    fn binary(&mut self, operator: Operator, left: NodeId, right: NodeId) -> Result<Linear, Cut> {
        let truth = |holds: bool| Linear::constant(holds.into());
        Ok(match operator {
            Operator::Add => self.wrapping(left)? + self.wrapping(right)?,
            Operator::Subtract => self.wrapping(left)? - self.wrapping(right)?,
            Operator::Multiply => self.wrapping(left)? * self.constant(right, true)?,
            Operator::Divide { is_signed } => self.divide(left, right, is_signed)?.quotient,
            Operator::Remainder { is_signed } => self.divide(left, right, is_signed)?.remainder,
            Operator::ShiftLeft => match self.power_of_two(right)? {
                Some(factor) => self.wrapping(left)? * factor,
                None => Linear::default(),
            },
            Operator::ShiftRight { is_signed } => match self.power_of_two(right)? {
                Some(divisor) => {
                    let value = self.exact(left, is_signed)?;
                    value.divide(divisor, &self.cell)?.quotient
                }
                None => Linear::default(),
            },
            Operator::And => self.common_bits(left, right)?,
            Operator::Or => {
                self.wrapping(left)? + self.wrapping(right)? - self.common_bits(left, right)?
            }
            Operator::Xor => {
                self.wrapping(left)? + self.wrapping(right)? - self.common_bits(left, right)? * 2
            }
            Operator::IsEqual => {
                let difference = self.wrapping(left)? - self.wrapping(right)?;
                let difference = difference.exact(self.bits(left), true, &self.cell)?;
                truth(!difference.is_below(0, &self.cell)? && difference.is_below(1, &self.cell)?)
            }
            Operator::IsLess { is_signed } => {
                let difference = self.exact(left, is_signed)? - self.exact(right, is_signed)?;
                truth(difference.is_below(0, &self.cell)?)
            }
        })
    }

    /// `None` for a shift by all the bits or more.
    fn power_of_two(&mut self, exponent: NodeId) -> Result<Option<i128>, Cut> {
        let places = self.constant(exponent, false)?;
        if places < self.bits(exponent).into() {
            Ok(Some(1 << places))
        } else {
            Ok(None)
        }
    }

    /// Rounds towards zero.
    fn divide(&mut self, left: NodeId, right: NodeId, is_signed: bool) -> Result<Division, Cut> {
        let divisor = self.constant(right, is_signed)?;
        if divisor == 0 {
            return Ok(Division {
                quotient: Linear::default(),
                remainder: Linear::default(),
            });
        }
        let value = self.exact(left, is_signed)?;
        let sign = if value.is_below(0, &self.cell)? {
            -1
        } else {
            1
        };
        let magnitudes = (value * sign).divide(divisor.abs(), &self.cell)?;
        Ok(Division {
            quotient: magnitudes.quotient * (sign * divisor.signum()),
            remainder: magnitudes.remainder * sign,
        })
    }

    /// Each run of ones in the mask keeps the difference between two remainders.
    fn common_bits(&mut self, value: NodeId, mask: NodeId) -> Result<Linear, Cut> {
        let bits = self.bits(value);
        let mut mask = self.constant(mask, false)?;
        let value = self.wrapping(value)?;
        let below = |place: u32| match place {
            0 => Ok(Linear::default()),
            _ if place == bits => Ok(value),
            _ => value.exact(place, false, &self.cell),
        };
        let mut kept = Linear::default();
        while mask != 0 {
            let start = mask.trailing_zeros();
            let end = start + (mask >> start).trailing_ones();
            kept = kept + below(end)? - below(start)?;
            mask = mask >> end << end;
        }
        Ok(kept)
    }
}
