//! The functions of the vendors' math libraries, and `scabbard.h`'s annotations of work.
//!
//! A row says what a function does, and what each of its parameters is for. What a call then
//! touches and computes depends on handles and descriptors that earlier calls made, so the
//! `routines` crate works that out, for the tracer and the CPU device alike.

mod actions;
mod blas;
mod roles;
mod rows;

pub use self::actions::{
    Action, Answer, Blas, Distribution, Element, Measure, ObjectKind, Symmetry,
};
pub use self::roles::Role;
use crate::Vendor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    Cublas,
    CublasLt,
    Hipblas,
    Rocblas,
    Fft,
    Rand,
    Sparse,
    Solver,
    Annotations,
    /// None of its routines is described.
    Other,
}

/// The first that fits a name counts.
const PREFIXES: &[(&str, Library, Vendor)] = &[
    ("cublasLt", Library::CublasLt, Vendor::Cuda),
    ("cublas", Library::Cublas, Vendor::Cuda),
    ("hipblasLt", Library::Other, Vendor::Hip),
    ("hipblas", Library::Hipblas, Vendor::Hip),
    ("rocblas_", Library::Rocblas, Vendor::Hip),
    ("cufft", Library::Fft, Vendor::Cuda),
    ("hipfft", Library::Fft, Vendor::Hip),
    ("curand", Library::Rand, Vendor::Cuda),
    ("hiprand", Library::Rand, Vendor::Hip),
    ("cusparse", Library::Sparse, Vendor::Cuda),
    ("cusolverDn", Library::Solver, Vendor::Cuda),
    ("scabbard_cuda_stream_", Library::Annotations, Vendor::Cuda),
    ("scabbard_hip_stream_", Library::Annotations, Vendor::Hip),
    ("cusolverSp", Library::Other, Vendor::Cuda),
    ("cusolverRf", Library::Other, Vendor::Cuda),
    ("cusolverMg", Library::Other, Vendor::Cuda),
    ("cutensor", Library::Other, Vendor::Cuda),
    ("cudnn", Library::Other, Vendor::Cuda),
    ("cudss", Library::Other, Vendor::Cuda),
    ("hipsparse", Library::Other, Vendor::Hip),
    ("hipsolverDn", Library::Other, Vendor::Hip),
    ("hipsolverSp", Library::Other, Vendor::Hip),
    ("hipsolver", Library::Other, Vendor::Hip),
    ("hiptensor", Library::Other, Vendor::Hip),
    ("rocsparse_", Library::Other, Vendor::Hip),
    ("rocsolver_", Library::Other, Vendor::Hip),
    ("rocfft_", Library::Other, Vendor::Hip),
    ("rocrand_", Library::Other, Vendor::Hip),
];

#[derive(Clone, Debug, PartialEq)]
pub struct LibraryFunction {
    pub library: Library,
    pub vendor: Vendor,
    pub action: Action,
    /// One for each parameter, in order.
    pub roles: Vec<Role>,
    /// The type that its name gives.
    pub element: Option<Element>,
    /// Its sizes and steps have 64 bits, and not 32.
    pub has_wide_counts: bool,
    /// Each matrix or vector is given as an array in device memory, with a pointer for each member
    /// of the batch.
    pub takes_tables: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LibraryCall<W = u64> {
    pub function: &'static LibraryFunction,
    /// One for each of the function's roles.
    pub words: Vec<W>,
}

impl LibraryFunction {
    /// `None` unless the name has a row.
    pub fn named(name: &str) -> Option<Self> {
        let (library, vendor, rest) = split(name)?;
        match library {
            Library::Cublas | Library::Hipblas | Library::Rocblas => {
                blas::find(library, vendor, rest)
            }
            _ => rows::find(library, vendor, rest),
        }
    }

    fn new(library: Library, vendor: Vendor, action: Action, roles: &str) -> Self {
        Self {
            library,
            vendor,
            action,
            roles: roles.split_whitespace().map(Role::named).collect(),
            element: None,
            has_wide_counts: false,
            takes_tables: false,
        }
    }

    /// cuFFT's handles are `int`s, and all the others pointers.
    pub fn handle_bytes(&self) -> u64 {
        if self.library == Library::Fft && self.vendor == Vendor::Cuda {
            4
        } else {
            8
        }
    }
}

/// Whether a function is named as one of these libraries' are, whether or not it has a row.
pub fn is_of_a_library(name: &str) -> bool {
    split(name).is_some()
}

/// Lastly, the rest of the name.
fn split(name: &str) -> Option<(Library, Vendor, &str)> {
    for &(prefix, library, vendor) in PREFIXES {
        if let Some(rest) = name.strip_prefix(prefix)
            && (prefix.ends_with('_') || rest.starts_with(char::is_uppercase))
        {
            return Some((library, vendor, rest));
        }
    }
    None
}

/// The letter that stands for `?` in a row's name, if that makes it `name`.
fn letter_in(pattern: &str, name: &str) -> Option<char> {
    let (before, after) = pattern.split_once('?')?;
    let middle = name.strip_prefix(before)?.strip_suffix(after)?;
    middle.parse().ok()
}
