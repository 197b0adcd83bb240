//! Decides whether a launch can use its kernel's wide version, and offers its plan to the tracer.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};

use scabbard_abi::cpu::{WIDE_VARIABLE, Wide, WidePlan};
use scabbard_plan::CpuPlan;
use scabbard_plan::proof::Input;

use super::{KernelRun, proofs};
use crate::{lock, observer};

static SETTING: LazyLock<String> =
    LazyLock::new(|| std::env::var(WIDE_VARIABLE).unwrap_or_default());
/// By the addresses of their plans.
static INPUTS: Mutex<BTreeMap<usize, Arc<[Input]>>> = Mutex::new(BTreeMap::new());

/// Those of `scabbard_abi::cpu::WIDE_FEATURES`.
#[cfg(target_arch = "x86_64")]
fn host_has_the_instructions() -> bool {
    use std::arch::is_x86_feature_detected as has;
    has!("avx2")
        && has!("bmi1")
        && has!("bmi2")
        && has!("f16c")
        && has!("fma")
        && has!("lzcnt")
        && has!("popcnt")
}

#[cfg(not(target_arch = "x86_64"))]
fn host_has_the_instructions() -> bool {
    true
}

/// The launch must also be proved to have no race.
pub(super) fn usable_version(run: &KernelRun) -> Option<&'static Wide> {
    let [width, ..] = run.block.0;
    let fits = |wide: &&Wide| {
        *SETTING != "off" && host_has_the_instructions() && width.is_multiple_of(wide.lanes)
    };
    run.kernel.wide.filter(fits)
}

/// Returns whether the kernel need not record the accesses that its plan describes.
pub(super) fn offer_plan(run: &KernelRun, wide: &Wide) -> bool {
    let Some(plan) = wide.plan else {
        return false;
    };
    let sizes = run.block.0.into_iter().chain(run.grid.0);
    let mut words: Vec<_> = sizes.map(u64::from).collect();
    for input in inputs_of(plan).iter() {
        words.push(proofs::value_of(input, run));
    }
    observer::offer_plan(plan, &words)
}

pub(super) fn list_if_asked(run: &KernelRun, wide: &Wide, is_planned: bool) {
    if *SETTING == "list" {
        let name = run.kernel.name.to_string_lossy();
        let how = if is_planned { ", with its plan" } else { "" };
        eprintln!("scabbard: running {name} in {} lanes{how}", wide.lanes);
    }
}

fn inputs_of(plan: &WidePlan) -> Arc<[Input]> {
    let mut known = lock(&INPUTS);
    let inputs = known.entry(plan.text).or_insert_with(|| {
        // SAFETY: the plugin's constant, of that length.
        let text = unsafe { std::slice::from_raw_parts(plan.text as *const u8, plan.length) };
        let plan = CpuPlan::from_bytes(text).expect("the plugin is of this version");
        plan.inputs.into()
    });
    inputs.clone()
}
