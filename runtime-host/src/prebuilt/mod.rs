//! Sees the GPU and MPI calls of code that was not instrumented.
//!
//! HIP's libraries call `libamdhip64.so`, whose names this library defines first. NVIDIA's carry a runtime of their
//! own, and find the driver's functions through `dlsym` and `cuGetProcAddress`, which are made to return thunks.

mod dlsym;
mod exports;
mod opencl;
mod thunks;

use std::ffi::{c_int, c_void};

use scabbard_abi::MAX_ARGUMENTS;
use scabbard_api::Effect;

pub(crate) use self::dlsym::{find_in_any_library, find_in_driver, next_definition};
pub(crate) use self::opencl::extension as opencl_extension;
use crate::arguments::Arguments;
use crate::calls::{self, Call, Origin};
use crate::thread::{is_nested, with_state};

pub(crate) type Words = [u64; MAX_ARGUMENTS];

/// Every call here takes only integers, pointers and `dim3`s, which the C ABIs of x86-64 and AArch64 pass as words, in
/// order. So one signature forwards them all: the words past a call's own are read from the caller's frame, and unused.
macro_rules! taking_words {
    ($(#[$attribute:meta])* fn $name:ident$(<const $slot:ident>)?($words:ident) -> $result:ty $body:block) => {
        $(#[$attribute])*
        unsafe extern "C" fn $name$(<const $slot: usize>)?(
            a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64, i: u64, j: u64, k: u64, l: u64, m: u64, n: u64,
        ) -> $result {
            let $words = [a, b, c, d, e, f, g, h, i, j, k, l, m, n];
            $body
        }
    };
}
use taking_words;

type TakesWords<Output = c_int> =
    unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> Output;

/// # Safety
/// `function` must be a GPU API's, and `given` its arguments.
pub(crate) unsafe fn call_with(function: u64, given: &[u64]) -> c_int {
    // SAFETY: the caller's promise. An `int` comes back in the low half of the same register.
    unsafe { call_for_a_word(function, given) as c_int }
}

/// # Safety
/// As for `call_with`.
pub(crate) unsafe fn call_for_a_word(function: u64, given: &[u64]) -> u64 {
    let [a, b, c, d, e, f, g, h, i, j, k, l, m, n]: Words =
        std::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    // SAFETY: the caller's promise, and see `taking_words`.
    unsafe { std::mem::transmute::<u64, TakesWords<u64>>(function)(a, b, c, d, e, f, g, h, i, j, k, l, m, n) }
}

/// Makes a traced call. Of `template`, all but its arguments are used.
///
/// # Safety
/// As for `call_with`, and `effect` must describe `function`. That may be null if the runtime answers the call itself.
pub(crate) unsafe fn make_call(template: Call, effect: &'static Effect, function: u64, given: &[u64]) -> c_int {
    let mut words = [0; MAX_ARGUMENTS + 1];
    words[..given.len()].copy_from_slice(given);
    words[MAX_ARGUMENTS] = function;
    // SAFETY: `words` outlives both halves of the call.
    let arguments = unsafe { Arguments::new(words.as_mut_ptr(), MAX_ARGUMENTS) };
    let after = calls::before(Call { arguments, ..template }, effect);
    if words[MAX_ARGUMENTS] == 0 {
        let provider = match effect {
            Effect::Spmd(_) => "tracing needs a shared MPI library, and the program's",
            _ if crate::gpu::is_on_the_cpu_device() => "the CPU device",
            _ => "the program's GPU library",
        };
        crate::process::give_up(template.position, &format!("{provider} does not support `{}`", template.name));
    }
    // SAFETY: the caller's promise.
    let result = unsafe { call_with(words[MAX_ARGUMENTS], &words) };
    after.into_iter().for_each(|after| after(result.into()));
    result
}

/// # Safety
/// As for `make_call`.
unsafe fn forward(
    name: &'static str,
    effect: impl FnOnce() -> &'static Effect,
    real: *mut c_void,
    words: Words,
) -> c_int {
    // SAFETY: the caller's promise. The template's arguments are never used.
    unsafe {
        if is_nested() && !real.is_null() {
            return call_with(real as u64, &words);
        }
        let (arguments, position) =
            (Arguments::new(std::ptr::null_mut(), 0), with_state(|state| state.latest_caller()));
        make_call(
            Call { name, arguments, position: position.unwrap_or_default(), origin: Origin::Prebuilt },
            effect(),
            real as u64,
            &words,
        )
    }
}
