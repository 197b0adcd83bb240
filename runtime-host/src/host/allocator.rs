//! Interposes the allocator and `mmap`, so as to see memory change hands in code that was not
//! instrumented.
//!
//! Each call goes on to the next definition, which may be another allocator's. The runtime's own
//! allocations come here too, while it may hold any of its locks, so they are told by their
//! caller's address and left alone.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use scabbard_recorder::activity;
use scabbard_recorder::allocations::ordinary;

use super::own_locks::is_openmps;
use super::{broken_heap, heap, reuse};
use crate::ffi::interposing::passing_the_caller;
use crate::ffi::keeping_errno;
use crate::ffi::loaded::library_code;
use crate::heap_blocks;
use crate::offload::padding;
use crate::thread::{LibraryScope, guarded, is_in_the_runtime, is_nested};

type Block = *mut c_void;

struct NextAllocator {
    malloc: extern "C" fn(usize) -> Block,
    calloc: extern "C" fn(usize, usize) -> Block,
    realloc: extern "C" fn(Block, usize) -> Block,
    memalign: extern "C" fn(usize, usize) -> Block,
    aligned_alloc: extern "C" fn(usize, usize) -> Block,
    posix_memalign: extern "C" fn(*mut Block, usize, usize) -> c_int,
    free: extern "C" fn(Block),
    mmap: extern "C" fn(Block, usize, c_int, c_int, c_int, i64) -> Block,
    mremap: extern "C" fn(Block, usize, usize, c_int, Block) -> Block,
    munmap: extern "C" fn(Block, usize) -> c_int,
}

static NEXT: OnceLock<NextAllocator> = OnceLock::new();

/// `None` during the look-up, which an older `dlsym` allocates for. It copes when that fails.
#[inline]
fn next() -> Option<&'static NextAllocator> {
    NEXT.get().or_else(look_up)
}

#[cold]
fn look_up() -> Option<&'static NextAllocator> {
    /// # Safety
    /// `Function` must be the type of the function of this name.
    unsafe fn find<Function>(name: &CStr) -> Function {
        // SAFETY: the name is terminated, and the caller's promise.
        unsafe {
            let mut found = libc::dlsym(libc::RTLD_NEXT, name.as_ptr());
            if found.is_null() {
                // The C library comes before this one, so only the runtime's own calls get here.
                found = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
            }
            std::mem::transmute_copy(&found)
        }
    }

    // The process has only one thread so far, since starting another allocates.
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    if HAS_BEGUN.swap(true, Relaxed) {
        return None;
    }
    // SAFETY: the fields have the C library's signatures.
    let next = unsafe {
        NextAllocator {
            malloc: find(c"malloc"),
            calloc: find(c"calloc"),
            realloc: find(c"realloc"),
            memalign: find(c"memalign"),
            aligned_alloc: find(c"aligned_alloc"),
            posix_memalign: find(c"posix_memalign"),
            free: find(c"free"),
            mmap: find(c"mmap"),
            mremap: find(c"mremap"),
            munmap: find(c"munmap"),
        }
    };
    Some(NEXT.get_or_init(|| next))
}

struct Libraries {
    /// The runtime, the CPU device, and the loader, which allocates while a thread-local is being
    /// looked up.
    ignored: Vec<Range<u64>>,
    loader: Range<u64>,
    c_library: Range<u64>,
    /// Another allocator maps memory while it holds its locks, when the runtime must not allocate.
    has_glibcs_malloc: bool,
}

static LIBRARIES: OnceLock<Libraries> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = find_libraries;

