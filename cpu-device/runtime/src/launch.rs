//! Checks a launch, and copies its arguments.

use scabbard_api::Vendor;
use scabbard_api::gpu::{Launch, LaunchKind};

use crate::error::{Error, Result};
use crate::kernel::KernelRun;
use crate::registry::RegisteredKernel;
use crate::stream::StreamTask;
use crate::{events, limits, registry, streams};

/// # Safety
/// Its arguments must be one pointer for each of the kernel's parameters, each to a value of its
/// type, or else a buffer of the size that it says.
pub(crate) unsafe fn launch(vendor: Vendor, launch: Launch) -> Result {
    let is_the_drivers = vendor == Vendor::Cuda && launch.kind == LaunchKind::Prebuilt;
    // SAFETY: the caller's promise.
    match unsafe { enqueue(vendor, launch) } {
        // The driver API lacks these two errors.
        Err(Error::InvalidConfiguration) if is_the_drivers => Err(Error::InvalidValue),
        Err(Error::InvalidFunction) if is_the_drivers => Err(Error::InvalidHandle),
        outcome => outcome,
    }
}

/// # Safety
/// As for [`launch`].
unsafe fn copy_arguments(kernel: RegisteredKernel, launch: Launch) -> Result<Vec<u8>> {
    let mut arguments = Vec::new();
    let pointers = launch.arguments as *const *const u8;
    for (index, parameter) in kernel.parameters.iter().enumerate() {
        let end = u64::from(parameter.offset + parameter.size);
        let start = match (pointers.is_null(), launch.packed_arguments) {
            // SAFETY: the caller's promise.
            (false, None) => unsafe { *pointers.add(index) },
            (true, Some((buffer, size))) if end <= size => {
                (buffer + u64::from(parameter.offset)) as *const u8
            }
            _ => return Err(Error::InvalidValue),
        };
        // SAFETY: the caller's promise.
        let value = unsafe { std::slice::from_raw_parts(start, parameter.size as usize) };
        arguments.resize(parameter.offset as usize, 0);
        arguments.extend_from_slice(value);
    }
    Ok(arguments)
}

/// # Safety
/// As for [`launch`].
unsafe fn enqueue(vendor: Vendor, launch: Launch) -> Result {
    let kernel = registry::kernel(launch.kernel)?;
    let stream = streams::find(launch.stream)?;
    limits::check_launch(vendor, kernel, launch, stream.device)?;
    if launch.kind == LaunchKind::Cooperative {
        limits::check_cooperation(kernel, launch)?;
    }
    // SAFETY: the caller's promise.
    let arguments = unsafe { copy_arguments(kernel, launch) }?;
    let run = KernelRun {
        vendor,
        device: stream.device,
        kernel,
        grid: launch.grid,
        block: launch.block,
        cluster: limits::cluster_of(kernel, launch)?,
        dynamic_shared_bytes: launch.shared_bytes as usize,
        arguments,
    };
    if let Some(event) = launch.start_event {
        events::record(event, &stream)?;
    }
    streams::enqueue(&stream, StreamTask::Kernel(Box::new(run)));
    if let Some(event) = launch.stop_event {
        events::record(event, &stream)?;
    }
    Ok(())
}
