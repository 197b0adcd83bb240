//! Interposes `dlsym`. What `RTLD_NEXT` means depends on who calls it, so other lookups must reach
//! the C library's by a jump, which takes a few lines of assembly. Elsewhere it is not interposed,
//! and the report misses such libraries.

use std::ffi::{CStr, c_char, c_void};

use super::{opencl, thunks};
use crate::ffi::symbols::{Lookup, real_dlsym};

unsafe extern "C" fn with_a_thunk(library: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the arguments of a call to `dlsym`.
    let (name, real) = unsafe { (CStr::from_ptr(name), real_dlsym()(library, name)) };
    thunks::stand_in(&name.to_string_lossy(), false, real)
}

unsafe extern "C" fn with_our_opencl(library: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the arguments of a call to `dlsym`.
    unsafe { opencl::stand_in(CStr::from_ptr(name), real_dlsym()(library, name)) }
}

/// The function that a call to `dlsym` jumps to, with its own arguments.
unsafe extern "C" fn choose(library: *mut c_void, name: *const c_char) -> Lookup {
    let is_one_library = library != libc::RTLD_NEXT && library != libc::RTLD_DEFAULT;
    // SAFETY: the name given to `dlsym` is terminated.
    let name = unsafe { CStr::from_ptr(name) };
    if is_one_library && name.to_str().is_ok_and(thunks::is_wanted) {
        with_a_thunk
    } else if is_one_library && opencl::is_interposed(name) {
        with_our_opencl
    } else {
        real_dlsym()
    }
}

jump_to_chosen!(dlsym(library: *mut c_void, name: *const c_char), choose);