extern "C" fn find_libraries() {
    let mut libraries = Libraries {
        ignored: Vec::new(),
        loader: 0..0,
        c_library: 0..0,
        has_glibcs_malloc: false,
    };
    let mut own_code = 0..0;
    for library in library_code() {
        let file = library.path.rsplit('/').next().unwrap_or_default();
        if library.code.contains(&(find_libraries as *const () as u64)) {
            own_code = library.code.clone();
            libraries.ignored.push(library.code);
        } else if file.starts_with("libscabbard_") {
            libraries.ignored.push(library.code);
        } else if file.starts_with("ld-") {
            libraries.loader = library.code.clone();
            libraries.ignored.push(library.code);
        } else if file.starts_with("libc.so") {
            libraries.c_library = library.code;
        }
    }
    // SAFETY: the name is terminated.
    let first_malloc = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"malloc".as_ptr()) } as u64;
    let next_malloc = next().map_or(0, |next| next.malloc as usize as u64);
    libraries.has_glibcs_malloc =
        own_code.contains(&first_malloc) && libraries.c_library.contains(&next_malloc);
    LIBRARIES.get_or_init(|| libraries);
}

#[derive(PartialEq, Eq)]
enum Caller {
    Ignored,
    CLibrary,
    Other,
}

fn classify(caller: u64) -> Caller {
    let Some(libraries) = LIBRARIES.get() else {
        return Caller::Ignored;
    };
    if libraries.ignored.iter().any(|code| code.contains(&caller)) || is_openmps(caller) {
        Caller::Ignored
    } else if libraries.c_library.contains(&caller) {
        Caller::CLibrary
    } else {
        Caller::Other
    }
}

/// Runs a call of the next allocator's. Hooks such as UCX's take locks in there, while the
/// allocator holds its own. Recording those would allocate, and so never return.
#[inline]
fn inside_the_allocator<Output>(caller: u64, call: impl FnOnce() -> Output) -> Output {
    let may_use_thread_locals = LIBRARIES
        .get()
        .is_some_and(|libraries| !libraries.loader.contains(&caller));
    if !may_use_thread_locals {
        return call();
    }
    let _scope = LibraryScope::enter();
    broken_heap::watching(call)
}

#[inline]
fn handed_out(block: Block, size: usize, caller: u64) -> Block {
    let caller = classify(caller);
    if caller == Caller::Other && !is_in_the_runtime() {
        heap_blocks::add(block as u64, size as u64);
    }
    if reuse::has_anything_been_freed() {
        match caller {
            Caller::Ignored => {}
            Caller::CLibrary => take_unless_in_work(block, size),
            Caller::Other => keeping_errno(|| reuse::take(block as u64, size as u64)),
        }
    }
    block
}

/// For a call that the CPU device may be making for itself, in the middle of a kernel.
fn take_unless_in_work(block: Block, size: usize) {
    keeping_errno(|| {
        if reuse::was_freed(block as u64, size as u64) && !reuse::is_work() {
            reuse::take(block as u64, size as u64);
        }
    });
}

/// The C library frees only what it used itself, such as a `FILE`'s buffer, which nothing has
/// recorded.
#[inline]
fn before_freeing(block: Block, caller: u64) {
    heap_blocks::remove(block as u64);
    // A forked child may have inherited the lock.
    if !ordinary::is_empty() && activity::is_recording() {
        guarded(|| ordinary::forget_block(block as u64));
    }
    if !heap::is_watched() || block.is_null() || classify(caller) != Caller::Other || is_nested() {
        return;
    }
    keeping_errno(|| {
        let start = block as u64;
        if !heap::account_for_free(start) && activity::has_company() {
            // SAFETY: the program is about to free it, so it is a live block.
            let size = unsafe { libc::malloc_usable_size(block) };
            reuse::give_back(start..start + size as u64);
        }
    });
}

passing_the_caller!(
    malloc => allocate,
    calloc => allocate_zeros,
    realloc => reallocate,
    memalign => allocate_on_a_boundary,
    aligned_alloc => allocate_aligned,
    posix_memalign => allocate_into,
    free => deallocate
);

