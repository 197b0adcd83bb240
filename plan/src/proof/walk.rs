//! Goes through a kernel's actions for all the threads of a launch, and collects pieces.
//!
//! A loop's rounds are usually one more side of a cell. A loop is gone through round by round only
//! if it carries a variable that is the same for all its threads, or if its barriers are counted.
//!
//! Threads of a block that have passed different numbers of barriers are ordered. A barrier that
//! depends on something unknown is left out of the count. That is safe as long as it is always left
//! out, since a block's threads pass the same barriers in the same order until they end.

use std::collections::{HashMap, HashSet};

use super::blueprint::{Action, BarrierNumber, PlacedAccess, Repetition, has_barriers};
use super::intervals::Intervals;
use super::places::narrow;
use super::rivals::Rivals;
use super::worth_of;
use crate::budget::TooCostly;
use crate::cell::{Cell, Side};
use crate::format::NodeId;
use crate::sources::Sources;
use crate::values::{Assumptions, Values};

const COST_OF_AN_ACTION: u64 = 100;

/// Threads that have come to one place in the same state.
#[derive(Clone)]
struct Party {
    cells: Vec<Cell>,
    state: State,
}

#[derive(Clone, Default, PartialEq, Eq)]
struct State {
    barriers: u64,
    assumptions: Assumptions,
}

pub(super) struct Walk<'a, 'b> {
    values: &'a mut Values<'b>,
    rivals: &'a Rivals<'a>,
    /// For each access.
    is_wanted: &'a [bool],
    counts_barriers: bool,
    /// For each barrier so far.
    is_counted: HashMap<BarrierNumber, bool>,
    /// Those that some thread is sure to have come to.
    passed: HashSet<BarrierNumber>,
    pieces: Intervals,
    /// How many accesses the launch has been seen to make, at most.
    volume: u64,
}

impl<'a, 'b> Walk<'a, 'b> {
    pub(super) fn new(
        values: &'a mut Values<'b>,
        rivals: &'a Rivals<'a>,
        is_wanted: &'a [bool],
        counts_barriers: bool,
    ) -> Self {
        Self {
            values,
            rivals,
            is_wanted,
            counts_barriers,
            is_counted: HashMap::new(),
            passed: HashSet::new(),
            pieces: Intervals::default(),
            volume: 0,
        }
    }

    pub(super) fn run(
        mut self,
        actions: &[Action],
        threads: &[Cell],
    ) -> Result<Intervals, TooCostly> {
        let all = Party {
            cells: threads.to_vec(),
            state: State::default(),
        };
        self.take(actions, all, true)?;
        Ok(self.pieces)
    }

    /// Returns the barriers that some thread is sure to come to, as far as the budget goes.
    pub(super) fn find_passed_barriers(
        mut self,
        actions: &[Action],
        threads: Cell,
    ) -> HashSet<BarrierNumber> {
        let all = Party {
            cells: vec![threads],
            state: State::default(),
        };
        // What it has seen before it gives up still holds.
        _ = self.take(actions, all, true);
        self.passed
    }

    /// Unless `is_sure`, some of the party's threads and rounds may not really be here.
    fn take(
        &mut self,
        actions: &[Action],
        party: Party,
        is_sure: bool,
    ) -> Result<Vec<Party>, TooCostly> {
        let mut parties = vec![party];
        for action in actions {
            if !self.matters(action) {
                continue;
            }
            for party in std::mem::take(&mut parties) {
                let cost = COST_OF_AN_ACTION * party.cells.len() as u64;
                self.values.budget.spend(cost)?;
                self.values.assume(&party.state.assumptions);
                let outcomes = match action {
                    Action::Accesses { guard, accesses } => {
                        self.add_pieces(*guard, accesses, &party)?;
                        vec![party]
                    }
                    Action::Barrier { guard, number } => {
                        self.pass_barrier(*guard, *number, party, is_sure)?
                    }
                    Action::Loop(repetition) => self.repeat(repetition, party, is_sure)?,
                };
                for outcome in outcomes {
                    self.join(outcome, &mut parties)?;
                }
            }
        }
        Ok(parties)
    }

    fn matters(&self, action: &Action) -> bool {
        match action {
            Action::Accesses { accesses, .. } => {
                accesses.iter().any(|it| self.is_wanted[it.number as usize])
            }
            Action::Barrier { .. } => self.counts_barriers,
            Action::Loop(inner) => {
                !inner.carried.is_empty() || inner.actions.iter().any(|it| self.matters(it))
            }
        }
    }

