//! What each CUDA, HIP and libc call does, as data. The plugin wraps the calls listed here, and the runtime turns
//! them into neutral events. A new call is a new row.
#![forbid(unsafe_code)]

mod blocking;
mod effect;
mod gpu_calls;
mod libc_calls;

use std::collections::HashMap;
use std::sync::LazyLock;

pub use blocking::{Blocking, Memory, copy_blocking, fill_blocking};
pub use effect::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Vendor {
    Cuda,
    Hip,
}

impl Vendor {
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Hip => "hip",
        }
    }
}

/// The stream handles with a fixed meaning. Both vendors use the same values.
pub const LEGACY_STREAM: u64 = 1;
pub const PER_THREAD_STREAM: u64 = 2;
pub const NON_BLOCKING_FLAG: u32 = 1;

/// The vendor's functions that the runtime itself calls, less their prefix. The plugin passes their addresses in
/// this order, because a statically linked vendor library exports nothing.
pub const RUNTIME_IMPORTS: [&str; 1] = ["GetSymbolAddress"];

pub fn describe(name: &str) -> Option<&'static Effect> {
    static CALLS: LazyLock<HashMap<String, Effect>> =
        LazyLock::new(|| gpu_calls::all().chain(libc_calls::all()).collect());
    CALLS.get(name)
}
