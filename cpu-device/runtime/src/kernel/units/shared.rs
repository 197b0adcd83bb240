//! Finds the shared memory that an instruction names.
//!
//! PTX's addresses in shared memory have 32 bits: here, the lower half of the host's. A cluster's
//! blocks lie side by side, so those bits also tell which block is meant.

use scabbard_abi::check::Direction;
use scabbard_abi::watch::Hazard;
use scabbard_races::AsyncWork;

use super::{Caller, Units};
use crate::kernel::watch;

/// Bytes that are known to lie in the shared memory of one block of the running cluster.
#[derive(Clone, Copy)]
pub(super) struct Span {
    address: u64,
    bytes: usize,
}

impl Span {
    pub(super) fn address(self) -> u64 {
        self.address
    }

    /// Tells the detector of races that the caller, or its work, uses these bytes.
    pub(super) fn watch(self, caller: Caller, direction: Direction, work: Option<AsyncWork>) {
        let bytes = self.address..self.address + self.bytes as u64;
        // SAFETY: they are mapped while the kernel runs.
        unsafe { watch::unit_access(caller.place, direction, caller.thread, bytes, work) };
    }

    pub(super) fn read_unwatched(self, into: &mut [u8]) {
        assert_eq!(into.len(), self.bytes);
        // SAFETY: they are mapped, and only this thread runs the cluster, whose code is waiting.
        into.copy_from_slice(unsafe {
            std::slice::from_raw_parts(self.address as *const u8, self.bytes)
        });
    }

    pub(super) fn write_unwatched(self, from: &[u8]) {
        assert_eq!(from.len(), self.bytes);
        // SAFETY: as above.
        unsafe { (self.address as *mut u8).copy_from(from.as_ptr(), self.bytes) };
    }

    pub(super) fn read(self, caller: Caller, into: &mut [u8], work: Option<AsyncWork>) {
        self.read_unwatched(into);
        self.watch(caller, Direction::Read, work);
    }

    pub(super) fn write(self, caller: Caller, from: &[u8], work: Option<AsyncWork>) {
        self.write_unwatched(from);
        self.watch(caller, Direction::Write, work);
    }
}

impl Units {
    /// The block that has this address, and the offset into its memory.
    pub(super) fn place_in_cluster(&self, address: u32) -> Option<(usize, u64)> {
        for (rank, memory) in self.cluster.memories().iter().enumerate() {
            let offset = u64::from(address.wrapping_sub(memory.start as u32));
            if offset < memory.end - memory.start {
                return Some((rank, offset));
            }
        }
        None
    }

    /// The same place in another block. Null if there is no such place or block.
    pub(super) fn map_to_rank(&self, address: u32, rank: usize) -> u64 {
        let memory = self.cluster.memories().get(rank);
        match (self.place_in_cluster(address), memory) {
            (Some((_, offset)), Some(memory)) => memory.start + offset,
            _ => 0,
        }
    }

    /// Reports an address that is misaligned or out of bounds.
    pub(super) fn locate(
        &self,
        caller: Caller,
        address: u32,
        bytes: usize,
        alignment: u64,
    ) -> Option<Span> {
        if !self.is_aligned(caller, address.into(), alignment) {
            return None;
        }
        if let Some((rank, offset)) = self.place_in_cluster(address) {
            let memory = &self.cluster.memories()[rank];
            let address = memory.start + offset;
            if address + bytes as u64 <= memory.end {
                return Some(Span { address, bytes });
            }
        }
        self.report(caller, Hazard::OutsideSharedMemory, 0);
        None
    }
}

/// A swizzle moves pieces of this many bytes.
pub(super) const CHUNK_BYTES: usize = 16;

/// Where a chunk really is, in a layout whose rows are `width` bytes: 16 for no swizzle, up to 128.
/// The number of its 128-byte line changes its place in its row.
pub(super) fn swizzled(address: u32, width: u32) -> u32 {
    address ^ (address >> 3 & (width - CHUNK_BYTES as u32))
}
