//! The names of kernels, and the addresses of device variables.

use std::ffi::c_int;
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock};

use rustc_hash::FxHashMap;
use scabbard_api::{Memory, Vendor};
use scabbard_trace::NameId;

use super::DeviceId;
use crate::record::allocations::{self, Source};
use crate::{lock, log};

/// In the order of `scabbard_api::RUNTIME_IMPORTS`.
#[repr(C)]
pub(crate) struct Imports {
    get_symbol_address: extern "C" fn(&mut u64, u64) -> c_int,
}

static IMPORTS: [OnceLock<&Imports>; 2] = [const { OnceLock::new() }; 2];

pub(crate) fn register_imports(vendor: Vendor, imports: &'static Imports) {
    IMPORTS[vendor as usize].get_or_init(|| imports);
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
    symbols().kernels.insert(handle, (name, None));
}

pub(super) fn kernel_name(handle: u64) -> NameId {
    let known = symbols().kernels.get_mut(&handle).map(|(text, id)| *id.get_or_insert_with(|| log::name(text)));
    known.unwrap_or_else(|| name("<unknown>"))
}

pub(super) fn add_variable(vendor: Vendor, symbol: u64, name: String, size: u64) {
    symbols().variables.push(Variable { vendor, symbol, name, size });
}

pub(super) fn address_of(vendor: Vendor, symbol: u64) -> Option<u64> {
    let mut address = 0;
    ((IMPORTS[vendor as usize].get()?.get_symbol_address)(&mut address, symbol) == 0).then_some(address)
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
