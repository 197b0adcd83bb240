//! Order among host threads, and between a running kernel and the host.

mod handoffs;
mod pthreads;

pub(crate) use handoffs::{Handoffs, hand_off};
pub(crate) use pthreads::thread_ends;
