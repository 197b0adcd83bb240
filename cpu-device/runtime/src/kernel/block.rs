//! One block's threads. In a round, each that can runs until it pauses or ends; then the pauses are resolved.

use std::cell::{Cell, UnsafeCell};
use std::ops::Range;
use std::rc::Rc;

use scabbard_abi::Frame;
use scabbard_abi::cpu::{
    Block, BlockWithMemos, Frames, Headway, KernelEntry, Pause, RESERVED_SHARED_BYTES, Row, Stop,
    Threads,
};
use scabbard_abi::watch::Hazard;
use scabbard_api::gpu::Dim3;

use super::fiber::Fiber;
use super::meetings::{self, Released};
use super::review::Review;
use super::shadow::SharedMemory;
use super::units::{self, ClusterState, SharedUnits, Units};
use super::watch::{self, Seat};
use super::{Arena, Execution};
use crate::observer::{self, Failure};

/// As in `barriers.h`: a counter has its arrivals below this, and its rounds above.
const PHASE: u32 = 1 << 16;
/// The observer is told of a block's barriers in batches of at least so many.
const BARRIERS_IN_A_BATCH: u64 = 32;

/// A block's part of its cluster.
pub(super) struct Seating {
    shared: SharedMemory,
    cluster: Rc<ClusterState>,
    rank: usize,
}

impl Seating {
    /// For a cluster of so many blocks.
    pub(super) fn take(
        execution: &Execution,
        arena: &mut Arena,
        count: usize,
    ) -> Result<(Rc<ClusterState>, Vec<Self>), Failure> {
        let bytes = execution.launch.shared_bytes();
        let memories = SharedMemory::take(arena, bytes, count)?;
        let range_of = |memory: &SharedMemory| {
            let start = memory.start() as u64;
            start - RESERVED_SHARED_BYTES as u64..start + bytes as u64
        };
        // SAFETY: the arena keeps them until its next kernel.
        let cluster = unsafe { ClusterState::new(memories.iter().map(range_of).collect()) };
        let mut seatings = Vec::new();
        for (rank, shared) in memories.into_iter().enumerate() {
            seatings.push(Self {
                shared,
                cluster: cluster.clone(),
                rank,
            });
        }
        Ok((cluster, seatings))
    }
}

pub(super) struct Resident {
    /// `None` for a kernel that is cut into steps. First, so that they are dropped before what they point to.
    fibers: Option<Vec<Option<Fiber>>>,
    /// Where each thread that has a fiber has paused.
    places: Vec<*const Frame>,
    frames: Option<&'static Frames>,
    released: Released,
    /// These two are set if its threads are checked against each other, the second only if that
    /// needs the detector of races.
    is_checked: bool,
    pub(super) seat: Option<Seat>,
    /// The named barriers after the last round, if nothing but waiting for them could follow it.
    stalled_at: Option<[u32; 16]>,
    runs_whole_grid: bool,
    is_started: bool,
    /// Those that it has passed since it last told the observer.
    barriers: u64,
    pub(super) has_polled: bool,
    block: Box<UnsafeCell<BlockWithMemos>>,
    shared: SharedMemory,
    pub(super) units: SharedUnits,
    threads: *mut Threads,
    /// Of threads, or of gangs with so many `lanes` each.
    count: usize,
    lanes: u32,
    named_barriers: Box<Cell<[u32; 16]>>,
    entry: KernelEntry,
    arguments: *const u8,
}

