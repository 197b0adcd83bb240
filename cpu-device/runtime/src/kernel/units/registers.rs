//! The array through which lanes pass their fragments, as `scabbard_abi::matrix` describes it.

use scabbard_abi::matrix::{FRAGMENT_REGISTERS, LANES};

/// One register of each lane.
pub(super) type Row = [u32; LANES];
pub(super) type WarpRegisters = [Row; FRAGMENT_REGISTERS];

pub(in crate::kernel) fn bytes_of_fragments(threads: usize) -> usize {
    threads.div_ceil(LANES) * size_of::<WarpRegisters>()
}

pub(super) struct Registers {
    start: *mut WarpRegisters,
    warps: usize,
}

impl Registers {
    /// # Safety
    /// `start` must be null, or have [`bytes_of_fragments`] for as long as this is used.
    pub(super) unsafe fn new(start: *mut u32, threads: usize) -> Self {
        Self {
            start: start.cast(),
            warps: if start.is_null() {
                0
            } else {
                threads.div_ceil(LANES)
            },
        }
    }

    /// Of the warp that has this thread.
    pub(super) fn of(&mut self, thread: usize) -> &mut WarpRegisters {
        let warp = thread / LANES;
        assert!(warp < self.warps);
        // SAFETY: `new`'s promise. Any bytes are valid there, and the kernel's code is waiting.
        unsafe { &mut *self.start.add(warp) }
    }
}
