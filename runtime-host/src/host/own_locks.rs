//! OpenMP's runtime puts idle threads to sleep with pthreads. Whoever wakes one would seem to follow all that it did,
//! which the program never asked for. So that library's unlocks release nothing.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;

static CODE: OnceLock<Range<u64>> = OnceLock::new();

/// `function` is one of that library's.
pub(super) fn note_library_of(function: u64) {
    unsafe extern "C" fn visit(library: *mut libc::dl_phdr_info, _: usize, function: *mut c_void) -> c_int {
        // SAFETY: the loader's own description, with that many headers and a terminated name.
        let (base, headers, is_the_program) = unsafe {
            let it = &*library;
            (it.dlpi_addr, std::slice::from_raw_parts(it.dlpi_phdr, it.dlpi_phnum.into()), *it.dlpi_name == 0)
        };
        // If it was linked statically, its code cannot be told from the program's, whose locks must count.
        let loaded = headers.iter().filter(|it| it.p_type == libc::PT_LOAD && !is_the_program);
        let mut segments = loaded.map(|it| base + it.p_vaddr..base + it.p_vaddr + it.p_memsz);
        segments.find(|it| it.contains(&(function as u64))).map(|code| CODE.set(code)).is_some().into()
    }
    // SAFETY: the callback takes the pointer only for its value.
    unsafe { libc::dl_iterate_phdr(Some(visit), function as *mut c_void) };
}

pub(super) fn is_openmps(caller: u64) -> bool {
    CODE.get().is_some_and(|code| code.contains(&caller))
}

/// Defines each `$name` as a jump to its `$inner`, which gets the caller's address as a fourth argument.
macro_rules! passing_the_caller {
    ($($name:ident => $inner:ident),*) => {$(
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name() {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!("mov rcx, [rsp]; jmp {}", sym $inner);
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!("mov x3, x30; b {}", sym $inner);
        }

        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(first: Object, second: Object, third: Deadline) -> c_int {
            // SAFETY: the caller's own arguments.
            unsafe { $inner(first, second, third, 0) }
        }
    )*};
}
pub(super) use passing_the_caller;
