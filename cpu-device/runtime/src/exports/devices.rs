use std::collections::BTreeMap;
use std::ffi::{c_char, c_int};
use std::sync::Mutex;

use super::Out;
use crate::error::{self, give};
use crate::{device, lock, memory};

/// Limits are remembered, but not enforced. The usual ones are those of the stack, `printf`'s buffer and the heap.
static LIMITS: Mutex<BTreeMap<c_int, u64>> = Mutex::new(BTreeMap::new());
const USUAL_LIMITS: [u64; 3] = [1 << 10, 1 << 20, 8 << 20];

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
    both DeviceSetLimit(limit: c_int, value: u64) |_| _ = lock(&LIMITS).insert(limit, value);
    both DeviceGetLimit(out: Out<u64>, limit: c_int) |_| give(out, || {
        let usual = usize::try_from(limit).ok().and_then(|limit| USUAL_LIMITS.get(limit));
        Ok(lock(&LIMITS).get(&limit).or(usual).copied().unwrap_or(0))
    });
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
hints!(MemAdvise MemPrefetchAsync FuncSetAttribute FuncSetCacheConfig DeviceSetCacheConfig);
hints!(StreamSetAttribute CtxResetPersistingL2Cache FuncSetSharedMemConfig DeviceSetSharedMemConfig);
hints!(MemAdvise_v2 MemPrefetchAsync_v2);
hints!(SetDeviceFlags ProfilerStart ProfilerStop MemPoolSetAttribute MemPoolTrimTo StreamAttachMemAsync);

spelled!(both GetLastError |_| () -> c_int { error::LAST.take() });
spelled!(both PeekAtLastError |_| () -> c_int { error::LAST.get() });
spelled!(both GetErrorName |caller| (code: c_int) -> *const c_char { error::name(caller.vendor, code).as_ptr() });
spelled!(both GetErrorString |_| (code: c_int) -> *const c_char { error::text(code).as_ptr() });
