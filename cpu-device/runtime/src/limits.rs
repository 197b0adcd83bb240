//! The launches that a GPU refuses, with the error that its vendor gives.
//!
//! A program that ran such a launch here would pass its check, and then compute nothing on a GPU. Registers are not
//! counted, so a block that needs too many of those is still run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use scabbard_abi::cpu::Capacity;
use scabbard_api::Vendor;
use scabbard_api::gpu::{Dim3, Launch};

use crate::capacity::{MULTIPROCESSORS, THREADS_PER_MULTIPROCESSOR};
use crate::error::{Error, Result};
use crate::registry::{self, RegisteredKernel};
use crate::{device, lock};

const MOST_THREADS_PER_BLOCK: u64 = 1024;
/// What a CUDA kernel may use until it asks for more.
const USUAL_CUDA_SHARED_BYTES: u64 = 48 << 10;
/// Both vendors number a kernel's attributes alike.
const MOST_DYNAMIC_SHARED_ATTRIBUTE: u32 = 8;
const CARVEOUT_ATTRIBUTE: u32 = 9;
const LARGE_CLUSTERS_ATTRIBUTE: u32 = 14;
const MOST_BLOCKS_PER_CLUSTER: u64 = 8;
const MOST_BLOCKS_PER_LARGE_CLUSTER: u64 = 16;

/// The handles of the kernels that have asked for large clusters.
static ALLOWED_LARGE_CLUSTERS: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

/// The dynamic shared memory that kernels have asked for, by handle and device.
static REQUESTED_SHARED_BYTES: Mutex<BTreeMap<(u64, usize), u64>> = Mutex::new(BTreeMap::new());

pub(crate) fn check_launch(
    vendor: Vendor,
    kernel: RegisteredKernel,
    launch: Launch,
    stream_device: usize,
) -> Result {
    if !has_a_valid_shape(vendor, launch) {
        return Err(Error::InvalidConfiguration);
    }
    // HIP runs the kernel on the stream's device.
    if vendor == Vendor::Cuda && stream_device != device::current() {
        return Err(Error::InvalidHandle);
    }
    if most_dynamic_shared_bytes(vendor, kernel).is_none_or(|most| launch.shared_bytes > most) {
        return Err(Error::InvalidValue);
    }
    if launch.block.count() > kernel.traits.most_threads.into() {
        return Err(if vendor == Vendor::Cuda {
            Error::InvalidValue
        } else {
            Error::LaunchFailure
        });
    }
    Ok(())
}

/// The size of the launch's clusters, if it or its kernel asks for any.
pub(crate) fn cluster_of(kernel: RegisteredKernel, launch: Launch) -> Result<Option<Dim3>> {
    let required = Some(Dim3(kernel.cluster_size)).filter(|it| it.count() != 0);
    let Some(cluster) = launch.cluster.or(required) else {
        return Ok(None);
    };
    let most = if lock(&ALLOWED_LARGE_CLUSTERS).contains(&kernel.handle) {
        MOST_BLOCKS_PER_LARGE_CLUSTER
    } else {
        MOST_BLOCKS_PER_CLUSTER
    };
    let divides_the_grid = (0..3).all(|axis| launch.grid.0[axis].is_multiple_of(cluster.0[axis]));
    if !divides_the_grid || cluster.count() > most || required.is_some_and(|it| it != cluster) {
        return Err(Error::InvalidClusterSize);
    }
    Ok(Some(cluster))
}

/// All of a cooperative launch's blocks must be resident at once.
pub(crate) fn check_cooperation(kernel: RegisteredKernel, launch: Launch) -> Result {
    let blocks = blocks_per_multiprocessor(kernel, launch.block.count(), launch.shared_bytes);
    if launch.grid.count() > blocks * MULTIPROCESSORS {
        return Err(Error::GridTooLarge);
    }
    Ok(())
}

fn has_a_valid_shape(vendor: Vendor, launch: Launch) -> bool {
    let grid = launch.grid.0;
    let block = launch.block.0;
    if grid.contains(&0) || !(1..=MOST_THREADS_PER_BLOCK).contains(&launch.block.count()) {
        return false;
    }
    match vendor {
        Vendor::Cuda => {
            block[2] <= 64 && grid[0] <= i32::MAX as u32 && grid[1] <= 65535 && grid[2] <= 65535
        }
        // AMD's hardware counts the threads along each axis, in 32 bits.
        Vendor::Hip => (0..3).all(|axis| grid[axis].checked_mul(block[axis]).is_some()),
    }
}

/// On the current device. `None` if the kernel's static shared memory is already too much.
pub(crate) fn most_dynamic_shared_bytes(vendor: Vendor, kernel: RegisteredKernel) -> Option<u64> {
    let static_bytes = kernel.traits.static_shared_bytes.into();
    if vendor == Vendor::Hip {
        return kernel
            .capacity
            .shared_bytes_per_block
            .checked_sub(static_bytes);
    }
    let usual = USUAL_CUDA_SHARED_BYTES.checked_sub(static_bytes)?;
    let requested = lock(&REQUESTED_SHARED_BYTES)
        .get(&(kernel.handle, device::current()))
        .copied();
    Some(requested.unwrap_or(usual))
}

pub(crate) fn set_attribute(handle: u64, attribute: u32, value: i32) -> Result {
    let kernel = registry::kernel(handle)?;
    match attribute {
        MOST_DYNAMIC_SHARED_ATTRIBUTE => {
            let bytes = u64::try_from(value).map_err(|_| Error::InvalidValue)?;
            if bytes + u64::from(kernel.traits.static_shared_bytes)
                > kernel.capacity.shared_bytes_per_block
            {
                return Err(Error::InvalidValue);
            }
            lock(&REQUESTED_SHARED_BYTES).insert((handle, device::current()), bytes);
            Ok(())
        }
        LARGE_CLUSTERS_ATTRIBUTE => {
            let mut allowed = lock(&ALLOWED_LARGE_CLUSTERS);
            if value == 0 {
                allowed.remove(&handle);
            } else {
                allowed.insert(handle);
            }
            Ok(())
        }
        CARVEOUT_ATTRIBUTE if !(-1..=100).contains(&value) => Err(Error::InvalidValue),
        _ => Ok(()),
    }
}

/// `threads` is the size of a block, and not zero.
pub(crate) fn blocks_per_multiprocessor(
    kernel: RegisteredKernel,
    threads: u64,
    dynamic_shared_bytes: u64,
) -> u64 {
    if threads > kernel.traits.most_threads.into() {
        return 0;
    }
    let by_threads = THREADS_PER_MULTIPROCESSOR / threads.next_multiple_of(kernel.warp_size.into());
    let Capacity {
        shared_bytes_per_block,
        reserved_shared_bytes,
        ..
    } = kernel.capacity;
    let own_bytes = dynamic_shared_bytes.saturating_add(kernel.traits.static_shared_bytes.into());
    let bytes_each = own_bytes.saturating_add(reserved_shared_bytes).max(1);
    by_threads.min((shared_bytes_per_block + reserved_shared_bytes) / bytes_each)
}
