//! Walks a plan's accesses and loops for one launch.
//!
//! Whether a read finds memory written can depend on the order within a loop. The order that is
//! taken here is lockstep: all threads make one access of one round before any makes the next. A
//! kernel whose threads meet only at barriers could have run that way, so if it has no race of its
//! own, its reads find just what they do here.

use std::collections::BTreeMap;
use std::ops::Range;

use scabbard_footprint::{ADDRESS_LIMIT, ByteSet};

use crate::budget::{Budget, TooCostly};
use crate::cell::{Cell, Cut, Side};
use crate::cpu;
use crate::format::{Access, FIRST_LOOP, Loop, Phase, Plan, SiteNumber, Step};
use crate::linear::Linear;
use crate::runs::Runs;
use crate::values::Values;

/// All that a plan depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Arguments {
    /// The block's three sizes, and then the grid's. None is zero.
    pub extents: [u64; FIRST_LOOP as usize],
    pub inputs: Vec<u64>,
}

/// By the plan, a loop never ends. If the kernel did end, its behaviour was undefined.
#[derive(Debug)]
pub struct EndlessLoop;

/// A GPU's plans have no limit to their budget, so nothing else costs too much.
impl From<TooCostly> for EndlessLoop {
    fn from(_: TooCostly) -> Self {
        Self
    }
}

pub type Touched = Vec<(SiteNumber, ByteSet)>;

/// Keeps track of which bytes have been written.
pub trait Memory {
    fn unwritten_among(&mut self, bytes: &ByteSet) -> ByteSet;

    /// All the reads come before all the writes.
    fn record(&mut self, touched: &Touched);
}

pub struct Launch<'a> {
    plan: &'a Plan,
    values: Values<'a>,
    all_threads: Vec<Cell>,
    /// How many have been found so far.
    accesses: u64,
}

impl<'a> Launch<'a> {
    pub fn new(plan: &'a Plan, arguments: &'a Arguments) -> Self {
        Self::within(plan, arguments, Budget::new(u64::MAX))
    }

    pub(crate) fn within(plan: &'a Plan, arguments: &'a Arguments, budget: Budget) -> Self {
        debug_assert_eq!(arguments.inputs.len(), plan.inputs as usize);
        let mut values = Values::new(&plan.nodes, arguments, budget);
        Self {
            plan,
            all_threads: values.renumber_threads(),
            values,
            accesses: 0,
        }
    }

    pub(crate) fn budget_left(&self) -> u64 {
        self.values.budget.left()
    }

    /// What each site of the phase's steps touches.
    pub fn touched(&mut self, phase: &Phase) -> Result<Touched, EndlessLoop> {
        self.touched_by(&phase.steps, &self.all_threads.clone())
    }

    /// Records the phase's steps in order. It is slower than recording all that they touch at
    /// once, which is the same unless [`Plan::order_matters`].
    pub fn replay(&mut self, phase: &Phase, memory: &mut dyn Memory) -> Result<(), EndlessLoop> {
        self.replay_steps(&phase.steps, &self.all_threads.clone(), memory)
    }

    fn replay_steps(
        &mut self,
        steps: &[Step],
        cells: &[Cell],
        memory: &mut dyn Memory,
    ) -> Result<(), EndlessLoop> {
        for step in steps {
            match step {
                Step::Access(_) => {
                    memory.record(&self.touched_by(std::slice::from_ref(step), cells)?);
                }
                Step::Loop(inner) => {
                    let rounds = self.rounds(inner, cells)?;
                    let dimension = usize::from(inner.dimension);
                    let ends = rounds.iter().map(|it| it.sides[dimension].indices().end);
                    let window = 0..ends.max().unwrap_or(0);
                    self.replay_rounds(inner, &rounds, window, memory)?;
                }
            }
        }
        Ok(())
    }

