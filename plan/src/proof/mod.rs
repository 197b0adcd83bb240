//! Shows before a launch that its accesses cannot race, so that they need not be watched.
//!
//! The compiler describes a kernel in a [`Blueprint`]. Unlike a plan, that may say too much: what
//! depends on memory is unknown, so such a guard may hold, and such an address may be anywhere in
//! its object. An access is *doubtful* if, for all that is known, it conflicts with some access of
//! another thread. Then that one is doubtful too.
//!
//! | Module | Its job |
//! | --- | --- |
//! | `blueprint` | What the compiler writes down |
//! | `attempt` | Tries one argument after another |
//! | `rivals` | Which accesses could conflict, whatever their addresses |
//! | `walk` | Goes through the kernel's loops and barriers |
//! | `places` | Finds *pieces*: cells over which an access's address is linear |
//! | `circumstances` | Tells when a round repeats an earlier one |
//! | `intervals` | Which pieces must be compared |
//! | `pieces`, `sums` | Whether two threads' addresses in two pieces can overlap |
//! | `spare_barriers` | Which barriers a launch could do without |
//!
//! The only order that it knows is that of a block's barriers. It takes for granted that accesses
//! stay inside their objects, and that a block's threads never wait at different barriers. The CPU
//! device checks both at every launch.

mod attempt;
mod blueprint;
mod circumstances;
mod intervals;
mod pieces;
mod places;
mod rivals;
mod spare_barriers;
mod sums;
mod walk;

use std::collections::HashMap;
use std::ops::Range;

pub use self::blueprint::{
    AccessKind, Action, Atomic, BarrierNumber, Blueprint, CarriedVariable, Input, Object,
    PlacedAccess, Repetition, made_up_address,
};
pub use self::spare_barriers::{BarrierJudge, BarrierUse};
use crate::launch::Arguments;

/// A kernel's proofs are paid for out of its *credit*, in the units of a `Budget`. Each launch adds
/// a fraction of what watching it would cost.
const FIRST_CREDIT: u64 = 100_000_000;
const MOST_CREDIT: u64 = 2_000_000_000;
const WORTH_OF_A_LAUNCH: u64 = 10_000;
const WORTH_OF_AN_ACCESS: u64 = 4;
const MOST_VERDICTS: usize = 4096;

fn worth_of(accesses: u64) -> u64 {
    accesses.saturating_mul(WORTH_OF_AN_ACCESS).min(MOST_CREDIT)
}

/// All that a verdict depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Situation {
    pub arguments: Arguments,
    /// For each of [`Blueprint::pointers`], the addresses that an access through it stays in.
    /// `None` unless that is sure, and no variable lies there.
    pub allocations: Vec<Option<Range<u64>>>,
}

struct Verdict {
    is_doubtful: Vec<bool>,
    worth: u64,
    /// If the credit ran out, how much would make it worth trying again.
    credit_to_retry: Option<u64>,
}

/// For one kernel.
pub struct Prover {
    blueprint: Blueprint,
    verdicts: HashMap<Situation, Verdict>,
    credit: u64,
}

impl Prover {
    pub fn new(blueprint: Blueprint) -> Self {
        Self {
            blueprint,
            verdicts: HashMap::new(),
            credit: FIRST_CREDIT,
        }
    }

    pub fn blueprint(&self) -> &Blueprint {
        &self.blueprint
    }

    /// A flag for each access.
    pub fn doubtful_accesses(&mut self, situation: Situation) -> Vec<bool> {
        debug_assert_eq!(situation.allocations.len(), self.blueprint.pointers.len());
        self.credit = MOST_CREDIT.min(self.credit + WORTH_OF_A_LAUNCH);
        if let Some(known) = self.verdicts.get(&situation)
            && known.credit_to_retry.is_none_or(|it| self.credit < it)
        {
            self.credit = MOST_CREDIT.min(self.credit + known.worth);
            return known.is_doubtful.clone();
        }
        let outcome = attempt::make(&self.blueprint, &situation, self.credit);
        let mut verdict = Verdict {
            is_doubtful: outcome.is_doubtful.clone(),
            worth: outcome.worth,
            credit_to_retry: None,
        };
        if outcome.credit_left == 0 && verdict.is_doubtful.contains(&true) {
            verdict.credit_to_retry = Some(2 * self.credit + outcome.worth);
        }
        self.credit = outcome.credit_left;
        if self.verdicts.len() == MOST_VERDICTS {
            self.verdicts.clear();
        }
        self.verdicts.insert(situation, verdict);
        outcome.is_doubtful
    }
}
