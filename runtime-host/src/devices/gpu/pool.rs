//! Lends a device's arenas to its streams.
//!
//! An arena belongs to a stream only while that has launches whose records are not read yet, so
//! their number follows the streams that are busy. Their size follows the program's allocations,
//! and doubles when a launch has crowded one. Once they take as much memory as the program does, a
//! launch waits for one, as it might for room in the vendor's own queue.
//!
//! Allocating and freeing can wait for the whole device. So an arena is allocated only when none
//! will do, and freed only then, or inside a free of the program's own.

use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use scabbard_api::Memory;
use scabbard_recorder::allocations::{self, DeviceId};
use scabbard_recorder::lock;
use scabbard_trace::QueueId;

use super::arena::{self, Arena, ArenaLayout, LEAST_DEFAULT_BYTES};
use crate::devices::vendor::{self, Imports, Result};

/// Room for several streams, however small the program.
const LEAST_BUDGET: u64 = 8 * LEAST_DEFAULT_BYTES;
/// Pinned memory can be far larger than the device's, and is mostly only copied.
const MOST_PINNED_BYTES_COUNTED: u64 = 1 << 30;
const MOST_DOUBLINGS: u32 = 4;
/// An arena is freed when the program has shrunk by this factor.
const SLACK: u64 = 4;
/// The streams that hold the arenas may be waiting for this very launch.
const PATIENCE: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_micros(200);

/// While a launch is being enqueued it is out of the pool, so that no other comes between that
/// launch and its compaction.
pub(super) struct Loan {
    pub(super) arena: Arena,
    /// The arena is smaller if the device had no room for this.
    pub(super) wanted: u64,
    queue: QueueId,
}

#[derive(Default)]
struct Pool {
    loans: Vec<Loan>,
    /// Of all its arenas, with those that are out.
    bytes: u64,
    doublings: u32,
    /// How many waits have been in vain since an arena last became idle.
    vain_waits: u32,
    /// So many more arenas may be allocated beyond the budget.
    granted: u32,
}

static POOLS: LazyLock<Mutex<FxHashMap<DeviceId, Pool>>> = LazyLock::new(Mutex::default);

fn with_pool<Output>(device: DeviceId, act: impl FnOnce(&mut Pool) -> Output) -> Output {
    act(lock(&POOLS).entry(device).or_default())
}

/// How much memory the device's kernels can be expected to reach.
pub(crate) fn program_bytes(device: DeviceId) -> u64 {
    let mut own = 0;
    let mut pinned = 0;
    for allocation in allocations::all() {
        let bytes = allocation.addresses.end - allocation.addresses.start;
        match allocation.memory {
            Memory::Device if allocation.device != device => {}
            Memory::Device | Memory::Managed => own += bytes,
            Memory::Pinned | Memory::Pageable => pinned += bytes,
        }
    }
    own + pinned.min(MOST_PINNED_BYTES_COUNTED)
}

impl Pool {
    fn wanted(&self, program_bytes: u64) -> u64 {
        arena::size_for(program_bytes.saturating_mul(1 << self.doublings))
            .max(LEAST_DEFAULT_BYTES << self.doublings)
    }

    /// The queue's own if it has one, or else an idle one.
    fn take(&mut self, queue: QueueId, wanted: u64) -> Option<Loan> {
        let find = |is_available: &dyn Fn(&Loan) -> bool| {
            let mut loans = self.loans.iter();
            loans.position(|loan| loan.wanted >= wanted && is_available(loan))
        };
        let own = find(&|loan| loan.queue == queue);
        let index = own.or_else(|| find(&|loan| loan.arena.is_idle()))?;
        let loan = self.loans.swap_remove(index);
        if loan.arena.is_idle() {
            self.vain_waits = 0;
            self.granted = 0;
        }
        Some(Loan { queue, ..loan })
    }

