//! Many kernels number their threads along one axis, and take that number apart with `/` and `%`.
//! Over threads and blocks the parts are linear only row by row. So such a launch is given other
//! dimensions: one for each digit of that number, with the kernel's divisors as the places.
//!
//! Any choice of places gives the right result. One that suits the kernel gives it in few cells.

use std::collections::BTreeSet;

use crate::cell::{Cell, Side};
use crate::format::{BLOCK_INDEX, Expression, FIRST_LOOP, NodeId, Operator, THREAD_INDEX};
use crate::linear::Linear;
use crate::sources::Sources;
use crate::values::Values;

pub(crate) struct Renumbering {
    /// For each node, whether it is the thread's number in the whole grid.
    is_the_number: Vec<bool>,
    /// What a step along each dimension adds to that. Each divides the next.
    places: Vec<u64>,
}

impl Renumbering {
    pub(crate) fn stands_for(&self, id: NodeId) -> bool {
        self.is_the_number[id.0 as usize]
    }

    pub(crate) fn number_over(&self, cell: &Cell) -> Linear {
        let mut number = Linear::default();
        for (dimension, place) in self.places.iter().enumerate() {
            number = number + Linear::index(dimension, cell) * i128::from(*place);
        }
        number
    }

    /// Exactly the numbers below `count`.
    fn cells(&self, count: u64) -> Vec<Cell> {
        let radices: Vec<_> = self.places.windows(2).map(|it| it[1] / it[0]).collect();
        let mut rest = Cell::of_extents(&radices);
        let mut left = count;
        let mut cells = Vec::new();
        for (dimension, place) in self.places.iter().enumerate().rev() {
            let digit = left / place;
            if digit > 0 {
                cells.push(rest.with(dimension, Side::of(0..digit)));
            }
            rest = rest.with(dimension, Side::of(digit..digit + 1));
            left %= place;
        }
        cells
    }
}

impl Values<'_> {
    /// Gives all the launch's threads. Afterwards a cell's first six dimensions may no longer tell
    /// which of them are in one block.
    pub(crate) fn renumber_threads(&mut self) -> Vec<Cell> {
        let extents = self.extents();
        let all = Cell::of_extents(&extents);
        let count = extents[usize::from(THREAD_INDEX)] * extents[usize::from(BLOCK_INDEX)];
        if count == all.volume()
            && let Some(renumbering) = self.choose_places(&all, count)
        {
            let cells = renumbering.cells(count);
            self.renumber(renumbering);
            return cells;
        }
        vec![all]
    }

    fn choose_places(&mut self, all: &Cell, count: u64) -> Option<Renumbering> {
        self.move_to(all);
        let ids = (0..self.node_count() as u32).map(NodeId);
        let is_the_number: Vec<_> = ids.clone().map(|id| self.is_the_number(id, all)).collect();
        // For each node that is some of the number's digits, the place of the lowest.
        let mut lowest_places: Vec<Option<u64>> = Vec::new();
        let mut wanted = BTreeSet::new();
        for id in ids {
            let expression = self.expression(id);
            let mut operands = expression.operands().into_iter();
            let mut place = operands.find_map(|it| lowest_places[it.0 as usize]);
            if is_the_number[id.0 as usize] {
                place = Some(1);
            } else if let Some(lowest) = place
                && let Some((divisor, is_a_quotient)) = self.as_a_division(expression)
            {
                wanted.insert(lowest.saturating_mul(divisor));
                if is_a_quotient {
                    place = Some(lowest.saturating_mul(divisor));
                }
            } else if let Expression::Binary(Operator::Multiply | Operator::ShiftLeft, ..) =
                expression
            {
                place = None;
            }
            lowest_places.push(place);
        }

        let mut places = vec![1];
        for place in wanted.into_iter().filter(|it| (2..count).contains(it)) {
            if places.len() < FIRST_LOOP.into() && place.is_multiple_of(places[places.len() - 1]) {
                places.push(place);
            }
        }
        // Places that divide a block leave its threads' own indices linear.
        let width = self.extents()[usize::from(THREAD_INDEX)];
        let helps = places.iter().any(|place| !width.is_multiple_of(*place));
        (helps && !self.uses_other_indices(&is_the_number)).then_some(Renumbering {
            is_the_number,
            places,
        })
    }

    fn is_the_number(&mut self, id: NodeId, all: &Cell) -> bool {
        let both = Sources::index(THREAD_INDEX) | Sources::index(BLOCK_INDEX);
        let is_a_sum = matches!(self.expression(id), Expression::Binary(Operator::Add, ..));
        let width = i128::from(self.extents()[usize::from(THREAD_INDEX)]);
        let number = Linear::index(THREAD_INDEX.into(), all)
            + Linear::index(BLOCK_INDEX.into(), all) * width;
        is_a_sum && self.sources(id) == both && self.exact(id, false).is_ok_and(|it| it == number)
    }

    /// Whether any address or test depends on a thread's index or a block's, other than through the number.
    fn uses_other_indices(&self, is_the_number: &[bool]) -> bool {
        let mut is_other: Vec<bool> = Vec::new();
        let mut is_used = vec![false; is_the_number.len()];
        for (id, is_the_number) in (0..).zip(is_the_number) {
            let expression = self.expression(NodeId(id));
            let mut depends = matches!(expression, Expression::Index(..FIRST_LOOP));
            for operand in expression.operands() {
                depends |= is_other[operand.0 as usize];
                is_used[operand.0 as usize] = true;
            }
            is_other.push(depends && !is_the_number);
        }
        is_other
            .iter()
            .zip(is_used)
            .any(|(is_other, is_used)| *is_other && !is_used)
    }

    /// The divisor, if the launch fixes it, and whether the result is the quotient.
    fn as_a_division(&mut self, expression: Expression) -> Option<(u64, bool)> {
        let Expression::Binary(operator, _, right) = expression else {
            return None;
        };
        if self.sources(right) != Sources::default() {
            return None;
        }
        let right = u64::try_from(self.constant(right, false).ok()?).ok()?;
        match operator {
            Operator::Divide { .. } => Some((right, true)),
            Operator::Remainder { .. } => Some((right, false)),
            Operator::ShiftRight { .. } if right < 64 => Some((1 << right, true)),
            Operator::And => Some((
                right.checked_add(1).filter(|it| it.is_power_of_two())?,
                false,
            )),
            _ => None,
        }
    }
}
