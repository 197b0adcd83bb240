//! The table by which host code tells, with no call, that an access cannot matter.

use std::sync::atomic::{AtomicU8, AtomicU64};

/// The name of the runtime's [`Screen`].
pub const SCREEN: &str = "__scabbard_screen";
/// The base-2 logarithm of the bytes that one entry stands for.
pub const GRANULE_SHIFT: u32 = 9;
/// An address's entry speaks for this many bytes from that address on.
pub const REACH: u64 = 1 << GRANULE_SHIFT;
/// Only the low 32 bits of an address count.
pub const ENTRIES: usize = 1 << (32 - GRANULE_SHIFT);

/// An access needs no recording if both its address's entry and `reasons` are zero.
#[repr(C)]
pub struct Screen {
    pub entries: [AtomicU8; ENTRIES],
    /// Why any access may matter, wherever it is.
    pub reasons: AtomicU64,
}
