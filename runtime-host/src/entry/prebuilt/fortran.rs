//! Sees the C calls that MPI's Fortran bindings make.
//!
//! The bindings are a library of their own, which converts Fortran's handles, sentinels and array
//! sections, and calls the C library. Those calls are all that a check needs, but most go to the
//! `PMPI_` names, which MPI also uses within itself. So the names are not interposed. Instead, that
//! one library's imports are pointed at thunks.
//!
//! Bindings that reach the C code in another way are not seen, and `job/fortran.rs` says so.

use std::ffi::{CStr, c_void};
use std::sync::Once;

use scabbard_api::spmd::fortran::returns_a_status;

use super::thunks::thunk_for;
use crate::ffi::imports::redirect_imports;
use crate::ffi::symbols::{find_in_any_library, is_our_own, real_dlsym};
use crate::thread::as_the_runtime;

pub(super) fn follow_the_bindings() {
    static DONE: Once = Once::new();
    if DONE.is_completed() {
        return;
    }
    as_the_runtime(|| {
        // The program may have a function with a binding's name, and load the bindings later.
        let binding = find_in_any_library(c"pmpi_init_");
        if !binding.is_null() {
            DONE.call_once(|| redirect_imports(binding as u64, stand_in));
        }
    });
}

/// `None` leaves the import as it is.
fn stand_in(import: &CStr) -> Option<*mut c_void> {
    let name = import.to_str().ok()?.trim_start_matches('P');
    if !returns_a_status(name) {
        return None;
    }
    // SAFETY: the name is terminated.
    let mut real = unsafe { real_dlsym()(libc::RTLD_DEFAULT, import.as_ptr()) };
    if real.is_null() {
        real = find_in_any_library(import);
    }
    if real.is_null() || is_our_own(real) {
        return None;
    }
    Some(thunk_for(name, scabbard_api::describe(name), real))
}
