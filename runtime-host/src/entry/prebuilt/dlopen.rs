//! Interposes `dlopen`, so that a program that opens a vendor's driver, runtime or run-time compiler
//! by name gets the CPU device. Python's bindings do, and by full paths too, so a search path would
//! not be enough.
//!
//! Where a library is looked for depends on who asks, so other calls must reach the C library's
//! function by a jump, as those of `dlsym` do.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use scabbard_abi::COMMAND_VARIABLE;
use scabbard_abi::cpu::HOOKS_SYMBOL;
use scabbard_abi::rtc::{DEVICE_VARIABLE, STAND_IN_COMMAND};
use scabbard_api::Vendor;
use scabbard_recorder::Position;
use scabbard_trace::setting;

use crate::devices::vendor;
use crate::ffi::symbols::{Open, find_in_any_library, real_dlopen};
use crate::{lifecycle, process};

/// For each vendor, the library that stands in for all of its own.
static STAND_INS: [OnceLock<CString>; 2] = [const { OnceLock::new() }; 2];

fn vendor_of(path: &CStr) -> Option<Vendor> {
    let file = path.to_str().ok()?.rsplit('/').next()?;
    match file.split_once(".so")?.0 {
        "libcuda" | "libcudart" | "libnvrtc" => Some(Vendor::Cuda),
        "libamdhip64" | "libhiprtc" => Some(Vendor::Hip),
        _ => None,
    }
}

fn is_for_the_cpu_device() -> bool {
    if !find_in_any_library(HOOKS_SYMBOL).is_null() {
        return true;
    }
    let is_built_for_a_gpu = [Vendor::Cuda, Vendor::Hip]
        .into_iter()
        .any(|vendor| vendor::imports(vendor).is_some());
    !is_built_for_a_gpu && setting(DEVICE_VARIABLE).is_some_and(|device| device == "cpu")
}

fn build_stand_in(vendor: Vendor) -> CString {
    lifecycle::start();
    let command = setting(COMMAND_VARIABLE).unwrap_or("scabbard".into());
    let output = Command::new(&command)
        .args([STAND_IN_COMMAND, vendor.prefix()])
        // The compilers are no part of the program, and must not be traced.
        .env_remove("LD_PRELOAD")
        .stderr(Stdio::inherit())
        .output();
    if let Ok(output) = output
        && output.status.success()
        && let Ok(path) = CString::new(output.stdout.trim_ascii_end())
    {
        return path;
    }
    let why = format!(
        "`{}` could not prepare the CPU device for a program that opens its libraries by name",
        command.display()
    );
    process::give_up(Position::default(), &why)
}

unsafe extern "C" fn open_stand_in(path: *const c_char, flags: c_int) -> *mut c_void {
    // SAFETY: `choose` has read the same text.
    let vendor = vendor_of(unsafe { CStr::from_ptr(path) }).expect("it was chosen for its name");
    let stand_in = STAND_INS[vendor as usize].get_or_init(|| build_stand_in(vendor));
    lifecycle::note_libraries_opened_by_name();
    // SAFETY: the name is terminated.
    unsafe { real_dlopen()(stand_in.as_ptr(), flags | libc::RTLD_GLOBAL) }
}

/// The function that a call to `dlopen` jumps to, with its own arguments.
unsafe extern "C" fn choose(path: *const c_char, flags: c_int) -> Open {
    if path.is_null() {
        return real_dlopen();
    }
    // SAFETY: the name given to `dlopen` is terminated.
    let Some(vendor) = vendor_of(unsafe { CStr::from_ptr(path) }) else {
        return real_dlopen();
    };
    let is_standing_in = STAND_INS[vendor as usize].get().is_some();
    let only_asks = flags & libc::RTLD_NOLOAD != 0;
    if is_standing_in || (!only_asks && is_for_the_cpu_device()) {
        open_stand_in
    } else {
        real_dlopen()
    }
}

jump_to_chosen!(dlopen(path: *const c_char, flags: c_int), choose);
