//! The C strings among a call's arguments.

use std::ffi::{CStr, OsStr, OsString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;

#[repr(transparent)]
pub(super) struct Text(*const c_char);

impl Text {
    /// `None` if the pointer is null.
    pub(super) fn read(&self) -> Option<&CStr> {
        if self.0.is_null() {
            return None;
        }
        // SAFETY: only an entry point's caller makes one, and the API wants it terminated.
        Some(unsafe { CStr::from_ptr(self.0) })
    }

    pub(super) fn to_os_string(&self) -> Option<OsString> {
        Some(OsStr::from_bytes(self.read()?.to_bytes()).to_owned())
    }
}

#[repr(transparent)]
pub(super) struct TextList(*const Text);

impl TextList {
    /// `count` is the length that came with it. `None` if that is negative, or a pointer is null.
    pub(super) fn read(&self, count: c_int) -> Option<Vec<OsString>> {
        let count = usize::try_from(count).ok()?;
        if count == 0 {
            return Some(Vec::new());
        }
        if self.0.is_null() {
            return None;
        }
        // SAFETY: the program's promise to the API.
        let texts = unsafe { std::slice::from_raw_parts(self.0, count) };
        texts.iter().map(Text::to_os_string).collect()
    }
}
