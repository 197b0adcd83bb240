//! What the CPU device says of a running kernel, for advice.

use scabbard_abi::watch::BarrierVerdict;
use scabbard_recorder::{Position, log};
use scabbard_trace::{GuardKind, Hint};

use crate::thread::with_state;

/// A wait between two kernels that print keeps their output in order.
pub(crate) extern "C" fn printed() {
    super::guard(GuardKind::Outside);
}

/// # Safety
/// The list must be null or have that length, and its frames must be the plugin's.
pub(crate) unsafe extern "C" fn barriers_judged(verdicts: *const BarrierVerdict, count: usize) {
    with_state(|_| {
        if verdicts.is_null() {
            log::hint(Hint::UnlistedBarriers);
            return;
        }
        let mut needless = Vec::new();
        let mut needed = Vec::new();
        // SAFETY: the caller's promise.
        for verdict in unsafe { std::slice::from_raw_parts(verdicts, count) } {
            // SAFETY: the caller's promise.
            let site = unsafe { Position::new(verdict.frame, std::ptr::null()) }.site();
            if verdict.is_needless {
                needless.push(site);
            } else {
                needed.push(site);
            }
        }
        log::hint(Hint::Barriers { needless, needed });
    });
}
