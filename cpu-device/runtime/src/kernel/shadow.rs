//! A block's shared memory, and the shadow in which its kernel notes the bytes that it writes.
//!
//! Each block that uses the memory in turn has another mark, so the shadow need seldom be cleared.

use std::cell::RefCell;
use std::ops::Range;

use scabbard_abi::cpu::RESERVED_SHARED_BYTES;

use super::arena::{self, Arena};
use crate::observer::Failure;

const MOST_KNOWN_RUNS: usize = 8;

/// Shadow bytes that all have one mark. They keep it until their block ends.
struct WrittenRun {
    addresses: Range<usize>,
    mark: u64,
}

thread_local! {
    static KNOWN_RUNS: RefCell<Vec<WrittenRun>> = const { RefCell::new(Vec::new()) };
}

pub(super) struct SharedMemory {
    start: *mut u8,
    bytes: usize,
    /// Of the latest block.
    mark: u8,
}

impl SharedMemory {
    /// For the blocks of one cluster. They lie side by side, so that 32 bits tell their addresses apart.
    pub(super) fn take(
        arena: &mut Arena,
        bytes: usize,
        count: usize,
    ) -> Result<Vec<Self>, Failure> {
        // An odd number of cache lines keeps a byte and its shadow in different cache sets.
        let bytes = bytes.next_multiple_of(128) + 64;
        let each = (RESERVED_SHARED_BYTES + 2 * bytes).next_multiple_of(arena::SHARED_ALIGNMENT);
        let first = arena.take_shared(each * count)?;
        let memory_of = |rank| Self {
            start: first.wrapping_add(rank * each + RESERVED_SHARED_BYTES),
            bytes,
            mark: u8::MAX,
        };
        Ok((0..count).map(memory_of).collect())
    }

    pub(super) fn start(&self) -> *mut u8 {
        self.start
    }

    pub(super) fn shadow_distance(&self) -> u64 {
        self.bytes as u64
    }

    /// Makes all of it unwritten. Returns the new block's mark, in each byte of a word.
    pub(super) fn begin_block(&mut self) -> u64 {
        if self.mark == u8::MAX {
            // SAFETY: `take` made room for the shadow, and no block is using it.
            unsafe { self.start.add(self.bytes).write_bytes(0, self.bytes) };
            self.mark = 0;
        }
        KNOWN_RUNS.with_borrow_mut(Vec::clear);
        self.mark += 1;
        u64::from_ne_bytes([self.mark; 8])
    }
}

/// Whether all these shadow bytes have the mark. They may be at any address at all.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_is_written(start: usize, size: usize, mark: u64) -> u32 {
    let end = start.saturating_add(size);
    KNOWN_RUNS.with_borrow_mut(|known| {
        let holds = |run: &WrittenRun| {
            run.mark == mark && run.addresses.start <= start && end <= run.addresses.end
        };
        if known.iter().any(holds) {
            return 1;
        }
        let run = WrittenRun {
            addresses: start..end_of_run(start, mark),
            mark,
        };
        if !holds(&run) {
            return 0;
        }
        if known.len() == MOST_KNOWN_RUNS {
            known.remove(0);
        }
        known.push(run);
        1
    })
}

/// The first byte from `start` on that lacks the mark.
fn end_of_run(start: usize, mark: u64) -> usize {
    let Some(segment) = arena::shared_segment_at(start) else {
        return start;
    };
    // SAFETY: the segment is mapped, and only this thread's kernel, which is waiting, writes it.
    let bytes = unsafe { std::slice::from_raw_parts(start as *const u8, segment.end - start) };
    let (words, _) = bytes.as_chunks();
    let whole = 8 * words
        .iter()
        .take_while(|word| **word == mark.to_ne_bytes())
        .count();
    let rest = bytes[whole..]
        .iter()
        .take_while(|byte| **byte == mark as u8);
    start + whole + rest.count()
}
