//! The vendors' libraries, by the headers and link names with which a build asks for them.
//!
//! Together they are several gigabytes, so the toolkits in the user's cache begin without them.
//! Each one's headers are added when a compile first misses one, and the library itself when a link
//! for a GPU first names it. The CPU device never links the real ones.

use std::ffi::OsStr;

use scabbard_api::Vendor;

pub(crate) struct VendorLibrary {
    /// As `scabbard setup` takes it.
    pub(crate) name: &'static str,
    pub(crate) packages: Packages,
    /// What the paths of its headers start with.
    headers: &'static [&'static str],
    /// What follows `-l`. Each may also end in `_static`.
    pub(crate) link_names: &'static [&'static str],
    /// What the names of its functions start with.
    functions: &'static [&'static str],
    /// Those whose headers its own include, or which its library loads.
    pub(crate) needs: &'static [&'static str],
}

pub(crate) enum Packages {
    /// NVIDIA's, on PyPI.
    Wheels {
        cuda_13: &'static str,
        cuda_12: &'static str,
    },
    /// ROCm's headers, in Debian forky. One that forky lacks names its release, as `NAME/trixie`.
    Debian(&'static str),
}

const fn nvidias(
    name: &'static str,
    [cuda_13, cuda_12]: [&'static str; 2],
    link_names: &'static [&'static str],
) -> VendorLibrary {
    VendorLibrary {
        name,
        packages: Packages::Wheels { cuda_13, cuda_12 },
        headers: &[],
        link_names,
        functions: &[],
        needs: &[],
    }
}

const fn amds(name: &'static str, package: &'static str) -> VendorLibrary {
    VendorLibrary {
        name,
        packages: Packages::Debian(package),
        headers: &[],
        link_names: &[],
        functions: &[],
        needs: &[],
    }
}

/// A library's own name is also the start of its headers' and functions' names, and its link name.
/// The rows list only what it has besides.
pub(crate) static VENDOR_LIBRARIES: [VendorLibrary; 27] = [
    VendorLibrary {
        headers: &["nvtx3/", "nvToolsExt"],
        ..nvidias(
            "nvtx",
            ["nvidia-nvtx==13.0.85", "nvidia-nvtx-cu12==12.9.79"],
            &[],
        )
    },
    nvidias(
        "cublas",
        ["nvidia-cublas==13.1.0.3", "nvidia-cublas-cu12==12.9.1.4"],
        &["cublasLt"],
    ),
    VendorLibrary {
        headers: &["cudalibxt.h"],
        needs: &["nvJitLink"],
        ..nvidias(
            "cufft",
            ["nvidia-cufft==12.0.0.61", "nvidia-cufft-cu12==11.4.1.4"],
            &["cufftw"],
        )
    },
    nvidias(
        "curand",
        ["nvidia-curand==10.4.5.76", "nvidia-curand-cu12==10.3.10.19"],
        &[],
    ),
    VendorLibrary {
        needs: &["nvJitLink"],
        ..nvidias(
            "cusparse",
            [
                "nvidia-cusparse==12.6.3.3",
                "nvidia-cusparse-cu12==12.5.10.65",
            ],
            &[],
        )
    },
    VendorLibrary {
        needs: &["cublas", "cusparse"],
        ..nvidias(
            "cusolver",
            [
                "nvidia-cusolver==12.0.4.66",
                "nvidia-cusolver-cu12==11.7.5.82",
            ],
            &["cusolverMg"],
        )
    },
    nvidias(
        "nvrtc",
        [
            "nvidia-cuda-nvrtc==13.0.88",
            "nvidia-cuda-nvrtc-cu12==12.9.86",
        ],
        &["nvrtc-builtins"],
    ),
    nvidias(
        "nvJitLink",
        [
            "nvidia-nvjitlink==13.0.88",
            "nvidia-nvjitlink-cu12==12.9.86",
        ],
        &[],
    ),
    nvidias(
        "cupti",
        [
            "nvidia-cuda-cupti==13.0.85",
            "nvidia-cuda-cupti-cu12==12.9.79",
        ],
        &[],
    ),
    nvidias(
        "nvjpeg",
        ["nvidia-nvjpeg==13.0.1.86", "nvidia-nvjpeg-cu12==12.4.0.76"],
        &[],
    ),
    VendorLibrary {
        headers: &["cufile.h"],
        ..nvidias(
            "cuFile",
            ["nvidia-cufile==1.15.1.6", "nvidia-cufile-cu12==1.14.1.1"],
            &["cufile"],
        )
    },
    VendorLibrary {
        functions: &["nppi", "npps"],
        ..nvidias(
            "npp",
            ["nvidia-npp==13.0.1.2", "nvidia-npp-cu12==12.4.1.87"],
            &[
                "nppc", "nppial", "nppicc", "nppidei", "nppif", "nppig", "nppim", "nppist",
                "nppisu", "nppitc", "npps",
            ],
        )
    },
    VendorLibrary {
        needs: &["cublas"],
        ..nvidias(
            "cudnn",
            [
                "nvidia-cudnn-cu13==9.13.0.50",
                "nvidia-cudnn-cu12==9.13.0.50",
            ],
            &[],
        )
    },
    amds("rocprim", "librocprim-dev"),
    VendorLibrary {
        needs: &["rocprim"],
        ..amds("hipcub", "libhipcub-dev")
    },
    VendorLibrary {
        headers: &["thrust/"],
        needs: &["rocprim"],
        ..amds("rocthrust", "librocthrust-dev")
    },
    amds("rocblas", "librocblas-dev"),
    VendorLibrary {
        needs: &["hipblas-common"],
        ..amds("hipblas", "libhipblas-dev")
    },
    amds("hipblas-common", "libhipblas-common-dev"),
    amds("rocrand", "librocrand-dev/trixie"),
    VendorLibrary {
        needs: &["rocrand"],
        ..amds("hiprand", "libhiprand-dev/trixie")
    },
    amds("rocfft", "librocfft-dev"),
    amds("hipfft", "libhipfft-dev/trixie"),
    amds("rocsparse", "librocsparse-dev"),
    amds("hipsparse", "libhipsparse-dev/trixie"),
    VendorLibrary {
        needs: &["hipblas", "hipsparse"],
        ..amds("hipsolver", "libhipsolver-dev/trixie")
    },
    amds("rccl", "librccl-dev/trixie"),
];

/// A whole CUDA toolkit has these too, but no program needs anything from them here. NVTX has been
/// only headers since its version 3, and the other serves the static libraries.
pub(crate) const EMPTY_LIBRARIES: [&str; 2] = ["nvToolsExt", "culibos"];

impl VendorLibrary {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        VENDOR_LIBRARIES.iter().find(|library| library.name == name)
    }

