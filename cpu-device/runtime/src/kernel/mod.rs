//! Runs a kernel's grid.
//!
//! Blocks that are independent are shared among the cores, by `sharing`. Others run on the calling
//! thread, one after another. Only while the running ones poll are more started, in case they wait for those.

mod arena;
mod block;
mod cluster;
mod cores;
mod fiber;
mod format;
mod heap;
mod meetings;
mod print;
mod proofs;
mod review;
mod segment;
mod shadow;
mod sharing;
mod spare_barriers;
mod unit_sites;
mod units;
mod warp;
mod watch;
mod wide;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use scabbard_abi::cpu::Headway;
use scabbard_api::Vendor;
use scabbard_api::gpu::Dim3;

pub(crate) use self::arena::Arena;
use self::block::{Resident, Seating};
use self::cluster::Cluster;
use self::cores::Core;
use crate::capacity::MOST_RESIDENT_THREADS;
use crate::observer::{self, Failure};
use crate::registry::RegisteredKernel;

/// How long a kernel may go on polling once the program has exited.
const POLLING_AFTER_EXIT: Duration = Duration::from_secs(2);
static POLLING_DEADLINE: OnceLock<Instant> = OnceLock::new();

pub(crate) fn limit_polling() {
    POLLING_DEADLINE.get_or_init(|| Instant::now() + POLLING_AFTER_EXIT);
}

/// For a stream that waits for memory to change. It gives up when a polling kernel would.
pub(crate) fn poll_until(is_done: impl Fn() -> bool) {
    const INTERVAL: Duration = Duration::from_micros(50);
    while !is_done() {
        if POLLING_DEADLINE
            .get()
            .is_some_and(|it| Instant::now() > *it)
        {
            observer::abort_running_work("a stream was still waiting after the program's exit");
        }
        std::thread::sleep(INTERVAL);
    }
}

pub(crate) struct KernelRun {
    pub(crate) vendor: Vendor,
    pub(crate) device: usize,
    pub(crate) kernel: RegisteredKernel,
    pub(crate) grid: Dim3,
    pub(crate) block: Dim3,
    pub(crate) cluster: Option<Dim3>,
    pub(crate) dynamic_shared_bytes: usize,
    pub(crate) arguments: Vec<u8>,
}

/// How a launch is carried out.
struct Execution<'a> {
    launch: &'a KernelRun,
    /// The launch's own, or its twin.
    kernel: RegisteredKernel,
    /// Its threads are checked against each other.
    is_checked: bool,
    /// For each access of the twin, whether to watch it.
    doubtful: Arc<[bool]>,
    /// The tracer has worked out what its wide version's plan describes.
    is_planned: bool,
}

impl KernelRun {
    fn shared_bytes(&self) -> usize {
        self.kernel.static_shared_bytes() + self.dynamic_shared_bytes
    }

    /// Whether all its blocks can run at once, as a barrier across the grid needs.
    fn can_be_resident(&self) -> bool {
        self.grid.count().saturating_mul(self.block.count()) <= MOST_RESIDENT_THREADS as u64
    }

    pub(crate) fn run(&self, arena: &mut Arena) -> Result<(), Failure> {
        if crate::error::has_faulted() {
            return Ok(());
        }
        let cores = cores::count()?;
        let _own_core = Core::take();
        observer::add_headway(Headway::default(), self.grid);
        let execution = self.prepare();
        let may_share = execution.kernel.has_independent_blocks
            && execution.cluster_size().count() == 1
            && self.grid.count() > 2;
        let outcome = if may_share && cores > 1 {
            sharing::run(&execution, arena, cores)
        } else {
            execution.run_blocks(arena)
        };
        watch::end();
        match outcome {
            // ROCm aborts the program.
            Err(Failure::Faulted(_, why)) if self.vendor == Vendor::Hip => Err(Failure::Fatal(why)),
            outcome => outcome,
        }
    }

