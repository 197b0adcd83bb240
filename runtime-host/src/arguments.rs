//! The arguments of a described call.

use std::ffi::CStr;

use scabbard_api::Arg;

/// Lives from before the call until after it. Pointers are followed only where the call itself follows them.
#[derive(Clone, Copy)]
pub(crate) struct Arguments {
    words: *mut u64,
    count: usize,
}

impl Arguments {
    /// # Safety
    /// `words` must hold the `count` arguments of a call that `api/` describes, for as long as this is used.
    pub(crate) unsafe fn new(words: *mut u64, count: usize) -> Self {
        Self { words, count }
    }

    /// Zero for an argument that this version of the call lacks.
    pub(crate) fn get(self, arg: Arg) -> u64 {
        let index = arg.index(self.count);
        // SAFETY: in bounds, by `new`.
        if index < self.count { unsafe { *self.words.add(index) } } else { 0 }
    }

    /// What a call that succeeded left at a pointer argument.
    pub(crate) fn output(self, arg: Arg) -> u64 {
        // SAFETY: the description says that the call has just written a word there.
        unsafe { (self.get(arg) as *const u64).read_unaligned() }
    }

    pub(crate) fn text(&self, arg: Arg) -> &CStr {
        // SAFETY: the description says that the call has just read or written terminated text there.
        unsafe { CStr::from_ptr(self.get(arg) as *const _) }
    }
}
