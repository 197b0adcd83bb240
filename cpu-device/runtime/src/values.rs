//! Stream memory operations: a stream writes a word, or waits until a word has some value.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use scabbard_api::Memory;
use scabbard_api::gpu::{StreamName, ValueAction, ValueOperation};

use crate::error::{Error, Result};
use crate::stream::StreamTask;
use crate::{kernel, memory, streams};

/// # Safety
/// Its word must stay allocated until the stream has got there.
pub(crate) unsafe fn enqueue(stream: StreamName, operation: ValueOperation) -> Result {
    let (memory, _) = memory::classify(operation.address, operation.bytes)?;
    if memory == Memory::Pageable || !operation.address.is_multiple_of(operation.bytes) {
        return Err(Error::InvalidValue);
    }
    // SAFETY: it is aligned, and the caller's promise.
    let task = move || unsafe { carry_out(operation) };
    streams::enqueue(&streams::find(stream)?, StreamTask::Host(Box::new(task)));
    Ok(())
}

/// # Safety
/// Its word must be aligned, and allocated.
unsafe fn carry_out(operation: ValueOperation) {
    let is_a_write = matches!(operation.action, ValueAction::Write { .. });
    if operation.bytes == 4 {
        // SAFETY: the caller's promise.
        let word = unsafe { AtomicU32::from_ptr(operation.address as *mut _) };
        if is_a_write {
            word.store(operation.value as u32, Release);
        }
        kernel::poll_until(|| operation.is_met_by(word.load(Acquire).into()));
    } else {
        // SAFETY: the caller's promise.
        let word = unsafe { AtomicU64::from_ptr(operation.address as *mut _) };
        if is_a_write {
            word.store(operation.value, Release);
        }
        kernel::poll_until(|| operation.is_met_by(word.load(Acquire)));
    }
}
