//! The names of kernels, and the addresses of device variables.

use std::sync::atomic::AtomicU64;
use std::sync::{LazyLock, Mutex, MutexGuard};

use rustc_hash::FxHashMap;
use scabbard_api::{Memory, Vendor};
use scabbard_trace::NameId;

use super::{DeviceId, vendor};
use crate::record::allocations::{self, Source};
use crate::{lock, log};

/// A kernel that has the GPU's recorder, and so takes hidden arguments.
pub(crate) struct Instrumented {
    pub(super) handle: u64,
    /// How many pointers of a launch's array may be read.
    pub(super) arguments: usize,
    /// The most ring words that one launch has needed. Zero until one has been drained.
    pub(super) most_sent: AtomicU64,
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
    /// A kernel's name enters the trace at its first launch.
    kernels: FxHashMap<u64, (String, Option<NameId>)>,
    instrumented: FxHashMap<u64, &'static Instrumented>,
    variables: Vec<Variable>,
    /// How many of `variables` have been found on each device.
    located: FxHashMap<DeviceId, usize>,
}

fn symbols() -> MutexGuard<'static, Symbols> {
    static SYMBOLS: LazyLock<Mutex<Symbols>> = LazyLock::new(Mutex::default);
    lock(&SYMBOLS)
}

pub(super) fn name(text: &'static str) -> NameId {
    *symbols().names.entry(text).or_insert_with(|| log::name(text))
}

pub(super) fn add_kernel(handle: u64, name: String) {
    symbols().kernels.entry(handle).or_insert((name, None));
}

pub(crate) fn add_instrumented_kernel(handle: u64, name: String, arguments: usize) {
    add_kernel(handle, name);
    symbols().instrumented.insert(handle, Box::leak(Box::new(Instrumented { handle, arguments, most_sent: 0.into() })));
}

pub(super) fn instrumented(handle: u64) -> Option<&'static Instrumented> {
    symbols().instrumented.get(&handle).copied()
}

pub(super) fn has_instrumented_kernels() -> bool {
    !symbols().instrumented.is_empty()
}

pub(super) fn kernel_name(handle: u64) -> NameId {
    let known = symbols().kernels.get_mut(&handle).map(|(text, id)| *id.get_or_insert_with(|| log::name(text)));
    known.unwrap_or_else(|| name("<unknown>"))
}

pub(super) fn add_variable(vendor: Vendor, symbol: u64, name: String, size: u64) {
    symbols().variables.push(Variable { vendor, symbol, name, size });
}

pub(super) fn address_of(vendor: Vendor, symbol: u64) -> Option<u64> {
    vendor::imports(vendor)?.symbol_address(symbol)
}

/// Variables become allocations at the device's first work, since asking for an address starts the device up.
pub(super) fn locate_variables(device: DeviceId) {
    let mut symbols = symbols();
    let count = symbols.variables.len();
    let first = symbols.located.insert(device, count).unwrap_or(0);
    for variable in symbols.variables[first..].iter().filter(|variable| variable.vendor == device.vendor) {
        if let Some(address) = address_of(device.vendor, variable.symbol).filter(|it| allocations::find(*it).is_err()) {
            let memory = if address == variable.symbol { Memory::Managed } else { Memory::Device };
            allocations::add(memory, device, address, variable.size, Source::Variable(&variable.name));
        }
    }
}
