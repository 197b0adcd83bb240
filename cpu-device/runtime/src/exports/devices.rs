use std::ffi::{c_char, c_int};

use super::Out;
use crate::error::{self, give};
use crate::{device, memory, registry};

/// A context is only its device's number, from one.
fn context_of(number: c_int) -> error::Result<u64> {
    Ok(device::checked(number)? as u64 + 1)
}

calls! {
    both GetDeviceCount(out: Out<c_int>) |_| give(out, || Ok(device::count() as c_int));
    both GetDevice(out: Out<c_int>) |_| give(out, || Ok(device::current() as c_int));
    both SetDevice(number: c_int) |_| device::select(number);
    both DeviceSynchronize() |_| device::wait_for_device(device::current());
    cuda ThreadSynchronize() |_| device::wait_for_device(device::current());
    both DeviceReset() |_| memory::free_all_of(device::current());
    both DeviceCanAccessPeer(out: Out<c_int>, own: c_int, peer: c_int) |_|
        give(out, || Ok((device::checked(own)? != device::checked(peer)?).into()));
    both DeviceEnablePeerAccess(peer: c_int) |_| device::checked(peer).map(drop);
    both DeviceDisablePeerAccess(peer: c_int) |_| device::checked(peer).map(drop);
    both DeviceGetStreamPriorityRange(least: Out<c_int>, greatest: Out<c_int>) |_|
        least.into_iter().chain(greatest).for_each(|out| *out = 0);

    driver DeviceGetCount(out: Out<c_int>) |_| give(out, || Ok(device::count() as c_int));
    driver DeviceGet(out: Out<c_int>, number: c_int) |_| give(out, || device::checked(number).map(|_| number));
    driver DevicePrimaryCtxRetain(out: Out<u64>, number: c_int) |_| give(out, || context_of(number));
    driver CtxCreate(out: Out<u64>, _flags: u32, number: c_int) |_| device::select(number).and(give(out, || context_of(number)));
    driver CtxCreate_v4(out: Out<u64>, _parameters: u64, _flags: u32, number: c_int) |_|
        device::select(number).and(give(out, || context_of(number)));
    driver CtxSetCurrent(context: u64) |_| device::select(context.saturating_sub(1) as c_int);
    driver CtxGetCurrent(out: Out<u64>) |_| give(out, || context_of(device::current() as c_int));
    driver CtxSynchronize() |_| device::wait_for_device(device::current());
    driver Init() |_| ();
    driver CtxDestroy() |_| ();
    driver DevicePrimaryCtxRelease() |_| ();
}

/// These only tune or measure speed, which the CPU device does not model.
macro_rules! hints {
    ($($name:ident)*) => { calls! { $(streamed $name() |_| ();)* } };
}
hints!(MemAdvise MemPrefetchAsync FuncSetAttribute FuncSetCacheConfig DeviceSetCacheConfig DeviceSetLimit);
hints!(SetDeviceFlags ProfilerStart ProfilerStop MemPoolSetAttribute MemPoolTrimTo StreamAttachMemAsync);

spelled!(both GetLastError |_| () -> c_int { error::LAST.take() });
spelled!(both PeekAtLastError |_| () -> c_int { error::LAST.get() });
spelled!(both GetErrorName |caller| (code: c_int) -> *const c_char { error::name(caller.vendor, code).as_ptr() });
spelled!(both GetErrorString |_| (code: c_int) -> *const c_char { error::text(code).as_ptr() });

/// For `properties.c`. Zero if the program has no kernels.
#[unsafe(no_mangle)]
extern "C" fn scabbard_cpu_warp_size() -> u32 {
    registry::warp_size().unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn scabbard_cpu_unsupported_attribute(attribute: c_int) {
    crate::observer::abort(None, &format!("the CPU device does not support device attribute {attribute}"));
}
