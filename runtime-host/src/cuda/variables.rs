//! The program's device variables. Each device has an instance of its own, which is an allocation.

use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;
use scabbard_api::{Memory, Vendor};
use scabbard_recorder::allocations::{self, DeviceId, MadeBy};
use scabbard_recorder::{Position, lock};

use super::images;
use crate::devices::{Cpu, vendor};
use crate::ffi::read_text;

struct RegisteredVariable {
    vendor: Vendor,
    image: u64,
    symbol: u64,
    name: String,
    size: u64,
}

impl RegisteredVariable {
    /// For a variable that the device's code lacks, only ROCm does worse than to fail.
    fn is_safe_to_look_up(&self) -> bool {
        if self.vendor == Vendor::Cuda || Cpu::is_in_use() {
            return true;
        }
        let is_defined = images::defines(self.image, &self.name);
        if is_defined.is_none() {
            Position::default().note_unchecked(
                "each device variable until the host names it, since the device code is \
                 compressed or is SPIR-V",
            );
        }
        is_defined == Some(true)
    }
}

#[derive(Default)]
struct Variables {
    all: Vec<RegisteredVariable>,
    /// How many of those have been found on each device.
    located: FxHashMap<DeviceId, usize>,
}

static VARIABLES: LazyLock<Mutex<Variables>> = LazyLock::new(Mutex::default);

/// `name` is the address of its text.
pub(super) fn add(vendor: Vendor, image: u64, symbol: u64, name: u64, size: u64) {
    lock(&VARIABLES).all.push(RegisteredVariable {
        vendor,
        image,
        symbol,
        name: read_text(name),
        size,
    });
}

/// The symbol and the size of each.
pub(super) fn symbols_named(name: &str) -> Vec<(u64, u64)> {
    let variables = lock(&VARIABLES);
    let named = variables.all.iter().filter(|it| it.name == name);
    named.map(|it| (it.symbol, it.size)).collect()
}

/// The variable's address on the current device.
pub(super) fn locate(device: DeviceId, symbol: u64) -> Option<u64> {
    let imports = vendor::imports(device.vendor)?;
    let address = imports.symbol_address(symbol)?;
    // Clang's new offload driver registers variables out of the plugin's sight.
    if allocations::find(address).is_err() {
        let mut size = 0u64;
        imports.call_quietly("GetSymbolSize", &[&raw mut size as u64, symbol]);
        allocations::add(
            Memory::Device,
            device,
            address,
            size,
            MadeBy::Variable("<unnamed>"),
        );
    }
    Some(address)
}

/// Variables become allocations at the device's first work, since asking for an address starts the
/// device up.
pub(super) fn locate_all(device: DeviceId) {
    let Variables { all, located } = &mut *lock(&VARIABLES);
    let first_new = located.insert(device, all.len()).unwrap_or(0);
    let Some(imports) = vendor::imports(device.vendor) else {
        return;
    };
    for variable in &all[first_new..] {
        if variable.vendor == device.vendor
            && variable.is_safe_to_look_up()
            && let Some(address) = imports.symbol_address(variable.symbol)
            && allocations::find(address).is_err()
        {
            let memory = if address == variable.symbol {
                Memory::Managed
            } else {
                Memory::Device
            };
            allocations::add(
                memory,
                device,
                address,
                variable.size,
                MadeBy::Variable(&variable.name),
            );
        }
    }
}
