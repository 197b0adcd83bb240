//! The modules that the program has loaded. One handle serves for a module and for a library.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use scabbard_abi::rtc::Request;

use super::compiler;
use super::library::{self, Contents};
use crate::error::{Error, Result};
use crate::{lock, observer, registry};

static MODULES: Mutex<BTreeMap<u64, Contents>> = Mutex::new(BTreeMap::new());
static NEXT_HANDLE: AtomicU64 = AtomicU64::new(1);

/// `call` is the name that the program called.
pub(crate) fn load(code: &[u8], call: &str) -> Result<u64> {
    // It is what a failed compile leaves in the program's buffer.
    if code.is_empty() {
        return Err(Error::InvalidImage);
    }
    let Some(request) = Request::from_text(code) else {
        let why = format!(
            "`{call}` was given PTX or machine code, which the CPU device does not run: have the \
             program compile the kernel's source with NVRTC or hipRTC under scabbard, after \
             clearing any cache of compiled kernels that it keeps; or build the kernel into the \
             program; or check it on a GPU"
        );
        observer::abort(None, &why)
    };
    let contents = library::load(&compiler::library_for(&request));
    let handle = NEXT_HANDLE.fetch_add(1, Relaxed);
    lock(&MODULES).insert(handle, contents);
    Ok(handle)
}

pub(crate) fn load_file(path: &Path, call: &str) -> Result<u64> {
    let code = std::fs::read(path).map_err(|_| Error::FileNotFound)?;
    load(&code, call)
}

/// Its code stays in memory, since work in flight and the trace still refer to it.
pub(crate) fn unload(handle: u64) -> Result {
    let contents = lock(&MODULES).remove(&handle);
    for kernel in contents.ok_or(Error::InvalidHandle)?.kernels.values() {
        registry::remove_kernel(*kernel);
    }
    Ok(())
}

fn look_in<Found>(handle: u64, find: impl FnOnce(&Contents) -> Option<Found>) -> Result<Found> {
    let modules = lock(&MODULES);
    find(modules.get(&handle).ok_or(Error::InvalidHandle)?).ok_or(Error::NotFound)
}

pub(crate) fn checked(handle: u64) -> Result<u64> {
    look_in(handle, |_| Some(handle))
}

pub(crate) fn kernel(handle: u64, name: &CStr) -> Result<u64> {
    look_in(handle, |contents| contents.kernels.get(name).copied())
}

pub(crate) fn kernels(handle: u64) -> Result<Vec<u64>> {
    look_in(handle, |it| Some(it.kernels.values().copied().collect()))
}

/// Its address on the current device, and its size.
pub(crate) fn variable(handle: u64, name: &CStr) -> Result<(u64, u64)> {
    let symbol = look_in(handle, |contents| contents.variables.get(name).copied())?;
    registry::variable(symbol)
}
