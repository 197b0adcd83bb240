//! What holds at one point of the program, for the ranks that may be there.
//!
//! Where two ways meet, their states are joined. A rank that came only one way keeps that way's
//! values. A rank that may have come either way gets values that are "one or the other", whose
//! lineage includes the conditions that chose. That is how a value comes to differ between ranks
//! although each way only assigns it a constant.

use std::rc::Rc;

use scabbard_summary::BlockId;

use crate::history::{Histories, Junction, Parting};
use crate::memory::ModelledMemory;
use crate::messages::Step;
use crate::operations::Operations;
use crate::program::UserSite;
use crate::value::{Ranks, Scalar, Value, each, includes};

/// A branch whose ways have not yet met again.
pub(crate) struct Branch {
    pub(crate) serial: u64,
    pub(crate) site: UserSite,
    pub(crate) condition: Value,
    /// The ranks that came to it, and those of them whose way is not known.
    pub(crate) ranks: Ranks,
    pub(crate) undecided: Ranks,
    /// The serial number of the call that it is in.
    pub(crate) activation: u64,
    /// Where its ways meet again.
    pub(crate) meeting: BlockId,
}

/// The way that a state has come at a branch.
#[derive(Clone)]
pub(crate) struct Decision {
    pub(crate) branch: Rc<Branch>,
    /// The case that was taken, counting the default as the last. `None` once several ways have
    /// met.
    pub(crate) way: Option<usize>,
    pub(crate) ranks: Ranks,
}

impl Decision {
    pub(crate) fn parts_the_ranks(&self) -> bool {
        !self.branch.condition.is_alike_on(self.branch.ranks)
    }

    pub(crate) fn parting(&self) -> Parting {
        let Branch {
            site,
            ranks,
            undecided,
            ..
        } = *self.branch;
        Parting {
            site,
            ways: (undecided == 0).then_some([self.ranks, ranks & !self.ranks]),
        }
    }
}

/// Unknown conditions, and the ways that were taken.
pub(crate) type Guards = Vec<(Scalar, usize)>;

pub(crate) fn exclude_each_other(first: &Guards, second: &Guards) -> bool {
    first.iter().any(|(condition, way)| {
        second
            .iter()
            .any(|(other, theirs)| condition == other && way != theirs)
    })
}

#[derive(Clone, Default)]
pub(crate) struct State {
    /// None, if nothing gets here.
    pub(crate) ranks: Ranks,
    pub(crate) memory: ModelledMemory,
    pub(crate) decisions: Vec<Decision>,
    pub(crate) pending: Operations,
    pub(crate) histories: Histories,
    pub(crate) steps: Histories<Step>,
    /// Counts the barriers across all ranks.
    pub(crate) phase: Value,
    /// Counts the locks on remote memory that are held.
    pub(crate) locks: Value,
}

impl State {
    pub(crate) fn guards(&self, rank: usize) -> Guards {
        let mut guards = Guards::new();
        for Decision { branch, way, .. } in &self.decisions {
            if let Some(way) = *way
                && includes(branch.undecided, rank)
            {
                guards.push((branch.condition.on(rank), way));
            }
        }
        guards
    }

    /// The innermost branch that not all ranks take alike.
    pub(crate) fn parting(&self) -> Option<Parting> {
        self.decisions
            .iter()
            .rfind(|decision| decision.parts_the_ranks())
            .map(Decision::parting)
    }

    /// Returns the decisions in which the two differ.
    fn join_decisions(&mut self, theirs: &[Decision]) -> Vec<Decision> {
        let mut causes = Vec::new();
        for decision in &self.decisions {
            if position_of(decision, theirs).is_none() {
                causes.push(decision.clone());
            }
        }
        for decision in theirs {
            match position_of(decision, &self.decisions) {
                Some(index)
                    if decision.way.is_some() && self.decisions[index].way == decision.way =>
                {
                    continue;
                }
                Some(_) => {}
                None => self.decisions.push(decision.clone()),
            }
            causes.push(decision.clone());
        }
        for decision in &mut self.decisions {
            if position_of(decision, &causes).is_some() {
                decision.way = None;
            }
        }
        causes
    }

    /// `serial` tells this join from all others.
    pub(crate) fn join(&mut self, other: Self, serial: u64) {
        if self.ranks == 0 {
            *self = other;
            return;
        }
        if other.ranks == 0 {
            return;
        }
        let mine = self.ranks;
        let theirs = other.ranks;
        let causes = self.join_decisions(&other.decisions);
        let cause = Value::by_rank(mine & theirs, |rank| cause_on(&causes, rank));
        let choose = |first: &Value, second: &Value| {
            if first == second {
                return first.clone();
            }
            if mine == theirs {
                return Value::from_inputs(mine, [first, second, &cause], |rank| {
                    first
                        .on(rank)
                        .either(second.on(rank), cause.on(rank).lineage, serial)
                });
            }
            Value::by_rank(mine | theirs, |rank| {
                match (includes(mine, rank), includes(theirs, rank)) {
                    (true, false) => first.on(rank),
                    (false, true) => second.on(rank),
                    _ => first
                        .on(rank)
                        .either(second.on(rank), cause.on(rank).lineage, serial),
                }
            })
        };
        self.memory.merge(&other.memory, [mine, theirs], choose);
        self.phase = choose(&self.phase, &other.phase);
        self.locks = choose(&self.locks, &other.locks);
        let parted = causes.iter().map(|cause| cause.branch.serial).min();
        self.pending
            .join(&other.pending, [mine, theirs], parted.unwrap_or(serial));
        let parting = causes
            .iter()
            .find(|cause| cause.parts_the_ranks())
            .map(Decision::parting);
        let junction = Junction {
            serial,
            is_for_later_rounds: false,
            is_taken_alike: cause.is_alike_on(mine & theirs),
            parting,
        };
        self.histories
            .join(&other.histories, [mine, theirs], &cause, junction);
        self.steps
            .join(&other.steps, [mine, theirs], &cause, junction);
        self.ranks |= theirs;
    }

    /// Forgets what a round of a loop has changed since `before`. Returns whether anything that was
    /// known is lost.
    pub(crate) fn widen(&mut self, before: &Self, serial: u64) -> bool {
        let ranks = self.ranks;
        let mut has_lost = false;
        let mut choose = |now: &Value, then: &Value| {
            has_lost |= now != then
                && each(ranks).any(|rank| then.on(rank).term == 0 && then.on(rank) != now.on(rank));
            Value::from_inputs(ranks, [now, then], |rank| {
                then.on(rank).either(now.on(rank), 0, serial)
            })
        };
        self.memory.merge(&before.memory, [ranks; 2], &mut choose);
        self.phase = choose(&self.phase, &before.phase);
        has_lost
    }
}

/// Where `decisions` has one at the same branch.
fn position_of(wanted: &Decision, decisions: &[Decision]) -> Option<usize> {
    decisions
        .iter()
        .position(|decision| decision.branch.serial == wanted.branch.serial)
}

/// An unknown value that is made from the conditions that decide the rank's way.
fn cause_on(causes: &[Decision], rank: usize) -> Scalar {
    let mut lineage = 0u64;
    for Decision { branch, .. } in causes {
        if includes(branch.undecided, rank) {
            lineage = lineage.wrapping_add(branch.condition.on(rank).likeness());
        }
    }
    Scalar::unknown(0, lineage)
}
