//! The arguments of a described call.

use std::cell::Cell;
use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use scabbard_api::{Arg, Arguments};

/// Lives from before the call until after it. Pointers are followed only where the call itself
/// follows them.
#[derive(Clone, Copy)]
pub(crate) struct CallArguments {
    words: *mut u64,
    count: usize,
}

impl CallArguments {
    /// # Safety `words` must hold the `count` arguments of a call that `api/` describes, and then
    /// its function, for as long as this is used.
    pub(crate) unsafe fn new(words: *mut u64, count: usize) -> Self {
        Self { words, count }
    }

    /// For a call that has returned, and whose words have gone. It has no function either.
    pub(crate) fn none() -> Self {
        Self {
            words: std::ptr::null_mut(),
            count: 0,
        }
    }

    /// Zero for an argument that this version of the call lacks.
    pub(crate) fn get(self, arg: Arg) -> u64 {
        if arg.0 >= self.count {
            return 0;
        }
        // SAFETY: in bounds, by `new`.
        unsafe { *self.words.add(arg.0) }
    }

    /// Changes what the call will be given.
    pub(crate) fn set(self, arg: Arg, word: u64) {
        assert!(
            arg.0 < self.count,
            "the description names an argument that the call lacks"
        );
        // SAFETY: in bounds, by `new`.
        unsafe { *self.words.add(arg.0) = word };
    }

    /// A word of the struct that an argument points to, or zero if it is null.
    pub(crate) fn field(self, arg: Arg, offset: u64) -> u64 {
        self.number(arg, offset, 8).unwrap_or(0) as u64
    }

    /// A signed integer of 4 or 8 bytes behind an argument, where the description says that the
    /// call reads or has written one. `None` if the argument is null.
    pub(crate) fn number(self, arg: Arg, offset: u64, bytes: u64) -> Option<i64> {
        debug_assert!(matches!(bytes, 4 | 8));
        let start = self.get(arg);
        if start == 0 {
            return None;
        }
        let word = read_word(start + offset, bytes);
        if bytes == 4 {
            Some((word as i32).into())
        } else {
            Some(word as i64)
        }
    }

    pub(crate) fn all(self) -> impl Iterator<Item = u64> {
        (0..self.count).map(move |index| self.get(Arg(index)))
    }

    /// The function that will be called.
    pub(crate) fn function(self) -> u64 {
        // SAFETY: by `new`, it follows the arguments.
        unsafe { *self.words.add(self.count) }
    }

    /// Keeps the call from reaching its function, and makes it return `status`.
    pub(crate) fn answer(self, status: i32) {
        thread_local!(static STATUS: Cell<i32> = const { Cell::new(0) });
        extern "C" fn give_status() -> i32 {
            STATUS.get()
        }
        STATUS.set(status);
        // A C function may ignore its arguments.
        self.set_function(give_status as *const ());
    }

    /// Makes the call reach another function, which must take the same arguments.
    pub(crate) fn set_function(self, function: *const ()) {
        // SAFETY: as in `function`.
        unsafe { *self.words.add(self.count) = function as u64 };
    }
}

/// For decoding a GPU call.
pub(crate) struct Decodable {
    arguments: CallArguments,
    is_on_the_cpu_device: bool,
}

impl CallArguments {
    pub(crate) fn decodable(self, is_on_the_cpu_device: bool) -> Decodable {
        Decodable {
            arguments: self,
            is_on_the_cpu_device,
        }
    }
}

impl Arguments for Decodable {
    type Word = u64;

    fn count(&self) -> usize {
        self.arguments.count
    }

    fn word(&self, position: usize) -> u64 {
        self.arguments.get(Arg(position))
    }

    fn load(&self, address: u64, bytes: u64) -> u64 {
        read_word(address, bytes)
    }

    fn can_read_texture_arrays(&self) -> bool {
        self.is_on_the_cpu_device
    }
}

// The rest take addresses from a decoded call, at which that call itself reads or writes as much.

/// An unsigned integer of 4 or 8 bytes. Zero behind a null pointer.
pub(crate) fn read_word(address: u64, bytes: u64) -> u64 {
    match (address, bytes) {
        (0, _) => 0,
        // SAFETY: as above.
        (_, 4) => unsafe { (address as *const u32).read_unaligned().into() },
        // SAFETY: as above.
        _ => unsafe { (address as *const u64).read_unaligned() },
    }
}

pub(crate) fn read_bytes(address: u64, bytes: &mut [u8]) {
    // SAFETY: as above.
    bytes.copy_from_slice(unsafe { std::slice::from_raw_parts(address as *const u8, bytes.len()) });
}

pub(crate) fn hash_bytes(address: u64, size: u64) -> u128 {
    // SAFETY: as above.
    let bytes = unsafe { std::slice::from_raw_parts(address as *const u8, size as usize) };
    twox_hash::XxHash3_128::oneshot(bytes)
}

pub(crate) fn read_text(address: u64) -> String {
    // SAFETY: as above.
    let text = unsafe { CStr::from_ptr(address as *const _) };
    text.to_string_lossy().into_owned()
}

/// Its bytes as they are. Empty behind a null pointer.
pub(crate) fn read_os_text(address: u64) -> OsString {
    if address == 0 {
        return OsString::new();
    }
    // SAFETY: as above.
    let text = unsafe { CStr::from_ptr(address as *const _) };
    OsStr::from_bytes(text.to_bytes()).into()
}

/// For a call that the runtime answers itself. False if the pointer is null.
pub(crate) fn write_result<Value>(address: u64, value: Value) -> bool {
    if address == 0 {
        return false;
    }
    // SAFETY: as above.
    unsafe { (address as *mut Value).write_unaligned(value) };
    true
}
