//! Copies and fills. They block the caller at least as much as `scabbard_api` promises.

use std::ffi::c_int;

use scabbard_api::{Blocking, Memory, copy_blocking, fill_blocking};

use crate::device::{self, Caller};
use crate::error::{Error, Result};
use crate::memory;
use crate::stream::{Point, Task};

/// `cudaMemcpyKind`. The addresses say where memory is, so the kind need only be valid.
pub(crate) const INFERRED_DIRECTION: c_int = 4;
const HIP_DEVICE_TO_DEVICE_NO_CU: c_int = 1024;

#[derive(Clone, Copy)]
pub(crate) struct Rows {
    pub(crate) address: u64,
    pub(crate) pitch: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) width: u64,
    pub(crate) rows: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Issue {
    pub(crate) caller: Caller,
    pub(crate) stream: u64,
    pub(crate) asynchronous: bool,
}

impl Rows {
    fn classify(self, shape: Shape) -> Result<Memory> {
        if shape.width > self.pitch {
            return Err(Error::InvalidPitch);
        }
        let span = (shape.rows - 1).checked_mul(self.pitch).and_then(|rows| rows.checked_add(shape.width));
        memory::classify(self.address, span.ok_or(Error::InvalidValue)?)
    }

    fn row(self, index: u64) -> *mut u8 {
        (self.address + index * self.pitch) as *mut u8
    }
}

/// # Safety
/// Both sides must hold `shape`.
unsafe fn copy_now(to: Rows, from: Rows, shape: Shape) {
    // SAFETY: the caller's promise.
    (0..shape.rows).for_each(|index| unsafe { to.row(index).copy_from(from.row(index), shape.width as usize) });
}

/// # Safety
/// Any pageable side must hold `shape` until the call returns.
pub(crate) unsafe fn copy(to: Rows, from: Rows, shape: Shape, direction: c_int, issue: Issue) -> Result {
    let stream = device::stream(issue.caller, issue.stream)?;
    if !matches!(direction, 0..=INFERRED_DIRECTION | HIP_DEVICE_TO_DEVICE_NO_CU) {
        return Err(Error::InvalidDirection);
    }
    if shape.width == 0 || shape.rows == 0 {
        return Ok(());
    }
    let (target, source) = (to.classify(shape)?, from.classify(shape)?);
    let blocking = copy_blocking(issue.caller.vendor, issue.asynchronous, target, source);
    // As on most real machines, pageable memory is never touched after the call, whatever was promised.
    let waits = blocking == Blocking::UntilDone || target == Memory::Pageable;
    if blocking == Blocking::UntilStaged {
        device::ends_of(&stream).iter().for_each(Point::wait);
    }
    let mut staging = Vec::new();
    let mut from = from;
    if source == Memory::Pageable && !waits {
        staging = vec![0u8; (shape.width * shape.rows) as usize];
        let staged = Rows { address: staging.as_mut_ptr() as u64, pitch: shape.width };
        // SAFETY: the caller's promise, and the buffer has just been sized.
        unsafe { copy_now(staged, std::mem::replace(&mut from, staged), shape) };
    }
    let task = move || {
        // SAFETY: an allocation is freed only after a wait for its device, the staging buffer lives here, and the call
        // waits for any other pageable side.
        unsafe { copy_now(to, from, shape) };
        drop(staging);
    };
    let done = device::enqueue(&stream, Task::Host(Box::new(task)));
    waits.then(|| done.wait());
    Ok(())
}

/// # Safety
/// If it is pageable, `to` must hold `shape` until the call returns.
pub(crate) unsafe fn fill(to: Rows, value: c_int, shape: Shape, issue: Issue) -> Result {
    let stream = device::stream(issue.caller, issue.stream)?;
    if shape.width == 0 || shape.rows == 0 {
        return Ok(());
    }
    let target = to.classify(shape)?;
    // SAFETY: an allocation is freed only after a wait for its device, and the call waits for pageable memory.
    let fill_row = move |index| unsafe { to.row(index).write_bytes(value as u8, shape.width as usize) };
    let done = device::enqueue(&stream, Task::Host(Box::new(move || (0..shape.rows).for_each(fill_row))));
    (fill_blocking(issue.asynchronous, target) == Blocking::UntilDone || target == Memory::Pageable)
        .then(|| done.wait());
    Ok(())
}
