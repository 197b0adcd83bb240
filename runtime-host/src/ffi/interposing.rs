//! Defining the C library's functions here, so that calls inside prebuilt libraries reach the
//! runtime too.

use std::ffi::CStr;

pub(crate) const fn terminated(name: &str) -> &CStr {
    let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else {
        panic!("a name ends with its only NUL")
    };
    name
}

/// The C library's function of this name, which returns an `int` unless it says otherwise. They
/// unwind when a thread is cancelled.
macro_rules! real {
    ($name:ident($($argument:ident: $type:ty),*)) => {
        $crate::ffi::interposing::real!($name($($argument: $type),*) -> std::ffi::c_int)
    };
    ($name:ident($($argument:ident: $type:ty),*) -> $result:ty) => {{
        type Real = unsafe extern "C-unwind" fn($($type),*) -> $result;
        static NEXT: std::sync::atomic::AtomicPtr<std::ffi::c_void> =
            std::sync::atomic::AtomicPtr::new(std::ptr::null_mut());
        const NAME: &std::ffi::CStr =
            $crate::ffi::interposing::terminated(concat!(stringify!($name), "\0"));
        // A look-up allocates, and the first call may come from a hook inside `malloc`.
        #[used]
        #[unsafe(link_section = ".init_array")]
        static AT_LOAD: extern "C" fn() = {
            extern "C" fn look_up() {
                $crate::ffi::symbols::look_ahead(NAME, &NEXT);
            }
            look_up
        };
        move |$($argument: $type),*| {
            let next = $crate::ffi::symbols::next_definition(NAME, &NEXT);
            // SAFETY: the C library's function of this name has this signature, and gets the
            // caller's own arguments.
            unsafe { std::mem::transmute::<*mut std::ffi::c_void, Real>(next)($($argument),*) }
        }
    }};
}
pub(crate) use real;

/// Defines each function, in whose body `$real` is the C library's. They return an `int`, unless a
/// type comes first.
macro_rules! interpose {
    (
        -> $result:ty;
        $($name:ident($($argument:ident: $type:ty),* $(,)?) |$real:ident| $body:expr;)*
    ) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            let $real = $crate::ffi::interposing::real!($name($($argument: $type),*) -> $result);
            $body
        }
    )*};
    ($($functions:tt)*) => {
        $crate::ffi::interposing::interpose!(-> std::ffi::c_int; $($functions)*);
    };
}
pub(crate) use interpose;

/// Defines each `$name` as a jump to its `$inner`, which gets the caller's address as a fourth
/// argument.
macro_rules! passing_the_caller {
    ($($name:ident => $inner:ident),*) => {$(
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name() {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!("mov rcx, [rsp]; jmp {}", sym $inner);
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!("mov x3, x30; b {}", sym $inner);
        }

        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(first: Object, second: Object, third: Deadline) -> c_int {
            // SAFETY: the caller's own arguments.
            unsafe { $inner(first, second, third, 0) }
        }
    )*};
}
pub(crate) use passing_the_caller;
