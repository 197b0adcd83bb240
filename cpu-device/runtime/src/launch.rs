//! Checks a launch, and copies its arguments.

use scabbard_api::Vendor;
use scabbard_api::gpu::{Launch, LaunchKind};

use crate::error::Result;
use crate::kernel::KernelRun;
use crate::stream::StreamTask;
use crate::{events, limits, registry, streams};

/// # Safety
/// Its arguments must be one pointer for each of the kernel's parameters, each to a value of its type.
pub(crate) unsafe fn launch(vendor: Vendor, launch: Launch) -> Result {
    let kernel = registry::kernel(launch.kernel)?;
    let stream = streams::find(launch.stream)?;
    limits::check_launch(vendor, kernel, launch, stream.device)?;
    if launch.kind == LaunchKind::Cooperative {
        limits::check_cooperation(kernel, launch)?;
    }
    let pointers = launch.arguments as *const *const u8;
    let mut arguments = Vec::new();
    for (index, parameter) in kernel.parameters.iter().enumerate() {
        // SAFETY: the caller's promise.
        let value =
            unsafe { std::slice::from_raw_parts(*pointers.add(index), parameter.size as usize) };
        arguments.resize(parameter.offset as usize, 0);
        arguments.extend_from_slice(value);
    }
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
