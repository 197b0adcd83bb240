//! What a call of a vendor's math library computes, and which bytes it touches.
//!
//! The libraries have thousands of functions, which differ mostly in types, transposes and how they
//! are batched. Each call is turned into [`Work`]: a few [`Step`]s, such as a product or a
//! triangular solve, on [`Matrix`] views that hold all those differences. The tracer asks the work
//! for its [`Footprint`], and the CPU device carries out its steps, so the two cannot disagree.
//!
//! A footprint is what the routine is documented to use. A vendor's kernel may touch less, as when
//! it has no need of its workspace.
//!
//! | Modules | Their job |
//! | --- | --- |
//! | `footprint` | The bytes of some work |
//! | `decode` | From a call to its work, for each family of routines |
//! | `objects` | The handles and descriptors that earlier calls made |
//! | `work`, `sparse`, `plans` | The steps; sparse matrices; the layouts of Fourier transforms |
//! | `matrix`, `scalar`, `boxes` | Operands, and their bytes |
//! | `call` | A call's arguments, by their roles |
#![forbid(unsafe_code)]

mod boxes;
mod call;
mod decode;
mod footprint;
mod matrix;
mod objects;
mod plans;
mod scalar;
mod sparse;
mod work;

pub use boxes::Axis;
pub use call::{Call, ProgramMemory, Refusal};
pub use decode::copy_of;
pub use footprint::{Footprint, Operand, Usage};
pub use matrix::{Matrix, Structure, Triangle};
pub use objects::{Object, Objects};
pub use plans::{Signal, Transform};
pub use scalar::{Scalar, ScalarSource};
pub use sparse::SparseMatrix;
pub use work::{Activation, Epilogue, Generation, Product, Step, Work};