    fn join(&mut self, party: Party, parties: &mut Vec<Party>) -> Result<(), TooCostly> {
        self.values.budget.spend(parties.len() as u64)?;
        match parties.iter_mut().find(|it| it.state == party.state) {
            Some(alike) => alike.cells.extend(party.cells),
            None if party.cells.is_empty() => {}
            None => parties.push(party),
        }
        Ok(())
    }

    fn add_pieces(
        &mut self,
        guard: NodeId,
        accesses: &[PlacedAccess],
        party: &Party,
    ) -> Result<(), TooCostly> {
        for cell in narrow(self.values, guard, true, party.cells.clone())? {
            for access in accesses {
                let number = access.number as usize;
                if !self.is_wanted[number] {
                    continue;
                }
                self.volume = self.volume.saturating_add(cell.volume());
                self.values.budget.raise_worth(worth_of(self.volume));
                let objects = self.rivals.ranges_of(number);
                let barriers = party.state.barriers;
                self.pieces
                    .add(self.values, *access, objects, cell, barriers)?;
            }
        }
        Ok(())
    }

    /// Those for which the condition may hold, and those for which it may not.
    fn split(&mut self, party: Party, condition: NodeId) -> Result<[Party; 2], TooCostly> {
        self.values.assume(&party.state.assumptions);
        let mut passing = party.clone();
        let mut failing = party.clone();
        passing.cells = self.values.where_it_may_be(condition, true, &party.cells)?;
        failing.cells = self
            .values
            .where_it_may_be(condition, false, &party.cells)?;
        // Cuts that have parted nothing would only make later work.
        if failing.cells.is_empty() {
            passing.cells = party.cells;
        } else if passing.cells.is_empty() {
            failing.cells = party.cells;
        }
        Ok([passing, failing])
    }

    fn pass_barrier(
        &mut self,
        guard: NodeId,
        number: BarrierNumber,
        party: Party,
        is_sure: bool,
    ) -> Result<Vec<Party>, TooCostly> {
        let is_counted = is_sure && self.values.is_known(guard);
        if *self.is_counted.entry(number).or_insert(is_counted) != is_counted {
            return Err(TooCostly);
        }
        if !is_counted {
            return Ok(vec![party]);
        }
        let [mut passing, others] = self.split(party, guard)?;
        passing.state.barriers += 1;
        if !passing.cells.is_empty() {
            self.passed.insert(number);
        }
        Ok(vec![passing, others])
    }

    fn repeat(
        &mut self,
        repetition: &Repetition,
        mut party: Party,
        is_sure: bool,
    ) -> Result<Vec<Party>, TooCostly> {
        party.state.assumptions.forget(carried_in(repetition));
        if let Some(dimension) = repetition.dimension {
            let mut inside = party.clone();
            let carries_any = self.start(repetition, dimension, &mut inside);
            self.values.assume(&inside.state.assumptions);
            let changing = Sources::index(dimension) | carried_in(repetition);
            let has_a_known_end = self.values.is_known(repetition.repeats)
                && self.values.sources(repetition.repeats).meets(changing);
            if has_a_known_end
                && self.counts_barriers
                && has_barriers(&repetition.actions)
                && is_sure
                && self.values.is_known(repetition.guard)
            {
                return self.round_by_round(repetition, dimension, inside, true);
            }
            if has_a_known_end && carries_any {
                let pieces_before = self.pieces.len();
                match self.round_by_round(repetition, dimension, inside, false) {
                    Ok(outcomes) => {
                        // Later code can use the variables if they end the same for all.
                        if let [only] = &outcomes[..] {
                            party.state = only.state.clone();
                        }
                        return Ok(vec![party]);
                    }
                    Err(TooCostly) => self.pieces.truncate(pieces_before),
                }
            }
        }
        self.all_rounds_at_once(repetition, party.clone())?;
        Ok(vec![party])
    }

