//! The instrumented kernels that the program has registered, by each handle that may name one.
//!
//! The loader gives a template's copies one handle, even if a prebuilt library has one of them, and
//! the vendor keeps whichever is registered first. So a kernel that takes hidden arguments is
//! registered under a *private* handle, which takes the place of the program's in each call.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{LazyLock, Mutex, OnceLock};

use rustc_hash::FxHashMap;
use scabbard_recorder::allocations::DeviceId;
use scabbard_recorder::lock;
use scabbard_recorder::names::WorkName;

pub(crate) struct InstrumentedKernel {
    /// The host's address for it, as the vendor knows it.
    pub(crate) handle: u64,
    symbol: String,
    /// It enters the trace at the first launch.
    name: OnceLock<WorkName>,
    /// One for each pointer of a launch's array that may be read. Zero if it is not known.
    pub(crate) argument_sizes: &'static [u64],
    /// Where each is if a launch packs them into one buffer, if the plugin could tell.
    pub(crate) argument_offsets: OnceLock<&'static [u64]>,
    /// It was built with the GPUs' recorder, and so takes hidden arguments.
    pub(crate) has_the_gpus_recorder: bool,
    /// The most ring words that one launch has needed. Zero until one has been drained.
    pub(super) most_sent: AtomicU64,
}

struct FoundKernel {
    kernel: &'static InstrumentedKernel,
    /// The device whose reset ends the handle's life, if any.
    owner: Option<DeviceId>,
}

/// By the program's handles, and the private ones.
static KERNELS: LazyLock<Mutex<FxHashMap<u64, &InstrumentedKernel>>> =
    LazyLock::new(Mutex::default);
/// By the handles that the vendor has made, such as a `CUfunction`.
static FOUND: LazyLock<Mutex<FxHashMap<u64, FoundKernel>>> = LazyLock::new(Mutex::default);
static ANY_HAS_THE_GPUS_RECORDER: AtomicBool = AtomicBool::new(false);

impl InstrumentedKernel {
    pub(crate) fn name(&self) -> WorkName {
        *self.name.get_or_init(|| WorkName::of_kernel(&self.symbol))
    }

    /// The address of each argument in a buffer of `size` bytes that holds them all.
    pub(crate) fn unpack(&self, buffer: u64, size: u64) -> Result<Vec<u64>, &'static str> {
        let Some(offsets) = self.argument_offsets.get() else {
            return Err("the layout of a kernel's packed arguments is not known: pass an array");
        };
        let mut addresses = Vec::new();
        for (offset, bytes) in offsets.iter().zip(self.argument_sizes) {
            if offset + bytes > size {
                return Err("a launch's buffer is too small for its kernel's arguments");
            }
            addresses.push(buffer + offset);
        }
        Ok(addresses)
    }
}

pub(crate) fn add(
    handle: u64,
    symbol: String,
    argument_sizes: &'static [u64],
    has_the_gpus_recorder: bool,
) {
    let kernel = InstrumentedKernel {
        handle,
        symbol,
        name: OnceLock::new(),
        argument_sizes,
        argument_offsets: OnceLock::new(),
        has_the_gpus_recorder,
        most_sent: AtomicU64::new(0),
    };
    lock(&KERNELS).insert(handle, Box::leak(Box::new(kernel)));
    ANY_HAS_THE_GPUS_RECORDER.fetch_or(has_the_gpus_recorder, Relaxed);
}

/// Of several libraries' copies the first is kept, as the vendor would.
pub(crate) fn add_programs_handle(handle: u64, private_handle: u64) {
    let mut kernels = lock(&KERNELS);
    let kernel = kernels[&private_handle];
    kernels.entry(handle).or_insert(kernel);
}

/// `found` is the vendor's own handle for the kernel that `handle` names.
pub(crate) fn add_vendors_handle(found: u64, handle: u64, owner: Option<DeviceId>) {
    match find(handle) {
        Some(kernel) => lock(&FOUND).insert(found, FoundKernel { kernel, owner }),
        None => lock(&FOUND).remove(&found),
    };
}

/// Its handles may be given to other kernels now.
pub(crate) fn forget_device(device: DeviceId) {
    lock(&FOUND).retain(|_, found| found.owner != Some(device));
}

/// What to give the vendor in the place of `handle`, if that is one of the program's.
pub(crate) fn private_handle(handle: u64) -> Option<u64> {
    Some(lock(&KERNELS).get(&handle)?.handle)
}

pub(crate) fn find(handle: u64) -> Option<&'static InstrumentedKernel> {
    if let Some(kernel) = lock(&KERNELS).get(&handle) {
        return Some(kernel);
    }
    Some(lock(&FOUND).get(&handle)?.kernel)
}

/// Several libraries may each have one.
pub(crate) fn handles_named(symbol: &str) -> Vec<u64> {
    let kernels = lock(&KERNELS);
    let named = kernels.values().filter(|it| it.symbol == symbol);
    named.map(|it| it.handle).collect()
}

pub(crate) fn any_has_the_gpus_recorder() -> bool {
    ANY_HAS_THE_GPUS_RECORDER.load(Relaxed)
}
