//! Plans for the CPU device. A kernel there can always record its own accesses, so a plan is
//! evaluated only while that costs less.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::budget::Budget;
use crate::format::{Plan, SiteNumber};
use crate::launch::{Arguments, Launch, Touched};
use crate::proof::Input;

/// A kernel's evaluations are paid for out of its *credit*, in the units of a `Budget`. Each launch
/// adds about what recording would cost it, if it had no loops.
const FIRST_CREDIT: u64 = 5_000_000;
const MOST_CREDIT: u64 = 1_000_000_000;
const ACCESSES_FOR_A_UNIT: u64 = 4;
const MOST_REMEMBERED_LAUNCHES: usize = 16;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct CpuPlan {
    /// It has one phase.
    pub plan: Plan,
    pub inputs: Vec<Input>,
    /// For each site, the input that points into the object that it must stay in.
    pub bases: Vec<u32>,
    /// The same for each read that is not described. `None` if its object is not known.
    pub bases_of_other_reads: Vec<Option<u32>>,
}

impl CpuPlan {
    /// The site of steps that are taken only if an access is misaligned.
    pub const MISALIGNED: SiteNumber = SiteNumber::MAX;

    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("a plan is plain data")
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

pub(crate) fn worth_of(accesses: u64) -> u64 {
    (accesses / ACCESSES_FOR_A_UNIT).min(MOST_CREDIT)
}

/// For one kernel.
pub struct Evaluator {
    plan: Arc<CpuPlan>,
    remembered: HashMap<Arguments, Option<Arc<Touched>>>,
    credit: u64,
    /// Twice the credit that last ran out. With less, another try would only waste it too.
    credit_to_try: u64,
}

impl Evaluator {
    pub fn new(plan: Arc<CpuPlan>) -> Self {
        Self {
            plan,
            remembered: HashMap::new(),
            credit: FIRST_CREDIT,
            credit_to_try: 0,
        }
    }

    /// What each site touches. `None` if it would cost too much to find out, or if an access is
    /// misaligned.
    pub fn touched(&mut self, arguments: &Arguments) -> Option<Arc<Touched>> {
        let plan = &self.plan.plan;
        let sites = plan.sites.len() as u64;
        let accesses = (arguments.extents.iter()).fold(sites, |all, it| all.saturating_mul(*it));
        self.credit = MOST_CREDIT.min(self.credit + worth_of(accesses));
        if let Some(known) = self.remembered.get(arguments) {
            return known.clone();
        }
        if self.credit < self.credit_to_try {
            return None;
        }

        let mut launch = Launch::within(plan, arguments, Budget::new(self.credit));
        let Ok(mut touched) = launch.touched(&plan.phases[0]) else {
            self.credit_to_try = 2 * self.credit;
            self.credit = 0;
            return None;
        };
        self.credit = launch.budget_left();
        self.credit_to_try = 0;
        if self.remembered.len() == MOST_REMEMBERED_LAUNCHES {
            self.remembered.clear();
        }
        touched.retain(|(_, bytes)| !bytes.is_empty());
        let is_aligned = touched.iter().all(|(site, _)| *site != CpuPlan::MISALIGNED);
        let touched = is_aligned.then(|| Arc::new(touched));
        self.remembered.insert(arguments.clone(), touched.clone());
        touched
    }
}
