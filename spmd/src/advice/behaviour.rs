//! What a piece of code may do, with all that it calls.

use std::collections::BTreeSet;
use std::rc::Rc;

use scabbard_api::spmd::{Kind, Model, Role, SpmdCall};
use scabbard_summary::{BlockId, InstructionKind, SummaryOperand};

use super::code::{Code, MpiCall, Point};
use super::library;
use crate::program::UserSite;

/// From the least reason for care to the most.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Conduct {
    #[default]
    Computes,
    /// It keeps to its own process, but not all its accesses are known.
    UsesMemoryUnseen,
    /// In a way whose result is the same whoever comes first.
    Communicates,
    Prints,
    /// It reads a clock, uses a file, takes whichever message comes first, or is not known.
    MayDependOnTiming,
}

#[derive(Clone, Default)]
pub(super) struct Behaviour {
    pub(super) conduct: Conduct,
    /// The calls whose buffers it uses.
    rivals: BTreeSet<UserSite>,
    pub(super) has_a_long_loop: bool,
}

impl Behaviour {
    fn of(conduct: Conduct) -> Self {
        Self {
            conduct,
            ..Self::default()
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.conduct = self.conduct.max(other.conduct);
        self.rivals.extend(&other.rivals);
        self.has_a_long_loop |= other.has_a_long_loop;
    }

    /// Whether it would do the same while the call was still under way.
    pub(super) fn is_independent_of(&self, call: &MpiCall) -> bool {
        self.conduct == Conduct::Computes && !self.rivals.contains(&call.site)
    }
}

impl Code<'_> {
    pub(super) fn behaviour_at(&self, point: Point) -> Behaviour {
        let mut behaviour = self.behaviour_in_a_callee(point);
        if self.site(point).is_none() && self.may_hide_an_access(point) {
            behaviour.add(&Behaviour::of(Conduct::UsesMemoryUnseen));
        }
        behaviour
    }

    pub(super) fn behaviour_of_block(&self, function: u64, block: BlockId) -> Behaviour {
        self.sum_over_block(function, block, Self::behaviour_at)
    }

    /// Accesses with no line are seen at the line of the call that led to them, which is outside
    /// the function. Those to its own variables are the compiler's bookkeeping.
    fn may_hide_an_access(&self, point: Point) -> bool {
        let is_a_variable = |pointer: SummaryOperand| {
            let entry = self.functions[&point.function].steps(0);
            entry.iter().any(|step| {
                matches!(step.operation, InstructionKind::Allocate { .. })
                    && matches!(pointer, SummaryOperand::Register(it) if it == step.result)
            })
        };
        match self.step(point).map(|step| &step.operation) {
            Some(InstructionKind::Load { from, .. }) => !is_a_variable(*from),
            Some(InstructionKind::Store { to, .. }) => !is_a_variable(*to),
            Some(
                InstructionKind::Copy { .. }
                | InstructionKind::Fill { .. }
                | InstructionKind::Call { .. },
            ) => true,
            _ => false,
        }
    }

    /// Leaves out the accesses that have no line, since the caller's line has them.
    fn behaviour_in_a_callee(&self, point: Point) -> Behaviour {
        let mut behaviour = Behaviour::default();
        if let Some(site) = self.site(point)
            && let Some(access) = self.observations.accesses.get(&site)
        {
            behaviour.rivals = access.rivals.clone();
            if access.is_to_unknown_memory {
                behaviour.conduct = Conduct::UsesMemoryUnseen;
            }
        }
        let operation = self.step(point).map(|step| &step.operation);
        if let Some(InstructionKind::Call { .. }) = operation {
            behaviour.add(&self.behaviour_of_call(point));
        }
        behaviour
    }

    fn sum_over_block(
        &self,
        function: u64,
        block: BlockId,
        behaviour_at: fn(&Self, Point) -> Behaviour,
    ) -> Behaviour {
        let mut sum = Behaviour {
            has_a_long_loop: self.observations.long_loops.contains(&(function, block)),
            ..Behaviour::default()
        };
        if !self.is_reached(function, block) {
            sum.conduct = Conduct::UsesMemoryUnseen;
        }
        for index in 0..self.functions[&function].steps(block).len() {
            let point = Point {
                function,
                block,
                index,
            };
            sum.add(&behaviour_at(self, point));
        }
        sum
    }

    fn behaviour_of_call(&self, point: Point) -> Rc<Behaviour> {
        let conduct = match self.callee(point) {
            Some((id, _)) if self.functions.contains_key(&id) => {
                return self.behaviour_of_function(id);
            }
            Some((_, callee)) => match callee.call {
                Some(row) => self.conduct_of_communication(point, callee.name, row),
                None => library::conduct_of(callee.name, self.has_file_streams),
            },
            None => Conduct::MayDependOnTiming,
        };
        Rc::new(Behaviour::of(conduct))
    }

    fn behaviour_of_function(&self, id: u64) -> Rc<Behaviour> {
        if let Some(known) = self.behaviours.borrow().get(&id) {
            return known.clone();
        }
        // A recursion, which the interpreter does not follow to its end, finds this.
        let unknown = Rc::new(Behaviour::of(Conduct::MayDependOnTiming));
        self.behaviours.borrow_mut().insert(id, unknown);

        let mut sum = Behaviour::default();
        for block in self.functions[&id].live_blocks.keys() {
            sum.add(&self.sum_over_block(id, *block, Self::behaviour_in_a_callee));
        }
        let sum = Rc::new(sum);
        self.behaviours.borrow_mut().insert(id, sum.clone());
        sum
    }

    fn conduct_of_communication(&self, point: Point, name: &str, row: SpmdCall) -> Conduct {
        if row.model != Model::Mpi || name.contains("_Wti") || name.contains("_File_") {
            return Conduct::MayDependOnTiming;
        }
        let takes_whichever_is_first = match row.kind {
            Kind::Probe { .. } | Kind::Inspect | Kind::Cancel | Kind::Partition => true,
            Kind::Complete => row.has(Role::Flag) || row.has(Role::Index) || row.has(Role::Done),
            Kind::Message if row.has(Role::From) => {
                self.observed_call(point).is_none_or(|it| it.has_a_wildcard)
            }
            _ => false,
        };
        match row.kind {
            _ if takes_whichever_is_first => Conduct::MayDependOnTiming,
            Kind::Rank | Kind::Size => Conduct::UsesMemoryUnseen,
            _ => Conduct::Communicates,
        }
    }
}
