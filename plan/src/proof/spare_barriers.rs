//! Finds the barriers that a kernel's launches could do without.
//!
//! A barrier is needless if the proof that no two threads of a block conflict still goes through
//! with it taken out of the blueprint. Two barriers may each cover the other, so each is tried
//! together with those that are out already. A barrier that one launch needs is never tried again.
//!
//! Atomic accesses count as plain ones here. Two of them do not race, but their order may matter.

use std::collections::HashMap;

use super::blueprint::{Action, BarrierNumber, Blueprint};
use super::rivals::Rivals;
use super::walk::Walk;
use super::{FIRST_CREDIT, MOST_VERDICTS, Situation, WORTH_OF_A_LAUNCH, attempt};
use crate::budget::Budget;
use crate::cell::Cell;
use crate::values::Values;

/// Nearly every barrier that is reached at all is reached early.
const CREDIT_TO_FIND_BARRIERS: u64 = 200_000;
/// One barrier whose proof is hopeless must leave some credit for the others.
const MOST_CREDIT_OF_A_PROOF: u64 = FIRST_CREDIT / 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BarrierUse {
    MayBeNeeded,
    Needless,
    /// It is not known whether any thread comes to it.
    NeedlessIfReached,
}

/// For one kernel.
pub struct BarrierJudge {
    blueprint: Blueprint,
    /// By the barriers' numbers: whether all launches so far could do without it.
    is_spare: Vec<bool>,
    /// For each situation that has been judged, which barriers are sure to be reached.
    reached: HashMap<Situation, Vec<bool>>,
    credit: u64,
}

impl BarrierJudge {
    pub fn new(mut blueprint: Blueprint, can_be_judged: Vec<bool>) -> Self {
        for kind in &mut blueprint.kinds {
            kind.atomic = None;
        }
        Self {
            blueprint,
            credit: FIRST_CREDIT * can_be_judged.len().min(4) as u64,
            is_spare: can_be_judged,
            reached: HashMap::new(),
        }
    }

    pub fn blueprint(&self) -> &Blueprint {
        &self.blueprint
    }

    /// By the barriers' numbers.
    pub fn judge(&mut self, situation: Situation) -> Vec<BarrierUse> {
        self.credit += WORTH_OF_A_LAUNCH;
        if self.is_spare.contains(&true) && !self.reached.contains_key(&situation) {
            self.keep_those_needed(&situation);
            if self.reached.len() == MOST_VERDICTS {
                self.reached.clear();
            }
            let reached = self.find_reached(&situation);
            self.reached.insert(situation.clone(), reached);
        }
        let reached = self.reached.get(&situation);
        let mut uses = Vec::new();
        for (number, is_spare) in self.is_spare.iter().enumerate() {
            uses.push(match (is_spare, reached.is_some_and(|it| it[number])) {
                (false, _) => BarrierUse::MayBeNeeded,
                (true, true) => BarrierUse::Needless,
                (true, false) => BarrierUse::NeedlessIfReached,
            });
        }
        uses
    }

    fn keep_those_needed(&mut self, situation: &Situation) {
        let candidates = self.is_spare.clone();
        let is_the_first = self.reached.is_empty();
        if !is_the_first && self.holds_without(&candidates, situation) {
            return;
        }
        // Of two that cover each other, the later is mostly the afterthought.
        let mut is_out = vec![false; candidates.len()];
        for number in (0..candidates.len()).rev() {
            if candidates[number] {
                is_out[number] = true;
                is_out[number] = self.holds_without(&is_out, situation);
            }
        }
        self.is_spare = is_out;
    }

    fn holds_without(&mut self, is_out: &[bool], situation: &Situation) -> bool {
        let blueprint = without_barriers(&self.blueprint, is_out);
        let given = self.credit.min(MOST_CREDIT_OF_A_PROOF);
        let (holds, left) = attempt::clears_each_block(&blueprint, situation, given);
        self.credit -= given.saturating_sub(left);
        holds
    }

    fn find_reached(&self, situation: &Situation) -> Vec<bool> {
        let blueprint = &self.blueprint;
        let rivals = Rivals::new(blueprint, situation);
        let budget = Budget::new(CREDIT_TO_FIND_BARRIERS);
        let mut values = Values::new(&blueprint.nodes, &situation.arguments, budget);
        let no_access = vec![false; blueprint.accesses.len()];
        let threads = Cell::of_extents(&situation.arguments.extents);
        let passed = Walk::new(&mut values, &rivals, &no_access, true)
            .find_passed_barriers(&blueprint.actions, threads);
        let numbers = 0..self.is_spare.len() as BarrierNumber;
        numbers.map(|number| passed.contains(&number)).collect()
    }
}

fn without_barriers(blueprint: &Blueprint, is_out: &[bool]) -> Blueprint {
    let mut changed = blueprint.clone();
    remove_from(&mut changed.actions, is_out);
    for kind in &mut changed.kinds {
        let follows_one_that_is_out = kind.follows.iter().flatten().any(|it| is_out[*it as usize]);
        if follows_one_that_is_out {
            // What came before that barrier is not written down, so it may be anything.
            kind.follows = (0..is_out.len() as BarrierNumber).map(Some).collect();
            kind.follows.push(None);
        }
    }
    changed
}

fn remove_from(actions: &mut Vec<Action>, is_out: &[bool]) {
    actions.retain(|it| !matches!(it, Action::Barrier { number, .. } if is_out[*number as usize]));
    for action in actions {
        if let Action::Loop(repetition) = action {
            remove_from(&mut repetition.actions, is_out);
        }
    }
}
