//! Device `printf`, whose arguments CUDA packs into a buffer, and HIP sends piece by piece.

use std::collections::VecDeque;
use std::ffi::{CStr, CString, c_char, c_int};

use super::format::{Arguments, format};

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    static stderr: *mut libc::FILE;
}

/// Through the program's own stream, so that it falls in order with the host's output.
fn write(output: &[u8], to_stderr: bool) {
    crate::observer::note_output();
    // SAFETY: the C library's own streams, and a live buffer.
    unsafe {
        libc::fwrite(
            output.as_ptr().cast(),
            1,
            output.len(),
            if to_stderr { stderr } else { stdout },
        )
    };
}

/// # Safety
/// `text` must be null or terminated.
unsafe fn copy_text(text: *const c_char) -> Option<CString> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_owned())
}

/// Each value at its natural alignment. As with any `printf`, the program promises that they match the format.
struct Packed(*const u8);

impl Arguments for Packed {
    fn number(&mut self, size: usize) -> u64 {
        let at = self.0.wrapping_add(self.0.align_offset(size));
        self.0 = at.wrapping_add(size);
        // SAFETY: the program's promise.
        unsafe {
            if size == 4 {
                at.cast::<u32>().read().into()
            } else {
                at.cast::<u64>().read()
            }
        }
    }

    fn text(&mut self) -> Option<CString> {
        // SAFETY: the program's promise.
        unsafe { copy_text(self.number(8) as *const c_char) }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_cpu_print_packed(
    template: *const c_char,
    arguments: *const u8,
) -> c_int {
    // SAFETY: the program's promise.
    let Some(template) = (unsafe { copy_text(template) }) else {
        return -1;
    };
    let (output, conversions) = format(template.as_bytes(), &mut Packed(arguments));
    write(&output, false);
    conversions
}

struct Message {
    to_stderr: bool,
    /// Text comes with its address, for `%p`.
    pieces: VecDeque<(u64, Option<CString>)>,
}

impl Arguments for Message {
    fn number(&mut self, _: usize) -> u64 {
        self.pieces.pop_front().map_or(0, |(word, _)| word)
    }

    fn text(&mut self) -> Option<CString> {
        self.pieces.pop_front()?.1
    }
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_print_begin(to_stderr: bool) -> Box<Message> {
    Box::new(Message {
        to_stderr,
        pieces: VecDeque::new(),
    })
}

/// Returns the message, or after the last piece the number of bytes printed.
fn append(mut message: Box<Message>, word: u64, text: Option<CString>, last: bool) -> u64 {
    message.pieces.push_back((word, text));
    if !last {
        return Box::into_raw(message) as u64;
    }
    let (output, _) = format(message.text().unwrap_or_default().as_bytes(), &mut *message);
    write(&output, message.to_stderr);
    output.len() as u64
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_print_word(message: Box<Message>, word: u64, last: bool) -> u64 {
    append(message, word, None, last)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_cpu_print_text(
    message: Box<Message>,
    text: *const c_char,
    last: bool,
) -> u64 {
    // SAFETY: the program's promise.
    append(message, text as u64, unsafe { copy_text(text) }, last)
}
