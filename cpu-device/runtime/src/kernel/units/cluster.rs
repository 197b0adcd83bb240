//! What the blocks of a cluster have in common: their shared memory, and a barrier.
//!
//! A block that was not launched in a cluster is one by itself.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use scabbard_abi::Frame;
use scabbard_abi::cpu::{Pause, Stop};
use scabbard_abi::watch::MemoryOrder;

use super::{Caller, Units, with_units};
use crate::kernel::watch;

pub(in crate::kernel) struct ClusterState {
    /// By the blocks' ranks.
    memories: Vec<Range<u64>>,
    /// For each block, the fewest arrivals that a thread of it has made, of those that are left.
    arrivals: Vec<Cell<u32>>,
    ended_phases: Cell<u32>,
    has_progressed: Cell<bool>,
}

impl ClusterState {
    /// # Safety
    /// Each range must be a block's shared memory, for as long as this is used.
    pub(in crate::kernel) unsafe fn new(memories: Vec<Range<u64>>) -> Rc<Self> {
        Rc::new(Self {
            arrivals: vec![Cell::new(0); memories.len()],
            memories,
            ended_phases: Cell::new(0),
            has_progressed: Cell::new(false),
        })
    }

    pub(super) fn memories(&self) -> &[Range<u64>] {
        &self.memories
    }

    pub(super) fn restart(&self, rank: usize) {
        self.arrivals[rank].set(0);
        self.ended_phases.set(0);
        watch::with_detector(|detector, _| detector.forget_phases(self.barrier()));
    }

    /// Something has happened that a thread may be waiting for.
    pub(super) fn note_progress(&self) {
        self.has_progressed.set(true);
    }

    /// Whether anything has since the last call.
    pub(in crate::kernel) fn take_progress(&self) -> bool {
        self.has_progressed.take()
    }

    /// The detector knows the barrier by an address that no `mbarrier` can have.
    fn barrier(&self) -> u64 {
        self.memories[0].start + 1
    }
}

impl Units {
    /// Threads that have ended are not waited for.
    pub(super) fn count_cluster_arrivals(&self, stops: &[Stop], has_ended: bool) {
        if self.cluster_arrivals.is_empty() && !has_ended {
            return;
        }
        let mut fewest = u32::MAX;
        for (arrivals, stop) in self.cluster_arrivals.iter().zip(stops) {
            if stop.why() != Pause::Exit {
                fewest = fewest.min(*arrivals);
            }
        }
        let cluster = &self.cluster;
        cluster.arrivals[self.rank].set(fewest);
        let of_all = cluster.arrivals.iter().map(Cell::get).min();
        if let Some(phases) = of_all.filter(|it| *it != u32::MAX)
            && phases > cluster.ended_phases.get()
        {
            cluster.ended_phases.set(phases);
            cluster.note_progress();
            watch::with_detector(|detector, _| detector.end_phase(cluster.barrier()));
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_unit_cluster_arrive(
    _place: *const Frame,
    thread: u32,
    order: MemoryOrder,
) {
    let thread = thread as usize;
    with_units(|units| {
        units.cluster_arrivals.resize(units.thread_count(), 0);
        units.cluster_arrivals[thread] += 1;
        let barrier = units.cluster.barrier();
        watch::with_detector(|detector, block| {
            detector.arrive_in_phase(block, thread, barrier, order)
        });
    });
}

/// Whether all have come to the phase at which the thread last arrived.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_unit_cluster_test(place: *const Frame, thread: u32) -> bool {
    let caller = Caller::new(place, thread);
    with_units(|units| {
        let own = units.cluster_arrivals.get(caller.thread).copied();
        let is_over = own.is_some_and(|own| (1..=units.cluster.ended_phases.get()).contains(&own));
        if is_over {
            let barrier = units.cluster.barrier();
            watch::with_detector(|detector, block| {
                detector.await_phase(block, caller.thread, barrier, MemoryOrder::Acquire)
            });
        }
        units.note_wait(caller, is_over)
    })
}

/// `mapa`
#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_unit_cluster_map(
    _place: *const Frame,
    address: u32,
    rank: u32,
) -> u64 {
    with_units(|units| units.map_to_rank(address, rank as usize))
}

/// `getctarank`
#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_rank_of(address: u32) -> u32 {
    with_units(|units| match units.place_in_cluster(address) {
        Some((rank, _)) => rank as u32,
        None => units.rank as u32,
    })
}

/// `st.async`, of up to sixteen bytes.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_unit_cluster_store(
    place: *const Frame,
    thread: u32,
    to: u32,
    size: u32,
    barrier: u32,
    bytes: &[u8; 16],
) {
    let caller = Caller::new(place, thread);
    let bytes = &bytes[..size as usize];
    let work = watch::with_detector(|_, block| block.start_for(barrier.into(), false));
    with_units(|units| {
        if let Some(span) = units.locate(caller, to, bytes.len(), size.into()) {
            span.write(caller, bytes, work);
        }
        units.signal(caller, barrier, bytes.len(), work);
    });
}
