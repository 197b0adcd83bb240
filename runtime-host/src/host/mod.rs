//! Order among host threads, and between a running kernel and the host; and what host libraries do with memory.

mod annotations;
mod handoffs;
pub(crate) mod heap;
pub(crate) mod kokkos;
mod openmp;
mod own_locks;
pub(crate) mod pools;
mod pthreads;

pub(crate) use handoffs::{Handoffs, Key, hand_off};
pub(crate) use pthreads::thread_ends;
