//! Checks a launch, and copies its arguments.

use std::cell::RefCell;

use scabbard_api::Vendor;

use crate::device::{self, Caller};
use crate::error::{Error, Result};
use crate::kernel::Launch;
use crate::registry;
use crate::stream::Task;

const MAX_THREADS: u64 = 1024;
/// The most that any GPU allows once asked.
const MAX_DYNAMIC_SHARED: u64 = 228 << 10;

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Dim3(pub(crate) [u32; 3]);

/// Laid out as the start of a `cudaLaunchConfig_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Configuration {
    pub(crate) grid: Dim3,
    pub(crate) block: Dim3,
    pub(crate) shared_bytes: u64,
    pub(crate) stream: u64,
}

thread_local! {
    /// A stack, since a launch's arguments may launch kernels themselves. Never dropped, for launches in destructors.
    pub(crate) static CONFIGURATIONS: std::mem::ManuallyDrop<RefCell<Vec<Configuration>>> =
        const { std::mem::ManuallyDrop::new(RefCell::new(Vec::new())) };
}

fn is_valid(vendor: Vendor, Configuration { grid: Dim3(grid), block: Dim3(block), .. }: Configuration) -> bool {
    let threads = block.iter().try_fold(1u64, |product, size| product.checked_mul((*size).into()));
    let cuda_limits = block[2] <= 64 && grid[1].max(grid[2]) <= 65535;
    threads.is_some_and(|threads| (1..=MAX_THREADS).contains(&threads))
        && grid.iter().all(|size| (1..=i32::MAX as u32).contains(size))
        && (cuda_limits || vendor == Vendor::Hip)
}

/// # Safety
/// `arguments` must point to one pointer for each of the kernel's parameters, each to a value of its type.
pub(crate) unsafe fn launch(
    caller: Caller,
    handle: u64,
    configuration: Configuration,
    arguments: *const *const u8,
) -> Result {
    let (kernel, stream) = (registry::kernel(handle)?, device::stream(caller, configuration.stream)?);
    if !is_valid(caller.vendor, configuration) {
        return Err(Error::InvalidConfiguration);
    }
    if configuration.shared_bytes > MAX_DYNAMIC_SHARED {
        return Err(Error::InvalidValue);
    }
    let mut packed = Vec::new();
    for (index, parameter) in kernel.parameters.iter().enumerate() {
        packed.resize(parameter.offset as usize, 0);
        // SAFETY: the caller's promise.
        packed.extend_from_slice(unsafe { std::slice::from_raw_parts(*arguments.add(index), parameter.size as usize) });
    }
    device::enqueue(
        &stream,
        Task::Kernel(Launch { vendor: caller.vendor, device: stream.device, kernel, configuration, arguments: packed }),
    );
    Ok(())
}
