//! Work that is not done in the phase in which it is interpreted.
//!
//! A barrier that one OpenMP thread makes does not order what another does meanwhile, so that may
//! be in the phase before it or after. Nor does the host's barrier wait for a kernel.

use super::handoffs::Handoff;
use super::{ExposedAccess, ExposedMemory};
use crate::machine::Machine;
use crate::threads::TeamOrder;
use crate::value::{Scalar, Value, includes};

/// What a parallel region has done so far, each with the phase that the interpreter was in.
#[derive(Default)]
pub(super) struct Region {
    first_phase: Value,
    /// Each one's rank and time.
    pub(super) barriers: Vec<(usize, u64)>,
    pub(super) accesses: Vec<(Scalar, ExposedAccess)>,
    pub(super) handoffs: Vec<(Scalar, Handoff)>,
}

impl ExposedMemory {
    /// The phases in which the rank may be between the two times of a region. `None` if the number
    /// of its barriers is not known.
    fn phases_between(
        &self,
        region: &Region,
        last_phase: &Value,
        rank: usize,
        [begun, ended]: [u64; 2],
    ) -> Option<Vec<Scalar>> {
        let mut count = 0;
        let mut before = 0;
        let mut after = 0;
        for (_, time) in region.barriers.iter().filter(|(maker, _)| *maker == rank) {
            count += 1;
            before += i64::from(self.timeline.precedes(*time, begun));
            after += i64::from(self.timeline.precedes(ended, *time));
        }
        let first = region.first_phase.on(rank);
        if first.plus(count) != last_phase.on(rank) {
            return None;
        }
        let passed = before..=before.max(count - after);
        Some(passed.map(|barriers| first.plus(barriers)).collect())
    }
}

impl Machine<'_> {
    pub(crate) fn begin_region(&mut self) {
        self.exposure.region = Some(Region {
            first_phase: self.state.phase.clone(),
            ..Region::default()
        });
    }

    pub(crate) fn end_region(&mut self, order: TeamOrder) {
        let exposure = &mut self.exposure;
        let last_phase = &self.state.phase;
        exposure.timeline.end_region(order);
        let Some(region) = exposure.region.take() else {
            return;
        };
        for (noted, access) in &region.accesses {
            let times = [access.begun, exposure.ended(access)];
            let phases = match exposure.phases_between(&region, last_phase, access.rank, times) {
                Some(phases) => phases,
                None if exposure.timeline.is_on_the_first_thread(access.begun) => vec![*noted],
                None => Vec::new(),
            };
            for phase in phases {
                exposure.add(phase, access.clone());
            }
        }
        for (noted, handoff) in &region.handoffs {
            let times = [handoff.time; 2];
            let phases = exposure.phases_between(&region, last_phase, handoff.rank, times);
            for phase in phases.unwrap_or(vec![*noted]) {
                exposure.add_handoff(phase, *handoff);
            }
        }
    }

    /// For when the running ranks have passed a barrier.
    pub(super) fn carry_over_kernels(&mut self) {
        let is_on_the_host = self.stream_work.is_none();
        for (work, access) in std::mem::take(&mut self.exposure.of_kernels) {
            let rank = access.rank;
            if !includes(self.state.ranks, rank) {
                self.exposure.of_kernels.push((work, access));
            } else if is_on_the_host && self.unfinished_work(rank).contains(&work) {
                self.exposure.add(self.state.phase.on(rank), access.clone());
                self.exposure.of_kernels.push((work, access));
            }
        }
    }
}
