//! Memory pools. Allocating and freeing have rows.

use std::ffi::c_int;

use super::Out;
use super::mappings::permissions;
use crate::error::{Error, Result, give};
use crate::memory::special;
use crate::physical::{Location, Permission, Properties};
use crate::pools::{self, Pool};
use crate::shared_files::Ticket;
use crate::{device, ipc};

/// The start of a `cudaMemPoolProps`.
#[repr(C)]
struct PoolProperties {
    common: Properties,
    _for_windows: u64,
    most_bytes: u64,
}

fn create(properties: Option<&PoolProperties>) -> Result<u64> {
    let properties = properties.ok_or(Error::InvalidValue)?;
    pools::create(properties.common, properties.most_bytes)
}

fn device_at(location: Option<&Location>) -> Result<usize> {
    let location = location.ok_or(Error::InvalidValue)?;
    location.device()?.ok_or(Error::InvalidValue)
}

/// # Safety
/// `out` must be null, or have room for the attribute.
unsafe fn get_attribute(pool: u64, attribute: usize, out: *mut u64) -> Result {
    let value = pools::find(pool)?.attribute(attribute)?;
    // SAFETY: the caller's promise.
    unsafe {
        if Pool::is_an_int(attribute) {
            give(out.cast::<u32>().as_mut(), || Ok(value as u32))
        } else {
            give(out.as_mut(), || Ok(value))
        }
    }
}

/// # Safety
/// `value` must be null, or point to the attribute's.
unsafe fn set_attribute(pool: u64, attribute: usize, value: *const u64) -> Result {
    // SAFETY: the caller's promise.
    let value = unsafe {
        if Pool::is_an_int(attribute) {
            value.cast::<u32>().as_ref().map(|it| u64::from(*it))
        } else {
            value.as_ref().copied()
        }
    };
    pools::find(pool)?.set_attribute(attribute, value.ok_or(Error::InvalidValue)?)
}

calls! {
    everywhere DeviceGetDefaultMemPool(out: Out<u64>, number: c_int) |_|
        give(out, || Ok(pools::default_of(device::checked(number)?)));
    everywhere DeviceGetMemPool(out: Out<u64>, number: c_int) |_|
        give(out, || Ok(pools::current_of(device::checked(number)?)));
    everywhere DeviceSetMemPool(number: c_int, pool: u64) |_|
        pools::make_current(device::checked(number)?, pool);
    everywhere MemGetDefaultMemPool(out: Out<u64>, location: Option<&Location>) |_|
        give(out, || Ok(pools::default_of(device_at(location)?)));
    everywhere MemGetMemPool(out: Out<u64>, location: Option<&Location>) |_|
        give(out, || Ok(pools::current_of(device_at(location)?)));
    everywhere MemSetMemPool(location: Option<&Location>, _kind: u32, pool: u64) |_|
        pools::make_current(device_at(location)?, pool);

    everywhere MemPoolCreate(out: Out<u64>, properties: Option<&PoolProperties>) |_|
        give(out, || create(properties));
    everywhere MemPoolDestroy(pool: u64) |_| pools::destroy(pool);
    everywhere MemPoolTrimTo(pool: u64, kept_bytes: u64) |_| {
        pools::find(pool)?.trim(kept_bytes);
        Ok(())
    };
    everywhere MemPoolGetAttribute(pool: u64, attribute: u32, out: *mut u64) |_| {
        // SAFETY: the program's promise to the API.
        unsafe { get_attribute(pool, attribute as usize, out) }
    };
    everywhere MemPoolSetAttribute(pool: u64, attribute: u32, value: *const u64) |_| {
        // SAFETY: the program's promise to the API.
        unsafe { set_attribute(pool, attribute as usize, value) }
    };
    everywhere MemPoolSetAccess(pool: u64, list: *const Permission, count: usize) |_| {
        // SAFETY: the program's promise to the API.
        pools::find(pool)?.permit(unsafe { permissions(list, count) }?)
    };
    everywhere MemPoolGetAccess(out: Out<u32>, pool: u64, location: Option<&Location>) |_|
        give(out, || location.ok_or(Error::InvalidValue)?.access(pools::find(pool)?.permitted()));

    everywhere MemPoolExportToShareableHandle(out: Out<c_int>, pool: u64, handle_type: u32) |_|
        give(out, || ipc::export_pool(pool, handle_type));
    everywhere MemPoolImportFromShareableHandle(out: Out<u64>, descriptor: c_int, handle_type: u32) |_|
        give(out, || ipc::import_pool(descriptor, handle_type));
    everywhere MemPoolExportPointer(out: Out<Ticket>, address: u64) |_|
        give(out, || ipc::export_memory(address, true));
    everywhere MemPoolImportPointer(out: Out<u64>, pool: u64, ticket: Option<&Ticket>) |_|
        give(out, || special::import(ticket.ok_or(Error::InvalidValue)?, Some(pools::find(pool)?)));
}
