//! PTX's `mbarrier`: a word of shared memory that counts arrivals and the bytes of copies.
//!
//! A phase ends when neither is outstanding. To the detector of races, initialising it is a write,
//! and each use is a read.

use scabbard_abi::Frame;
use scabbard_abi::check::Direction;
use scabbard_abi::watch::{Hazard, MemoryOrder};
use scabbard_races::AsyncWork;

use super::shared::Span;
use super::{Caller, Units, with_units};
use crate::kernel::watch;

/// A token is a copy of this, from before an arrival. `builtins/phases.h` reads two of its fields.
#[derive(Clone, Copy, Default)]
struct State {
    pending: u64,
    expected: u64,
    /// A copy may land before it is expected, so this wraps.
    bytes: u64,
    is_odd: bool,
}

impl State {
    const COUNT_MASK: u64 = (1 << 20) - 1;
    const BYTES_MASK: u64 = (1 << 23) - 1;

    fn load(span: Span) -> Self {
        let mut bytes = [0; 8];
        span.read_unwatched(&mut bytes);
        let word = u64::from_le_bytes(bytes);
        Self {
            pending: word & Self::COUNT_MASK,
            expected: word >> 20 & Self::COUNT_MASK,
            bytes: word >> 40 & Self::BYTES_MASK,
            is_odd: word >> 63 != 0,
        }
    }

    fn word(self) -> u64 {
        self.pending | self.expected << 20 | self.bytes << 40 | u64::from(self.is_odd) << 63
    }
}

/// What one instruction does to a barrier.
#[derive(Default)]
struct Change {
    arrivals: u64,
    /// Those that later phases no longer wait for.
    dropped: u64,
    /// Negative for bytes that have landed.
    expected_bytes: i64,
}

impl Units {
    fn barrier_at(&self, caller: Caller, address: u32) -> Option<Span> {
        self.locate(caller, address, 8, 8)
    }

    /// The same, for a use that must come after it is initialised.
    fn use_barrier(&self, caller: Caller, address: u32) -> Option<Span> {
        let barrier = self.barrier_at(caller, address)?;
        barrier.watch(caller, Direction::Read, None);
        Some(barrier)
    }

    /// Returns the token.
    fn change(&self, caller: Caller, barrier: Span, change: Change) -> u64 {
        let before = State::load(barrier);
        let Some(pending) = before.pending.checked_sub(change.arrivals) else {
            self.report(caller, Hazard::SurplusArrival, 0);
            return before.word();
        };
        let mut state = State {
            pending,
            expected: before.expected.saturating_sub(change.dropped),
            bytes: before.bytes.wrapping_add_signed(change.expected_bytes) & State::BYTES_MASK,
            is_odd: before.is_odd,
        };
        if state.pending == 0 && state.bytes == 0 {
            state.pending = state.expected;
            state.is_odd = !state.is_odd;
            self.ended_phases.update(|count| count + 1);
            watch::with_detector(|detector, _| detector.end_phase(barrier.address()));
        }
        barrier.write_unwatched(&state.word().to_le_bytes());
        self.cluster.note_progress();
        before.word()
    }

    /// The caller's work has written so many bytes, and tells the barrier at this address.
    pub(super) fn signal(
        &self,
        caller: Caller,
        address: u32,
        bytes: usize,
        work: Option<AsyncWork>,
    ) {
        let Some(barrier) = self.use_barrier(caller, address) else {
            return;
        };
        if let Some(work) = work {
            watch::with_detector(|detector, block| {
                detector.signal_in_phase(block, caller.thread, barrier.address(), work)
            });
        }
        let change = Change {
            expected_bytes: -(bytes as i64),
            ..Change::default()
        };
        self.change(caller, barrier, change);
    }
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_unit_mbarrier_init(
    place: *const Frame,
    thread: u32,
    address: u32,
    count: u32,
) {
    let caller = Caller::new(place, thread);
    let count = u64::from(count) & State::COUNT_MASK;
    let state = State {
        pending: count,
        expected: count,
        ..State::default()
    };
    with_units(|units| {
        if let Some(barrier) = units.barrier_at(caller, address) {
            barrier.write(caller, &state.word().to_le_bytes(), None);
            watch::with_detector(|detector, _| detector.forget_phases(barrier.address()));
        }
    });
}

/// Returns the token.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_unit_mbarrier_change(
    place: *const Frame,
    thread: u32,
    address: u32,
    arrivals: u32,
    drops_out: bool,
    expected_bytes: i32,
    order: MemoryOrder,
) -> u64 {
    let caller = Caller::new(place, thread);
    with_units(|units| {
        let Some(barrier) = units.use_barrier(caller, address) else {
            return 0;
        };
        if arrivals > 0 {
            watch::with_detector(|detector, block| {
                detector.arrive_in_phase(block, caller.thread, barrier.address(), order)
            });
        }
        let change = Change {
            arrivals: arrivals.into(),
            dropped: if drops_out { arrivals.into() } else { 0 },
            expected_bytes: expected_bytes.into(),
        };
        units.change(caller, barrier, change)
    })
}

/// `cp.async.mbarrier.arrive`. Unless it `counts`, it first adds one to what the phase waits for.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_unit_mbarrier_track_copies(
    place: *const Frame,
    thread: u32,
    address: u32,
    counts: bool,
) {
    let caller = Caller::new(place, thread);
    with_units(|units| {
        let Some(barrier) = units.use_barrier(caller, address) else {
            return;
        };
        watch::with_detector(|detector, block| {
            let copies = block.copies_of(caller.thread);
            detector.signal_in_phase(block, caller.thread, barrier.address(), copies);
        });
        if counts {
            let change = Change {
                arrivals: 1,
                ..Change::default()
            };
            units.change(caller, barrier, change);
        }
    });
}

/// Whether the current phase has another parity than this.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_unit_mbarrier_test(
    place: *const Frame,
    thread: u32,
    address: u32,
    is_odd: bool,
    order: MemoryOrder,
) -> bool {
    let caller = Caller::new(place, thread);
    with_units(|units| {
        let Some(barrier) = units.barrier_at(caller, address) else {
            return true;
        };
        let is_over = State::load(barrier).is_odd != is_odd;
        if is_over {
            barrier.watch(caller, Direction::Read, None);
            watch::with_detector(|detector, block| {
                detector.await_phase(block, caller.thread, barrier.address(), order)
            });
        }
        units.note_wait(caller, is_over)
    })
}
