//! What the parts of the API that are written in C need. `api/internals.h` declares them.

use std::ffi::{CStr, c_char, c_int};

use scabbard_api::Memory;

use crate::registry::{self, Traits};
use crate::{memory, observer};

/// With a handle of zero, any kernel's. False if there is none.
#[unsafe(no_mangle)]
extern "C" fn scabbard_cpu_traits_of(handle: u64, out: &mut Traits) -> bool {
    let kernel = if handle == 0 { registry::any_kernel() } else { registry::kernel(handle).ok() };
    kernel.map(|kernel| *out = kernel.traits).is_some()
}

/// Numbered as `cudaMemoryType` is.
#[unsafe(no_mangle)]
extern "C" fn scabbard_cpu_memory_at(address: u64, device: &mut c_int) -> u32 {
    let (memory, owner) = memory::classify(address, 1).unwrap_or((Memory::Pageable, 0));
    *device = owner as c_int;
    match memory {
        Memory::Pageable => 0,
        Memory::Pinned => 1,
        Memory::Device => 2,
        Memory::Managed => 3,
    }
}

#[unsafe(no_mangle)]
extern "C" fn scabbard_cpu_wait_for_all() {
    crate::device::wait_for_all();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn scabbard_cpu_unsupported(what: *const c_char, number: c_int) -> ! {
    // SAFETY: a string constant.
    let what = unsafe { CStr::from_ptr(what) }.to_string_lossy();
    observer::abort(None, &format!("the CPU device does not support {what} {number}"))
}
