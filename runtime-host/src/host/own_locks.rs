//! OpenMP's runtime puts idle threads to sleep with pthreads. Whoever wakes one would seem to
//! follow all that it did, which the program never asked for. So that library's unlocks release
//! nothing.
//!
//! UCX, which most MPIs use, hooks `sbrk` and `mmap`, and so takes a lock of its own inside
//! `malloc`. Recording that would allocate, and hang. So its locks are passed over.

use std::ops::Range;
use std::sync::OnceLock;

use crate::ffi::loaded::{self, library_code};

static CODE: OnceLock<Range<u64>> = OnceLock::new();
static HOOKS_DATA: OnceLock<Range<u64>> = OnceLock::new();

/// It finds them only if the program was linked with them.
pub(crate) fn find_memory_hooks() {
    let data = loaded::find(|file| {
        let name = file.path.to_bytes().rsplit(|byte| *byte == b'/').next()?;
        if name.starts_with(b"libucm.so") {
            Some(file.span_of(libc::PF_W))
        } else {
            None
        }
    });
    if let Some(data) = data {
        HOOKS_DATA.get_or_init(|| data);
    }
}

pub(super) fn is_of_memory_hooks(lock: u64) -> bool {
    HOOKS_DATA.get().is_some_and(|data| data.contains(&lock))
}

/// `function` is one of that library's. If it was linked statically, its code cannot be told from
/// the program's, whose locks must count.
pub(super) fn note_library_of(function: u64) {
    for library in library_code() {
        if library.code.contains(&function) {
            CODE.get_or_init(|| library.code);
        }
    }
}

pub(super) fn is_openmps(caller: u64) -> bool {
    CODE.get().is_some_and(|code| code.contains(&caller))
}