    /// Each wait in vain allows twice as many arenas as the last. So streams that need each other
    /// soon have enough, and a machine that was only slow for a moment gets few.
    fn grant_more(&mut self) {
        self.granted = 2_u32.saturating_pow(self.vain_waits);
        self.vain_waits += 1;
    }

    fn may_allocate(&mut self, wanted: u64, budget: u64) -> bool {
        if self.bytes == 0 || self.bytes + wanted <= budget {
            return true;
        }
        let is_granted = self.granted > 0;
        self.granted = self.granted.saturating_sub(1);
        is_granted
    }

    fn remove_idle(&mut self, mut is_needless: impl FnMut(&Loan) -> bool) -> Vec<Loan> {
        let removed: Vec<_> = self
            .loans
            .extract_if(.., |loan| loan.arena.is_idle() && is_needless(loan))
            .collect();
        for loan in &removed {
            self.bytes -= loan.arena.layout.size;
        }
        removed
    }
}

pub(super) fn borrow(imports: &Imports, device: DeviceId, queue: QueueId) -> Result<Loan> {
    let fixed_size = arena::fixed_size()?;
    let program_bytes = program_bytes(device);
    let wanted = fixed_size.unwrap_or(with_pool(device, |pool| pool.wanted(program_bytes)));
    let budget = program_bytes.max(LEAST_BUDGET);
    let started = Instant::now();
    loop {
        if let Some(loan) = with_pool(device, |pool| pool.take(queue, wanted)) {
            return Ok(loan);
        }
        let outgrown = with_pool(device, |pool| pool.remove_idle(|loan| loan.wanted < wanted));
        for loan in outgrown {
            loan.arena.free(imports);
        }
        if started.elapsed() > PATIENCE {
            with_pool(device, Pool::grant_more);
        }
        if with_pool(device, |pool| pool.may_allocate(wanted, budget)) {
            break;
        }
        std::thread::sleep(POLL_INTERVAL);
    }

    let mut layout = ArenaLayout::new(wanted);
    let arena = loop {
        match Arena::new(imports, layout) {
            Ok(arena) => break arena,
            Err(why) => layout = layout.halved().ok_or(why)?,
        }
    };
    with_pool(device, |pool| pool.bytes += layout.size);
    Ok(Loan {
        arena,
        wanted,
        queue,
    })
}

pub(super) fn give_back(device: DeviceId, loan: Loan) {
    with_pool(device, |pool| pool.loans.push(loan));
}

/// A launch has used much of an arena for which `wanted` bytes were asked.
pub(super) fn note_crowding(device: DeviceId, wanted: u64) {
    let program_bytes = program_bytes(device);
    with_pool(device, |pool| {
        if wanted >= pool.wanted(program_bytes) {
            pool.doublings = MOST_DOUBLINGS.min(pool.doublings + 1);
        }
    });
}

/// For when the program has just waited for the device, to free memory of its own. Only a few idle
/// arenas are kept, of a size that suits the program as it is now.
pub(crate) fn shrink(device: DeviceId) {
    let Some(imports) = vendor::imports(device.vendor) else {
        return;
    };
    if with_pool(device, |pool| pool.loans.is_empty()) {
        return;
    }
    let fixed_size = arena::fixed_size().unwrap_or_default();
    let program_bytes = program_bytes(device);
    let needless = with_pool(device, |pool| {
        let wanted = fixed_size.unwrap_or(pool.wanted(program_bytes));
        let mut kept_bytes = 0;
        pool.remove_idle(|loan| {
            let suits = (wanted..SLACK * wanted).contains(&loan.wanted);
            let is_kept = suits && (kept_bytes == 0 || kept_bytes + loan.wanted <= LEAST_BUDGET);
            if is_kept {
                kept_bytes += loan.wanted;
            }
            !is_kept
        })
    });
    for loan in needless {
        loan.arena.free(imports);
    }
}

/// A reset has freed the device's memory, and unpinned the host's.
pub(super) fn forget_device(device: DeviceId) {
    lock(&POOLS).remove(&device);
}
