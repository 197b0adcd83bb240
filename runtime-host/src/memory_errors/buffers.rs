//! Buffers that a call is given, and that run out of their allocation or have been freed.
//!
//! A buffer is judged against whatever holds its first byte. So one that lies wholly in some other
//! live allocation is missed.

use std::ops::Range;

use scabbard_api::{Shape, Strides};
use scabbard_recorder::allocations;
use scabbard_recorder::{bounds, faults};
use scabbard_trace::{Access, FaultKind, FaultObject, FaultyAccess, MemoryCheck, MemoryKind};

use super::{Suspect, frees};
use crate::devices::Cpu;
use crate::heap_blocks;

/// From the first byte of a box to the end of its last. `None` if its rows run backwards.
pub(crate) fn span_of(side: Strides, shape: Shape) -> Option<Range<u64>> {
    if shape.is_empty() || (side.pitch as i64) < 0 || (side.slice as i64) < 0 {
        return None;
    }
    let to_the_last_row = (shape.rows - 1).saturating_mul(side.pitch);
    let to_the_last_slice = (shape.slices - 1).saturating_mul(side.slice);
    let length = to_the_last_row
        .saturating_add(to_the_last_slice)
        .saturating_add(shape.width);
    Some(side.address..side.address.saturating_add(length))
}

/// Reports the buffer if it misuses GPU memory, and returns whether it did.
pub(crate) fn check(call: Suspect, access: Access, buffer: Range<u64>) -> bool {
    let Some((kind, object)) = misuse_of(&buffer) else {
        return false;
    };
    if !faults::is_on(kind.check()) {
        return false;
    }
    call.report(kind, faulty(access, &buffer), Some(object), None);
    // The call is still made, and the run should outlive it. A wilder length is refused anyway.
    const MOST_FILLED: u64 = 4 << 30;
    Cpu::fill_vacancy(buffer.start..buffer.end.min(buffer.start + MOST_FILLED));
    true
}

/// The same for a kernel's call. The host may have run ahead, so a free says nothing of it.
pub(crate) fn check_extent(call: Suspect, access: Access, buffer: Range<u64>) -> bool {
    matches!(misuse_of(&buffer), Some((FaultKind::OutOfBounds, _))) && check(call, access, buffer)
}

/// The same for a buffer that runs out of a block of the ordinary heap.
pub(crate) fn check_on_the_heap(call: Suspect, access: Access, buffer: Range<u64>) -> bool {
    let Some(block) = heap_blocks::block_around(buffer.start) else {
        return false;
    };
    if buffer.end <= block.end || !faults::is_on(MemoryCheck::OutOfBounds) {
        return false;
    }
    let object = FaultObject {
        memory: MemoryKind::Host,
        name: None,
        start: block.start,
        size: block.end - block.start,
        allocated: None,
        freed: None,
    };
    let note = "that is a block of the heap, whose size may have been rounded up to 16 bytes";
    let access = faulty(access, &buffer);
    call.report(FaultKind::OutOfBounds, access, Some(object), Some(note));
    true
}

fn faulty(access: Access, buffer: &Range<u64>) -> FaultyAccess {
    FaultyAccess {
        access,
        address: buffer.start,
        size: buffer.end - buffer.start,
    }
}

fn misuse_of(buffer: &Range<u64>) -> Option<(FaultKind, FaultObject)> {
    if let Some(freed) = frees::freed_object_at(buffer.start) {
        return Some((FaultKind::UseAfterFree, freed));
    }
    let Ok(whole) = allocations::find(buffer.start) else {
        // Only on the CPU device is it known that no other memory is near an allocation.
        if !allocations::area().contains(&buffer.start) {
            return None;
        }
        let nearest = bounds::nearest_allocation(buffer.start)?;
        return Some((FaultKind::OutOfBounds, nearest));
    };
    // The program may have pinned only a piece of a larger array.
    if frees::is_registered(&whole) {
        return None;
    }
    // A pool may clear or save all its memory at once.
    if *buffer == whole.addresses {
        return None;
    }
    // A call that covers more than the freed block is taken for the pool's own.
    if let Ok(part) = whole.freed_part_at(buffer.start, None)
        && buffer.end <= part.addresses.end
    {
        return Some((FaultKind::UseAfterFree, part.describe()));
    }
    let object = allocations::innermost(buffer.start)?;
    if buffer.end <= object.joined_addresses(|_| true).end {
        return None;
    }
    Some((FaultKind::OutOfBounds, object.describe()))
}
