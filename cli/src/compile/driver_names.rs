//! Tells a compiler's family by its file name.

use std::path::Path;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Driver {
    Nvcc,
    Hipcc,
    Clang,
    /// `cc` and `c++`, which ask for no compiler in particular.
    Generic,
    Gcc,
    Fortran,
    /// MPI's and SHMEM's.
    Wrapper,
}

impl Driver {
    /// The name may have a target before it, and a version after.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        if name == "f95" || name == "f77" {
            return Some(Self::Fortran);
        }
        let mut name =
            name.trim_end_matches(|last: char| last.is_ascii_digit() || "-.".contains(last));
        if let Some((target, rest)) = name.rsplit_once('-')
            && target.starts_with(std::env::consts::ARCH)
            && target.contains("linux")
        {
            name = rest;
        }
        let is_a_wrapper = ["mpi", "osh", "shmem"]
            .iter()
            .any(|prefix| name.starts_with(prefix));
        Some(match name {
            "nvcc" => Self::Nvcc,
            "hipcc" => Self::Hipcc,
            "clang" | "clang++" | "amdclang" | "amdclang++" => Self::Clang,
            "cc" | "c++" => Self::Generic,
            "gcc" | "g++" => Self::Gcc,
            "gfortran" | "flang" | "flang-new" | "amdflang" | "ifx" | "ifort" | "nvfortran" => {
                Self::Fortran
            }
            _ if is_a_wrapper => Self::Wrapper,
            _ => return None,
        })
    }
}
