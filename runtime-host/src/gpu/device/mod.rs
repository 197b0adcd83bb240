//! Follows work on a real GPU, through the recorder in `runtime-device/`.
//!
//! Each launch or transfer is followed on its stream by something that signs a receipt in pinned memory: for a kernel,
//! the compaction that also moves its records to the stream's ring. The host drains signed work after each wait, and
//! on a thread of its own. The device never waits for it.

mod arena;
mod drain;
mod launch;
mod pinned;
mod records;

pub(super) use arena::{Layout, forget_device, stream_ends};
pub(super) use drain::{complaint, drain, finish_work_in_flight, follow_transfers, keep_for_pending_work};
pub(super) use launch::launch;
pub(super) use records::{Sites, Touched};
