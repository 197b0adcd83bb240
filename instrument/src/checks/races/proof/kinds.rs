//! What each access does, and which objects the checks of bounds keep it in.

use std::collections::{HashMap, HashSet};

use scabbard_abi::check::Direction;
use scabbard_abi::watch::Strength;
use scabbard_ir::Value;
use scabbard_plan::proof::{AccessKind, Atomic, Blueprint, Object};

use super::Leaves;
use super::barriers::Events;
use crate::checks::leaves::{as_an_input, number_in};
use crate::checks::origins;
use crate::checks::races::accesses::WatchedAccess;
use crate::marks;

pub(super) fn describe(
    accesses: &[WatchedAccess],
    events: &Events,
    tracked: &HashSet<Value>,
    leaves: &mut Leaves,
    blueprint: &mut Blueprint,
) {
    let all_bases: Vec<_> = accesses
        .iter()
        .map(|access| origins::objects_of(access.address))
        .collect();
    let mut named = all_bases.iter().flatten();
    let may_load_shared_pointers = named.any(|it| origins::is_shared(*it) && !tracked.contains(it));

    let mut numbers = HashMap::new();
    for (number, access) in accesses.iter().enumerate() {
        let mut objects = Vec::new();
        for &base in &all_bases[number] {
            if base.is_variable() {
                objects.push(Object::Variable(leaves.address_of(base)));
                // Such a one's bounds are looked up as the kernel runs, and may not be found.
                if !origins::has_known_bounds(base) {
                    objects.push(Object::AllGlobalMemory);
                }
            } else if let Some(input) = as_an_input(base) {
                let pointer = number_in(&mut blueprint.pointers, input);
                objects.push(Object::PointedTo(pointer));
            } else if !marks::is_on_the_stack(base) {
                objects.push(Object::AllGlobalMemory);
                if may_load_shared_pointers || origins::is_running_state(base) {
                    objects.push(Object::AllSharedMemory);
                }
            }
        }
        let kind = AccessKind {
            writes: access.direction != Direction::Read,
            atomic: atomic_of(access),
            objects,
            follows: events.follows[number].iter().copied().collect(),
        };
        let fresh = blueprint.kinds.len() as u32;
        let kind_number = *numbers.entry(kind.clone()).or_insert(fresh);
        if kind_number == fresh {
            blueprint.kinds.push(kind);
        }
        blueprint.accesses.push(kind_number);
    }
}

/// Volatile accesses count as plain, since lanes that pass data with them get a warning.
fn atomic_of(access: &WatchedAccess) -> Option<Atomic> {
    // The checks see to the alignment of these alone.
    access.last.ordering()?;
    let size = access.size.as_integer().filter(|it| it.is_power_of_two())?;
    match access.strength {
        Strength::BlockAtomic | Strength::DeviceAtomic => Some(Atomic {
            size,
            is_for_its_block_only: access.strength == Strength::BlockAtomic,
        }),
        Strength::Plain | Strength::Volatile | Strength::PolledVolatile => None,
    }
}