    /// Gives the loop's variables their first values. Returns whether any is known.
    fn start(&mut self, repetition: &Repetition, dimension: u8, party: &mut Party) -> bool {
        self.values.assume(&party.state.assumptions);
        let assumptions = &mut party.state.assumptions;
        assumptions.know(Sources::index(dimension));
        let mut carries_any = false;
        for variable in &repetition.carried {
            let varies = Sources::THREAD_AND_BLOCK | Sources::MEMORY;
            if !self.values.sources(variable.next).meets(varies)
                && let Some(first) = self.common_value(variable.first, &party.cells)
            {
                assumptions.set(variable.number, first);
                carries_any = true;
            }
        }
        carries_any
    }

    fn common_value(&mut self, id: NodeId, cells: &[Cell]) -> Option<u64> {
        if !self.values.is_known(id) {
            return None;
        }
        let mut common = None;
        for cell in cells {
            self.values.move_to(cell);
            let value = self.values.constant(id, false).ok()? as u64;
            if *common.get_or_insert(value) != value {
                return None;
            }
        }
        common
    }

    fn round_by_round(
        &mut self,
        repetition: &Repetition,
        dimension: u8,
        party: Party,
        is_sure: bool,
    ) -> Result<Vec<Party>, TooCostly> {
        let set_round = |party: &mut Party, round: u64| {
            for cell in &mut party.cells {
                *cell = cell.with(dimension.into(), Side::of(round..round + 1));
            }
        };
        let [entering, mut skipping] = self.split(party, repetition.guard)?;
        skipping.state.assumptions.forget(carried_in(repetition));
        let mut finished = Vec::new();
        let mut running = Vec::new();
        self.join(skipping, &mut finished)?;
        self.join(entering, &mut running)?;
        let mut round = 0;
        while !running.is_empty() {
            round += 1;
            // Barriers can be counted in no other way.
            if !is_sure {
                self.values.budget.wait_for(round)?;
            }
            for party in std::mem::take(&mut running) {
                for outcome in self.take(&repetition.actions, party, is_sure)? {
                    let [mut staying, mut leaving] = self.end_round(repetition, outcome)?;
                    set_round(&mut staying, round);
                    set_round(&mut leaving, 0);
                    self.join(staying, &mut running)?;
                    self.join(leaving, &mut finished)?;
                }
            }
        }
        Ok(finished)
    }

    /// Those that stay, with their variables' next values, and those that leave.
    fn end_round(
        &mut self,
        repetition: &Repetition,
        party: Party,
    ) -> Result<[Party; 2], TooCostly> {
        self.values.budget.spend(COST_OF_AN_ACTION)?;
        let [mut staying, leaving] = self.split(party, repetition.repeats)?;
        if !self.values.is_known(repetition.repeats) {
            return Err(TooCostly);
        }
        let assumptions = &mut staying.state.assumptions;
        for variable in &repetition.carried {
            match self.common_value(variable.next, &staying.cells) {
                Some(next) => assumptions.set(variable.number, next),
                None => assumptions.forget(Sources::carried(variable.number)),
            }
        }
        Ok([staying, leaving])
    }

    fn all_rounds_at_once(
        &mut self,
        repetition: &Repetition,
        mut party: Party,
    ) -> Result<(), TooCostly> {
        if !repetition.actions.iter().any(|it| self.matters(it)) {
            return Ok(());
        }
        self.values.assume(&party.state.assumptions);
        party.cells = narrow(self.values, repetition.guard, true, party.cells)?;
        if let Some(dimension) = repetition.dimension {
            let counter = Sources::index(dimension);
            party.state.assumptions.know(counter);
            self.values.assume(&party.state.assumptions);
            let rounds = if self.values.sources(repetition.repeats).meets(counter) {
                let entering = party.cells.clone();
                self.values.rounds(dimension, repetition.repeats, entering)
            } else {
                Err(TooCostly)
            };
            match rounds {
                Ok(rounds) => party.cells = rounds,
                // One round stands for all, with nothing known that depends on which it is.
                Err(TooCostly) => party.state.assumptions.forget(counter),
            }
        }
        if !party.cells.is_empty() {
            self.take(&repetition.actions, party, false)?;
        }
        Ok(())
    }
}

/// The variables of the loop, and of those inside it.
fn carried_in(repetition: &Repetition) -> Sources {
    let mut all = Sources::default();
    for variable in &repetition.carried {
        all = all | Sources::carried(variable.number);
    }
    for action in &repetition.actions {
        if let Action::Loop(inner) = action {
            all = all | carried_in(inner);
        }
    }
    all
}
