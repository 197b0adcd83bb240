//! The size of the GPU that the CPU device stands for.

use scabbard_abi::cpu::Capacity;

/// Over all the blocks of one kernel.
pub(crate) const MOST_RESIDENT_THREADS: usize = 16 << 10;
pub(crate) const THREADS_PER_MULTIPROCESSOR: u64 = 2048;
/// So many that the largest cooperative grid that the queries promise is the largest that can be run.
pub(crate) const MULTIPROCESSORS: u64 = MOST_RESIDENT_THREADS as u64 / THREADS_PER_MULTIPROCESSOR;

/// The 90 of `sm_90a`.
pub(crate) fn nvidia_number(architecture: &str) -> Option<u32> {
    let rest = architecture.strip_prefix("sm_")?;
    rest.trim_end_matches(char::is_alphabetic).parse().ok()
}

/// `architecture` is a name such as `sm_80` or `gfx942`.
pub(crate) fn of(architecture: &str) -> Capacity {
    let (shared_kibibytes, reserved_shared_bytes) = match nvidia_number(architecture) {
        Some(0..70_u32) => (48, 0),
        Some(70..75) => (96, 0),
        Some(75..80) => (64, 0),
        Some(80 | 87) => (163, 1024),
        Some(81..90 | 120..) => (99, 1024),
        Some(90..120) => (227, 1024),
        None if architecture == "gfx950" => (160, 0),
        None => (64, 0),
    };
    Capacity {
        multiprocessors: MULTIPROCESSORS,
        threads_per_multiprocessor: THREADS_PER_MULTIPROCESSOR,
        shared_bytes_per_block: shared_kibibytes << 10,
        reserved_shared_bytes,
    }
}
