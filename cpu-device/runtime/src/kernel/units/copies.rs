//! `cp.async`, and the groups in which all asynchronous work is waited for.
//!
//! The kernel's own code reads the source, so that the read is recorded and kept in bounds as any
//! other. Between the two calls around it, the detector takes it for the copy's.

use scabbard_abi::Frame;
use scabbard_abi::cpu::WorkKind;
use scabbard_races::Queue;

use super::{Caller, with_units};
use crate::kernel::watch;

/// Returns how many bytes to read.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_unit_begin_copy(
    place: *const Frame,
    thread: u32,
    from: u64,
    size: u32,
    wanted: u32,
) -> u32 {
    let caller = Caller::new(place, thread);
    if wanted > 0 && !with_units(|units| units.is_aligned(caller, from, size.into())) {
        return 0;
    }
    let work = watch::with_detector(|_, block| block.start_in(caller.thread, Queue::Copies));
    watch::set_running_work(work);
    wanted.min(size)
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_unit_land_copy(
    place: *const Frame,
    thread: u32,
    to: u32,
    size: u32,
    bytes: &[u8; 16],
) {
    let caller = Caller::new(place, thread);
    let work = watch::set_running_work(None);
    with_units(|units| {
        if ![4, 8, 16].contains(&size) {
            units.refuse(&format!("a `cp.async` of {size} bytes"));
        } else if let Some(span) = units.locate(caller, to, size as usize, size.into()) {
            span.write(caller, &bytes[..size as usize], work);
        }
    });
}

fn queues_of(kind: WorkKind) -> &'static [Queue] {
    match kind {
        WorkKind::Copies => &[Queue::Copies],
        WorkKind::BulkCopies => &[Queue::BulkReads, Queue::BulkWrites],
        WorkKind::BulkReads => &[Queue::BulkReads],
        WorkKind::Products => &[Queue::Products],
    }
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_commit(thread: u32, kind: WorkKind) {
    watch::with_detector(|_, block| {
        for queue in queues_of(kind) {
            block.commit(thread as usize, *queue);
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_wait(thread: u32, kind: WorkKind, pending: u32) {
    watch::with_detector(|_, block| {
        for queue in queues_of(kind) {
            block.wait(thread as usize, *queue, pending as usize);
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_fence_proxies(thread: u32) {
    watch::with_detector(|_, block| block.fence_proxies(thread as usize));
}
