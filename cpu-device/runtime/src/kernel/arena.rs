//! One range of addresses for all that is private to a running kernel, so that the recorder can ignore it at a glance.

use std::cell::Cell;
use std::ops::Range;

use scabbard_abi::cpu::Space;

use crate::observer::Failure;

const ARGUMENT_BYTES: usize = 1 << 20;
/// At the end of the arguments' room.
const WORKSPACE_BYTES: usize = 64;
const SHARED_BYTES: usize = 256 << 20;
const SHARED_ALIGNMENT: usize = 1024;
/// CUDA allows a thread 512 KiB of local memory. The odd cache lines keep the stacks' tops in different cache sets.
pub(super) const STACK_BYTES: usize = (576 << 10) + 6 * 64;
pub(super) const MAX_STACKS: usize = 16 << 10;
const STACKS_START: usize = ARGUMENT_BYTES + SHARED_BYTES;
/// Addresses become usable in steps of this, so that they count against no memory limit before then.
const STEP: usize = 16 << 20;
const SIZE: usize = (STACKS_START + MAX_STACKS * (STACK_BYTES + (64 << 10))).next_multiple_of(STEP);

pub(crate) struct Arena {
    base: *mut u8,
    usable: usize,
    taken: usize,
    spare_stacks: Vec<usize>,
}

thread_local! {
    static RUNNING_BASE: Cell<usize> = const { Cell::new(0) };
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_space_of(address: usize) -> Space {
    match address.wrapping_sub(RUNNING_BASE.get()) {
        ARGUMENT_BYTES..STACKS_START => Space::Shared,
        ..SIZE => Space::Private,
        _ => Space::Global,
    }
}

fn no_memory() -> Failure {
    Failure::Fatal(format!("the CPU device has no memory for a kernel's threads: {}", std::io::Error::last_os_error()))
}

impl Arena {
    pub(crate) fn reuse(slot: &mut Option<Self>) -> Result<&mut Self, Failure> {
        match slot {
            Some(arena) => Ok(arena),
            None => Ok(slot.insert(Self::new()?)),
        }
    }

    fn new() -> Result<Self, Failure> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new mapping, wherever the system likes.
        let base = unsafe { libc::mmap(std::ptr::null_mut(), SIZE, libc::PROT_NONE, flags, -1, 0) };
        if base == libc::MAP_FAILED {
            return Err(no_memory());
        }
        // SAFETY: our own mapping. With huge pages, each stack's few kilobytes would cost all of its size.
        unsafe { libc::madvise(base, SIZE, libc::MADV_NOHUGEPAGE) };
        let mut arena = Self { base: base.cast(), usable: 0, taken: STACKS_START, spare_stacks: Vec::new() };
        arena.make_usable(STACKS_START)?;
        Ok(arena)
    }

    fn make_usable(&mut self, end: usize) -> Result<(), Failure> {
        if end > SIZE {
            return Err(Failure::Fatal(
                "the blocks that wait for each other have too many variables for the CPU device".into(),
            ));
        } else if end > self.usable {
            self.usable = end.next_multiple_of(STEP);
            // SAFETY: within our own mapping.
            if unsafe { libc::mprotect(self.base.cast(), self.usable, libc::PROT_READ | libc::PROT_WRITE) } != 0 {
                return Err(no_memory());
            }
        }
        Ok(())
    }

    pub(crate) fn addresses(&self) -> Range<u64> {
        self.base as u64..self.base as u64 + SIZE as u64
    }

    /// Starts a kernel: whatever the last one held is free again.
    pub(super) fn place_arguments(&mut self, arguments: &[u8]) -> Result<*const u8, Failure> {
        if arguments.len() > ARGUMENT_BYTES - WORKSPACE_BYTES {
            return Err(Failure::Fatal("a kernel has more than 1 MiB of arguments".into()));
        }
        RUNNING_BASE.set(self.base as usize);
        self.taken = STACKS_START;
        self.spare_stacks.clear();
        // SAFETY: it fits in the usable start of the mapping.
        unsafe { self.base.copy_from_nonoverlapping(arguments.as_ptr(), arguments.len()) };
        Ok(self.base)
    }

    pub(super) fn grid_workspace(&mut self) -> *mut u32 {
        let workspace = self.base.wrapping_add(ARGUMENT_BYTES - WORKSPACE_BYTES);
        // SAFETY: it is in the usable start of the mapping.
        unsafe { workspace.write_bytes(0, WORKSPACE_BYTES) };
        workspace.cast()
    }

    /// One for each block that can be resident.
    pub(super) fn shared_memories(&self, bytes: usize) -> Result<impl Iterator<Item = *mut u8> + use<>, Failure> {
        let (bytes, start) = (bytes.max(1).next_multiple_of(SHARED_ALIGNMENT), self.base.wrapping_add(ARGUMENT_BYTES));
        if bytes > SHARED_BYTES {
            return Err(Failure::Fatal("one file's kernels have more than 256 MiB of shared variables".into()));
        }
        Ok((0..SHARED_BYTES / bytes).map(move |index| start.wrapping_add(index * bytes)))
    }

    /// For the rest of this kernel.
    pub(super) fn take(&mut self, bytes: usize) -> Result<*mut u8, Failure> {
        let start = self.taken.next_multiple_of(128);
        self.make_usable(start + bytes)?;
        self.taken = start + bytes;
        Ok(self.base.wrapping_add(start))
    }

    /// The lowest address of a stack that nothing else uses.
    pub(super) fn take_stack(&mut self) -> Result<usize, Failure> {
        self.spare_stacks.pop().map_or_else(|| Ok(self.take(STACK_BYTES)? as usize), Ok)
    }

    pub(super) fn return_stack(&mut self, stack: usize) {
        self.spare_stacks.push(stack);
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // SAFETY: our own mapping, and no kernel is running.
        unsafe { libc::munmap(self.base.cast(), SIZE) };
    }
}
