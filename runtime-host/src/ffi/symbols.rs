//! Finds functions by name, past this library's own definitions of them.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;
use scabbard_recorder::lock;

use super::loaded;

pub(crate) type Lookup = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;
pub(crate) type Open = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;

fn versioned(name: &CStr, version: &CStr) -> *mut c_void {
    // SAFETY: both are terminated.
    unsafe { libc::dlvsym(libc::RTLD_NEXT, name.as_ptr(), version.as_ptr()) }
}

/// The C library's `dlsym`, which this library hides.
pub(crate) fn real_dlsym() -> Lookup {
    static REAL: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    if REAL.load(Relaxed).is_null() {
        let versions = [c"GLIBC_2.34", c"GLIBC_2.17", c"GLIBC_2.2.5"].into_iter();
        let found = versions
            .map(|version| versioned(c"dlsym", version))
            .find(|found| !found.is_null());
        REAL.store(found.expect("the C library is glibc"), Relaxed);
    }
    // SAFETY: it is `dlsym`.
    unsafe { std::mem::transmute::<*mut c_void, Lookup>(REAL.load(Relaxed)) }
}

/// The C library's `dlopen`, which this library hides.
pub(crate) fn real_dlopen() -> Open {
    static REAL: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    if REAL.load(Relaxed).is_null() {
        // SAFETY: the name is terminated.
        let found = unsafe { real_dlsym()(libc::RTLD_NEXT, c"dlopen".as_ptr()) };
        assert!(!found.is_null(), "the C library is glibc");
        REAL.store(found, Relaxed);
    }
    // SAFETY: it is `dlopen`.
    unsafe { std::mem::transmute::<*mut c_void, Open>(REAL.load(Relaxed)) }
}

/// The definition that this library's own hides, or null.
pub(crate) fn next_definition(name: &CStr, cache: &AtomicPtr<c_void>) -> *mut c_void {
    let mut found = cache.load(Relaxed);
    if !found.is_null() {
        return found;
    }
    found = next_in_search_order(name);
    if found.is_null() {
        found = find_in_any_library(name);
    }
    cache.store(found, Relaxed);
    found
}

/// Fills the cache of [`next_definition`], if the definition is in a library that the program needs.
pub(crate) fn look_ahead(name: &CStr, cache: &AtomicPtr<c_void>) {
    if cache.load(Relaxed).is_null() {
        cache.store(next_in_search_order(name), Relaxed);
        // SAFETY: it has no conditions. The program must not find this search's error.
        unsafe { libc::dlerror() };
    }
}

fn next_in_search_order(name: &CStr) -> *mut c_void {
    // An older glibc's `dlsym` gives the condition variables of before 2.3.2.
    let found = versioned(name, c"GLIBC_2.3.2");
    if !found.is_null() {
        return found;
    }
    // SAFETY: the name is terminated.
    unsafe { real_dlsym()(libc::RTLD_NEXT, name.as_ptr()) }
}

fn paths_that_mention(name: &CStr) -> Vec<CString> {
    let mut paths = Vec::new();
    loaded::for_each(|file| {
        if file.mentions(name) {
            paths.push(file.path.to_owned());
        }
    });
    paths
}

/// The path of this library.
pub(crate) fn own_library() -> Option<CString> {
    let address = own_library as *const () as u64;
    loaded::find(|file| {
        let holds_it = file.span_of(libc::PF_X).contains(&address);
        holds_it.then(|| file.path.to_owned())
    })
}

/// Null unless `address` is in the program's or a library's code or variables.
pub(crate) fn library_holding(address: *const c_void) -> *mut c_void {
    // SAFETY: `dladdr` fills the plain struct.
    unsafe {
        let mut information: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address, &mut information);
        information.dli_fbase
    }
}

pub(crate) fn is_our_own(function: *const c_void) -> bool {
    library_holding(function) == library_holding(is_our_own as *const _)
}

/// Null unless that library is loaded already, and has it.
fn find_in(path: &CStr, name: &CStr) -> *mut c_void {
    // SAFETY: both are terminated, and nothing is loaded.
    unsafe {
        let library = real_dlopen()(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if library.is_null() {
            library
        } else {
            real_dlsym()(library, name.as_ptr())
        }
    }
}

/// `RTLD_NEXT` does not search a library that `dlopen` brought in, but this does. It never gives this
/// library's own.
pub(crate) fn find_in_any_library(name: &CStr) -> *mut c_void {
    let is_anothers = |found: *mut c_void| !found.is_null() && !is_our_own(found);
    // While the process exits, opening a library by name runs its constructors a second time. So
    // the program's own scope is searched first, and then only libraries that may have the name.
    for scope in [libc::RTLD_DEFAULT, libc::RTLD_NEXT] {
        // SAFETY: the name is terminated.
        let found = unsafe { real_dlsym()(scope, name.as_ptr()) };
        if is_anothers(found) {
            return found;
        }
    }
    for path in paths_that_mention(name) {
        let found = find_in(&path, name);
        if is_anothers(found) {
            return found;
        }
    }
    std::ptr::null_mut()
}

/// The same, but it searches only once for each name.
pub(crate) fn find_once(name: &'static CStr) -> Option<u64> {
    static FOUND: LazyLock<Mutex<FxHashMap<&CStr, u64>>> = LazyLock::new(Mutex::default);
    let address = *lock(&FOUND)
        .entry(name)
        .or_insert_with(|| find_in_any_library(name) as u64);
    if address == 0 { None } else { Some(address) }
}

/// Null unless NVIDIA's driver is loaded and has it.
pub(crate) fn find_in_driver(name: &CStr) -> *mut c_void {
    find_in(c"libcuda.so.1", name)
}
