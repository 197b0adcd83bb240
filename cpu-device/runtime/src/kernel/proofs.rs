//! Finds the accesses of a launch that are not proved to have no race.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};

use scabbard_abi::watch::{LIST_WATCHED_VARIABLE, Twin};
use scabbard_plan::Arguments;
use scabbard_plan::proof::{Blueprint, Input, Prover, Situation};

use super::KernelRun;
use crate::{lock, memory};

/// By the addresses of their blueprints. Each has a lock of its own, since a proof may take a while.
static PROVERS: Mutex<BTreeMap<usize, Arc<Mutex<Prover>>>> = Mutex::new(BTreeMap::new());
static LISTS_WATCHED: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os(LIST_WATCHED_VARIABLE).is_some());

/// A flag for each of the twin's accesses. `None` if the launch has no race at all.
pub(super) fn doubtful_accesses(run: &KernelRun, twin: &Twin) -> Option<Arc<[bool]>> {
    let mut is_doubtful = if twin.blueprint == 0 {
        vec![true; twin.access_count as usize]
    } else {
        let prover = prover_for(twin);
        let mut prover = lock(&prover);
        let situation = situation_of(run, prover.blueprint());
        prover.doubtful_accesses(situation)
    };
    assert_eq!(is_doubtful.len(), twin.access_count as usize);
    if !is_doubtful.contains(&true) {
        return None;
    }
    // An access that cannot race may still be the flag or the data that orders others.
    if twin.has_handoffs != 0 {
        is_doubtful.fill(true);
    }
    Some(is_doubtful.into())
}

pub(super) fn list_if_asked(run: &KernelRun, is_doubtful: &[bool]) {
    if *LISTS_WATCHED {
        let count = is_doubtful.iter().filter(|it| **it).count();
        let name = run.kernel.name.to_string_lossy();
        let all = is_doubtful.len();
        eprintln!("scabbard: watching {count} of {all} accesses in {name}");
    }
}

fn prover_for(twin: &Twin) -> Arc<Mutex<Prover>> {
    let mut provers = lock(&PROVERS);
    if let Some(known) = provers.get(&twin.blueprint) {
        return known.clone();
    }
    let prover = Arc::new(Mutex::new(Prover::new(blueprint_of(twin))));
    provers.insert(twin.blueprint, prover.clone());
    prover
}

pub(super) fn blueprint_of(twin: &Twin) -> Blueprint {
    assert_ne!(twin.blueprint, 0);
    let length = twin.blueprint as *const u64;
    // SAFETY: the plugin's constant, which holds a length and then so many bytes.
    let bytes = unsafe {
        std::slice::from_raw_parts(length.add(1).cast(), length.read_unaligned() as usize)
    };
    Blueprint::from_bytes(bytes).expect("the plugin is of this version")
}

pub(super) fn situation_of(run: &KernelRun, blueprint: &Blueprint) -> Situation {
    let [x, y, z] = run.block.0;
    let [width, height, depth] = run.grid.0;
    let inputs = blueprint.inputs.iter();
    let pointers = blueprint.pointers.iter();
    Situation {
        arguments: Arguments {
            extents: [x, y, z, width, height, depth].map(u64::from),
            inputs: inputs.map(|input| value_of(input, run)).collect(),
        },
        allocations: pointers
            .map(|pointer| memory::mapping_around(value_of(pointer, run)))
            .collect(),
    }
}

pub(super) fn value_of(input: &Input, run: &KernelRun) -> u64 {
    let variable_named = |name: &str| {
        let variable = run.kernel.module.variable(name.as_bytes());
        variable.expect("an input names only the image's variables")
    };
    match *input {
        Input::WarpSize => run.kernel.warp_size.into(),
        Input::DynamicSharedBytes => run.dynamic_shared_bytes as u64,
        Input::Argument {
            number,
            offset,
            size,
        } => {
            let start = run.kernel.parameters[number as usize].offset + offset;
            number_at(&run.arguments, start, size)
        }
        Input::Address { ref name } => variable_named(name).addresses[run.device] as u64,
        Input::Constant {
            ref name,
            offset,
            size,
        } => {
            let variable = variable_named(name);
            let start = variable.addresses[run.device].cast();
            // SAFETY: the image's own variable. No other work may write it while this kernel runs,
            // and if any does, that is a race which the trace will show.
            let bytes = unsafe { std::slice::from_raw_parts(start, variable.size as usize) };
            number_at(bytes, offset, size)
        }
    }
}

fn number_at(bytes: &[u8], start: u32, size: u8) -> u64 {
    let size = usize::from(size);
    let mut number = [0; 8];
    number[..size].copy_from_slice(&bytes[start as usize..][..size]);
    u64::from_le_bytes(number)
}
