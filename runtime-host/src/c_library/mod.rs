//! What the C and C++ libraries' calls read and write. Those libraries are not instrumented, so the
//! bytes are worked out from each call's arguments and result.

pub(crate) mod buffers;
mod extents;
pub(crate) mod formats;
mod fortran_arrays;
mod pointer;
mod std_string;
pub(crate) mod strings;
mod values;
