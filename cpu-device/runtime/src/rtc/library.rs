//! Loads a module's shared library, and registers what is in it.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::path::Path;

use scabbard_abi::cpu::Variable;
use scabbard_abi::rtc::{MODULE_SYMBOL, open_afresh};

use crate::observer;
use crate::registry::{self, FatBinaryWrapper, RegisteredModule};

/// As `cli/src/compile/rtc/module.c` defines it.
#[repr(C)]
struct ModuleTable {
    wrapper: FatBinaryWrapper,
    add_kernel: extern "C" fn(handle: u64, name: *const c_char, sizes: *const u64, count: usize),
    add_variable: extern "C" fn(symbol: u64, name: *const c_char, size: u64),
}

/// The handles that [`registry`] knows a module's kernels and variables by.
pub(super) struct Contents {
    pub(super) kernels: BTreeMap<&'static CStr, u64>,
    pub(super) variables: BTreeMap<&'static CStr, u64>,
}

pub(super) fn load(path: &Path) -> Contents {
    let table = match open_afresh(path, open) {
        Ok(table) => table,
        Err(why) => observer::abort(None, &format!("cannot load {}: {why}", path.display())),
    };
    let module = RegisteredModule::of(&table.wrapper);
    let mut kernels = BTreeMap::new();
    for (name, row) in module.kernels() {
        let handle = std::ptr::from_ref(row) as u64;
        module.add_kernel(handle, name);
        let Ok(kernel) = registry::kernel(handle) else {
            unreachable!("it has just been added")
        };
        let sizes = kernel.parameters.iter().map(|it| u64::from(it.size));
        let sizes = sizes.collect::<Vec<_>>().leak();
        (table.add_kernel)(handle, name.as_ptr(), sizes.as_ptr(), sizes.len());
        kernels.insert(name, handle);
    }
    let mut variables = BTreeMap::new();
    for (name, row) in module.variables() {
        let storage_name = [name.to_bytes(), b".managed"].concat();
        let symbol = match module.variable(&storage_name) {
            // HIP's managed variable is a pointer, to storage that has a row of its own.
            Some(storage) => {
                module.add_managed_variable(&mut 0, name);
                symbol_of(storage)
            }
            None => symbol_of(row),
        };
        (table.add_variable)(symbol_of(row), name.as_ptr(), row.size);
        variables.insert(name, symbol);
    }
    Contents { kernels, variables }
}

/// A managed variable has one address for all devices, which is also the host's name for it.
fn symbol_of(row: &Variable) -> u64 {
    if row.addresses[0] == row.addresses[1] {
        row.addresses[0] as u64
    } else {
        std::ptr::from_ref(row) as u64
    }
}

fn open(path: &CStr) -> Result<&'static ModuleTable, String> {
    // SAFETY: the names are terminated. The command built the library, which has this table and is
    // never unloaded.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        if library.is_null() {
            return Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into());
        }
        let table = libc::dlsym(library, MODULE_SYMBOL.as_ptr()).cast::<ModuleTable>();
        table.as_ref().ok_or("it is not a module".into())
    }
}
