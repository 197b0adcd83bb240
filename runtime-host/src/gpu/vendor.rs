//! The calls that the runtime itself makes to the vendor's library. They are inside a described call, so they never
//! count as the program's own ordering.

use std::ffi::c_int;
use std::sync::OnceLock;

use scabbard_api::{REPLAY_IMPORTS, RUNTIME_IMPORTS, Vendor};

use crate::thread::IN_GPU_CALL;

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Dim3(pub(super) [u32; 3]);

pub(super) type StreamCallback = extern "C" fn(stream: u64, status: c_int, data: u64);

/// In the order of `scabbard_api::RUNTIME_IMPORTS`.
#[repr(C)]
pub(crate) struct Imports {
    get_symbol_address: extern "C" fn(&mut u64, u64) -> c_int,
    malloc: extern "C" fn(&mut u64, u64) -> c_int,
    host_register: extern "C" fn(u64, u64, u32) -> c_int,
    host_get_device_pointer: extern "C" fn(&mut u64, u64, u32) -> c_int,
    memset_async: extern "C" fn(u64, c_int, u64, u64) -> c_int,
    memcpy_async: extern "C" fn(u64, u64, u64, c_int, u64) -> c_int,
    launch_kernel: extern "C" fn(u64, Dim3, Dim3, *const u64, u64, u64) -> c_int,
    stream_add_callback: extern "C" fn(u64, StreamCallback, u64, u32) -> c_int,
    others: [usize; REPLAY_IMPORTS],
}

const PORTABLE_AND_MAPPED: u32 = 3;
const HOST_TO_DEVICE: c_int = 1;

static IMPORTS: [OnceLock<&Imports>; 2] = [const { OnceLock::new() }; 2];

pub(crate) fn register_imports(vendor: Vendor, imports: &'static Imports) {
    IMPORTS[vendor as usize].get_or_init(|| imports);
}

/// `None` if no instrumented code calls this vendor's runtime API.
pub(super) fn imports(vendor: Vendor) -> Option<&'static Imports> {
    IMPORTS[vendor as usize].get().copied()
}

pub(super) type Result<Value = ()> = std::result::Result<Value, String>;

fn checked(what: &str, status: c_int) -> Result {
    if status == 0 { Ok(()) } else { Err(format!("{what} failed with error {status}")) }
}

impl Imports {
    /// The address of the function `name`, which lacks its prefix.
    pub(super) fn named(&self, name: &str) -> u64 {
        let index = RUNTIME_IMPORTS.iter().position(|each| *each == name).expect("it is imported");
        // SAFETY: the struct is one pointer for each of those names.
        unsafe { *std::ptr::from_ref(self).cast::<u64>().add(index) }
    }

    /// Makes a call that the trace does not show, and whose failure does not matter.
    pub(super) fn call_quietly(&self, name: &str, words: &[u64]) {
        let was_nested = IN_GPU_CALL.replace(true);
        // SAFETY: each caller gives this function's arguments.
        unsafe { crate::prebuilt::call_with(self.named(name), words) };
        IN_GPU_CALL.set(was_nested);
    }

    pub(super) fn symbol_address(&self, symbol: u64) -> Option<u64> {
        let mut address = 0;
        ((self.get_symbol_address)(&mut address, symbol) == 0).then_some(address)
    }

    pub(super) fn allocate(&self, size: u64) -> Result<u64> {
        let mut address = 0;
        checked("allocating device memory", (self.malloc)(&mut address, size)).map(|()| address)
    }

    /// Returns the device's address for the memory.
    pub(super) fn pin(&self, address: u64, size: u64) -> Result<u64> {
        checked("pinning host memory", (self.host_register)(address, size, PORTABLE_AND_MAPPED))?;
        let mut mapped = 0;
        checked("mapping host memory", (self.host_get_device_pointer)(&mut mapped, address, 0)).map(|()| mapped)
    }

    pub(super) fn fill(&self, address: u64, byte: u8, size: u64, stream: u64) -> Result {
        checked("a fill", (self.memset_async)(address, byte.into(), size, stream))
    }

    pub(super) fn upload(&self, to: u64, from: u64, size: u64, stream: u64) -> Result {
        checked("a copy", (self.memcpy_async)(to, from, size, HOST_TO_DEVICE, stream))
    }

    pub(super) fn launch(&self, kernel: u64, blocks: u32, block: Dim3, arguments: &[u64], stream: u64) -> Result {
        checked("a launch", (self.launch_kernel)(kernel, Dim3([blocks, 1, 1]), block, arguments.as_ptr(), 0, stream))
    }

    pub(super) fn call_back(&self, stream: u64, callback: StreamCallback) -> Result {
        checked("a callback", (self.stream_add_callback)(stream, callback, 0, 0))
    }
}
