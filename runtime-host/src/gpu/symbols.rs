//! The names of kernels, and the addresses of device variables.

use std::sync::atomic::AtomicU64;
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock};

use rustc_hash::FxHashMap;
use scabbard_api::{Memory, Vendor};
use scabbard_trace::NameId;

use super::{DeviceId, vendor};
use crate::record::allocations::{self, Source};
use crate::{filter, lock, log};

/// An instrumented kernel.
pub(crate) struct Kernel {
    pub(super) handle: u64,
    name: String,
    /// It enters the trace at the first launch.
    name_id: OnceLock<KernelName>,
    /// One for each pointer of a launch's array that may be read. Zero if it is not known.
    pub(super) argument_sizes: &'static [u64],
    /// It has the GPU's recorder.
    pub(super) has_hidden_arguments: bool,
    /// The most ring words that one launch has needed. Zero until one has been drained.
    pub(super) most_sent: AtomicU64,
}

#[derive(Clone, Copy)]
pub(crate) struct KernelName {
    pub(super) id: NameId,
    pub(super) is_skipped: bool,
}

impl KernelName {
    pub(super) fn new(text: &str) -> Self {
        Self { id: log::name(text), is_skipped: filter::leaves_out_kernel(text) }
    }

    pub(crate) fn of_label(label: String) -> Self {
        *symbols().labels.entry(label).or_insert_with_key(|label| Self::new(label))
    }
}

impl Kernel {
    pub(super) fn name(&self) -> KernelName {
        *self.name_id.get_or_init(|| KernelName::new(&self.name))
    }
}

struct Variable {
    vendor: Vendor,
    symbol: u64,
    name: String,
    size: u64,
}

#[derive(Default)]
struct Symbols {
    names: FxHashMap<&'static str, NameId>,
    labels: FxHashMap<String, KernelName>,
    kernels: FxHashMap<u64, &'static Kernel>,
    uses_the_gpus_recorder: bool,
    variables: Vec<Variable>,
    /// How many of `variables` have been found on each device.
    located: FxHashMap<DeviceId, usize>,
}

fn symbols() -> MutexGuard<'static, Symbols> {
    static SYMBOLS: LazyLock<Mutex<Symbols>> = LazyLock::new(Mutex::default);
    lock(&SYMBOLS)
}

pub(crate) fn name(text: &'static str) -> NameId {
    *symbols().names.entry(text).or_insert_with(|| log::name(text))
}

pub(crate) fn add_kernel(handle: u64, name: String, argument_sizes: &'static [u64], has_hidden_arguments: bool) {
    let kernel =
        Kernel { handle, name, name_id: OnceLock::new(), argument_sizes, has_hidden_arguments, most_sent: 0.into() };
    let mut symbols = symbols();
    symbols.kernels.insert(handle, Box::leak(Box::new(kernel)));
    symbols.uses_the_gpus_recorder |= has_hidden_arguments;
}

pub(super) fn kernel(handle: u64) -> Option<&'static Kernel> {
    symbols().kernels.get(&handle).copied()
}

pub(super) fn uses_the_gpus_recorder() -> bool {
    symbols().uses_the_gpus_recorder
}

pub(super) fn add_variable(vendor: Vendor, symbol: u64, name: String, size: u64) {
    symbols().variables.push(Variable { vendor, symbol, name, size });
}

/// The variable's address on the current device.
pub(super) fn locate(device: DeviceId, symbol: u64) -> Option<u64> {
    let imports = vendor::imports(device.vendor)?;
    let address = imports.symbol_address(symbol)?;
    // Clang's new offload driver registers variables out of the plugin's sight.
    if allocations::find(address).is_err() {
        let mut size = 0u64;
        imports.call_quietly("GetSymbolSize", &[&raw mut size as u64, symbol]);
        allocations::add(Memory::Device, device, address, size, Source::Variable("<unnamed>"));
    }
    Some(address)
}

/// Variables become allocations at the device's first work, since asking for an address starts the device up.
pub(super) fn locate_variables(device: DeviceId) {
    let mut symbols = symbols();
    let count = symbols.variables.len();
    let first = symbols.located.insert(device, count).unwrap_or(0);
    for variable in symbols.variables[first..].iter().filter(|variable| variable.vendor == device.vendor) {
        if let Some(address) = vendor::imports(device.vendor)
            .and_then(|it| it.symbol_address(variable.symbol))
            .filter(|it| allocations::find(*it).is_err())
        {
            let memory = if address == variable.symbol { Memory::Managed } else { Memory::Device };
            allocations::add(memory, device, address, variable.size, Source::Variable(&variable.name));
        }
    }
}
