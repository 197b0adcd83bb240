//! The API's entry points. Their pointers are as good as the vendors' documentation demands of the
//! program.
//!
//! `rows` has those that order work or touch memory. The rest answer questions, or register code.

use scabbard_api::Vendor;
use scabbard_api::gpu::StreamName;

/// Which of a function's names it was called by.
#[derive(Clone, Copy)]
struct CalledName {
    text: &'static str,
    vendor: Vendor,
    per_thread: bool,
}

impl CalledName {
    fn stream(self, handle: u64) -> StreamName {
        StreamName::of(handle, self.per_thread)
    }
}

type Out<'a, Value> = Option<&'a mut Value>;

/// Defines one symbol, in whose body `$caller` says which.
macro_rules! symbol {
    ($name:expr, $vendor:ident, $per_thread:literal, |$caller:pat_param| ($($argument:ident: $type:ty),*) -> $result:ty $body:block) => {
        const _: () = {
            #[unsafe(export_name = $name)]
            unsafe extern "C" fn entry($($argument: $type),*) -> $result {
                let $caller = $crate::exports::CalledName { text: $name, vendor: scabbard_api::Vendor::$vendor, per_thread: $per_thread };
                $body
            }
        };
    };
}

/// `both` is for both vendors, `streamed` also has the names for a per-thread default stream, `hidden` is one of the
/// calls that only the compiler makes, and `driver` is CUDA's driver API.
macro_rules! spelled {
    (cuda $name:ident $($rest:tt)*) => { symbol!(concat!("cuda", stringify!($name)), Cuda, false, $($rest)*); };
    (hip $name:ident $($rest:tt)*) => { symbol!(concat!("hip", stringify!($name)), Hip, false, $($rest)*); };
    (both $name:ident $($rest:tt)*) => { spelled!(cuda $name $($rest)*); spelled!(hip $name $($rest)*); };
    (streamed $name:ident $($rest:tt)*) => {
        spelled!(both $name $($rest)*);
        symbol!(concat!("cuda", stringify!($name), "_ptsz"), Cuda, true, $($rest)*);
        symbol!(concat!("cuda", stringify!($name), "_ptds"), Cuda, true, $($rest)*);
        symbol!(concat!("hip", stringify!($name), "_spt"), Hip, true, $($rest)*);
    };
    (driver $name:ident $($rest:tt)*) => {
        symbol!(concat!("cu", stringify!($name)), Cuda, false, $($rest)*);
        symbol!(concat!("cu", stringify!($name), "_v2"), Cuda, false, $($rest)*);
        symbol!(concat!("cu", stringify!($name), "_ptsz"), Cuda, true, $($rest)*);
        symbol!(concat!("cu", stringify!($name), "_v2_ptsz"), Cuda, true, $($rest)*);
        symbol!(concat!("cu", stringify!($name), "_v2_ptds"), Cuda, true, $($rest)*);
    };
    (everywhere $name:ident $($rest:tt)*) => { spelled!(streamed $name $($rest)*); spelled!(driver $name $($rest)*); };
    (hidden $name:ident $($rest:tt)*) => {
        symbol!(concat!("__cuda", stringify!($name)), Cuda, false, $($rest)*);
        symbol!(concat!("__hip", stringify!($name)), Hip, false, $($rest)*);
    };
}

/// Calls that return a status, and keep a failure for `GetLastError`.
macro_rules! calls {
    ($($spelling:ident $name:ident $parameters:tt |$caller:pat_param| $body:expr;)*) => {$(
        spelled!($spelling $name |$caller| $parameters -> std::ffi::c_int {
            $crate::error::status(|| $body)
        });
    )*};
}

mod devices;
mod driver;
mod internals;
mod kernels;
mod management;
mod mappings;
mod memory;
mod modules;
mod pools;
mod programs;
mod rows;
mod streams;
mod tensor_maps;
mod texts;
