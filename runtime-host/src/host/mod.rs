//! Order among host threads, and between a running kernel and the host.

mod annotations;
mod handoffs;
pub(crate) mod heap;
mod openmp;
mod pthreads;

pub(crate) use handoffs::{Handoffs, Key, hand_off};
pub(crate) use pthreads::thread_ends;
