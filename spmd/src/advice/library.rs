//! What the functions with no source are known to do. Any that is not listed may do anything.

use super::behaviour::Conduct;
use crate::externals::is_among;

/// Each also has forms that end with `f` and `l`.
const MATHEMATICS: &str = "abs labs llabs fabs sqrt cbrt pow exp exp2 expm1 log log2 log10 log1p \
    sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh hypot erf erfc floor ceil \
    round lround trunc rint nearbyint fmod fmin fmax fma copysign ldexp";
/// After `llvm.`, and besides those of mathematics.
const INTRINSICS: &str = "fmuladd minnum maxnum smin smax umin umax powi is ctpop ctlz cttz bswap \
    fshl fshr sadd uadd ssub usub smul umul stacksave";
const ON_MEMORY: &str = "malloc calloc realloc free aligned_alloc posix_memalign _Znwm _Znam \
    _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm memcpy memmove memset memcmp strlen strcmp strncmp strcpy \
    strncpy sprintf snprintf atoi atol atof strtol strtod rand srand drand48 srand48";
const PRINTING: &str = "printf vprintf puts putchar";
/// The starts of the names of `std::ostream`'s functions.
const STREAMING: [&str; 4] = ["_ZNSo", "_ZStls", "_ZSt4endl", "_ZSt16__ostream_insert"];
const EXPOSING: &str = "mmap mmap64 shmat signal __sysv_signal sigaction cudaIpcGetMemHandle \
    hipIpcGetMemHandle";

/// Whether memory can then change, or be seen, with no call of the program's.
pub(super) fn exposes_memory(name: &str) -> bool {
    is_among(EXPOSING, name)
}

pub(super) fn is_of_a_file_stream(name: &str) -> bool {
    name.contains("fstream") || name.contains("basic_filebuf")
}

pub(super) fn conduct_of(name: &str, has_file_streams: bool) -> Conduct {
    let is_streaming = STREAMING.iter().any(|start| name.starts_with(start));
    if only_computes(name) {
        Conduct::Computes
    } else if is_among(ON_MEMORY, name) {
        Conduct::UsesMemoryUnseen
    } else if is_among(PRINTING, name) || (is_streaming && !has_file_streams) {
        Conduct::Prints
    } else {
        Conduct::MayDependOnTiming
    }
}

fn only_computes(name: &str) -> bool {
    if let Some(rest) = name.strip_prefix("llvm.") {
        let stem = rest.split('.').next().unwrap_or(rest);
        return is_among(MATHEMATICS, stem) || is_among(INTRINSICS, stem);
    }
    let stem = name.strip_suffix(['f', 'l']).unwrap_or(name);
    is_among(MATHEMATICS, name) || is_among(MATHEMATICS, stem)
}
