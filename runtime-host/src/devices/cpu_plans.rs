//! Records a launch on the CPU device from its kernel's plan, before it runs.
//!
//! A plan says nothing of the order of accesses, nor of those that are bad. So it is used only if
//! neither can matter. Otherwise the kernel records each access itself.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use scabbard_abi::cpu::WidePlan;
use scabbard_abi::{Mark, Site};
use scabbard_footprint::ByteSet;
use scabbard_plan::{Arguments, CpuPlan, Evaluator, FIRST_LOOP, SiteNumber};
use scabbard_recorder::{Position, Recorder, lock};

struct KnownPlan {
    plan: Arc<CpuPlan>,
    sites: Vec<(Position, Mark)>,
    evaluator: Mutex<Evaluator>,
}

/// By the addresses of their texts.
static PLANS: Mutex<BTreeMap<usize, Arc<KnownPlan>>> = Mutex::new(BTreeMap::new());

/// `words` are as for `Observer::offer_plan`. Returns whether the launch has been recorded.
pub(super) fn record(plan: &'static WidePlan, words: &[u64], recorder: &mut Recorder) -> bool {
    let known = known_plan(plan);
    let (extents, inputs) = words.split_at(FIRST_LOOP.into());
    let arguments = Arguments {
        extents: extents.try_into().expect("there are so many"),
        inputs: inputs.to_vec(),
    };
    let Some(touched) = lock(&known.evaluator).touched(&arguments) else {
        return false;
    };
    for (site, bytes) in touched.iter() {
        if !known.can_record(*site, bytes, inputs, recorder) {
            return false;
        }
    }
    for (site, bytes) in touched.iter() {
        let (position, mark) = known.sites[*site as usize];
        recorder.record_set(position, mark, bytes);
    }
    true
}

fn known_plan(wide: &'static WidePlan) -> Arc<KnownPlan> {
    let mut plans = lock(&PLANS);
    if let Some(known) = plans.get(&wide.text) {
        return known.clone();
    }
    // SAFETY: the plugin's constant, of that length.
    let text = unsafe { std::slice::from_raw_parts(wide.text as *const u8, wide.length) };
    let plan = Arc::new(CpuPlan::from_bytes(text).expect("the plugin is of this version"));
    // SAFETY: the plugin's table, which has one for each of the plan's sites.
    let table = unsafe { std::slice::from_raw_parts(wide.sites as *const Site, plan.bases.len()) };
    let mut sites = Vec::new();
    for site in table {
        // SAFETY: the plugin's frames. A kernel has no caller.
        let position = unsafe { Position::new(site.frame, std::ptr::null()) };
        sites.push((position, Mark::from_code(site.mark)));
    }
    let known = Arc::new(KnownPlan {
        evaluator: Mutex::new(Evaluator::new(plan.clone())),
        plan,
        sites,
    });
    plans.insert(wide.text, known.clone());
    known
}

impl KnownPlan {
    fn can_record(
        &self,
        site: SiteNumber,
        bytes: &ByteSet,
        inputs: &[u64],
        recorder: &mut Recorder,
    ) -> bool {
        let Some(span) = bytes.span() else {
            return true;
        };
        let base = inputs[self.plan.bases[site as usize] as usize];
        let holds_all = |object: &Range<u64>| object.start <= span.start && span.end <= object.end;
        if !recorder
            .allocated_extent(base)
            .is_some_and(|it| holds_all(&it))
        {
            return false;
        }
        // Whether a read finds fresh bytes written depends on the order.
        let mut may_be_read = self.plan.plan.sites[site as usize].checks;
        for other in &self.plan.bases_of_other_reads {
            let object = other.and_then(|it| recorder.allocated_extent(inputs[it as usize]));
            may_be_read |= object.is_none_or(|it| it.start < span.end && span.start < it.end);
        }
        !may_be_read || recorder.unwritten_among(bytes).is_empty()
    }
}
