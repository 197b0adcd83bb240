//! One block's threads. In a round, each that can runs until it pauses or ends; then the pauses are resolved.

use std::cell::{Cell, UnsafeCell};

use scabbard_abi::cpu::{Block, KernelEntry, Pause};

use super::fiber::{Fiber, Request};
use super::{Arena, Launch, warp};
use crate::observer::Failure;

pub(super) struct Resident {
    /// First, so that the fibers are dropped before what they point to.
    runnable: Vec<(Fiber, u64)>,
    fibers: Vec<Option<Fiber>>,
    requests: Vec<Option<Request>>,
    paused: usize,
    pub(super) has_polled: bool,
    block: Box<UnsafeCell<Block>>,
    exchanged: Box<[Cell<u64>]>,
    named_barriers: Box<Cell<[u32; 16]>>,
    entry: KernelEntry,
    arguments: *const u8,
    warp_size: usize,
}

impl Resident {
    pub(super) fn new(
        launch: &Launch,
        arguments: *const u8,
        shared: *mut u8,
        grid_workspace: *mut u32,
        index: [u32; 3],
    ) -> Self {
        let (grid_size, size, warp_size) =
            (launch.configuration.grid.0, launch.configuration.block.0, launch.kernel.warp_size);
        let threads = size.iter().product::<u32>() as usize;
        let exchanged: Box<[_]> = vec![Cell::new(0); if launch.kernel.runs_whole_grid { 1 } else { threads }].into();
        let named_barriers: Box<Cell<[u32; 16]>> = Box::default();
        let dynamic_shared = shared.wrapping_add(launch.kernel.static_shared_bytes());
        let block = Block {
            grid_size,
            size,
            index,
            warp_size,
            shared,
            dynamic_shared,
            exchanged: exchanged.as_ptr().cast(),
            named_barriers: named_barriers.as_ptr().cast(),
            grid_workspace,
            next_thread: 0,
            device: launch.device as u32,
        };
        Self {
            runnable: Vec::new(),
            fibers: Vec::new(),
            requests: Vec::new(),
            paused: 0,
            has_polled: false,
            block: Box::new(block.into()),
            exchanged,
            named_barriers,
            entry: launch.kernel.entry,
            arguments,
            warp_size: warp_size as usize,
        }
    }

    /// Becomes another block of the grid.
    pub(super) fn restart(&mut self, index: [u32; 3]) {
        let block = self.block.get_mut();
        (block.index, block.next_thread, self.has_polled) = (index, 0, false);
        self.named_barriers.take();
    }

    /// Returns whether any thread is left.
    pub(super) fn run_round(&mut self, arena: &mut Arena) -> Result<bool, Failure> {
        for (fiber, answer) in std::mem::take(&mut self.runnable) {
            self.run(fiber, answer, arena)?;
        }
        // SAFETY: no fiber is running, so nothing else is using the block.
        while (unsafe { (*self.block.get()).next_thread } as usize) < self.exchanged.len() {
            // SAFETY: the launch packed the arguments for this kernel, and `self` keeps the block for its fibers.
            let fiber = unsafe { Fiber::new(arena, self.entry, self.block.get(), self.arguments) }?;
            self.run(fiber, 0, arena)?;
        }
        Ok((self.paused > 0).then(|| self.resolve()).is_some())
    }

    fn run(&mut self, fiber: Fiber, answer: u64, arena: &mut Arena) -> Result<(), Failure> {
        if let Some((fiber, request)) = fiber.resume(answer, arena)? {
            self.fibers.resize_with(self.exchanged.len(), || None);
            self.requests.resize(self.exchanged.len(), None);
            self.fibers[request.thread as usize] = Some(fiber);
            self.requests[request.thread as usize] = Some(request);
            self.paused += 1;
        }
        Ok(())
    }

    fn release(&mut self, thread: usize, answer: u64) {
        if let Some((fiber, request)) = self.fibers[thread].take().zip(self.requests[thread].take()) {
            self.exchanged[thread].set(request.value);
            self.runnable.push((fiber, answer));
            self.paused -= 1;
        }
    }

    fn resolve(&mut self) {
        let threads = self.requests.len();
        // Threads that have ended are not waited for.
        if self.requests.iter().flatten().all(|request| request.why == Pause::Barrier) {
            let votes = self.requests.iter().flatten().filter(|request| request.value != 0).count();
            (0..threads).for_each(|thread| self.release(thread, votes as u64));
            return;
        }
        self.release_groups(warp::ready_groups);
        for thread in 0..threads {
            if self.requests[thread].is_some_and(|request| request.why == Pause::Poll) {
                self.release(thread, 0);
                self.has_polled = true;
            }
        }
        if self.runnable.is_empty() {
            self.release_groups(warp::stuck_groups);
        }
    }

    fn release_groups(&mut self, choose: fn(&[Option<Request>]) -> Vec<u64>) {
        for first in (0..self.requests.len()).step_by(self.warp_size) {
            let end = self.requests.len().min(first + self.warp_size);
            for group in choose(&self.requests[first..end]) {
                (first..end).filter(|thread| group >> (thread - first) & 1 != 0).for_each(|it| self.release(it, group));
            }
        }
    }
}