impl Resident {
    pub(super) fn new(
        execution: &Execution,
        arena: &mut Arena,
        arguments: *const u8,
        seating: Seating,
        grid_workspace: *mut u32,
        index: [u32; 3],
    ) -> Result<Self, Failure> {
        let mut shared = seating.shared;
        let launch = execution.launch;
        let kernel = execution.kernel;
        let size = launch.block.0;
        let count = if kernel.runs_whole_grid {
            1
        } else {
            (size.iter().product::<u32>() / kernel.lanes) as usize
        };
        let threads = arena
            .take(
                kernel
                    .frames
                    .map_or(size_of::<Threads>(), |it| it.block_bytes),
            )?
            .cast::<Threads>();
        let named_barriers: Box<Cell<[u32; 16]>> = Box::default();
        let block = Block {
            grid_size: launch.grid.0,
            size,
            index,
            warp_size: kernel.warp_size,
            shared: shared.start(),
            dynamic_shared: shared.start().wrapping_add(kernel.static_shared_bytes()),
            dynamic_shared_bytes: launch.dynamic_shared_bytes as u64,
            shadow_distance: shared.shadow_distance(),
            written_mark: shared.begin_block(),
            exchanged: threads
                .wrapping_byte_add(std::mem::offset_of!(Threads, exchanged))
                .cast(),
            named_barriers: named_barriers.as_ptr().cast(),
            grid_workspace,
            locals: arena.take(kernel.frames.map_or(0, |it| it.thread_bytes * count))?,
            doubtful: execution.doubtful.as_ptr().cast(),
            block_count: launch.grid.count(),
            is_planned: execution.is_planned.into(),
            fragments: if kernel.runs_whole_grid || kernel.lanes > 1 {
                std::ptr::null_mut()
            } else {
                arena.take(units::bytes_of_fragments(count))?.cast()
            },
            cluster_size: launch.cluster.map_or([0; 3], |it| it.0),
            next_thread: 0,
            device: launch.device as u32,
            row: Row::default(),
        };
        // SAFETY: the arena keeps the fragments until its next kernel.
        let units = unsafe { Units::new(&block, seating.cluster, seating.rank) };
        let block = BlockWithMemos {
            block,
            extents: Default::default(),
            written: Default::default(),
        };
        Ok(Self {
            fibers: kernel.frames.is_none().then(Vec::new),
            places: Vec::new(),
            frames: kernel.frames,
            released: Released::default(),
            is_checked: execution.is_checked,
            seat: watch::add_seat(shared.start(), grid_workspace),
            stalled_at: None,
            runs_whole_grid: kernel.runs_whole_grid,
            is_started: false,
            barriers: 0,
            has_polled: false,
            block: Box::new(block.into()),
            shared,
            units,
            threads,
            count,
            lanes: kernel.lanes,
            named_barriers,
            entry: kernel.entry,
            arguments,
        })
    }

    /// Becomes another block of the grid.
    pub(super) fn restart(&mut self, index: [u32; 3]) {
        let BlockWithMemos { block, written, .. } = self.block.get_mut();
        *written = Default::default();
        block.index = index;
        block.next_thread = 0;
        self.has_polled = false;
        self.is_started = false;
        block.written_mark = self.shared.begin_block();
        self.named_barriers.take();
        self.units.borrow_mut().restart(index);
    }

    /// Becomes each of the blocks with these numbers in turn, and runs it to its end.
    pub(super) fn run_blocks(
        &mut self,
        mut numbers: Range<u64>,
        arena: &mut Arena,
    ) -> Result<(), Failure> {
        let grid = self.block.get_mut().block.grid_size;
        while !numbers.is_empty() {
            let first = numbers.start;
            self.restart(watch::index_of(first, grid));
            numbers.start = if self.runs_whole_grid {
                numbers.end
            } else {
                first + 1
            };
            self.block.get_mut().block.block_count = numbers.start - first;
            while self.run_round(arena)? {}
            observer::add_headway(Headway::of_blocks(numbers.start - first), Dim3(grid));
        }
        Ok(())
    }

    pub(super) fn index(&mut self) -> [u32; 3] {
        self.block.get_mut().block.index
    }

    fn threads(&mut self) -> &mut Threads {
        // SAFETY: the arena gave it to this block alone, any bytes are valid there, and no device code is running.
        unsafe { &mut *self.threads }
    }

    /// Returns whether any thread is left.
    pub(super) fn run_round(&mut self, arena: &mut Arena) -> Result<bool, Failure> {
        let mut released = std::mem::take(&mut self.released);
        let is_new = !std::mem::replace(&mut self.is_started, true);
        if let Some(seat) = self.seat {
            seat.enter(is_new.then_some(self.block.get_mut().block.index));
        }
        units::enter(&self.units);
        if is_new && self.fibers.is_some() {
            self.start_fibers(arena)?;
        } else if is_new {
            self.step(0..self.count, 0, 0);
        }
        for release in released.drain() {
            if self.fibers.is_some() {
                self.resume_fibers(release.threads, release.answer, arena)?;
            } else {
                self.step(release.threads, release.stop.resume_point(), release.answer);
            }
        }
        let count = self.count;
        let warp_size = self.block.get_mut().block.warp_size as usize;
        self.has_polled |= meetings::resolve(self.threads(), count, warp_size, &mut released)?;
        self.released = released;
        if self.is_checked && !self.released.is_empty() {
            self.review();
        }
        let has_ended = self.released.is_empty();
        // SAFETY: as in `threads`.
        let stops = unsafe { &(&(*self.threads).stops)[..count] };
        self.units.borrow_mut().end_round(stops, has_ended)?;
        self.count_barriers();
        Ok(!has_ended)
    }

