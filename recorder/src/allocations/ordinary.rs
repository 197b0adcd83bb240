//! Ordinary host memory into which a copy has carried bytes that nothing wrote.
//!
//! Such memory counts as written, since most writes to it are never seen. But where a copy has just
//! brought gaps, it is given a shadow for a while, and every access there is recorded. Its
//! footprints are still those of ordinary memory. The runtime must [`forget`] it as soon as code
//! that is not seen may write there.

use std::ops::Range;
use std::sync::atomic::Ordering::Release;
use std::sync::{Arc, Mutex};

use scabbard_api::Memory;

use super::{Allocation, DeviceId, Shadow, VERSION};
use crate::lock;
use crate::screen::{self, Reason};

/// The oldest is forgotten to make room.
const MOST_FOLLOWED: usize = 32;

struct Followed {
    memory: Arc<Allocation>,
    /// The start of the block of the heap that it is in.
    block: Option<u64>,
}

static FOLLOWED: Mutex<Vec<Followed>> = Mutex::new(Vec::new());

#[inline]
pub fn is_empty() -> bool {
    !screen::has(Reason::FollowedMemory)
}

/// Of `addresses`, nothing has written the `gaps`. The caller's stretch must have ended.
pub fn follow(addresses: Range<u64>, gaps: &[Range<u64>], block: Option<u64>) {
    forget_those(|index, count, old| {
        let other = &old.memory.addresses;
        (other.start < addresses.end && addresses.start < other.end)
            || (index == 0 && count == MOST_FOLLOWED)
    });
    let shadow = Shadow::unwritten(addresses.clone());
    shadow.mark_written(addresses.clone());
    for gap in gaps {
        shadow.mark_unwritten(gap.clone());
    }
    let memory = Allocation::new(Memory::Pageable, DeviceId::OTHER, addresses, 0, shadow);
    let mut followed = lock(&FOLLOWED);
    followed.push(Followed {
        memory: Arc::new(memory),
        block,
    });
    screen::set(Reason::FollowedMemory, true);
    VERSION.fetch_add(1, Release);
}

#[inline]
pub fn forget() {
    if !is_empty() {
        forget_those(|_, _, _| true);
    }
}

pub fn forget_block(start: u64) {
    forget_those(|_, _, followed| followed.block == Some(start));
}

fn forget_those(is_unwanted: impl Fn(usize, usize, &Followed) -> bool) {
    let mut all = lock(&FOLLOWED);
    let count = all.len();
    for index in (0..count).rev() {
        if is_unwanted(index, count, &all[index]) {
            // Recorders may hold on to it until their stretches end.
            let memory = all.remove(index).memory;
            memory.assume_written_from(memory.addresses.start);
            VERSION.fetch_add(1, Release);
        }
    }
    screen::set(Reason::FollowedMemory, !all.is_empty());
}

/// The followed memory that holds `address`, or else the part of `bounds` around it that none does.
pub(crate) fn find(address: u64, mut bounds: Range<u64>) -> Result<Arc<Allocation>, Range<u64>> {
    if is_empty() {
        return Err(bounds);
    }
    for Followed { memory, .. } in lock(&FOLLOWED).iter() {
        if memory.addresses.contains(&address) {
            return Ok(memory.clone());
        } else if memory.addresses.end <= address {
            bounds.start = bounds.start.max(memory.addresses.end);
        } else {
            bounds.end = bounds.end.min(memory.addresses.start);
        }
    }
    Err(bounds)
}

impl Allocation {
    /// Whether it is followed here. The trace knows nothing of it, and its offsets are addresses.
    pub(crate) fn is_ordinary(&self) -> bool {
        self.origin == 0
    }
}
