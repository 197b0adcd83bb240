//! The state of each generator of random numbers.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use scabbard_api::Vendor;
use scabbard_api::gpu::libraries::{Action, Distribution, Element, Role};
use scabbard_routines::{Call, Object};

use crate::lock;
use crate::status::{Failure, Result};
use crate::xorwow::{Generator, Lanes};

const TYPE_ERROR: Failure = Failure::Own(103);
const LENGTH_NOT_MULTIPLE: Failure = Failure::Own(105);

/// By handle. Work that has been enqueued keeps its own, even if the generator is given a new offset.
static STATES: Mutex<BTreeMap<u64, Arc<Mutex<Lanes>>>> = Mutex::new(BTreeMap::new());

/// For cuRAND's `curandRngType`, or hipRAND's. Every pseudorandom kind is XORWOW here.
pub(crate) fn check_kind(kind: u32) -> Result {
    match kind {
        100 | 101 | 121 | 141 | 142 | 161 | 400..=405 => Ok(()),
        200..=204 | 500..=504 => Err(Failure::Unsupported("a quasirandom generator".into())),
        _ => Err(TYPE_ERROR),
    }
}

/// It starts again from its seed and offset when it is next used.
pub(crate) fn forget(handle: u64) {
    lock(&STATES).remove(&handle);
}

/// `None` unless the call generates numbers.
pub(crate) fn for_call(call: &Call, generator: &Object) -> Result<Option<Generator>> {
    let Action::Generate(distribution, element) = call.function.action else {
        return Ok(None);
    };
    // Only cuRAND wants an even count of normal numbers, and a Poisson mean that is small.
    let is_curand = call.function.vendor == Vendor::Cuda;
    let is_odd = call.word(Role::Count) % 2 == 1;
    match distribution {
        // Only the 64-bit quasirandom generators have these.
        Distribution::Bits if element == Element::U64 => return Err(TYPE_ERROR),
        Distribution::Normal | Distribution::LogNormal if is_curand && is_odd => {
            return Err(LENGTH_NOT_MULTIPLE);
        }
        Distribution::Poisson => {
            const LARGEST_MEAN: f64 = 400_000.0;
            let mean = f64::from_bits(call.word(Role::Mean));
            let largest = if is_curand {
                LARGEST_MEAN
            } else {
                u32::MAX.into()
            };
            if !(mean > 0.0 && mean <= largest) {
                return Err(Failure::InvalidValue);
            }
        }
        _ => {}
    }
    let seed = generator.word(Role::Seed);
    let seeded = || Arc::new(Mutex::new(Lanes::new(seed, generator.word(Role::Offset))));
    let mut states = lock(&STATES);
    let lanes = states.entry(call.handle()).or_insert_with(seeded).clone();
    Ok(Some(Generator { lanes, seed }))
}
