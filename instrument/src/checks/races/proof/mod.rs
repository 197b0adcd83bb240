//! Writes a kernel's *blueprint*, from which `scabbard_plan::proof` shows that a launch has no race.
//!
//! Whatever is not understood is written down as unknown, which can only make a proof fail.
//!
//! | Module | Its job |
//! | --- | --- |
//! | `kinds` | What each access does, and which objects it stays in |
//! | `barriers` | Which barriers each access may come after |
//! | `actions` | The guards, addresses and loops |

mod actions;
mod barriers;
mod kinds;

use std::collections::HashSet;

use scabbard_ir::Value;
use scabbard_plan::proof::Blueprint;
use scabbard_retarget::ThreadQueries;

use self::barriers::Events;
pub(super) use self::barriers::list_barriers;
use super::accesses::WatchedAccess;

type Leaves = crate::checks::leaves::Leaves<true>;

/// Gives a pointer to the blueprint's length, as a word, and then its bytes. Each access's number
/// is its index. No pointer to any of the `tracked` shared variables is ever stored.
pub(super) fn describe(
    kernel: Value,
    accesses: &[WatchedAccess],
    tracked: &HashSet<Value>,
    queries: ThreadQueries,
) -> Value {
    let events = Events::of(kernel, accesses, queries);
    let mut leaves = Leaves::default();
    let mut blueprint = Blueprint::default();
    kinds::describe(accesses, &events, tracked, &mut leaves, &mut blueprint);
    actions::describe(kernel, accesses, &events, leaves, &mut blueprint);

    let module = kernel.module();
    let bytes = blueprint.to_bytes();
    let length = (bytes.len() as u64).to_le_bytes();
    let constant = module.constant_bytes(&[&length, &bytes[..]].concat());
    module.add_constant("scabbard.blueprint", constant)
}