    /// Halves the window until the order within it does not matter, or it is one round.
    fn replay_rounds(
        &mut self,
        repeated: &Loop,
        rounds: &[Cell],
        window: Range<u64>,
        memory: &mut dyn Memory,
    ) -> Result<(), EndlessLoop> {
        let dimension = usize::from(repeated.dimension);
        let mut inside = Vec::new();
        for cell in rounds {
            let own = cell.sides[dimension].indices();
            let common = own.start.max(window.start)..own.end.min(window.end);
            if !common.is_empty() {
                inside.push(cell.with(dimension, Side::of(common)));
            }
        }
        let touched = self.touched_by(&repeated.steps, &inside)?;
        if !self.plan.order_matters(&touched, memory) {
            memory.record(&touched);
            return Ok(());
        }
        if window.end - window.start == 1 {
            return self.replay_steps(&repeated.steps, &inside, memory);
        }
        let middle = window.start.midpoint(window.end);
        self.replay_rounds(repeated, &inside, window.start..middle, memory)?;
        self.replay_rounds(repeated, &inside, middle..window.end, memory)
    }

    fn touched_by(&mut self, steps: &[Step], cells: &[Cell]) -> Result<Touched, EndlessLoop> {
        let mut by_site = BTreeMap::new();
        self.add_steps(steps, cells, &mut by_site)?;
        let sets = by_site.into_iter();
        Ok(sets.map(|(site, runs)| (site, runs.finish())).collect())
    }

    fn add_steps(
        &mut self,
        steps: &[Step],
        cells: &[Cell],
        by_site: &mut BTreeMap<SiteNumber, Runs>,
    ) -> Result<(), EndlessLoop> {
        // Neighbours mostly share their guard.
        let mut last_guard = None;
        let mut guarded = Vec::new();
        for step in steps {
            match step {
                Step::Access(access) => {
                    if last_guard != Some(access.guard) {
                        last_guard = Some(access.guard);
                        guarded = self.values.where_it_may_be(access.guard, true, cells)?;
                    }
                    self.add_access(access, &guarded, by_site.entry(access.site).or_default())?;
                }
                Step::Loop(inner) => {
                    let rounds = self.rounds(inner, cells)?;
                    self.add_steps(&inner.steps, &rounds, by_site)?;
                }
            }
        }
        Ok(())
    }

    fn add_access(
        &mut self,
        access: &Access,
        cells: &[Cell],
        runs: &mut Runs,
    ) -> Result<(), TooCostly> {
        let mut open = cells.to_vec();
        while let Some(cell) = open.pop() {
            match self.place(access, &cell) {
                Ok(Some((address, size))) => {
                    self.accesses = self.accesses.saturating_add(cell.volume());
                    self.values.budget.raise_worth(cpu::worth_of(self.accesses));
                    runs.add(address, size, &cell, &mut self.values.budget)?;
                }
                Ok(None) => {}
                Err(cut) => {
                    self.values.budget.spend(cut.parts())?;
                    cell.cut_onto(cut, &mut open);
                }
            }
        }
        Ok(())
    }

    /// The address and the size. `None` if no memory can be there.
    fn place(&mut self, access: &Access, cell: &Cell) -> Result<Option<(Linear, u64)>, Cut> {
        self.values.move_to(cell);
        let size = self.values.constant(access.size, false)?;
        let address = self.values.exact(access.address, false)?;
        if size == 0 || !address.is_below(i128::from(ADDRESS_LIMIT) - size, cell)? {
            return Ok(None);
        }
        Ok(Some((address, size as u64)))
    }

    fn rounds(&mut self, repeated: &Loop, cells: &[Cell]) -> Result<Vec<Cell>, EndlessLoop> {
        let entering = self.values.where_it_may_be(repeated.guard, true, cells)?;
        let values = &mut self.values;
        Ok(values.rounds(repeated.dimension, repeated.repeats, entering)?)
    }
}

impl Plan {
    /// Whether any byte that is not written yet is both read and written.
    pub fn order_matters(&self, touched: &Touched, memory: &mut dyn Memory) -> bool {
        let site = |number: &SiteNumber| &self.sites[*number as usize];
        for (reader, read) in touched {
            if !site(reader).checks {
                continue;
            }
            let unwritten = memory.unwritten_among(read);
            // An update reads first, so by itself it finds the same in any order.
            let meets_it = |(writer, written): &(SiteNumber, ByteSet)| {
                writer != reader
                    && site(writer).writes
                    && written.first_common(&unwritten).is_some()
            };
            if !unwritten.is_empty() && touched.iter().any(meets_it) {
                return true;
            }
        }
        false
    }
}
