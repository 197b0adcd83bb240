//! Variables that each rank starts by itself, and that an all-reduce then keeps in step.
//!
//! A solver's time step is the usual one. Each rank works out the first from its own part of a
//! regular mesh, and every later one is a reduced minimum, limited by the step before. That the
//! first ones are equal cannot be seen, and all that follows from them would seem to differ.
//!
//! So such variables are noted. If collectives then seem not to match, the program is analysed again
//! with their starting values taken to be equal, and the report says so.

use rustc_hash::FxHashSet;

use crate::machine::Machine;
use crate::value::{Scalar, Value};

/// The variables' addresses.
pub(crate) type KeptInStep = FxHashSet<Scalar>;

#[derive(Default)]
pub(crate) struct StartingValues {
    pub(crate) found: KeptInStep,
    /// Those of an earlier analysis, that have yet to get their starting values in this one.
    pub(crate) assumed: KeptInStep,
}

impl Machine<'_> {
    /// Whether it is not known, differs between ranks, and has no reduction's result in it.
    fn is_each_ranks_own(&self, value: &Value) -> bool {
        let is_own = |rank| {
            let scalar: Scalar = value.on(rank);
            scalar.term != 0 && scalar.object == 0 && !scalar.may_be_reduced
        };
        self.running().all(is_own) && !value.is_alike_on(self.state.ranks)
    }

    /// For a store of the program's that is about to be made. Returns what it is taken to store.
    pub(crate) fn watch_starting_values(
        &mut self,
        pointer: &Value,
        size: u64,
        new: Value,
    ) -> Value {
        let (Some(address), None) = (pointer.same(), new.same()) else {
            return new;
        };
        // A reduction's result that is stored as it is owes nothing to the starting value.
        let is_limited = self.running().all(|rank| new.on(rank).may_be_reduced)
            && !new.is_alike_on(self.state.ranks);
        if is_limited && self.is_each_ranks_own(&self.load(pointer, size)) {
            self.starting_values.found.insert(address);
        }
        if self.is_each_ranks_own(&new) && self.starting_values.assumed.remove(&address) {
            let what = "whether all ranks store the same starting value here";
            self.findings.note(what.into(), self.site);
            let first = self.state.ranks.trailing_zeros() as usize;
            return new.on(first).into();
        }
        new
    }
}
