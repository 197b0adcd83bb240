//! The clock by which locks and flags are ordered.
//!
//! Ranks on one machine share a clock that is never set back. Those of different machines have
//! nothing to do with each other, so each trace says whose it has, and when its rank entered and
//! left each barrier. The verifier aligns the clocks from that.

use std::sync::Once;

use scabbard_trace::JobEvent;

use super::events::{emit, number_for};

static ANNOUNCED: Once = Once::new();

/// In nanoseconds since the machine started.
pub(super) fn now() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: it only writes to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// For a rank that is about to expose memory. Until then, no time is of any use.
pub(super) fn start_using() {
    ANNOUNCED.call_once(|| emit(JobEvent::Clock { id: identity() }));
}

pub(super) fn is_in_use() -> bool {
    ANNOUNCED.is_completed()
}

/// A container may have a clock of its own. A process that cannot tell is taken to have one too.
fn identity() -> u64 {
    let namespace = std::fs::read_link("/proc/self/ns/time").ok();
    match std::fs::read("/proc/sys/kernel/random/boot_id") {
        Ok(boot) => number_for((boot, namespace)),
        Err(_) => number_for((std::process::id(), now())),
    }
}
