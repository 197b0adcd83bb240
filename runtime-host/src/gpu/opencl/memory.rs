//! Buffers and shared virtual memory. A buffer's address on its device is not known, so it is given a made-up one.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use scabbard_abi::{Mark, MarkKind};
use scabbard_api::opencl::{COPY_HOST_POINTER, USE_HOST_POINTER};
use scabbard_api::{Arg, Memory};

use super::Call;
use crate::gpu::DeviceId;
use crate::record::allocations::{self, Source};
use crate::thread::State;

/// Above every real address.
const FIRST_ADDRESS: u64 = 1 << 58;

/// Its allocation lasts for as long as any part of it, kernel or command has it.
struct Owned(u64);

impl Drop for Owned {
    fn drop(&mut self) {
        _ = allocations::find(self.0).map(|allocation| allocations::remove(&allocation));
    }
}

#[derive(Clone)]
pub(super) struct Buffer {
    pub(super) addresses: Range<u64>,
    /// `None` if it is the host's own memory.
    owned: Option<Arc<Owned>>,
}

impl Buffer {
    pub(super) fn is_the_hosts(&self) -> bool {
        self.owned.is_none()
    }
}

/// Where the host has a buffer's bytes, until it unmaps them.
pub(super) struct Mapping {
    pub(super) in_buffer: Range<u64>,
    pub(super) writes: bool,
}

#[derive(Default)]
pub(super) struct Buffers {
    /// With their reference counts.
    by_handle: FxHashMap<u64, (Buffer, i64)>,
    /// By the buffer's handle and the host's pointer.
    pub(super) mappings: FxHashMap<(u64, u64), Vec<Mapping>>,
    used: u64,
}

impl Buffers {
    pub(super) fn get(&self, handle: u64) -> Option<Buffer> {
        self.by_handle.get(&handle).map(|(buffer, _)| buffer.clone())
    }

    pub(super) fn add(&mut self, state: &mut State, call: Call, flags: Arg, handle: u64) {
        let [flags, size, host] = [0, 1, 2].map(|index| call.get(Arg(flags.0 + index)));
        let mut buffer = Buffer { addresses: host..host + size, owned: None };
        if flags & USE_HOST_POINTER == 0 {
            let (start, site, is_copied) =
                (FIRST_ADDRESS + self.used, call.position.site(), flags & COPY_HOST_POINTER != 0);
            is_copied
                .then(|| state.recorder.record(call.position, Mark::plain(MarkKind::LoadToMove), buffer.addresses));
            allocations::add(
                Memory::Device,
                DeviceId::OTHER,
                start,
                size,
                if is_copied { Source::Written(site) } else { Source::Call(site) },
            );
            self.used += size.next_multiple_of(4096);
            buffer = Buffer { addresses: start..start + size, owned: Some(Owned(start).into()) };
        }
        self.by_handle.insert(handle, (buffer, 1));
    }

    /// `region` is its origin and its size.
    pub(super) fn add_part(&mut self, whole: u64, region: Vec<u64>, handle: u64) {
        if let (Some(Buffer { addresses, owned }), &[origin, size]) = (self.get(whole), &region[..]) {
            self.by_handle.insert(
                handle,
                (Buffer { addresses: addresses.start + origin..addresses.start + origin + size, owned }, 1),
            );
        }
    }

    pub(super) fn count_reference(&mut self, handle: u64, change: i64) {
        if self.by_handle.get_mut(&handle).is_some_and(|(_, count)| (*count += change, *count <= 0).1) {
            self.by_handle.remove(&handle);
        }
    }
}

pub(super) fn allocate(call: Call, memory: Memory, address: u64, size: u64) {
    allocations::add(memory, DeviceId::OTHER, address, size, Source::Call(call.position.site()));
}

/// A free that does not wait for the work that uses the memory counts as writing all of it.
pub(super) fn free(state: &mut State, call: Call, address: u64, waits: bool) {
    let Ok(allocation) = allocations::find(address) else { return };
    (!waits).then(|| state.recorder.record(call.position, Mark::plain(MarkKind::Store), allocation.addresses.clone()));
    state.end_stretch();
    allocations::remove(&allocation);
}
