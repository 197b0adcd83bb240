//! The memory that is private to the kernels of one stream: their arguments, shared memory, variables and stacks.
//!
//! Clusters limit a process's address space, so it is mapped only as kernels need it. Each new segment is half as large
//! as all those before it. That keeps them few, and the recorder, which must ignore them, has only a short list to search.

use std::cell::Cell;
use std::ops::Range;

use scabbard_abi::cpu::{ALLOCATION_AREA, Space};

use super::segment::{self, Segment};
use crate::observer::{self, Failure};

const SMALLEST_SEGMENT_BYTES: usize = 1 << 20;
const VARIABLE_ALIGNMENT: usize = 128;
pub(super) const SHARED_ALIGNMENT: usize = 1024;
/// An index that strays a little outside a block's shared memory must not reach the program's own.
const SHARED_MARGIN_BYTES: usize = 256 << 10;
pub(super) const WORKSPACE_BYTES: usize = 64;
/// CUDA allows a thread 512 KiB of local memory. The rest is for the recorder and the C library.
const STACK_BYTES: usize = 576 << 10;
/// The stacks' tops are this far apart within a page, which keeps them in different cache sets.
const STACK_STAGGER_BYTES: usize = 6 * 64;

#[derive(Default)]
pub(crate) struct Arena {
    variables: Pool,
    shared: Pool,
    stack_memory: Pool,
    /// Each has a guard page below it, so they are kept from one kernel to the next.
    stacks: Vec<Range<usize>>,
    /// How many of `stacks` the running kernel has taken, and those of them that it has returned.
    stacks_taken: usize,
    spare_stacks: Vec<Range<usize>>,
}

#[derive(Default)]
struct Pool {
    segments: Vec<Segment>,
}

impl Pool {
    fn take(&mut self, bytes: usize, alignment: usize, margin: usize) -> Result<usize, Failure> {
        if let Some(start) = self
            .segments
            .iter_mut()
            .find_map(|segment| segment.take(bytes, alignment))
        {
            return Ok(start);
        }
        let mapped: usize = self
            .segments
            .iter()
            .map(|segment| segment.addresses().len())
            .sum();
        let size = bytes.max(mapped / 2).max(SMALLEST_SEGMENT_BYTES);
        let mut segment = Segment::new(size, margin).map_err(no_memory)?;
        let start = segment
            .take(bytes, alignment)
            .expect("it was made large enough");
        observer::private_memory_added(segment.addresses());
        self.segments.push(segment);
        Ok(start)
    }

    fn take_all_back(&mut self) {
        for segment in &mut self.segments {
            segment.take_all_back();
        }
    }

    fn contains(&self, address: usize) -> bool {
        self.segments
            .iter()
            .any(|segment| segment.addresses().contains(&address))
    }
}

fn no_memory(error: std::io::Error) -> Failure {
    Failure::Fatal(format!(
        "the CPU device has no memory for a kernel's threads (see `ulimit -v` and `vm.max_map_count`): {error}"
    ))
}

thread_local! {
    /// The arena of the stream that this thread runs.
    static RUNNING: Cell<*const Arena> = const { Cell::new(std::ptr::null()) };
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_space_of(address: usize) -> Space {
    space_of(address)
}

#[inline]
pub(super) fn space_of(address: usize) -> Space {
    if ALLOCATION_AREA.contains(&(address as u64)) {
        return Space::Global;
    }
    // SAFETY: only device code calls this. Its launch set the pointer, and changes the arena only while that code pauses.
    let arena = unsafe { &*RUNNING.get() };
    if arena.shared.contains(address) {
        Space::Shared
    } else if arena.variables.contains(address) || arena.stack_memory.contains(address) {
        Space::Private
    } else {
        Space::Global
    }
}

/// The addresses around `address` that are mapped for the running kernel's shared memory.
pub(super) fn shared_segment_at(address: usize) -> Option<Range<usize>> {
    // SAFETY: as above.
    let arena = unsafe { &*RUNNING.get() };
    let mut segments = arena.shared.segments.iter().map(Segment::addresses);
    segments.find(|addresses| addresses.contains(&address))
}

impl Arena {
    /// Starts a kernel: whatever the last one held is free again.
    pub(super) fn begin_kernel(&mut self) {
        RUNNING.set(self);
        self.variables.take_all_back();
        self.shared.take_all_back();
        self.stacks_taken = 0;
        self.spare_stacks.clear();
    }

    /// All that it has mapped so far.
    pub(crate) fn addresses(&self) -> Vec<[u64; 2]> {
        let pools = [&self.variables, &self.shared, &self.stack_memory];
        let segments = pools.into_iter().flat_map(|pool| &pool.segments);
        segments
            .map(|segment| {
                [
                    segment.addresses().start as u64,
                    segment.addresses().end as u64,
                ]
            })
            .collect()
    }

    pub(super) fn place_arguments(&mut self, arguments: &[u8]) -> Result<*const u8, Failure> {
        let place = self.take(arguments.len())?;
        // SAFETY: there is room for them, and nothing else uses it.
        unsafe { place.copy_from_nonoverlapping(arguments.as_ptr(), arguments.len()) };
        Ok(place)
    }

    pub(super) fn take_grid_workspace(&mut self) -> Result<*mut u32, Failure> {
        let workspace = self.take(WORKSPACE_BYTES)?;
        // SAFETY: it has that size, and nothing else uses it.
        unsafe { workspace.write_bytes(0, WORKSPACE_BYTES) };
        Ok(workspace.cast())
    }

    /// For the rest of this kernel.
    pub(super) fn take(&mut self, bytes: usize) -> Result<*mut u8, Failure> {
        Ok(self.variables.take(bytes, VARIABLE_ALIGNMENT, 0)? as *mut u8)
    }

    /// For the rest of this kernel.
    pub(super) fn take_shared(&mut self, bytes: usize) -> Result<*mut u8, Failure> {
        Ok(self
            .shared
            .take(bytes, SHARED_ALIGNMENT, SHARED_MARGIN_BYTES)? as *mut u8)
    }

    /// A stack that nothing else uses. Its first page is a guard.
    pub(super) fn take_stack(&mut self) -> Result<Range<usize>, Failure> {
        if let Some(stack) = self.spare_stacks.pop() {
            return Ok(stack);
        }
        if self.stacks_taken == self.stacks.len() {
            self.add_stack()?;
        }
        self.stacks_taken += 1;
        Ok(self.stacks[self.stacks_taken - 1].clone())
    }

    fn add_stack(&mut self) -> Result<(), Failure> {
        let page = segment::page_bytes();
        let size = page + STACK_BYTES + page;
        let start = self.stack_memory.take(size, page, 0)?;
        // SAFETY: the page has just been taken, and this pool never takes its memory back.
        unsafe { segment::make_a_guard(start) }.map_err(no_memory)?;
        let stagger = self.stacks.len() * STACK_STAGGER_BYTES % page;
        self.stacks.push(start..start + size - stagger);
        Ok(())
    }

    pub(super) fn return_stack(&mut self, stack: Range<usize>) {
        self.spare_stacks.push(stack);
    }
}
