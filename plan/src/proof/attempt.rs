//! One attempt to clear a launch's accesses.
//!
//! Cheap arguments come first, and each looks only at what those before have left: the objects
//! alone, then the addresses, then the addresses between each two barriers. The last two start with
//! little patience, so that one intricate guard or address does not use up the whole budget.

use super::blueprint::{Blueprint, has_barriers};
use super::intervals::Intervals;
use super::pieces::Between;
use super::rivals::Rivals;
use super::walk::Walk;
use super::{Situation, worth_of};
use crate::budget::{Budget, TooCostly};
use crate::cell::Cell;
use crate::values::Values;

const FIRST_PATIENCE: u64 = 64;
const GROWTH_OF_PATIENCE: u64 = 16;

pub(super) struct Outcome {
    pub(super) is_doubtful: Vec<bool>,
    pub(super) credit_left: u64,
    /// What the launch has added to the credit.
    pub(super) worth: u64,
}

struct Attempt<'a> {
    blueprint: &'a Blueprint,
    rivals: &'a Rivals<'a>,
    values: Values<'a>,
    threads: Vec<Cell>,
}

pub(super) fn make(blueprint: &Blueprint, situation: &Situation, credit: u64) -> Outcome {
    let rivals = Rivals::new(blueprint, situation);
    let mut is_doubtful = rivals.suspects();
    let mut values = Values::new(&blueprint.nodes, &situation.arguments, Budget::new(credit));
    let all = Cell::of_extents(&situation.arguments.extents);
    let mut threads = vec![all];
    if is_doubtful.contains(&true) && !blueprint.tells_blocks_apart() {
        threads = values.renumber_threads();
    }
    let mut attempt = Attempt {
        blueprint,
        rivals: &rivals,
        values,
        threads,
    };
    let suspects = is_doubtful.iter().filter(|it| **it).count();
    let accesses = all.volume().saturating_mul(suspects as u64);
    attempt.values.budget.raise_worth(worth_of(accesses));

    let mut patience = FIRST_PATIENCE;
    while is_doubtful.contains(&true) && !attempt.values.budget.is_spent() {
        attempt.values.budget.set_patience(patience);
        if let Ok(fewer) = attempt.by_addresses(&is_doubtful) {
            is_doubtful = fewer;
        }
        if !attempt.values.budget.has_lost_patience() {
            break;
        }
        patience = patience.saturating_mul(GROWTH_OF_PATIENCE);
    }
    add_to(&mut is_doubtful, &rivals.aliases());
    Outcome {
        is_doubtful,
        credit_left: attempt.values.budget.left(),
        worth: attempt.values.budget.worth(),
    }
}

/// Whether no two threads of one block can conflict. Also returns the credit that is left.
pub(super) fn clears_each_block(
    blueprint: &Blueprint,
    situation: &Situation,
    credit: u64,
) -> (bool, u64) {
    let rivals = Rivals::new(blueprint, situation);
    if rivals.aliases().contains(&true) {
        return (false, credit);
    }
    let mut attempt = Attempt {
        blueprint,
        rivals: &rivals,
        values: Values::new(&blueprint.nodes, &situation.arguments, Budget::new(credit)),
        threads: vec![Cell::of_extents(&situation.arguments.extents)],
    };
    let mut is_doubtful = rivals.suspects();
    for counts_barriers in [false, true] {
        if let Ok(pieces) = attempt.pieces(&is_doubtful, counts_barriers)
            && let Ok(fewer) = attempt.conflicts(&pieces, Between::ThreadsOfABlock)
        {
            is_doubtful = fewer;
        }
        if !is_doubtful.contains(&true) || !has_barriers(&blueprint.actions) {
            break;
        }
    }
    (!is_doubtful.contains(&true), attempt.values.budget.left())
}

fn add_to(flags: &mut [bool], more: &[bool]) {
    for (flag, is_added) in flags.iter_mut().zip(more) {
        *flag |= is_added;
    }
}

impl Attempt<'_> {
    /// Which of the suspects may conflict with each other.
    fn by_addresses(&mut self, is_a_suspect: &[bool]) -> Result<Vec<bool>, TooCostly> {
        let pieces = self.pieces(is_a_suspect, false)?;
        let mut is_doubtful = self.conflicts(&pieces, Between::Blocks)?;
        let mut within_a_block = self.conflicts(&pieces, Between::ThreadsOfABlock)?;
        drop(pieces);

        let mut both = within_a_block.iter().zip(&is_doubtful);
        let could_gain = both.any(|(within, anyway)| *within && !anyway);
        if could_gain
            && has_barriers(&self.blueprint.actions)
            && let Ok(pieces) = self.pieces(&within_a_block, true)
            && let Ok(fewer) = self.conflicts(&pieces, Between::ThreadsOfABlock)
        {
            within_a_block = fewer;
        }
        add_to(&mut is_doubtful, &within_a_block);
        Ok(is_doubtful)
    }

    fn pieces(
        &mut self,
        is_wanted: &[bool],
        counts_barriers: bool,
    ) -> Result<Intervals, TooCostly> {
        Walk::new(&mut self.values, self.rivals, is_wanted, counts_barriers)
            .run(&self.blueprint.actions, &self.threads)
    }

    fn conflicts(&mut self, pieces: &Intervals, between: Between) -> Result<Vec<bool>, TooCostly> {
        pieces.conflicts(self.rivals, between, &mut self.values.budget)
    }
}
