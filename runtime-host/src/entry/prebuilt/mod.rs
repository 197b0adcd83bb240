//! Sees the GPU and MPI calls of code that was not instrumented.
//!
//! HIP's libraries call `libamdhip64.so`, whose names this library defines first. NVIDIA's carry a
//! runtime of their own, and find the driver's functions through `dlsym` and `cuGetProcAddress`,
//! which are made to return thunks. MPI's Fortran bindings are given thunks for the C functions that
//! they import.

/// Defines a function of two arguments, which asks `$choose` for another and jumps there. To that
/// one, the call seems to come straight from the program.
macro_rules! jump_to_chosen {
    ($name:ident($($parameter:ident: $type:ty),*), $choose:ident) => {
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> *mut std::ffi::c_void {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!(
                "push rdi; push rsi; push rax; call {}; pop rsi; pop rsi; pop rdi; jmp rax",
                sym $choose
            );
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!(
                "stp x0, x1, [sp, #-32]!; str x30, [sp, #16]",
                "bl {}; mov x16, x0",
                "ldr x30, [sp, #16]; ldp x0, x1, [sp], #32; br x16",
                sym $choose
            );
        }
    };
}

mod dlopen;
mod dlsym;
mod exports;
mod fortran;
mod opencl;
mod thunks;

use std::ffi::{c_int, c_void};

use scabbard_abi::Words;
use scabbard_api::Effect;

use crate::call::{AfterCall, CallOrigin, ProgramCall, UnwrappedCall};
use crate::devices::Cpu;
use crate::dispatch;
use crate::ffi::call_with;
use crate::thread::{State, is_nested, with_state};

/// Dispatches any described call. If that hands out a pointer to a function, calls through the
/// pointer are seen too.
pub(super) fn before(call: ProgramCall, effect: &'static Effect) -> Option<AfterCall> {
    if matches!(effect, Effect::FortranMpi(_)) {
        fortran::follow_the_bindings();
    }
    let after = dispatch::before(call, effect);
    let Some(after_lookup) = thunks::before_lookup(call, effect) else {
        return after;
    };
    Some(Box::new(move |result| {
        if let Some(after) = after {
            after(result);
        }
        after_lookup(result);
    }))
}

/// `effect` is asked for only if the call is the program's.
///
/// # Safety
/// `words` must be the arguments of `real`, which `effect` must describe. That may be null if the
/// runtime answers the call itself.
unsafe fn forward(
    name: &'static str,
    effect: impl FnOnce() -> &'static Effect,
    real: *mut c_void,
    words: Words,
) -> c_int {
    if is_nested() && !real.is_null() {
        // SAFETY: the caller's promise.
        return unsafe { call_with(real as u64, &words) };
    }
    let effect = effect();
    let library = match effect {
        Effect::Spmd(_) | Effect::FortranMpi(_) => {
            "tracing needs a shared MPI library, and the program's"
        }
        _ if Cpu::is_in_use() => "the CPU device",
        _ => "the program's GPU library",
    };
    let position = with_state(State::latest_caller).unwrap_or_default();
    let call = UnwrappedCall {
        name,
        position,
        origin: CallOrigin::Prebuilt,
        function: real as u64,
        words: &words,
        library,
    };
    // SAFETY: the caller's promise.
    unsafe { call.make(|call| before(call, effect)) }
}
