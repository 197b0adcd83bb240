//! Connects a kernel's twin, and the scheduler that runs it, to the detector of races.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use scabbard_abi::Frame;
use scabbard_abi::check::Direction;
use scabbard_abi::cpu::{RESERVED_SHARED_BYTES, Space};
use scabbard_abi::watch::{Incident, MemoryOrder, Party, Reach, Twin, WatchedSite};
use scabbard_api::Vendor;
use scabbard_api::gpu::Dim3;
use scabbard_races::{Access, Accessor, AsyncWork, BlockState, Detector, LaunchShape, Operation};

use super::unit_sites::UnitSites;
use super::{KernelRun, arena};
use crate::observer::{self, Failure};

/// Past this, a launch is no longer watched, since the machine might run out of memory.
const MOST_BYTES: usize = 8 << 30;
/// A thread keeps this much for its next launch.
const MOST_SPARE_BYTES: usize = 256 << 20;

/// One of the blocks that are running at once, by the order in which they first started.
#[derive(Clone, Copy)]
pub(super) struct Seat(usize);

struct WatchedBlock {
    state: BlockState,
    shared: Range<u64>,
}

struct Watch {
    detector: Detector,
    shape: LaunchShape,
    grid: Dim3,
    block: Dim3,
    blocks: Vec<WatchedBlock>,
    running: Seat,
    /// A cluster's blocks have neighbouring seats.
    cluster_blocks: usize,
    /// What makes the running thread's accesses, if it does not itself.
    work: Option<AsyncWork>,
    unit_sites: UnitSites,
    /// By their ids.
    sites: Vec<Option<&'static WatchedSite>>,
    dynamic_shared_bytes: u64,
    shared_bytes: u64,
    /// It lies among the threads' own memory, but cooperative groups meet there.
    grid_workspace: Range<u64>,
}

thread_local! {
    /// Of the launch that this thread is running.
    static WATCH: RefCell<Option<Watch>> = const { RefCell::new(None) };
    /// Of its last launch.
    static SPARE: RefCell<Option<Detector>> = const { RefCell::new(None) };
}

fn with_watch(act: impl FnOnce(&mut Watch)) {
    WATCH.with_borrow_mut(|watch| {
        if let Some(watch) = watch {
            act(watch);
        }
    });
}

pub(super) fn begin(run: &KernelRun, twin: &Twin) {
    let cluster_blocks = run.cluster.map_or(1, |it| it.count() as usize);
    let shape = LaunchShape {
        threads_per_block: run.block.count() as usize,
        warp_size: run.kernel.warp_size as usize,
        are_lanes_in_step: run.vendor == Vendor::Hip,
        has_handoffs: twin.has_handoffs != 0,
        has_async_work: twin.has_async_work != 0 || cluster_blocks > 1,
    };
    let detector = match SPARE.take() {
        Some(spare) => spare.restarted(shape),
        None => Detector::new(shape),
    };
    WATCH.set(Some(Watch {
        detector,
        shape,
        grid: run.grid,
        block: run.block,
        blocks: Vec::new(),
        running: Seat(0),
        cluster_blocks,
        work: None,
        unit_sites: UnitSites::default(),
        sites: Vec::new(),
        dynamic_shared_bytes: run.dynamic_shared_bytes as u64,
        shared_bytes: run.shared_bytes() as u64,
        grid_workspace: 0..0,
    }));
}

pub(super) fn end() {
    if let Some(mut watch) = WATCH.take() {
        watch.report();
        if watch.detector.bytes_in_use() <= MOST_SPARE_BYTES {
            SPARE.set(Some(watch.detector));
        }
    }
}

/// For a block with this shared memory. `None` if the launch is not watched.
pub(super) fn add_seat(shared: *mut u8, grid_workspace: *mut u32) -> Option<Seat> {
    WATCH.with_borrow_mut(|watch| {
        let watch = watch.as_mut()?;
        let workspace = grid_workspace as u64;
        watch.grid_workspace = workspace..workspace + arena::WORKSPACE_BYTES as u64;
        let start = shared as u64;
        watch.blocks.push(WatchedBlock {
            state: BlockState::new(watch.shape),
            shared: start - RESERVED_SHARED_BYTES as u64..start + watch.shared_bytes,
        });
        Some(Seat(watch.blocks.len() - 1))
    })
}

