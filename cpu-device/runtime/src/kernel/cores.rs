//! Shares the machine's cores among the kernels that are running.

use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use scabbard_abi::cpu::cores_asked_for;

use crate::observer::Failure;

/// How many ranks are on this machine, as Open MPI and MPICH say it.
const LOCAL_RANKS_VARIABLES: [&str; 2] = ["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"];

static ALL: LazyLock<Result<usize, String>> =
    LazyLock::new(|| Ok(cores_asked_for()?.unwrap_or_else(fair_share)));
static BUSY: AtomicUsize = AtomicUsize::new(0);

/// A launcher may or may not have bound each rank to cores of its own.
fn fair_share() -> usize {
    let allowed = std::thread::available_parallelism().map_or(1, usize::from);
    let ranks_here = LOCAL_RANKS_VARIABLES
        .iter()
        .find_map(|name| std::env::var(name).ok()?.parse::<usize>().ok());
    // SAFETY: it has no preconditions.
    let online = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) } as usize;
    (online / ranks_here.unwrap_or(1).max(1)).clamp(1, allowed)
}

pub(super) fn count() -> Result<usize, Failure> {
    ALL.clone().map_err(Failure::Fatal)
}

/// One core, which is busy until this is dropped.
pub(super) struct Core(());

impl Core {
    /// For a stream's own thread, which runs whether or not a core is free.
    pub(super) fn take() -> Self {
        BUSY.fetch_add(1, Relaxed);
        Self(())
    }

    pub(super) fn take_if_free(all: usize) -> Option<Self> {
        let one_more = |busy| (busy < all).then_some(busy + 1);
        BUSY.fetch_update(Relaxed, Relaxed, one_more).ok()?;
        Some(Self(()))
    }
}

impl Drop for Core {
    fn drop(&mut self) {
        BUSY.fetch_sub(1, Relaxed);
    }
}
