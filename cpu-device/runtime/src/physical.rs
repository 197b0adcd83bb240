//! The physical memory of the virtual memory API, and the structs that say where memory is and who
//! may use it. CUDA and HIP lay those out alike.

use std::ffi::c_int;
use std::sync::atomic::AtomicBool;

use scabbard_api::Memory;

use crate::device;
use crate::error::{Error, Result};
use crate::shared_files::SharedFile;

/// `CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR`, the only way to share that the CPU device has.
pub(crate) const DESCRIPTOR_HANDLE: u32 = 1;
const PINNED_TYPE: u32 = 1;
const ON_A_DEVICE: u32 = 1;
const READ_AND_WRITE: u32 = 3;

/// A `cudaMemLocation`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Location {
    kind: u32,
    id: c_int,
}

impl Location {
    pub(crate) fn of_device(device: usize) -> Self {
        Self {
            kind: ON_A_DEVICE,
            id: device as c_int,
        }
    }

    /// `None` for the host.
    pub(crate) fn device(self) -> Result<Option<usize>> {
        match self.kind {
            ON_A_DEVICE => Ok(Some(device::checked(self.id)?)),
            2..=4 => Ok(None),
            _ => Err(Error::InvalidValue),
        }
    }

    /// As a `cudaMemAccessFlags`, given a bit for each device that has any.
    pub(crate) fn access(self, permitted: u32) -> Result<u32> {
        let is_permitted = self.device()?.is_some_and(|it| permitted & (1 << it) != 0);
        Ok(if is_permitted { READ_AND_WRITE } else { 0 })
    }
}

/// A `cudaMemAccessDesc`.
#[repr(C)]
pub(crate) struct Permission {
    location: Location,
    flags: u32,
}

/// Returns the new bits. Access for reading alone counts as any other.
pub(crate) fn apply_permissions(mut permitted: u32, permissions: &[Permission]) -> Result<u32> {
    for permission in permissions {
        match (permission.location.device()?, permission.flags) {
            (Some(device), 0) => permitted &= !(1 << device),
            (Some(device), _) => permitted |= 1 << device,
            (None, _) => {}
        }
    }
    Ok(permitted)
}

/// How both a `CUmemAllocationProp` and a `cudaMemPoolProps` begin.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Properties {
    kind: u32,
    pub(crate) handle_types: u32,
    pub(crate) location: Location,
}

impl Properties {
    pub(crate) fn of_device(device: usize, handle_types: u32) -> Self {
        Self {
            kind: PINNED_TYPE,
            handle_types,
            location: Location::of_device(device),
        }
    }

    /// The kind of memory that they ask for, and its device.
    pub(crate) fn placement(self) -> Result<(Memory, usize)> {
        if self.kind != PINNED_TYPE || self.handle_types & !DESCRIPTOR_HANDLE != 0 {
            return Err(Error::InvalidValue);
        }
        Ok(match self.location.device()? {
            Some(device) => (Memory::Device, device),
            None => (Memory::Pinned, device::current()),
        })
    }
}

/// It lives while it has a handle or a mapping.
pub(crate) struct Physical {
    pub(crate) file: SharedFile,
    pub(crate) properties: Properties,
    /// Here or in another process.
    pub(crate) has_been_mapped: AtomicBool,
}
