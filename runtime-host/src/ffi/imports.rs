//! Points one loaded library's calls of other libraries elsewhere, by rewriting its table of
//! imported addresses.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Release;

use object::elf::{R_AARCH64_GLOB_DAT, R_AARCH64_JUMP_SLOT, R_X86_64_GLOB_DAT, R_X86_64_JUMP_SLOT};
use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget};

use super::loaded;

/// The relocations that fill an entry of the table.
const ENTRIES: [u32; 2] = if cfg!(target_arch = "aarch64") {
    [R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT]
} else {
    [R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT]
};

struct Library {
    path: CString,
    base: u64,
    data: Range<u64>,
    protected: Range<u64>,
}

/// For the library that holds `code`. Each import for which `choose` gives a function, which must
/// take the same arguments, goes there from now on. Nothing changes if the library cannot be read.
pub(crate) fn redirect_imports(code: u64, choose: impl Fn(&CStr) -> Option<*mut c_void>) {
    let library = loaded::find(|file| {
        let holds_it = file.span_of(libc::PF_X).contains(&code);
        holds_it.then(|| Library {
            path: file.path.to_owned(),
            base: file.base,
            data: file.span_of(libc::PF_W),
            protected: file.protected_after_loading().unwrap_or_default(),
        })
    });
    let Some(library) = library else { return };
    let imports = imports_of(&library).unwrap_or_default();
    if !protect(&library.protected, libc::PROT_READ | libc::PROT_WRITE) {
        return;
    }
    for (entry, name) in imports {
        if library.data.contains(&entry)
            && let Some(function) = choose(&name)
        {
            // SAFETY: the loader keeps a function's address in this aligned word, which is writable
            // now. Other threads may be calling through it.
            unsafe { AtomicPtr::from_ptr(entry as *mut *mut c_void) }.store(function, Release);
        }
    }
    protect(&library.protected, libc::PROT_READ);
}

/// Each entry's address, and the name that it stands for.
fn imports_of(library: &Library) -> Option<Vec<(u64, CString)>> {
    let bytes = std::fs::read(OsStr::from_bytes(library.path.as_bytes())).ok()?;
    let file = object::File::parse(&*bytes).ok()?;
    let symbols = file.dynamic_symbol_table()?;
    let mut imports = Vec::new();
    for (offset, relocation) in file.dynamic_relocations()? {
        if let RelocationFlags::Elf { r_type } = relocation.flags()
            && ENTRIES.contains(&r_type)
            && let RelocationTarget::Symbol(index) = relocation.target()
            && let Ok(symbol) = symbols.symbol_by_index(index)
            && symbol.is_undefined()
        {
            let name = CString::new(symbol.name_bytes().ok()?).ok()?;
            imports.push((library.base + offset, name));
        }
    }
    Some(imports)
}

/// Rounds both ends down to a page, as the loader does.
fn protect(addresses: &Range<u64>, access: c_int) -> bool {
    // SAFETY: it only reads a setting.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
    let start = addresses.start / page * page;
    let end = addresses.end / page * page;
    // SAFETY: these pages hold only what the loader has relocated, and they stay readable.
    start == end || unsafe { libc::mprotect(start as *mut _, (end - start) as usize, access) } == 0
}
