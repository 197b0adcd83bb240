//! Finds the calls of one rank's threads that MPI needs in some order, and that nothing orders.
//!
//! The runtime writes each call as uses of objects, such as a handle or a communicator's sequence of
//! collectives. They are judged as reads and writes of a variable would be: each object keeps its
//! latest exclusive use, and each thread's latest shared one since. Calls that one thread happens to
//! make both of, as two OpenMP tasks may, look ordered.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use scabbard_findings::{Finding, FindingKind, FindingLocation};
use scabbard_trace::{CallSite, ObjectUse, ThreadRule};

use crate::Inconsistent;
use crate::catalog::Catalog;
use crate::clock::{ClockSlot, Tick};
use crate::order::HappensBefore;

#[derive(Clone, Copy)]
struct PastUse {
    slot: ClockSlot,
    tick: Tick,
    call: CallSite,
    rule: ThreadRule,
}

#[derive(Default)]
struct ObjectHistory {
    exclusive: Option<PastUse>,
    /// By slot.
    shared: BTreeMap<usize, PastUse>,
}

#[derive(Default)]
pub(crate) struct SharedObjects {
    objects: FxHashMap<u64, ObjectHistory>,
    reported: FxHashSet<[CallSite; 2]>,
}

impl SharedObjects {
    /// Returns a finding for each pair of lines that has had none.
    pub(crate) fn add(
        &mut self,
        new: ObjectUse,
        catalog: &Catalog,
        order: &HappensBefore,
    ) -> Result<Vec<Finding>, Inconsistent> {
        let now = order.moment(new.actor)?;
        let own = PastUse {
            slot: now.slot,
            tick: now.tick(),
            call: new.call,
            rule: new.rule,
        };
        let history = self.objects.entry(new.object).or_default();
        // Each pair has the use that needs the object to itself first.
        let mut pairs = Vec::new();
        let is_unordered = |old: &PastUse| old.tick > now.clock.get(old.slot);
        if let Some(old) = history.exclusive.filter(is_unordered) {
            pairs.push(if new.is_exclusive {
                [own, old]
            } else {
                [old, own]
            });
        }
        if new.is_exclusive {
            for old in std::mem::take(&mut history.shared).into_values() {
                if is_unordered(&old) {
                    pairs.push([own, old]);
                }
            }
            history.exclusive = Some(own);
        } else {
            history.shared.insert(own.slot.0, own);
        }

        let mut findings = Vec::new();
        for pair in pairs {
            if self.reported.insert(pair.map(|it| it.call)) {
                findings.push(describe(pair, catalog)?);
            }
        }
        Ok(findings)
    }
}

fn describe([first, second]: [PastUse; 2], catalog: &Catalog) -> Result<Finding, Inconsistent> {
    let (why, fix) = match first.rule {
        ThreadRule::Serialised => (
            "which `MPI_THREAD_SERIALIZED` does not allow",
            "ask `MPI_Init_thread` for `MPI_THREAD_MULTIPLE`, or make the calls under one lock",
        ),
        ThreadRule::Ending => (
            "which must have returned by then",
            "wait for the other threads first, as with a barrier or a join",
        ),
        ThreadRule::Collectives => (
            "so the ranks may make these collective calls in different orders",
            "have one thread make them, or give each thread a communicator of its own",
        ),
        ThreadRule::Free => (
            "which uses the handle that is freed",
            "free it once the other threads are done with it, as after a barrier or a join",
        ),
        ThreadRule::Probe => (
            "so either may take the message that the other's probe has found",
            "use `MPI_Mprobe` and `MPI_Mrecv`, or probe and receive under one lock",
        ),
    };
    let title = format!(
        "nothing orders `{}` and another thread's `{}`, {why}",
        catalog.name(first.call.name)?,
        catalog.name(second.call.name)?
    );
    let one = catalog.place(first.call.site)?;
    let other = catalog.place(second.call.site)?;
    let locations = if one.line() == other.line() {
        vec![FindingLocation::new(one, "two threads call here".into())]
    } else {
        vec![
            FindingLocation::new(one, "one thread calls here".into()),
            FindingLocation::new(other, "another calls here".into()),
        ]
    };
    Ok(Finding::new(
        FindingKind::ThreadSafety,
        title,
        locations,
        fix.into(),
    ))
}
