//! Builds with CUDA 12 what CUDA 13 no longer takes.
//!
//! The choice is made for each source, since a compiler sees no more than that. Its object gets a
//! marker, by which the link knows to use the same release. The CPU device serves objects of both
//! releases in one program. NVIDIA's runtime does not, so a link for a GPU refuses such a mixture.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use scabbard_api::Vendor;

use super::invocation::CommandWord;
use super::source::joined;
use super::{Compiler, CompilerInvocation, Toolkit};
use crate::{cache, install};

/// Set to 12 or 13, it makes the choice for every source.
pub(super) const VARIABLE: &str = "SCABBARD_CUDA";
/// An object that was compiled with CUDA 12 defines this symbol.
pub(super) const MARKER: &str = "__scabbard_cuda_12";
/// The first clang that can compile CUDA 13's headers.
pub(super) const CLANG_FOR_CUDA_13: u32 = 22;

/// What an error, or the line that it points at, says of code that CUDA 13 has left behind.
const SIGNS: &[&str] = &[
    // Thrust, CUB and libcu++ have dropped C++11 and C++14, and much that was deprecated.
    "at least C++17",
    "C++ 17",
    "namespace 'cub",
    "namespace 'thrust",
    "a member of 'thrust",
    "'cub/",
    "'thrust/",
    "CUB_",
    "THRUST_",
    // ptxas has dropped the GPUs before Turing.
    "is not defined for option 'gpu-name'",
    // These have other parameters.
    "cudaMemAdvise",
    "cudaMemPrefetchAsync",
    "cudaMemcpyBatchAsync",
    "cudaMemcpy3DBatchAsync",
    "cudaStreamGetCaptureInfo",
    "cudaStreamUpdateCaptureDependencies",
    "cudaGraphAddNode",
    "cudaGraphAddDependencies",
    "cudaGraphRemoveDependencies",
    "cudaGraphGetEdges",
    "cudaGraphNodeGetDepende",
    "cuCtxCreate",
    "cuMemAdvise",
    "cuMemPrefetchAsync",
    "cuStreamGetCaptureInfo",
    "cuGraphAddNode",
    "cuGraphAddDependencies",
    "cuGraphRemoveDependencies",
    "cuGraphGetEdges",
    "cuGraphNodeGetDepende",
    "cuStreamUpdateCaptureDependencies",
    // These are gone.
    "cudaThreadSynchronize",
    "cudaThreadExit",
    "cudaThreadGet",
    "cudaThreadSet",
    "cudaLaunchCooperativeKernelMultiDevice",
    "cudaLaunchParams",
    "cudaSetDoubleFor",
    "cudaDevAttrCooperativeMultiDeviceLaunch",
    "cudaDevAttrMaxTimelineSemaphoreInteropSupported",
    "multi_grid",
    "PFN_cu",
    "surface_functions.h",
    "texture_fetch_functions.h",
    "cuda_surface_types.h",
    "cuda_texture_types.h",
    // So are these fields of `cudaDeviceProp`.
    "clockRate",
    "memoryClockRate",
    "computeMode",
    "deviceOverlap",
    "kernelExecTimeoutEnabled",
    "maxTexture1DLinear",
    "singleToDoublePrecisionPerfRatio",
    "cooperativeMultiDeviceLaunch",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CudaRelease {
    /// That of the toolkit which the command names, or which the machine has.
    AsFound,
    /// The one in the user's cache.
    Twelve,
}

pub(super) fn first_choice(
    compiler: &Compiler,
    invocation: &CompilerInvocation,
) -> Result<CudaRelease> {
    let Ok(found) = Toolkit::for_command(Vendor::Cuda, invocation) else {
        return Ok(CudaRelease::AsFound);
    };
    let needs_12 = match crate::path_from_variable(VARIABLE) {
        Some(value) if value == Path::new("12") => found.is_cuda_13(),
        Some(value) if value == Path::new("13") => false,
        Some(value) => bail!("{VARIABLE} is `{}`, and must be 12 or 13", value.display()),
        None => {
            compiler.version() < CLANG_FOR_CUDA_13
                && invocation.vendors().any(|vendor| vendor == Vendor::Cuda)
                && may_replace_toolkit(invocation)
        }
    };
    Ok(if needs_12 {
        CudaRelease::Twelve
    } else {
        CudaRelease::AsFound
    })
}

/// Whether the command would use CUDA 13 only because that is what `scabbard setup` gives first.
pub(super) fn may_replace_toolkit(invocation: &CompilerInvocation) -> bool {
    let toolkit = Toolkit::for_command(Vendor::Cuda, invocation);
    toolkit.is_ok_and(|toolkit| toolkit.is_in_the_cache() && toolkit.is_cuda_13())
        && crate::path_from_variable(VARIABLE).is_none()
        && invocation.vendors().all(|vendor| vendor == Vendor::Cuda)
        && invocation.can_be_read_again()
}

/// The first of a compiler's errors that CUDA 12 might not give.
pub(super) fn need_in(messages: &str) -> Option<String> {
    let lines: Vec<&str> = messages.lines().collect();
    for (index, line) in lines.iter().enumerate() {
        let Some((_, error)) = line.split_once("error: ").or(line.split_once("fatal   : ")) else {
            continue;
        };
        let source_line = lines.get(index + 1).unwrap_or(&"");
        let is_shown = |sign: &&str| error.contains(sign) || source_line.contains(sign);
        if SIGNS.iter().any(is_shown) {
            return Some(error.to_owned());
        }
    }
    None
}

/// Defines the marker, as the first header of a source.
pub(super) fn marker_header() -> Result<PathBuf> {
    let text = format!("#pragma GCC system_header\n__attribute__((weak)) char {MARKER};\n");
    cache::lasting_file("cuda_12.h", text.as_bytes())
}

impl CompilerInvocation {
    /// A build system names the folders of the toolkit that it found, so those are changed too.
    pub(super) fn for_release(&self, release: CudaRelease) -> Result<Self> {
        let mut changed = self.clone();
        if release == CudaRelease::AsFound {
            return Ok(changed);
        }
        let old = Toolkit::for_command(Vendor::Cuda, self)?.root;
        let new = install::cuda_12()?.root;
        for word in &mut changed.words {
            if let CommandWord::Flag(flag) = word
                && let Some(moved) = moved(flag, &old, &new)
            {
                *flag = moved;
            }
        }
        let choice = joined(Toolkit::flag(Vendor::Cuda), &new);
        changed.words.push(CommandWord::Flag(choice));
        Ok(changed)
    }
}

/// `None` unless the flag names a folder of headers in the toolkit at `old`.
fn moved(flag: &OsStr, old: &Path, new: &Path) -> Option<OsString> {
    let start = flag.as_bytes().iter().position(|byte| *byte == b'/')?;
    let (option, path) = flag.as_bytes().split_at(start);
    let path = Path::new(OsStr::from_bytes(path)).canonicalize().ok()?;
    let headers = old.join("include").canonicalize().ok()?;
    let inside = path.strip_prefix(headers).ok()?;
    let mut moved = OsStr::from_bytes(option).to_owned();
    moved.push(new.join("include").join(inside));
    Some(moved)
}