extern "C" fn allocate(size: usize, _: usize, _: usize, caller: u64) -> Block {
    let Some(next) = next() else {
        return null_mut();
    };
    let size = padding::padded(size);
    let block = inside_the_allocator(caller, || (next.malloc)(size));
    handed_out(block, size, caller)
}

extern "C" fn allocate_zeros(count: usize, size: usize, _: usize, caller: u64) -> Block {
    let Some(next) = next() else {
        return null_mut();
    };
    let block = inside_the_allocator(caller, || (next.calloc)(count, size));
    handed_out(block, count.saturating_mul(size), caller)
}

extern "C" fn reallocate(block: Block, size: usize, _: usize, caller: u64) -> Block {
    before_freeing(block, caller);
    let Some(next) = next() else {
        return null_mut();
    };
    let moved = inside_the_allocator(caller, || (next.realloc)(block, size));
    handed_out(moved, size, caller)
}

extern "C" fn allocate_on_a_boundary(
    alignment: usize,
    size: usize,
    _: usize,
    caller: u64,
) -> Block {
    let Some(next) = next() else {
        return null_mut();
    };
    let block = inside_the_allocator(caller, || (next.memalign)(alignment, size));
    handed_out(block, size, caller)
}

extern "C" fn allocate_aligned(alignment: usize, size: usize, _: usize, caller: u64) -> Block {
    let Some(next) = next() else {
        return null_mut();
    };
    let block = inside_the_allocator(caller, || (next.aligned_alloc)(alignment, size));
    handed_out(block, size, caller)
}

extern "C" fn allocate_into(out: &mut Block, alignment: usize, size: usize, caller: u64) -> c_int {
    let Some(next) = next() else {
        return libc::ENOMEM;
    };
    let status = inside_the_allocator(caller, || (next.posix_memalign)(out, alignment, size));
    if status == 0 {
        handed_out(*out, size, caller);
    }
    status
}

extern "C" fn deallocate(block: Block, _: usize, _: usize, caller: u64) {
    before_freeing(block, caller);
    if let Some(next) = next() {
        inside_the_allocator(caller, || (next.free)(block));
    }
}

fn are_mappings_watched() -> bool {
    LIBRARIES
        .get()
        .is_some_and(|libraries| libraries.has_glibcs_malloc)
}

fn mapped(block: Block, size: usize) -> Block {
    if block != libc::MAP_FAILED && are_mappings_watched() {
        take_unless_in_work(block, size);
    }
    block
}

fn before_unmapping(block: Block, size: usize) {
    if activity::has_company() && are_mappings_watched() && !is_nested() {
        keeping_errno(|| {
            let start = block as u64;
            if !heap::account_for_free(start) {
                reuse::give_back(start..start.saturating_add(size as u64));
            }
        });
    }
}

#[unsafe(no_mangle)]
extern "C" fn mmap(
    hint: Block,
    size: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> Block {
    let Some(next) = next() else {
        return libc::MAP_FAILED;
    };
    mapped(
        (next.mmap)(hint, size, protection, flags, file, offset),
        size,
    )
}

#[unsafe(no_mangle)]
extern "C" fn mmap64(
    hint: Block,
    size: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> Block {
    let Some(next) = next() else {
        return libc::MAP_FAILED;
    };
    mapped(
        (next.mmap)(hint, size, protection, flags, file, offset),
        size,
    )
}

#[unsafe(no_mangle)]
extern "C" fn mremap(
    block: Block,
    old_size: usize,
    size: usize,
    flags: c_int,
    target: Block,
) -> Block {
    before_unmapping(block, old_size);
    let Some(next) = next() else {
        return libc::MAP_FAILED;
    };
    mapped((next.mremap)(block, old_size, size, flags, target), size)
}

#[unsafe(no_mangle)]
extern "C" fn munmap(block: Block, size: usize) -> c_int {
    before_unmapping(block, size);
    let Some(next) = next() else {
        return -1;
    };
    (next.munmap)(block, size)
}
