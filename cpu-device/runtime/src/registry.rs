//! The kernels and variables that each translation unit registers as it loads.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use scabbard_abi::cpu::{
    Capacity, Frames, Image, Kernel, KernelEntry, MAX_DEVICES, Parameter, Traits, Variable, Wide,
};
use scabbard_abi::watch::Twin;
use scabbard_api::Memory;

use crate::error::{Error, Result};
use crate::{capacity, device, lock, memory, observer};

/// What clang passes for a fat binary.
#[repr(C)]
pub(crate) struct FatBinaryWrapper {
    magic_and_version: [u32; 2],
    image: &'static Image,
}

/// A registered image. The plugin made it, and it is never unloaded.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct RegisteredModule(&'static Image);

// SAFETY: the image and its tables are constants.
unsafe impl Send for RegisteredModule {}
// SAFETY: as above.
unsafe impl Sync for RegisteredModule {}

#[derive(Clone, Copy)]
pub(crate) struct RegisteredKernel {
    pub(crate) handle: u64,
    pub(crate) name: &'static CStr,
    pub(crate) module: RegisteredModule,
    pub(crate) entry: KernelEntry,
    pub(crate) parameters: &'static [Parameter],
    pub(crate) frames: Option<&'static Frames>,
    pub(crate) twin: Option<&'static Twin>,
    pub(crate) wide: Option<&'static Wide>,
    /// The threads that its entry runs as one.
    pub(crate) lanes: u32,
    pub(crate) warp_size: u32,
    pub(crate) runs_whole_grid: bool,
    pub(crate) hands_off: bool,
    pub(crate) has_independent_blocks: bool,
    /// From its `__cluster_dims__`, or else zeros.
    pub(crate) cluster_size: [u32; 3],
    pub(crate) traits: Traits,
    pub(crate) capacity: Capacity,
    /// `None` for relocatable code, which may use that of every such module.
    own_shared_bytes: Option<u32>,
}

static RELOCATABLE_SHARED_BYTES: AtomicU64 = AtomicU64::new(0);

impl RegisteredKernel {
    /// The same kernel, with the code that calls the detector of races.
    pub(crate) fn running(self, twin: &Twin) -> Self {
        Self {
            entry: twin.entry,
            frames: twin.frames,
            runs_whole_grid: false,
            // The detector keeps one history for the whole launch.
            has_independent_blocks: false,
            ..self
        }
    }

    /// The same kernel, with the code that runs gangs of threads.
    pub(crate) fn widened(self, wide: &'static Wide) -> Self {
        Self {
            entry: wide.entry,
            frames: Some(wide.frames),
            lanes: wide.lanes,
            runs_whole_grid: wide.runs_whole_grid != 0,
            ..self
        }
    }

    pub(crate) fn static_shared_bytes(self) -> usize {
        self.own_shared_bytes
            .map_or(RELOCATABLE_SHARED_BYTES.load(Relaxed), u64::from) as usize
    }
}

static KERNELS: Mutex<BTreeMap<u64, RegisteredKernel>> = Mutex::new(BTreeMap::new());
/// Each host symbol's address on each device, and its size.
static VARIABLES: Mutex<BTreeMap<u64, ([u64; MAX_DEVICES], u64)>> = Mutex::new(BTreeMap::new());

fn table<Row>(rows: *const Row, count: u32) -> &'static [Row] {
    if count == 0 {
        return &[];
    }
    // SAFETY: this is called only with an image's own tables, which are constants.
    unsafe { std::slice::from_raw_parts(rows, count as usize) }
}

fn text(start: *const c_char) -> &'static CStr {
    // SAFETY: this is called only with an image's own texts, which are constants.
    unsafe { CStr::from_ptr(start) }
}

impl RegisteredModule {
    pub(crate) fn of(wrapper: &FatBinaryWrapper) -> Self {
        if wrapper.image.magic != Image::MAGIC {
            let why = "some of the program's device code was not compiled by `scabbard instr --device cpu`";
            observer::abort(None, why);
        }
        // SAFETY: a variable of the image's, which none of its kernels reads before this.
        if let Some(start) = unsafe { wrapper.image.shared_start.as_mut() } {
            *start = RELOCATABLE_SHARED_BYTES
                .fetch_add(wrapper.image.static_shared_bytes.into(), Relaxed);
        }
        Self(wrapper.image)
    }