impl Seat {
    /// The next accesses are by its block, which has this index if it is only starting.
    pub(super) fn enter(self, new_block: Option<[u32; 3]>) {
        with_watch(|watch| {
            watch.running = self;
            if let Some([x, y, z]) = new_block {
                let [width, height, _] = watch.grid.0;
                let number =
                    x.wrapping_add(width.wrapping_mul(y.wrapping_add(height.wrapping_mul(z))));
                watch.blocks[self.0].state.restart(number);
            }
        });
    }

    pub(super) fn update(self, change: impl FnOnce(&mut BlockState)) {
        with_watch(|watch| change(&mut watch.blocks[self.0].state));
    }

    /// To be called once its whole cluster has ended.
    pub(super) fn check_visits(self) {
        with_watch(|watch| watch.detector.check_visits(&mut watch.blocks[self.0].state));
    }

    /// Reports new races at once, in case the kernel never ends. Fails if watching has had to stop.
    pub(super) fn leave(self) -> Result<(), Failure> {
        let mut limit = None;
        with_watch(|watch| {
            if watch.detector.has_news() {
                watch.report();
            }
            if watch.detector.bytes_in_use() > MOST_BYTES {
                limit = Some(format!("that needs over {} GiB", MOST_BYTES >> 30));
            } else if watch.blocks[self.0].state.has_run_too_long() {
                limit = Some("a block has passed billions of barriers or fences".into());
            }
        });
        let Some(limit) = limit else {
            return Ok(());
        };
        end();
        Err(Failure::Stopped(format!(
            "races inside the rest of a kernel, since {limit}: use a smaller input, or \
             `--no-kernel-races`"
        )))
    }
}

/// Of the member with this number, when x counts fastest.
pub(super) fn index_of(number: u64, sizes: [u32; 3]) -> [u32; 3] {
    let [width, height, _] = sizes.map(u64::from);
    [
        (number % width) as u32,
        (number / width % height) as u32,
        (number / width / height) as u32,
    ]
}

impl Watch {
    /// The seat of the running cluster that has this address in its shared memory.
    #[inline]
    fn owner_of(&self, address: u64) -> Option<usize> {
        let own = self.running.0;
        if self.blocks[own].shared.contains(&address) {
            Some(own)
        } else if self.cluster_blocks == 1 {
            None
        } else {
            let first = own - own % self.cluster_blocks;
            (first..first + self.cluster_blocks)
                .find(|it| self.blocks[*it].shared.contains(&address))
        }
    }

    #[inline(always)]
    fn access(
        &mut self,
        site: &'static WatchedSite,
        thread: usize,
        contents: &[u8],
        mut variable_start: u64,
        work: Option<AsyncWork>,
    ) {
        let address = contents.as_ptr() as u64;
        let owner = self.owner_of(address);
        match owner {
            Some(owner) if variable_start == 0 => {
                variable_start = self.blocks[owner].shared.start + RESERVED_SHARED_BYTES as u64;
            }
            Some(_) => {}
            None if arena::space_of(address as usize) == Space::Global => {}
            None if self.grid_workspace.contains(&address) => {}
            None => return,
        }
        let mut operation =
            Operation::new(site.direction, site.strength, site.is_in_a_library != 0);
        if site.takes_a_ticket != 0 {
            operation = operation.as_a_ticket();
        }
        let access = Access {
            site: self.id_of(site),
            operation,
            order: site.order,
            thread,
            address,
            contents,
            is_shared: owner.is_some(),
            variable_start,
        };
        let own = self.running.0;
        if let Some(owner) = owner.filter(|it| *it != own) {
            let [block, owner] = self
                .blocks
                .get_disjoint_mut([own, owner])
                .expect("they differ");
            self.detector
                .access_through(&mut block.state, access, work, Some(&mut owner.state));
        } else if work.is_some() {
            self.detector
                .access_through(&mut self.blocks[own].state, access, work, None);
        } else {
            self.detector.access(&mut self.blocks[own].state, access);
        }
    }

    #[inline]
    fn id_of(&mut self, site: &'static WatchedSite) -> u32 {
        let id = site.id.load(Relaxed);
        match self.sites.get(id as usize) {
            Some(Some(_)) => id,
            _ => self.add_site(site),
        }
    }

