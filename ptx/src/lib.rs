//! Reads the inline PTX that CUDA code is full of, and that LLVM treats as opaque text.
//!
//! For a GPU, [`accesses`] says what a piece does to memory. It cannot follow a piece that computes
//! its own addresses, or branches. For the CPU device, [`Translator`] writes a function in LLVM IR
//! that does the same as the piece, which is then instrumented like any other code.
#![forbid(unsafe_code)]

mod accesses;
mod asynchronous;
mod emitter;
mod instructions;
mod intrinsics;
mod matrices;
mod memory;
#[cfg(test)]
mod mirrors;
mod mnemonic;
mod syntax;
mod textures;
mod tiles;
mod translator;

pub use accesses::{PtxAccess, accesses, lanes_loaded};
pub use intrinsics::as_assembly;
pub use mnemonic::{PtxOperation, PtxOrder, PtxScope};
pub use translator::{BUILTIN_PREFIX, Translator, TypedAssembly};