    pub(crate) fn vendor(&self) -> Vendor {
        match self.packages {
            Packages::Wheels { .. } => Vendor::Cuda,
            Packages::Debian(_) => Vendor::Hip,
        }
    }

    /// `path` is as an `#include` gives it.
    pub(super) fn has_header(&self, path: &str) -> bool {
        path.starts_with(self.name) || self.headers.iter().any(|start| path.starts_with(start))
    }

    /// The library that `-lNAME` asks for, with that name less any `_static`.
    pub(super) fn linked_as(name: &str) -> Option<(&'static Self, &str)> {
        let name = without_static(name);
        let is_named = |library: &&Self| library.name == name || library.link_names.contains(&name);
        Some((VENDOR_LIBRARIES.iter().find(is_named)?, name))
    }

    /// As in `cublasSgemm` and `rocblas_sgemm`. NVTX's functions are in its headers.
    pub(super) fn has_function(&self, name: &str) -> bool {
        let is_after = |start: &&str| {
            let rest = name.strip_prefix(start).unwrap_or_default();
            rest.starts_with(char::is_uppercase)
                || (start.starts_with("roc") && rest.starts_with('_'))
        };
        is_after(&self.name) || self.functions.iter().any(is_after)
    }
}

pub(super) fn without_static(link_name: &str) -> &str {
    let parts = link_name.split_once("_static");
    parts.map_or(link_name, |(name, _)| name)
}

/// The name that a word of a link gives a library, as `-lNAME` or as a path to `libNAME.so`.
pub(super) fn link_name(word: &OsStr) -> Option<&str> {
    let word = word.to_str()?;
    let path = match word.strip_prefix("-l") {
        Some(name) if !name.starts_with(':') => return Some(name),
        Some(file) => &file[1..],
        None if word.starts_with('-') => return None,
        None => word,
    };
    let file = path.rsplit('/').next()?;
    let (name, extension) = file.strip_prefix("lib")?.split_once('.')?;
    let is_a_library = extension == "a" || extension.split('.').next() == Some("so");
    is_a_library.then_some(name)
}
