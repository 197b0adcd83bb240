//! When a transfer holds up the host thread. The sources are CUDA's "API synchronization behavior" page, and
//! `ihipMemcpy` and `ihipMemset` in ROCm 6's `hip_memory.cpp`.

use crate::Vendor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Pageable,
    Pinned,
    Managed,
    Device,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocking {
    /// The call may return before anything has happened.
    No,
    /// The stream's earlier work is done and the source has been read, but the data may not have arrived.
    UntilStaged,
    UntilDone,
}

/// `crosses` says that the two sides are on different devices.
pub fn copy_blocking(vendor: Vendor, asynchronous: bool, to: Memory, from: Memory, crosses: bool) -> Blocking {
    use Memory::*;
    match (vendor, asynchronous, to, from) {
        (Vendor::Hip, false, Device, Device) if crosses => Blocking::UntilDone,
        (_, _, Device, Device) => Blocking::No,
        (Vendor::Cuda, false, Device, Pageable) => Blocking::UntilStaged,
        (_, false, ..)
        | (Vendor::Cuda, true, Pageable | Pinned, Pageable | Pinned)
        | (Vendor::Hip, true, Pageable, _)
        | (Vendor::Hip, true, _, Pageable) => Blocking::UntilDone,
        (_, true, ..) => Blocking::No,
    }
}

pub fn fill_blocking(asynchronous: bool, to: Memory) -> Blocking {
    if asynchronous || to == Memory::Device { Blocking::No } else { Blocking::UntilDone }
}
