//! Carries out a call that `api/` has decoded.

use std::ffi::c_int;

use scabbard_api::gpu::{Allocate, AllocationSize, Awaited, Callback, GpuCall, StreamName};
use scabbard_api::{Memory, Vendor};

use crate::error::{Error, Result};
use crate::stream::{StreamPoint, StreamTask};
use crate::{device, events, launch, memory, pools, streams, transfer, values};

/// Where a call's result is to go.
struct Out<Value>(*mut Value);

impl<Value> Out<Value> {
    /// # Safety
    /// `address` must be null, or have room for the value.
    unsafe fn new(address: u64) -> Result<Self> {
        if address == 0 {
            Err(Error::InvalidValue)
        } else {
            Ok(Self(address as *mut Value))
        }
    }

    fn give(self, value: Value) {
        // SAFETY: by `new`.
        unsafe { self.0.write_unaligned(value) };
    }
}

/// # Safety
/// The call's pointers must be as good as the vendors' documentation demands of the program.
pub(crate) unsafe fn carry_out(vendor: Vendor, call: GpuCall) -> Result {
    // SAFETY: the caller's promise.
    let out_word = |address| unsafe { Out::<u64>::new(address) };
    match call {
        GpuCall::Start => {}
        GpuCall::SetDevice { device } => device::select(device as c_int)?,
        GpuCall::ResetDevice { device: None } => reset(device::current()),
        GpuCall::ResetDevice {
            device: Some(number),
        } => reset(device::checked(number as c_int)?),

        // SAFETY: the caller's promise.
        GpuCall::Allocate(request) => unsafe { allocate(request) }?,
        GpuCall::Free { pointer: 0, .. } => {}
        GpuCall::Free {
            pointer,
            is_for_pinned_memory,
        } => {
            let takes_any = vendor == Vendor::Hip && !is_for_pinned_memory;
            memory::check_free(pointer, |kind| {
                takes_any || (kind == Memory::Pinned) == is_for_pinned_memory
            })?;
            release(pointer);
        }
        GpuCall::FreeOnStream { pointer, stream } => {
            streams::enqueue_marker(&streams::find(stream)?, move || memory::forget(pointer));
        }
        GpuCall::Register { pointer, size } => memory::register(pointer, size)?,
        GpuCall::Unregister { pointer, .. } => {
            memory::check_unregister(pointer)?;
            release(pointer);
        }

        GpuCall::CreateStream { out, flags } => out_word(out)?.give(streams::create(flags)?),
        GpuCall::DestroyStream { stream } => streams::destroy(stream)?,
        GpuCall::CreateEvent { out, flags } => out_word(out)?.give(events::create(flags)?),
        GpuCall::DestroyEvent { event } => events::destroy(event)?,
        GpuCall::RecordEvent { event, stream, .. } => {
            events::record(event, &streams::find(stream)?)?
        }
        GpuCall::StreamWaitsForEvent { stream, event } => {
            streams::enqueue_wait(&streams::find(stream)?, events::point(event)?);
        }
        GpuCall::Wait {
            awaited,
            polls: false,
        } => streams::wait_for(points_of(awaited)?),
        GpuCall::Wait {
            awaited,
            polls: true,
        } => poll(points_of(awaited)?)?,

        // SAFETY: the caller's promise.
        GpuCall::Launch(request) => unsafe { launch::launch(vendor, request) }?,
        // SAFETY: the caller's promise.
        GpuCall::Callback(callback) => unsafe { call_back(callback) }?,
        // SAFETY: the caller's promise.
        GpuCall::Transfer(request) => unsafe { transfer::transfer(vendor, request) }?,
        // SAFETY: the caller's promise.
        GpuCall::Value { stream, operation } => unsafe { values::enqueue(stream, operation) }?,
        _ => unreachable!("`build.rs` exports no such call"),
    }
    Ok(())
}

fn reset(device: usize) {
    streams::wait_for(streams::ends_of_device(device));
    memory::forget_all_of(device);
}

/// Every device is waited for, so that a race with the free does not crash.
fn release(pointer: u64) {
    streams::wait_for_all();
    memory::forget(pointer);
}

/// Memory is ready at once, even if a stream was named.
///
/// # Safety
/// Its results must have room.
unsafe fn allocate(
    Allocate {
        memory,
        out,
        size,
        stream,
        pool,
    }: Allocate,
) -> Result {
    if let Some(stream) = stream
        && let AllocationSize::Bytes(size) = size
    {
        let device = streams::find(stream)?.device;
        let pool = pools::find(pool.unwrap_or(pools::current_of(device)))?;
        // SAFETY: the caller's promise.
        unsafe { Out::new(out) }?.give(memory::special::allocate_from(pool, size)?);
        return Ok(());
    }
    match size {
        AllocationSize::Bytes(size) => {
            // SAFETY: the caller's promise.
            unsafe { Out::new(out) }?.give(memory::allocate(memory, size)?);
        }
        AllocationSize::Rows {
            pitch_out,
            width,
            rows,
        } => {
            let pitch = memory::pitch_for(width)?;
            // SAFETY: the caller's promise.
            unsafe { Out::new(pitch_out) }?.give(pitch);
            // SAFETY: the caller's promise.
            unsafe { Out::new(out) }?.give(memory::allocate(memory, pitch.saturating_mul(rows))?);
        }
        AllocationSize::Box {
            width,
            rows,
            slices,
        } => {
            let pitch = memory::pitch_for(width)?;
            let size = pitch.saturating_mul(rows).saturating_mul(slices);
            // SAFETY: the caller's promise.
            unsafe { Out::new(out) }?.give([memory::allocate(memory, size)?, pitch, width, rows]);
        }
    }
    Ok(())
}

fn points_of(awaited: Awaited) -> Result<Vec<StreamPoint>> {
    Ok(match awaited {
        Awaited::Device => streams::ends_of_device(device::current()),
        Awaited::Context(context) => streams::ends_of_device(device::of_context(context)?),
        Awaited::Stream(stream) => streams::ends_of(&streams::find(stream)?),
        Awaited::Event(event) => Vec::from_iter(events::point(event)?),
    })
}

fn poll(points: Vec<StreamPoint>) -> Result {
    if points.iter().all(StreamPoint::is_reached) {
        return Ok(());
    }
    // A program that polls must not starve the work that it is waiting for.
    std::thread::yield_now();
    Err(Error::NotReady)
}

/// # Safety
/// Its function must be null, or have the type that the callback says.
unsafe fn call_back(
    Callback {
        stream,
        function,
        data,
        takes_status,
    }: Callback,
) -> Result {
    if function == 0 {
        return Err(Error::InvalidValue);
    }
    let handle = StreamName::handle(stream);
    // SAFETY: the caller's promise.
    let run = move || unsafe {
        if takes_status {
            std::mem::transmute::<u64, extern "C" fn(u64, c_int, u64)>(function)(handle, 0, data);
        } else {
            std::mem::transmute::<u64, extern "C" fn(u64)>(function)(data);
        }
    };
    streams::enqueue(&streams::find(stream)?, StreamTask::Host(Box::new(run)));
    Ok(())
}
