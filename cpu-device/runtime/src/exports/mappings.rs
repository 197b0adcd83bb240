//! The virtual memory API, and the handles that pass memory and events between processes.

use std::ffi::c_int;

use super::Out;
use crate::error::{Error, Result, give};
use crate::memory::special;
use crate::physical::{Location, Permission, Properties};
use crate::shared_files::Ticket;
use crate::{events, ipc, virtual_memory};

/// # Safety
/// `list` must be null, or have that many.
pub(super) unsafe fn permissions<'a>(
    list: *const Permission,
    count: usize,
) -> Result<&'a [Permission]> {
    if list.is_null() {
        return Err(Error::InvalidValue);
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts(list, count) })
}

fn access(location: Option<&Location>, address: u64) -> Result<u64> {
    let location = location.ok_or(Error::InvalidValue)?;
    Ok(location
        .access(special::facts_of(address)?.permitted)?
        .into())
}

/// CUDA has these only in its driver.
macro_rules! for_both_drivers {
    ($($name:ident $parameters:tt $body:expr;)*) => {
        calls! { $(driver $name $parameters |_| $body; hip $name $parameters |_| $body;)* }
    };
}

for_both_drivers! {
    MemGetAllocationGranularity(out: Out<u64>) give(out, || Ok(virtual_memory::GRANULARITY));
    MemAddressReserve(out: Out<u64>, size: u64, alignment: u64)
        give(out, || virtual_memory::reserve(size, alignment));
    MemAddressFree(start: u64, size: u64) virtual_memory::free_addresses(start, size);
    MemCreate(out: Out<u64>, size: u64, properties: Option<&Properties>)
        give(out, || virtual_memory::create(size, *properties.ok_or(Error::InvalidValue)?));
    MemRelease(handle: u64) virtual_memory::release(handle);
    MemRetainAllocationHandle(out: Out<u64>, address: u64) give(out, || virtual_memory::retain(address));
    MemGetAllocationPropertiesFromHandle(out: Out<Properties>, handle: u64)
        give(out, || Ok(virtual_memory::find(handle)?.properties));
    MemMap(start: u64, size: u64, offset: u64, handle: u64) virtual_memory::map(start, size, offset, handle);
    MemUnmap(start: u64, size: u64) virtual_memory::unmap(start, size);
    MemSetAccess(start: u64, size: u64, list: *const Permission, count: usize) {
        // SAFETY: the program's promise to the API.
        special::permit(start, size, unsafe { permissions(list, count) }?)
    };
    MemGetAccess(out: Out<u64>, location: Option<&Location>, address: u64) give(out, || access(location, address));
    MemExportToShareableHandle(out: Out<c_int>, handle: u64, handle_type: u32)
        give(out, || virtual_memory::export(handle, handle_type));
    MemImportFromShareableHandle(out: Out<u64>, descriptor: c_int, handle_type: u32)
        give(out, || virtual_memory::import(descriptor, handle_type));
}

calls! {
    everywhere IpcGetMemHandle(out: Out<Ticket>, address: u64) |_|
        give(out, || ipc::export_memory(address, false));
    everywhere IpcOpenMemHandle(out: Out<u64>, ticket: Ticket) |_| give(out, || ipc::open_memory(&ticket));
    everywhere IpcCloseMemHandle(address: u64) |_| ipc::close_memory(address);
    everywhere IpcGetEventHandle(out: Out<Ticket>, event: u64) |_| give(out, || events::export(event));
    everywhere IpcOpenEventHandle(out: Out<u64>, ticket: Ticket) |_| give(out, || events::open(&ticket));
}
