//! Builds and loads a module's double, and finds what is in it.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use scabbard_abi::rtc::{DOUBLE_COMMAND, DOUBLE_SYMBOL, Request, open_afresh};
use scabbard_api::Vendor;

use crate::cuda::variables;
use crate::devices::{kernels, vendor};
use crate::ffi::symbols::{library_holding, real_dlopen, real_dlsym};
use crate::thread::LibraryScope;

/// As `cli/src/compile/rtc/double.h` defines it. These are calls of the runtime API by instrumented
/// code, so the tracer learns of the handles that they give.
#[repr(C)]
struct DoubleTable {
    /// The vendor's `GetDevice`, which tells one copy of its runtime library from another.
    get_device: &'static u64,
    find_function: extern "C" fn(out: &mut u64, kernel: u64) -> c_int,
    find_kernel: extern "C" fn(out: &mut u64, kernel: u64) -> c_int,
}

pub(super) struct Double {
    vendor: Vendor,
    table: &'static DoubleTable,
}

impl Double {
    pub(super) fn build(request: &Request, vendor: Vendor) -> Result<Self, String> {
        let output = {
            // The pipes to the compiler are not the program's.
            let _inside = LibraryScope::enter();
            request.give_to(DOUBLE_COMMAND)?
        };
        if !output.status.success() {
            let log = String::from_utf8_lossy(&output.stderr);
            let error = log.lines().find(|line| line.contains("error"));
            let error = error.unwrap_or_default();
            return Err(format!("clang did not build its source: {error}"));
        }
        let path = Path::new(OsStr::from_bytes(output.stdout.trim_ascii_end()));
        let table = open_afresh(path, open)?;
        // The tracer makes its own launches through the first runtime library that it has met.
        if vendor::imports(vendor).map(|it| it.named("GetDevice")) != Some(*table.get_device) {
            let library = vendor.prefix();
            return Err(format!(
                "the program has a static or different `{library}` runtime: link the shared one"
            ));
        }
        Ok(Self { vendor, table })
    }

    fn holds(&self, address: u64) -> bool {
        let own = std::ptr::from_ref(self.table).cast();
        library_holding(address as *const c_void) == library_holding(own)
    }

    /// The vendor's handle for it.
    pub(super) fn kernel(&self, name: &str, is_for_any_context: bool) -> Result<u64, String> {
        let mut handles = kernels::handles_named(name).into_iter();
        let Some(handle) = handles.find(|handle| self.holds(*handle)) else {
            return Err(format!(
                "clang finds no kernel `{name}` in its module's source"
            ));
        };
        let find = if is_for_any_context {
            self.table.find_kernel
        } else {
            self.table.find_function
        };
        let mut found = 0;
        match find(&mut found, handle) {
            0 => Ok(found),
            status => Err(format!(
                "loading the checked `{name}` failed with error {status}"
            )),
        }
    }

    /// Its address on the current device, and its size.
    pub(super) fn variable(&self, name: &str) -> Option<(u64, u64)> {
        let mut candidates = variables::symbols_named(name).into_iter();
        let (symbol, size) = candidates.find(|(symbol, _)| self.holds(*symbol))?;
        let address = vendor::imports(self.vendor)?.symbol_address(symbol)?;
        Some((address, size))
    }
}

fn open(path: &CStr) -> Result<&'static DoubleTable, String> {
    // SAFETY: the names are terminated. The command built the library, which has this table and is
    // never unloaded.
    unsafe {
        let library = real_dlopen()(path.as_ptr(), libc::RTLD_NOW);
        if library.is_null() {
            return Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into());
        }
        let table = real_dlsym()(library, DOUBLE_SYMBOL.as_ptr()).cast::<DoubleTable>();
        table.as_ref().ok_or("it is not a double".into())
    }
}
