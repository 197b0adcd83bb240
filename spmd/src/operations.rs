//! The operations that may be pending at one point of the program.
//!
//! Programs often begin an operation under one `if` and wait for it under another. Taking every
//! combination of ways would report the ones that cannot happen. So an operation remembers the
//! unknown conditions that it was begun under, and the joins here assume, where they cannot tell,
//! that the program knows what it has begun. That can hide a wait that is missing on only some
//! ways.

use std::rc::Rc;

use crate::pending::{Owner, Use};
use crate::program::UserSite;
use crate::state::Guards;
use crate::value::{Ranks, Value, includes};

#[derive(Clone)]
pub(crate) struct Operation {
    pub(crate) serial: u64,
    pub(crate) rank: usize,
    pub(crate) name: Rc<str>,
    pub(crate) site: UserSite,
    pub(crate) owners: Vec<Owner>,
    pub(crate) uses: Rc<[Use]>,
    pub(crate) guards: Guards,
    /// The kernel or call on a stream that began it, or that it is.
    pub(crate) work: Option<u64>,
    /// It was begun on every way to here.
    pub(crate) is_certain: bool,
    /// It was not begun on this way, but may be pending again where the ways meet.
    pub(crate) is_ruled_out: bool,
}

/// By serial number.
#[derive(Clone, Default)]
pub(crate) struct Operations(Option<Rc<Vec<Rc<Operation>>>>);

impl Operations {
    /// With those that are ruled out.
    fn all(&self) -> &[Rc<Operation>] {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }

    fn find(&self, serial: u64) -> Option<&Rc<Operation>> {
        let all = self.all();
        let index = all.binary_search_by_key(&serial, |operation| operation.serial);
        Some(&all[index.ok()?])
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Rc<Operation>> {
        self.all()
            .iter()
            .filter(|operation| !operation.is_ruled_out)
    }

    /// This copies the list if another state shares it, so first see that there is work to do.
    pub(crate) fn edit(&mut self) -> &mut Vec<Rc<Operation>> {
        Rc::make_mut(self.0.get_or_insert_default())
    }

    pub(crate) fn remove(&mut self, is_done: impl Fn(&Operation) -> bool) -> Vec<Rc<Operation>> {
        if !self.all().iter().any(|operation| is_done(operation)) {
            return Vec::new();
        }
        self.edit()
            .extract_if(.., |operation| is_done(operation))
            .collect()
    }

    /// Sets aside those that were begun only if `condition` went another way.
    pub(crate) fn rule_out(&mut self, condition: &Value, way: usize) {
        let is_excluded = |operation: &Rc<Operation>| {
            let condition = condition.on(operation.rank);
            let mut guards = operation.guards.iter();
            guards.any(|(guard, its_way)| *guard == condition && *its_way != way)
        };
        if !self.iter().any(is_excluded) {
            return;
        }
        for operation in self.edit() {
            if is_excluded(operation) {
                Rc::make_mut(operation).is_ruled_out = true;
            }
        }
    }

    /// `ranks` are those that may have come each way. The two ways parted at the time `parted`.
    pub(crate) fn join(&mut self, other: &Self, ranks: [Ranks; 2], parted: u64) {
        if self.0.as_ref().map(Rc::as_ptr) == other.0.as_ref().map(Rc::as_ptr) {
            return;
        }
        let ways = [&*self, other];
        let mut joined = Vec::new();
        for (this, that) in [(0, 1), (1, 0)] {
            for operation in ways[this].all() {
                if !includes(ranks[this], operation.rank) {
                    continue;
                }
                if !includes(ranks[that], operation.rank) {
                    joined.push(operation.clone());
                } else if let Some(twin) = ways[that].find(operation.serial) {
                    // Each pair is met twice. One that is not ruled out leads, or else the first.
                    if (operation.is_ruled_out, this) < (twin.is_ruled_out, that) {
                        joined.push(on_both_ways(operation, twin));
                    }
                } else {
                    joined.extend(on_one_way(operation, parted));
                }
            }
        }
        joined.sort_unstable_by_key(|operation| operation.serial);
        self.0 = Some(Rc::new(joined));
    }
}

fn on_both_ways(operation: &Rc<Operation>, twin: &Operation) -> Rc<Operation> {
    let mut joined = operation.clone();
    if twin.uses.is_empty() && !operation.uses.is_empty() {
        // A loop that asks until the operation is over is left by the way that has asked.
        Rc::make_mut(&mut joined).uses = twin.uses.clone();
        return joined;
    }
    // An event that only one way records is taken to be waited for only after that way.
    for owner in &twin.owners {
        if !operation.owners.contains(owner) {
            Rc::make_mut(&mut joined).owners.push(*owner);
        }
    }
    joined
}

/// What is left of an operation that is not pending on the other way.
fn on_one_way(operation: &Rc<Operation>, parted: u64) -> Option<Rc<Operation>> {
    // It may not have begun, and the other way completes it. The program is taken to know which it
    // was, as when it counts its requests.
    let is_accounted_for = operation.serial < parted && !operation.is_certain;
    if operation.is_ruled_out || is_accounted_for {
        return None;
    }
    let mut joined = operation.clone();
    if operation.serial > parted && operation.is_certain {
        Rc::make_mut(&mut joined).is_certain = false;
    }
    Some(joined)
}
