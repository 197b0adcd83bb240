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
        // SAFETY: in bounds, by `new`.
        if arg.0 < self.count { unsafe { *self.words.add(arg.0) } } else { 0 }
    }

    /// Changes what the call will be given.
    pub(crate) fn set(self, arg: Arg, word: u64) {
        assert!(arg.0 < self.count, "the description names an argument that the call lacks");
        // SAFETY: in bounds, by `new`.
        unsafe { *self.words.add(arg.0) = word };
    }

    /// A word of the struct that an argument points to, or zero if it is null.
    pub(crate) fn field(self, arg: Arg, offset: u64) -> u64 {
        // SAFETY: the description says that the call reads a struct with this field there.
        if self.get(arg) == 0 { 0 } else { unsafe { ((self.get(arg) + offset) as *const u64).read_unaligned() } }
    }

    /// The words that an argument points to. No more may be taken than the call itself reads.
    pub(crate) fn array(self, arg: Arg) -> impl Iterator<Item = u64> {
        (0..).map(move |index| self.field(arg, 8 * index))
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
