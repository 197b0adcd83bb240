//! What a detector is told, and what it answers.

use scabbard_abi::watch::{Hazard, MemoryOrder};

use crate::rules::Operation;

#[derive(Clone, Copy)]
pub struct LaunchShape {
    pub threads_per_block: usize,
    pub warp_size: usize,
    /// As AMD's are.
    pub are_lanes_in_step: bool,
    /// Whether threads may be ordered by more than the barriers of their block and warp.
    pub has_handoffs: bool,
    /// Whether shared memory may be used by asynchronous work or by other blocks, which a block's
    /// barrier does not order.
    pub has_async_work: bool,
}

/// An access that has just been made.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    /// Any number that is the same for each access of one instruction.
    pub site: u32,
    pub operation: Operation,
    pub order: MemoryOrder,
    /// Its number in its block.
    pub thread: usize,
    pub address: u64,
    /// What is there now.
    pub contents: &'a [u8],
    /// It is in the block's own memory.
    pub is_shared: bool,
    /// It is only passed on to a [`Conflict`].
    pub variable_start: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Accessor {
    pub site: u32,
    pub block: u32,
    pub thread: usize,
}

/// One hazard between two sites, as its first instance had it.
#[derive(Clone, Copy, Debug)]
pub struct Conflict {
    pub hazard: Hazard,
    pub earlier: Accessor,
    pub later: Accessor,
    /// These four are of the later access.
    pub address: u64,
    pub size: u64,
    pub is_shared: bool,
    pub variable_start: u64,
    /// The accesses that have met it since it was last taken.
    pub count: u64,
}
