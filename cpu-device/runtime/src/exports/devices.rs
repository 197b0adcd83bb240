//! Questions about devices, contexts and errors, and hints.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int};
use std::sync::Mutex;

use super::Out;
use crate::device::{self, context_of, number_of};
use crate::error::{self, give};
use crate::lock;

/// Limits are remembered, but not enforced. The usual ones are those of the stack, `printf`'s buffer and the heap.
static LIMITS: Mutex<BTreeMap<c_int, u64>> = Mutex::new(BTreeMap::new());
const USUAL_LIMITS: [u64; 3] = [1 << 10, 1 << 20, 8 << 20];

fn limit_of(limit: c_int) -> u64 {
    let usual = usize::try_from(limit)
        .ok()
        .and_then(|limit| USUAL_LIMITS.get(limit));
    lock(&LIMITS).get(&limit).or(usual).copied().unwrap_or(0)
}

fn current_context() -> error::Result<u64> {
    context_of(device::current() as c_int)
}

fn create_context(out: Out<u64>, number: c_int) -> error::Result {
    let context = context_of(number)?;
    give(out, || Ok(context))?;
    device::push_context(context)
}

/// For a result that the program need not ask for.
fn give_if_asked<Value>(out: Out<Value>, value: Value) {
    if let Some(out) = out {
        *out = value;
    }
}

calls! {
    both GetDeviceCount(out: Out<c_int>) |_| give(out, || Ok(device::count() as c_int));
    both GetDevice(out: Out<c_int>) |_| give(out, || Ok(device::current() as c_int));
    both DeviceCanAccessPeer(out: Out<c_int>, own: c_int, peer: c_int) |_|
        give(out, || Ok((device::checked(own)? != device::checked(peer)?).into()));
    both DeviceEnablePeerAccess(peer: c_int) |_| device::set_peer_access(peer, true);
    both DeviceDisablePeerAccess(peer: c_int) |_| device::set_peer_access(peer, false);
    both DeviceSetLimit(limit: c_int, value: u64) |_| {
        lock(&LIMITS).insert(limit, value);
    };
    both DeviceGetLimit(out: Out<u64>, limit: c_int) |_| give(out, || Ok(limit_of(limit)));
    both DeviceGetStreamPriorityRange(least: Out<c_int>, greatest: Out<c_int>) |_| {
        give_if_asked(least, 0);
        give_if_asked(greatest, 0);
    };

    driver DeviceGetCount(out: Out<c_int>) |_| give(out, || Ok(device::count() as c_int));
    driver DeviceGet(out: Out<c_int>, number: c_int) |_|
        give(out, || Ok(device::checked(number)? as c_int));
    driver DevicePrimaryCtxRetain(out: Out<u64>, number: c_int) |_| give(out, || context_of(number));
    driver DevicePrimaryCtxRelease() |_| ();
    driver CtxCreate(out: Out<u64>, _flags: u32, number: c_int) |_| create_context(out, number);
    driver CtxCreate_v3(out: Out<u64>, _affinities: u64, _count: c_int, _flags: u32, number: c_int) |_|
        create_context(out, number);
    driver CtxCreate_v4(out: Out<u64>, _parameters: u64, _flags: u32, number: c_int) |_|
        create_context(out, number);
    driver CtxDestroy(context: u64) |_| if current_context() == Ok(context) {
        device::pop_context();
    };
    driver CtxPushCurrent(context: u64) |_| device::push_context(context);
    driver CtxPopCurrent(out: Out<u64>) |_| {
        give_if_asked(out, current_context()?);
        device::pop_context();
        Ok(())
    };
    driver CtxSetCurrent(context: u64) |_| {
        if context != 0 {
            return device::select(number_of(context));
        }
        device::pop_context();
        Ok(())
    };
    driver CtxGetCurrent(out: Out<u64>) |_| give(out, current_context);

    // As in ROCm's `hip_context.cpp`, only setting or pushing a context selects a device, and popping
    // it does not go back.
    hip DevicePrimaryCtxRetain(out: Out<u64>, number: c_int) |_| give(out, || context_of(number));
    hip DevicePrimaryCtxRelease() |_| ();
    hip CtxCreate(out: Out<u64>, _flags: u32, number: c_int) |_| give(out, || context_of(number));
    hip CtxDestroy() |_| ();
    hip CtxPushCurrent(context: u64) |_| device::select(number_of(context));
    hip CtxPopCurrent(out: Out<u64>) |_| {
        give_if_asked(out, current_context()?);
        Ok(())
    };
    hip CtxSetCurrent(context: u64) |_| device::select(device::of_context(context)? as c_int);
    hip CtxGetCurrent(out: Out<u64>) |_| give(out, current_context);
    hip CtxGetDevice(out: Out<c_int>) |_| give(out, || Ok(device::current() as c_int));
}

// The second version of this takes a context, unlike the first.
symbol!("cuCtxGetDevice", Cuda, false, |_| (out: Out<c_int>) -> c_int { get_device(out, 0) });
symbol!("cuCtxGetDevice_v2", Cuda, false, |_| (out: Out<c_int>, context: u64) -> c_int {
    get_device(out, context)
});

fn get_device(out: Out<c_int>, context: u64) -> c_int {
    error::status(|| give(out, || Ok(device::of_context(context)? as c_int)))
}

/// These only tune or measure speed, which the CPU device does not model.
macro_rules! hints {
    ($($name:ident)*) => { calls! { $(streamed $name() |_| ();)* } };
}
hints!(MemAdvise MemPrefetchAsync FuncSetCacheConfig DeviceSetCacheConfig);
hints!(StreamSetAttribute CtxResetPersistingL2Cache FuncSetSharedMemConfig DeviceSetSharedMemConfig);
hints!(MemAdvise_v2 MemPrefetchAsync_v2);
hints!(SetDeviceFlags ProfilerStart ProfilerStop StreamAttachMemAsync);

spelled!(both GetLastError |_| () -> c_int { error::LAST.take() });
spelled!(both PeekAtLastError |_| () -> c_int { error::LAST.get() });
spelled!(both GetErrorName |caller| (code: c_int) -> *const c_char { error::name(caller.vendor, code).as_ptr() });
spelled!(both GetErrorString |_| (code: c_int) -> *const c_char { error::text(code).as_ptr() });
