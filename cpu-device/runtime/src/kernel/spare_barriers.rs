//! Tells the tracing layer which of a launch's `__syncthreads` it could do without.

use std::collections::BTreeMap;
use std::sync::Mutex;

use scabbard_abi::watch::{BarrierVerdict, BlockBarrier, Twin};
use scabbard_plan::proof::{BarrierJudge, BarrierUse};

use super::{KernelRun, proofs};
use crate::{lock, observer};

/// By the addresses of their blueprints.
static JUDGES: Mutex<BTreeMap<usize, BarrierJudge>> = Mutex::new(BTreeMap::new());

pub(super) fn report(run: &KernelRun, twin: &Twin) {
    if twin.calls_other_code != 0 {
        observer::report_barriers(None);
        return;
    }
    if twin.barrier_count == 0 {
        return;
    }
    let first = twin.barriers as *const BlockBarrier;
    // SAFETY: the plugin's list, which has that length.
    let barriers = unsafe { std::slice::from_raw_parts(first, twin.barrier_count as usize) };
    let mut verdicts = Vec::new();
    for (barrier, usage) in barriers.iter().zip(judge(run, twin, barriers)) {
        if usage != BarrierUse::NeedlessIfReached && !barrier.frame.is_null() {
            verdicts.push(BarrierVerdict {
                frame: barrier.frame,
                is_needless: usage == BarrierUse::Needless,
            });
        }
    }
    observer::report_barriers(Some(&verdicts));
}

fn judge(run: &KernelRun, twin: &Twin, barriers: &[BlockBarrier]) -> Vec<BarrierUse> {
    // A blueprint knows nothing of the order that flags and fences give.
    if twin.blueprint == 0 || twin.has_handoffs != 0 {
        return vec![BarrierUse::MayBeNeeded; barriers.len()];
    }
    let mut judges = lock(&JUDGES);
    let judge = judges.entry(twin.blueprint).or_insert_with(|| {
        let can_be_judged = barriers.iter().map(|it| it.can_be_judged != 0);
        BarrierJudge::new(proofs::blueprint_of(twin), can_be_judged.collect())
    });
    let situation = proofs::situation_of(run, judge.blueprint());
    judge.judge(situation)
}
