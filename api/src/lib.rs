//! What each CUDA, HIP, OpenCL, OpenMP, MPI, SHMEM, NCCL and libc call does, as data.
//!
//! The plugin wraps the calls that are listed here. The runtime turns them into neutral events, the
//! CPU device carries them out, and the static analysis follows them. A new call is a new row.
#![forbid(unsafe_code)]

mod arguments;
mod effect;
pub mod gpu;
mod libc_calls;
mod offload;
pub mod opencl;
mod outside;
pub mod rtc;
pub mod spmd;
mod touch;

use std::collections::{BTreeMap, HashMap};
use std::sync::{LazyLock, Mutex};

pub use arguments::{Arguments, Word};
pub use effect::*;
pub use gpu::{Memory, Shape, Strides};
pub use libc_calls::replaces_the_process;
pub use outside::{may_get_advice, notice_of};
pub use touch::*;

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

/// The vendor's functions that the runtime itself calls, less their prefix. The plugin passes their addresses in
/// this order, because a statically linked vendor library exports nothing.
pub const RUNTIME_IMPORTS: [&str; 12 + REPLAY_IMPORTS] = [
    "PeekAtLastError",
    "GetLastError",
    "GetDevice",
    "SetDevice",
    "GetSymbolAddress",
    "Malloc",
    "HostRegister",
    "HostGetDevicePointer",
    "MemsetAsync",
    "MemcpyAsync",
    "LaunchKernel",
    "StreamAddCallback",
    "StreamCreateWithFlags",
    "StreamDestroy",
    "StreamSynchronize",
    "StreamWaitEvent",
    "EventCreateWithFlags",
    "EventDestroy",
    "EventRecord",
    "LaunchCooperativeKernel",
    "LaunchHostFunc",
    "Memcpy2DAsync",
    "Memset2DAsync",
    "FreeAsync",
    "StreamQuery",
    "GetSymbolSize",
    "Free",
    "HostUnregister",
];
/// How many of them, at the end, are only called by name.
pub const REPLAY_IMPORTS: usize = 16;

pub fn describe(name: &str) -> Option<&'static Effect> {
    static CALLS: LazyLock<HashMap<String, Effect>> = LazyLock::new(|| {
        let mut calls = HashMap::from_iter(gpu::all());
        calls.extend(libc_calls::all());
        calls.extend(opencl::all());
        calls.extend(offload::all());
        calls.extend(rtc::all());
        calls
    });
    let is_of_c = spmd::is_of_a_known_family(name);
    let is_of_a_math_library = gpu::libraries::is_of_a_library(name);
    let is_of_fortran = name.starts_with("mpi_") || name.starts_with("pmpi_");
    if !is_of_c && !is_of_a_math_library && !is_of_fortran {
        return CALLS.get(name);
    }

    // These are too many to list, so each is described when it is first asked for.
    static MADE: Mutex<BTreeMap<String, &Effect>> = Mutex::new(BTreeMap::new());
    let mut made = MADE.lock().expect("describing does not panic");
    if let Some(known) = made.get(name) {
        return Some(known);
    }
    let effect = if is_of_c {
        Effect::Spmd(spmd::describe(name))
    } else if is_of_a_math_library {
        gpu::describe_library_function(name)?
    } else {
        Effect::FortranMpi(spmd::fortran::describe(name)?)
    };
    let effect = Box::leak(Box::new(effect));
    made.insert(name.into(), effect);
    Some(effect)
}

/// The calls that the runtime defines too, so as to see them in code that was not instrumented.
pub fn interposed() -> impl Iterator<Item = String> {
    let is_wanted = |spelling: &gpu::Spelling| {
        use gpu::Operation::{CreateEvent, MapHostMemory, Nothing, ReadLastError, Start};
        let function = spelling.function();
        let orders_nothing = matches!(
            function.operation,
            Nothing | Start | CreateEvent | MapHostMemory | ReadLastError { .. }
        );
        !orders_nothing && function.takes_only_words() && !spelling.name.starts_with("__")
    };
    let gpu_calls = gpu::spellings()
        .filter(is_wanted)
        .map(|spelling| spelling.name);
    gpu_calls
        .chain(spmd::interposed())
        .chain(spmd::fortran::interposed())
}

pub fn opencl_calls() -> impl Iterator<Item = String> {
    opencl::all().into_iter().map(|(name, _)| name)
}

/// Whether this is a GPU call that may order work or touch memory, and has no description. That
/// includes any call that is named as a vendor's are, and is newer than our lists.
pub fn is_unmodelled(name: &str) -> bool {
    let is_named_after = |prefix| {
        name.strip_prefix(prefix)
            .is_some_and(|rest| rest.starts_with(char::is_uppercase))
    };
    let may_have_effects = match gpu::class_of_undescribed(name) {
        Some(class) => class == gpu::UndescribedCall::Unsupported,
        None => ["cuda", "hip", "cu"].into_iter().any(is_named_after),
    };
    may_have_effects && describe(name).is_none()
}
