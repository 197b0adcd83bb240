//! The memory of allocation nodes.
//!
//! A node has the same address in every launch, and may be freed by another graph or by an ordinary
//! call. So its memory is allocated once, and kept while any node names it. Each life of it is a
//! fresh part of that allocation, as a pool's blocks are. A use is thus judged by the life that it
//! was issued in, however far the host has run ahead.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use scabbard_api::gpu::StreamName;
use scabbard_recorder::allocations::{self, Allocation};
use scabbard_recorder::lock;
use scabbard_trace::Access;

use super::{INVALID_VALUE, Result, replayed_calls};
use crate::cuda::context::CallContext;
use crate::cuda::memory;
use crate::thread::with_state;

pub(super) struct GraphMemory {
    allocation: Arc<Allocation>,
    /// As of the work that has been issued.
    is_live: AtomicBool,
}

/// By address.
static ALL: Mutex<BTreeMap<u64, Arc<GraphMemory>>> = Mutex::new(BTreeMap::new());

/// Bytes, numbered as `cudaGraphMemAttributeType` has them.
type Usage = [u64; 4];
const USED: usize = 0;
const MOST_USED: usize = 1;
const RESERVED: usize = 2;
const MOST_RESERVED: usize = 3;
/// By device. What has been used stays reserved until it is trimmed.
static USAGE: Mutex<BTreeMap<u32, Usage>> = Mutex::new(BTreeMap::new());

pub(super) fn find(address: u64) -> Option<Arc<GraphMemory>> {
    let memory = lock(&ALL).get(&address).cloned()?;
    // A reset of its device frees it.
    let current = allocations::starting_at(address)?;
    (current.id == memory.allocation.id).then_some(memory)
}

impl GraphMemory {
    /// `peers` has a bit for each other device that may use it.
    pub(super) fn new(
        context: CallContext,
        size: u64,
        device: u32,
        peers: u32,
    ) -> Result<Arc<Self>> {
        let address = replayed_calls::allocate(context, device, size)?;
        let allocation = allocations::starting_at(address).ok_or(INVALID_VALUE)?;
        if peers != 0 {
            allocation.set_permitted(peers | 1 << device);
        }
        let memory = Arc::new(Self {
            allocation,
            is_live: AtomicBool::new(false),
        });
        lock(&ALL).insert(address, memory.clone());
        Ok(memory)
    }

    pub(super) fn address(&self) -> u64 {
        self.allocation.addresses.start
    }

    pub(super) fn size(&self) -> u64 {
        self.allocation.addresses.end - self.address()
    }

    pub(super) fn device(&self) -> u32 {
        self.allocation.device.number
    }

    pub(super) fn is_live(&self) -> bool {
        self.is_live.load(Relaxed)
    }

    pub(super) fn begin_life(&self, context: CallContext, stream: StreamName) {
        if !self.is_live.swap(true, Relaxed) {
            self.change_usage(|used| used + self.size());
        }
        let addresses = self.allocation.addresses.clone();
        with_state(|state| {
            state.catch_up();
            self.allocation
                .add_part(addresses, None, context.call.position, false);
            memory::cover_on_stream(state, context, stream, self.address(), Access::WRITE);
        });
    }

    /// With no stream, it is freed at once.
    pub(super) fn free(&self, context: CallContext, stream: Option<StreamName>) -> Result {
        if !self.is_live.swap(false, Relaxed) {
            return Err(INVALID_VALUE);
        }
        self.change_usage(|used| used - self.size());
        let addresses = self.allocation.addresses.clone();
        with_state(|state| {
            state.catch_up();
            match stream {
                Some(stream) => {
                    memory::cover_on_stream(state, context, stream, self.address(), Access::FREE)
                }
                None => memory::cover_now(state, context, &self.allocation, Access::FREE),
            }
            self.allocation
                .free_parts(addresses, context.call.position.site());
        });
        Ok(())
    }

    fn change_usage(&self, change: impl FnOnce(u64) -> u64) {
        let mut all = lock(&USAGE);
        let usage = all.entry(self.device()).or_default();
        usage[USED] = change(usage[USED]);
        for index in [MOST_USED, RESERVED, MOST_RESERVED] {
            usage[index] = usage[index].max(usage[USED]);
        }
    }
}

pub(super) fn attribute(device: u32, id: u32) -> Result<u64> {
    let usage = lock(&USAGE).get(&device).copied().unwrap_or_default();
    usage.get(id as usize).copied().ok_or(INVALID_VALUE)
}

pub(super) fn reset_peak(device: u32, id: u32) -> Result {
    let peak = id as usize;
    if peak != MOST_USED && peak != MOST_RESERVED {
        return Err(INVALID_VALUE);
    }
    let mut all = lock(&USAGE);
    let usage = all.entry(device).or_default();
    usage[peak] = usage[peak - 1];
    Ok(())
}

pub(super) fn trim(context: CallContext, device: u32) {
    if let Some(usage) = lock(&USAGE).get_mut(&device) {
        usage[RESERVED] = usage[USED];
    }
    release_unused(context);
}

/// Gives back what no node names and no life holds.
pub(super) fn release_unused(context: CallContext) {
    let is_unused = |_: &u64, memory: &mut Arc<GraphMemory>| {
        Arc::strong_count(memory) == 1 && !memory.is_live()
    };
    let unused: Vec<_> = lock(&ALL).extract_if(.., is_unused).collect();
    for (_, unused) in unused {
        memory::release_in_time(context, unused.allocation.clone(), StreamName::Legacy);
    }
}
