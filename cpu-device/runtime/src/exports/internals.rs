//! What the tracer needs, and the parts of the API that are written in C. `api/internals.h`
//! declares the latter's.

use std::ffi::{CStr, c_char, c_int};
use std::mem::MaybeUninit;

use scabbard_abi::cpu::{Capacity, Hooks, MemoryFacts, MemoryType, Traits};
use scabbard_api::{Memory, Vendor};

use crate::{
    capacity, device, error, events, kernel, layout, limits, memory, nested, observer, registry,
    streams,
};

#[unsafe(export_name = "scabbard_cpu_device_hooks")]
static HOOKS: Hooks = Hooks {
    observe: observer::observe,
    withdraw: observer::withdraw,
    drain,
    peers_of: device::peers_of,
    fill_vacancy: layout::fill_vacancy,
    facts_of,
    identity_of_event: events::identity_of,
    release,
    can_overlap,
    launch_nested: nested::launch,
    transfer_nested: nested::transfer,
};

extern "C" fn drain() {
    kernel::limit_polling();
    streams::wait_for_all();
}

extern "C" fn facts_of(address: u64, out: &mut MaybeUninit<MemoryFacts>) -> bool {
    let Ok(facts) = memory::special::facts_of(address) else {
        return false;
    };
    out.write(facts);
    true
}

extern "C" fn release(address: u64) {
    memory::forget(address);
}

extern "C" fn can_overlap(handle: u64) -> bool {
    let Ok(kernel) = registry::kernel(handle) else {
        return false;
    };
    // SAFETY: a string constant of the kernel's image.
    let architecture = unsafe { CStr::from_ptr(kernel.traits.architecture as *const c_char) };
    capacity::nvidia_number(&architecture.to_string_lossy()).is_some_and(|number| number >= 90)
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_error_text(code: c_int) -> *const c_char {
    error::text(code).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_error_name(code: c_int) -> *const c_char {
    error::name(Vendor::Cuda, code).as_ptr()
}

/// With a handle of zero, any kernel's. False if there is none.
#[unsafe(no_mangle)]
extern "C" fn scabbard_cpu_traits_of(handle: u64, out: &mut Traits) -> bool {
    let kernel = if handle == 0 {
        registry::any_kernel()
    } else {
        registry::kernel(handle).ok()
    };
    let Some(kernel) = kernel else { return false };
    *out = kernel.traits;
    true
}

#[unsafe(no_mangle)]
unsafe extern "C" fn scabbard_cpu_capacity_of(architecture: *const c_char) -> Capacity {
    // SAFETY: a string constant.
    capacity::of(&unsafe { CStr::from_ptr(architecture) }.to_string_lossy())
}

#[unsafe(no_mangle)]
extern "C" fn scabbard_cpu_most_dynamic_shared_bytes(handle: u64, is_hip: bool) -> u64 {
    let vendor = if is_hip { Vendor::Hip } else { Vendor::Cuda };
    registry::kernel(handle)
        .ok()
        .and_then(|kernel| limits::most_dynamic_shared_bytes(vendor, kernel))
        .unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn scabbard_cpu_blocks_per_multiprocessor(
    handle: u64,
    threads: u64,
    dynamic_shared_bytes: u64,
) -> u64 {
    registry::kernel(handle).map_or(0, |kernel| {
        limits::blocks_per_multiprocessor(kernel, threads, dynamic_shared_bytes)
    })
}

#[unsafe(no_mangle)]
extern "C" fn scabbard_cpu_memory_at(address: u64, device: &mut c_int) -> MemoryType {
    let (memory, owner) = memory::classify(address, 1).unwrap_or((Memory::Pageable, 0));
    *device = owner as c_int;
    memory::special::type_of(memory)
}

#[unsafe(no_mangle)]
extern "C" fn scabbard_cpu_wait_for_all() {
    streams::wait_for_all();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn scabbard_cpu_unsupported(what: *const c_char, number: c_int) -> ! {
    // SAFETY: a string constant.
    let what = unsafe { CStr::from_ptr(what) }.to_string_lossy();
    observer::abort(
        None,
        &format!("the CPU device does not support {what} {number}"),
    )
}