    fn prepare(&self) -> Execution<'_> {
        let mut execution = Execution {
            launch: self,
            kernel: self.kernel,
            is_checked: self.kernel.twin.is_some() && observer::offer_to_watch(),
            doubtful: Arc::default(),
            is_planned: false,
        };
        let Some(twin) = self.kernel.twin else {
            return execution;
        };
        if observer::wants_barriers_judged() {
            spare_barriers::report(self, twin);
        }
        let wide = wide::usable_version(self);
        let mut doubtful = None;
        if execution.is_checked || wide.is_some() {
            doubtful = proofs::doubtful_accesses(self, twin);
        }
        match (doubtful, wide) {
            (Some(doubtful), _) if execution.is_checked => {
                proofs::list_if_asked(self, &doubtful);
                execution.kernel = self.kernel.running(twin);
                execution.doubtful = doubtful;
                watch::begin(self, twin);
            }
            (None, Some(wide)) => {
                execution.kernel = self.kernel.widened(wide);
                execution.is_planned = wide::offer_plan(self, wide);
                wide::list_if_asked(self, wide, execution.is_planned);
            }
            // Such a kernel is its own twin.
            _ if std::ptr::fn_addr_eq(twin.entry, self.kernel.entry) => {
                execution.doubtful = vec![false; twin.access_count as usize].into();
            }
            _ => {}
        }
        execution
    }
}

impl Execution<'_> {
    /// Returns whether any of the block's threads is left.
    fn run_round(&self, resident: &mut Resident, arena: &mut Arena) -> Result<bool, Failure> {
        if self.kernel.hands_off {
            observer::run_block(resident.index(), self.launch.grid, || {
                resident.run_round(arena)
            })
        } else {
            resident.run_round(arena)
        }
    }

    /// Returns where the arguments are, and the grid's workspace.
    fn begin_in(&self, arena: &mut Arena) -> Result<(*const u8, *mut u32), Failure> {
        arena.begin_kernel();
        let arguments = arena.place_arguments(&self.launch.arguments)?;
        let workspace = if self.launch.can_be_resident() {
            arena.take_grid_workspace()?
        } else {
            std::ptr::null_mut()
        };
        Ok((arguments, workspace))
    }

    /// For a thread that runs one block at a time.
    fn only_resident(&self, arena: &mut Arena) -> Result<Resident, Failure> {
        let (arguments, workspace) = self.begin_in(arena)?;
        let (_, mut seatings) = Seating::take(self, arena, 1)?;
        Resident::new(
            self,
            arena,
            arguments,
            seatings.remove(0),
            workspace,
            [0; 3],
        )
    }

    /// Blocks that never wait cannot be meeting others.
    fn cluster_size(&self) -> Dim3 {
        match self.launch.cluster {
            Some(size) if !self.kernel.runs_whole_grid => size,
            _ => Dim3([1; 3]),
        }
    }

    fn run_blocks(&self, arena: &mut Arena) -> Result<(), Failure> {
        let launch = self.launch;
        let cluster = self.cluster_size();
        let [width, height, depth] = if self.kernel.runs_whole_grid {
            [1; 3]
        } else {
            [0, 1, 2].map(|axis| launch.grid.0[axis] / cluster.0[axis])
        };
        let mut indices = (0..depth)
            .flat_map(|z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])));
        let (arguments, workspace) = self.begin_in(arena)?;
        let most_residents =
            MOST_RESIDENT_THREADS / (launch.block.count() * cluster.count()) as usize;

        let mut residents = Vec::new();
        let mut wants_company = true;
        // The kernel runs on if it can no longer be watched.
        let mut outcome = Ok(());
        loop {
            if wants_company
                && residents.len() < most_residents
                && let Some(index) = indices.next()
            {
                residents.push(Cluster::new(self, arena, arguments, workspace, index)?);
            }
            let mut position = 0;
            while let Some(resident) = residents.get_mut(position) {
                let goes_on = resident.run_round(self, arena)?;
                outcome = outcome.and(resident.leave_seats());
                if !goes_on {
                    observer::add_headway(Headway::of_blocks(cluster.count()), launch.grid);
                }
                if goes_on {
                    position += 1;
                } else if let Some(index) = indices.next() {
                    resident.restart(index);
                    position += 1;
                } else {
                    residents.remove(position);
                }
            }
            if residents.is_empty() {
                return outcome;
            }
            wants_company = residents.iter().all(Cluster::has_polled);
            if wants_company {
                for resident in &mut residents {
                    resident.forget_polls();
                }
                if POLLING_DEADLINE
                    .get()
                    .is_some_and(|deadline| Instant::now() > *deadline)
                {
                    return Err(Failure::Stopped(
                        "the rest of a kernel that was still polling after the program's exit"
                            .into(),
                    ));
                }
                std::thread::yield_now();
            }
        }
    }
}
