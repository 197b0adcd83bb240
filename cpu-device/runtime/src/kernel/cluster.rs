//! The blocks that start together and can use each other's shared memory.
//!
//! A launch that asks for no clusters has one block in each.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::block::{Resident, Seating};
use super::units::ClusterState;
use super::{Arena, Execution, watch};
use crate::observer::Failure;

/// Threads that do nothing but wait for each other for this long never end. They get some time,
/// since a wait may be one that gives up.
const PATIENCE: Duration = Duration::from_secs(2);
const PATIENT_ROUNDS: u64 = 1000;

pub(super) struct Cluster {
    /// By their ranks, each with whether any of its threads is left.
    blocks: Vec<(Resident, bool)>,
    state: Rc<ClusterState>,
    size: [u32; 3],
    /// When it came to a standstill, and the rounds since.
    standstill: Option<(Instant, u64)>,
}

fn block_index(cluster: [u32; 3], size: [u32; 3], rank: usize) -> [u32; 3] {
    let within = watch::index_of(rank as u64, size);
    [0, 1, 2].map(|axis| cluster[axis] * size[axis] + within[axis])
}

impl Cluster {
    /// `index` counts clusters.
    pub(super) fn new(
        execution: &Execution,
        arena: &mut Arena,
        arguments: *const u8,
        workspace: *mut u32,
        index: [u32; 3],
    ) -> Result<Self, Failure> {
        let size = execution.cluster_size();
        let (state, seatings) = Seating::take(execution, arena, size.count() as usize)?;
        let mut blocks = Vec::new();
        for (rank, seating) in seatings.into_iter().enumerate() {
            let index = block_index(index, size.0, rank);
            let block = Resident::new(execution, arena, arguments, seating, workspace, index)?;
            blocks.push((block, true));
        }
        Ok(Self {
            blocks,
            state,
            size: size.0,
            standstill: None,
        })
    }

    /// Becomes another cluster of the grid.
    pub(super) fn restart(&mut self, index: [u32; 3]) {
        for (rank, (block, is_running)) in self.blocks.iter_mut().enumerate() {
            block.restart(block_index(index, self.size, rank));
            *is_running = true;
        }
        self.standstill = None;
    }

    /// Returns whether any thread is left.
    pub(super) fn run_round(
        &mut self,
        execution: &Execution,
        arena: &mut Arena,
    ) -> Result<bool, Failure> {
        let mut goes_on = false;
        for (block, is_running) in &mut self.blocks {
            if *is_running {
                *is_running = execution.run_round(block, arena)?;
                goes_on |= *is_running;
            }
        }
        if goes_on {
            self.look_for_a_standstill()?;
        } else if self.blocks.len() > 1 {
            for seat in self.blocks.iter().filter_map(|(block, _)| block.seat) {
                seat.check_visits();
            }
        }
        Ok(goes_on)
    }

    fn look_for_a_standstill(&mut self) -> Result<(), Failure> {
        let blocks = || self.blocks.iter().map(|(block, _)| block);
        if self.state.take_progress()
            || !blocks().all(Resident::is_only_waiting)
            || !blocks().any(|block| block.units.borrow().has_a_waiter())
        {
            self.standstill = None;
            return Ok(());
        }
        let (start, rounds) = self.standstill.get_or_insert((Instant::now(), 0));
        *rounds += 1;
        if *rounds < PATIENT_ROUNDS || start.elapsed() < PATIENCE {
            return Ok(());
        }
        for block in blocks() {
            block.units.borrow().report_endless_waits();
        }
        Err(Failure::Stopped(
            "the rest of a kernel whose threads wait for each other without end".into(),
        ))
    }

    /// Fails if watching for races has had to stop.
    pub(super) fn leave_seats(&self) -> Result<(), Failure> {
        for seat in self.blocks.iter().filter_map(|(block, _)| block.seat) {
            seat.leave()?;
        }
        Ok(())
    }

    /// Whether it may be waiting for another cluster.
    pub(super) fn has_polled(&self) -> bool {
        self.blocks.iter().any(|(block, _)| block.has_polled)
    }

    pub(super) fn forget_polls(&mut self) {
        for (block, _) in &mut self.blocks {
            block.has_polled = false;
        }
    }
}
