//! Kernels that are compiled while the program runs.
//!
//! The `scabbard` command compiles the program's source into a shared library, which is then loaded
//! as if the program had been linked with it. So such kernels get every check. Code that the
//! vendors' own compilers have made is never read.

mod compiler;
mod library;
pub(crate) mod modules;
pub(crate) mod programs;