    pub(crate) fn add_kernel(self, handle: u64, name: &CStr) {
        let Image {
            kernels,
            kernel_count,
            warp_size,
            static_shared_bytes,
            shared_start,
            architecture,
            ..
        } = *self.0;
        let own_shared_bytes = shared_start.is_null().then_some(static_shared_bytes);
        if let Some(row) = table(kernels, kernel_count)
            .iter()
            .find(|row| text(row.name) == name)
        {
            let parameters = table(row.parameters, row.parameter_count);
            let traits = Traits {
                architecture: architecture as usize,
                warp_size,
                static_shared_bytes: row.static_shared_bytes,
                most_threads: row.most_threads,
            };
            lock(&KERNELS).insert(
                handle,
                RegisteredKernel {
                    handle,
                    name: text(row.name),
                    module: self,
                    entry: row.entry,
                    parameters,
                    frames: row.frames,
                    twin: row.twin,
                    wide: row.wide,
                    lanes: 1,
                    warp_size,
                    runs_whole_grid: row.runs_whole_grid != 0,
                    hands_off: row.hands_off != 0,
                    cluster_size: row.cluster_size,
                    has_independent_blocks: row.has_independent_blocks != 0,
                    traits,
                    capacity: capacity::of(&text(architecture).to_string_lossy()),
                    own_shared_bytes,
                },
            );
        }
    }

    pub(crate) fn kernels(self) -> impl Iterator<Item = (&'static CStr, &'static Kernel)> {
        let rows = table(self.0.kernels, self.0.kernel_count);
        rows.iter().map(|row| (text(row.name), row))
    }

    pub(crate) fn variables(self) -> impl Iterator<Item = (&'static CStr, &'static Variable)> {
        let rows = table(self.0.variables, self.0.variable_count);
        rows.iter().map(|row| (text(row.name), row))
    }

    pub(crate) fn variable(self, name: &[u8]) -> Option<&'static Variable> {
        table(self.0.variables, self.0.variable_count)
            .iter()
            .find(|row| text(row.name).to_bytes() == name)
    }

    pub(crate) fn add_variable(self, symbol: u64, name: &CStr) {
        if let Some(&Variable {
            addresses, size, ..
        }) = self.variable(name.to_bytes())
        {
            add(symbol, addresses.map(|address| address as u64), size);
        }
    }

    /// On both sides, HIP's managed variable is a pointer to storage that only the runtime names.
    pub(crate) fn add_managed_variable(self, host_pointer: &mut u64, name: &CStr) {
        let storage_name = [name.to_bytes(), b".managed"].concat();
        if let Some((pointer, storage)) = self
            .variable(name.to_bytes())
            .zip(self.variable(&storage_name))
        {
            *host_pointer = storage.addresses[0] as u64;
            // SAFETY: the variable is a pointer, and no kernel runs before its module is registered.
            unsafe { pointer.addresses[0].cast::<u64>().write(*host_pointer) };
            add(*host_pointer, [*host_pointer; _], storage.size);
        }
    }
}

fn add(symbol: u64, addresses: [u64; MAX_DEVICES], size: u64) {
    lock(&VARIABLES).insert(symbol, (addresses, size));
    for (device, address) in addresses.into_iter().enumerate() {
        memory::add_variable(
            if symbol == address {
                Memory::Managed
            } else {
                Memory::Device
            },
            device,
            address,
            size,
        );
    }
}

pub(crate) fn kernel(handle: u64) -> Result<RegisteredKernel> {
    lock(&KERNELS)
        .get(&handle)
        .copied()
        .ok_or(Error::InvalidFunction)
}

/// For a launch from a kernel of `module`, whose own kernels come first.
pub(crate) fn kernel_named(module: RegisteredModule, name: &CStr) -> Result<RegisteredKernel> {
    let is_its_own = |kernel: &RegisteredKernel| std::ptr::eq(kernel.module.0, module.0);
    let find = || {
        let kernels = lock(&KERNELS);
        let named = kernels.values().filter(|kernel| kernel.name == name);
        named.copied().max_by_key(is_its_own)
    };
    if let Some(kernel) = find().filter(is_its_own) {
        return Ok(kernel);
    }
    // The host has no handle for a template that only device code instantiates.
    module.add_kernel(name.as_ptr() as u64, name);
    find().ok_or(Error::InvalidFunction)
}

pub(crate) fn remove_kernel(handle: u64) {
    lock(&KERNELS).remove(&handle);
}

/// Its device address and size.
pub(crate) fn variable(symbol: u64) -> Result<(u64, u64)> {
    lock(&VARIABLES)
        .get(&symbol)
        .map(|(addresses, size)| (addresses[device::current()], *size))
        .ok_or(Error::InvalidSymbol)
}

pub(crate) fn any_kernel() -> Option<RegisteredKernel> {
    lock(&KERNELS).values().next().copied()
}
