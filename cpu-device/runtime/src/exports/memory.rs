use scabbard_api::{Memory, Vendor};

use super::Out;
use crate::device::{self, Caller};
use crate::error::{Error, Result, give};
use crate::stream::Task;
use crate::{memory, registry};

alike! {
    [both Malloc, driver MemAlloc, streamed MallocAsync, driver MemAllocAsync, streamed MallocFromPoolAsync]
        (out: Out<u64>, size: u64) |_| give(out, || memory::allocate(Memory::Device, size));
    [both MallocManaged, driver MemAllocManaged] (out: Out<u64>, size: u64) |_| give(out, || memory::allocate(Memory::Managed, size));
    [both MallocHost, both HostAlloc, hip HostMalloc, driver MemAllocHost, driver MemHostAlloc]
        (out: Out<u64>, size: u64) |_| give(out, || memory::allocate(Memory::Pinned, size));
    [both MallocPitch, driver MemAllocPitch] (out: Out<u64>, pitch: Out<u64>, width: u64, rows: u64) |_|
        give(pitch, || memory::pitch_for(width)).and_then(|()| give(out, || allocate_rows(width, rows)));
    [both Malloc3D] (out: Out<[u64; 4]>, extent: Extent) |_| {
        let [width, rows, slices] = extent.0;
        give(out, || Ok([allocate_rows(width, rows.saturating_mul(slices))?, memory::pitch_for(width)?, width, rows]))
    };
    [both Free, driver MemFree] (address: u64) |caller| memory::free(address, |kind| kind != Memory::Pinned || caller.vendor == Vendor::Hip);
    [both FreeHost, hip HostFree, driver MemFreeHost] (address: u64) |_| memory::free(address, |kind| kind == Memory::Pinned);
    [streamed FreeAsync, driver MemFreeAsync] (address: u64, stream: u64) |caller| free_in_order(caller, address, stream);
    [both HostRegister, driver MemHostRegister] (address: u64, size: u64) |_| memory::register(address, size);
    [both HostUnregister, driver MemHostUnregister] (address: u64) |_| memory::unregister(address);
    [both HostGetDevicePointer, driver MemHostGetDevicePointer] (out: Out<u64>, address: u64) |_|
        give(out, || (memory::classify(address, 1)?.0 == Memory::Pinned).then_some(address).ok_or(Error::InvalidValue));
    [both MemGetInfo, driver MemGetInfo] (available: Out<u64>, total: Out<u64>) |_|
        give(available, || Ok(memory::available())).and(give(total, || Ok(memory::total())));
    [both DeviceGetDefaultMemPool] (out: Out<u64>, number: std::ffi::c_int) |_| give(out, || Ok(device::checked(number)? as u64 + 1));
    [both GetSymbolAddress] (out: Out<u64>, symbol: u64) |_| give(out, || Ok(registry::variable(symbol)?.0));
    [both GetSymbolSize] (out: Out<u64>, symbol: u64) |_| give(out, || Ok(registry::variable(symbol)?.1));
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Extent(pub(super) [u64; 3]);

fn allocate_rows(width: u64, rows: u64) -> Result<u64> {
    memory::allocate(Memory::Device, memory::pitch_for(width)?.saturating_mul(rows))
}

fn free_in_order(caller: Caller, address: u64, stream: u64) -> Result {
    device::enqueue_marker(
        &device::stream(caller, stream)?,
        None,
        Task::Host(Box::new(move || memory::forget(address))),
    );
    Ok(())
}