    #[cold]
    fn add_site(&mut self, site: &'static WatchedSite) -> u32 {
        static NEXT_ID: AtomicU32 = AtomicU32::new(1);
        if site.id.load(Relaxed) == 0 {
            // If another stream has numbered it meanwhile, that number stands.
            let _ = site
                .id
                .compare_exchange(0, NEXT_ID.fetch_add(1, Relaxed), Relaxed, Relaxed);
        }
        let id = site.id.load(Relaxed) as usize;
        if self.sites.len() <= id {
            self.sites.resize(id + 1, None);
        }
        self.sites[id] = Some(site);
        id as u32
    }

    fn party(&self, accessor: Accessor) -> Party {
        let site = self.sites[accessor.site as usize].expect("the detector has its ids from here");
        Party {
            frame: site.frame,
            site: Some(site),
            block: index_of(accessor.block.into(), self.grid.0),
            thread: index_of(accessor.thread as u64, self.block.0),
        }
    }

    fn report(&mut self) {
        for conflict in self.detector.take_conflicts() {
            let party = self.party(conflict.later);
            let variable_bytes = match party.site {
                Some(site) if site.variable_bytes != 0 => site.variable_bytes,
                Some(site) if site.label.is_some() => self.dynamic_shared_bytes,
                _ if conflict.is_shared => self.shared_bytes,
                _ => 0,
            };
            observer::report(&Incident {
                hazard: conflict.hazard,
                party,
                other: self.party(conflict.earlier),
                address: conflict.address,
                size: conflict.size,
                variable_start: conflict.variable_start,
                variable_bytes,
                count: conflict.count,
            });
        }
    }
}

/// # Safety
/// The thread must just have made this access.
#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_cpu_watch(
    site: &'static WatchedSite,
    thread: u32,
    address: u64,
    size: usize,
    variable_start: u64,
) {
    if size == 0 {
        return;
    }
    // SAFETY: the caller's promise. Should another stream be writing them, that is a race which the
    // trace will show, and any value will do.
    let contents = unsafe { std::slice::from_raw_parts(address as *const u8, size) };
    with_watch(|watch| {
        watch.access(site, thread as usize, contents, variable_start, watch.work);
    });
}

/// For an access that the CPU device has just made on a thread's behalf.
///
/// # Safety
/// The bytes must be mapped.
pub(super) unsafe fn unit_access(
    frame: *const Frame,
    direction: Direction,
    thread: usize,
    bytes: Range<u64>,
    work: Option<AsyncWork>,
) {
    let size = (bytes.end - bytes.start) as usize;
    // SAFETY: the caller's promise.
    let contents = unsafe { std::slice::from_raw_parts(bytes.start as *const u8, size) };
    with_watch(|watch| {
        let site = watch.unit_sites.at(frame, direction);
        watch.access(site, thread, contents, 0, work);
    });
}

/// Acts on the running block. `None` if the launch is not watched.
pub(super) fn with_detector<Answer>(
    act: impl FnOnce(&mut Detector, &mut BlockState) -> Answer,
) -> Option<Answer> {
    WATCH.with_borrow_mut(|watch| {
        let watch = watch.as_mut()?;
        let block = &mut watch.blocks[watch.running.0].state;
        Some(act(&mut watch.detector, block))
    })
}

/// The running thread's next accesses are made by this work. Returns the work before.
pub(super) fn set_running_work(work: Option<AsyncWork>) -> Option<AsyncWork> {
    WATCH.with_borrow_mut(|watch| std::mem::replace(&mut watch.as_mut()?.work, work))
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_fence(thread: u32, order: MemoryOrder, reach: Reach) {
    with_watch(|watch| {
        if watch.shape.has_handoffs {
            watch.blocks[watch.running.0]
                .state
                .fence(thread as usize, order, reach);
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_arrive(thread: u32, counter: u64) {
    with_watch(|watch| {
        let block = &mut watch.blocks[watch.running.0].state;
        watch.detector.arrive(block, thread as usize, counter);
    });
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_depart(thread: u32, counter: u64) {
    with_watch(|watch| {
        let block = &mut watch.blocks[watch.running.0].state;
        watch.detector.depart(block, thread as usize, counter);
    });
}