    /// A grid with a block for each multiprocessor may end none until the whole launch does. Its
    /// barriers still show that it is getting somewhere.
    fn count_barriers(&mut self) {
        self.barriers += u64::from(self.released.is_of_a_barrier());
        self.barriers += self.units.borrow().take_ended_phases();
        if self.barriers >= BARRIERS_IN_A_BATCH {
            let headway = Headway {
                ended_blocks: 0,
                barriers: std::mem::take(&mut self.barriers),
            };
            observer::add_headway(headway, Dim3(self.block.get_mut().block.grid_size));
        }
    }

    /// Whether none of its threads can go on unless another of its cluster does something.
    pub(super) fn is_only_waiting(&self) -> bool {
        let units = self.units.borrow();
        self.released.iter().all(|release| {
            let mut threads = release.threads.clone();
            threads.all(|thread| units.is_waiting(thread, release.stop))
        })
    }

    fn review(&mut self) {
        // SAFETY: as in `threads`.
        let stops = unsafe { &(&(*self.threads).stops)[..self.count] };
        let place_of = |thread: usize| match self.frames {
            Some(frames) => {
                let places = frames.places as *const *const Frame;
                // SAFETY: the table has an entry for each resume point.
                unsafe { *places.add(stops[thread].resume_point() as usize) }
            }
            None => self.places[thread],
        };
        let review = Review {
            block: &self.block.get_mut().block,
            stops,
            released: &self.released,
            place_of: &place_of,
            do_stops_tell_places: self.frames.is_some(),
            lanes: self.lanes,
        };
        review.look_for_divergence();
        if let Some(seat) = self.seat {
            seat.update(|state| review.add_order(state));
        }

        let counters = self.named_barriers.get();
        let waiter = review.lone_waiter();
        let has_stalled_before = self.stalled_at == Some(counters);
        self.stalled_at = waiter.map(|_| counters);
        if let Some(waiter) = waiter.filter(|_| has_stalled_before) {
            if stops.iter().all(|stop| stop.why() != Pause::Exit) {
                review.report(Hazard::EndlessBarrier, waiter, waiter);
            }
            self.named_barriers
                .set(counters.map(|it| (it | (PHASE - 1)).wrapping_add(1)));
        }
    }

    fn step(&mut self, mut threads: Range<usize>, from: u32, answer: u64) {
        let size @ [width, height, _] = self.block.get_mut().block.size;
        let first = threads.start as u32 * self.lanes;
        let mut index = if first < width {
            [first, 0, 0]
        } else {
            watch::index_of(first.into(), size)
        };
        while !threads.is_empty() {
            let mut count = threads.len();
            if self.lanes == 1 {
                count = count.min((width - index[0]) as usize);
            }
            self.block.get_mut().block.row = Row {
                first: threads.start,
                count,
                answer,
                index,
                from,
            };
            // SAFETY: the launch packed the arguments for this kernel, and the memory has the sizes that it asks for.
            unsafe { (self.entry)(self.block.get().cast(), self.arguments, self.threads) };
            threads.start += count;
            index = if index[1] + 1 < height {
                [0, index[1] + 1, index[2]]
            } else {
                [0, 0, index[2] + 1]
            };
        }
    }

    fn start_fibers(&mut self, arena: &mut Arena) -> Result<(), Failure> {
        let count = self.count;
        self.threads().stops[..count].fill(Stop::ENDED);
        // SAFETY: no fiber is running, so nothing else is using the block.
        while (unsafe { (*self.block.get()).block.next_thread } as usize) < count {
            // SAFETY: the launch packed the arguments for this kernel, and `self` keeps the block for its fibers.
            let fiber =
                unsafe { Fiber::new(arena, self.entry, self.block.get().cast(), self.arguments) }?;
            self.run_fiber(fiber, 0, arena)?;
        }
        Ok(())
    }

    fn resume_fibers(
        &mut self,
        threads: Range<usize>,
        answer: u64,
        arena: &mut Arena,
    ) -> Result<(), Failure> {
        for thread in threads {
            self.threads().stops[thread] = Stop::ENDED;
            let fiber = self
                .fibers
                .as_mut()
                .and_then(|fibers| fibers[thread].take());
            self.run_fiber(fiber.expect("a paused thread has a fiber"), answer, arena)?;
        }
        Ok(())
    }

    fn run_fiber(&mut self, fiber: Fiber, answer: u64, arena: &mut Arena) -> Result<(), Failure> {
        let Some((fiber, request)) = fiber.resume(answer, arena) else {
            return Ok(());
        };
        meetings::check(request.stop, request.value)?;
        let thread = request.thread as usize;
        self.threads().stops[thread] = request.stop;
        self.threads().given[thread] = request.value;
        self.places.resize(self.count, std::ptr::null());
        self.places[thread] = request.place;
        let fibers = self.fibers.get_or_insert_default();
        fibers.resize_with(self.count, || None);
        fibers[thread] = Some(fiber);
        Ok(())
    }
}
