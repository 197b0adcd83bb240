//! Raw arguments, and other libraries' functions.

mod arguments;
pub(crate) mod imports;
pub(crate) mod interposing;
pub(crate) mod loaded;
pub(crate) mod symbols;

use std::ffi::c_int;

use scabbard_abi::Words;

pub(crate) use self::arguments::{
    CallArguments, hash_bytes, read_bytes, read_os_text, read_text, read_word, write_result,
};

/// See [`Words`].
#[rustfmt::skip]
pub(crate) type TakesWords<Output = c_int> = unsafe extern "C" fn(
    u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64,
) -> Output;

/// # Safety
/// `function` must take only words, and `given` must be its arguments.
pub(crate) unsafe fn call_for_a_word(function: u64, given: &[u64]) -> u64 {
    let words: Words = std::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    let [a, b, c, d, e, f, g, h, i, j, k, l, m, n] = words;
    // SAFETY: the caller's promise.
    unsafe {
        std::mem::transmute::<u64, TakesWords<u64>>(function)(
            a, b, c, d, e, f, g, h, i, j, k, l, m, n,
        )
    }
}

/// # Safety
/// As for [`call_for_a_word`].
pub(crate) unsafe fn call_with(function: u64, given: &[u64]) -> c_int {
    // SAFETY: the caller's promise. An `int` comes back in the low half of the same register.
    unsafe { call_for_a_word(function, given) as c_int }
}

/// The program must not see the runtime's own failures.
pub(crate) fn keeping_errno<Output>(body: impl FnOnce() -> Output) -> Output {
    // SAFETY: the pointer is this thread's own `errno`.
    let saved = unsafe { *libc::__errno_location() };
    let output = body();
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = saved };
    output
}
