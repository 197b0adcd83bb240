//! Sees the GPU calls of code that was not instrumented.
//!
//! HIP's libraries call `libamdhip64.so`, whose names this library defines first. NVIDIA's carry a runtime of their
//! own, and find the driver's functions through `dlsym` and `cuGetProcAddress`, which are made to return thunks.

mod dlsym;
mod exports;
mod thunks;

use std::ffi::{c_int, c_void};

use scabbard_abi::MAX_ARGUMENTS;
use scabbard_api::Effect;

pub(crate) use self::dlsym::{find_in_driver, next_definition};
use crate::arguments::Arguments;
use crate::calls::{self, Call};
use crate::thread::{State, is_nested, with_state};

type Words = [u64; MAX_ARGUMENTS];

/// Every call here takes only integers, pointers and `dim3`s, which the C ABIs of x86-64 and AArch64 pass as words, in
/// order. So one signature forwards them all: the words past a call's own are read from the caller's frame, and unused.
macro_rules! taking_words {
    ($(#[$attribute:meta])* fn $name:ident$(<const $slot:ident>)?($words:ident) $body:block) => {
        $(#[$attribute])*
        unsafe extern "C" fn $name$(<const $slot: usize>)?(
            a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64, i: u64, j: u64, k: u64, l: u64, m: u64, n: u64,
        ) -> std::ffi::c_int {
            let $words = [a, b, c, d, e, f, g, h, i, j, k, l, m, n];
            $body
        }
    };
}
use taking_words;

type TakesWords = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> c_int;

/// # Safety
/// `real` must be a GPU API's function, and `words` the arguments that its caller gave.
unsafe fn call_real(real: *mut c_void, [a, b, c, d, e, f, g, h, i, j, k, l, m, n]: Words) -> c_int {
    // SAFETY: the caller's promise, and see `taking_words`.
    unsafe { std::mem::transmute::<*mut c_void, TakesWords>(real)(a, b, c, d, e, f, g, h, i, j, k, l, m, n) }
}

/// # Safety
/// As for `call_real`, and `effect` must describe `real`.
unsafe fn forward(
    name: &'static str,
    effect: impl FnOnce() -> &'static Effect,
    real: *mut c_void,
    mut words: Words,
) -> c_int {
    let after = (!is_nested()).then(|| {
        // SAFETY: `words` outlives both halves of the call.
        let arguments = unsafe { Arguments::new(words.as_mut_ptr(), words.len()) };
        let position = with_state(|state| State::latest_caller(state)).unwrap_or_default();
        calls::before(Call { name, arguments, position, prebuilt: true }, effect())
    });
    // SAFETY: the caller's promise.
    let result = unsafe { call_real(real, words) };
    after.flatten().into_iter().for_each(|after| after(result.into()));
    result
}
