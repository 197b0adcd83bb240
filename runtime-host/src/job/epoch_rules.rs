//! MPI's rules for when a window may be accessed, and how its epochs may follow each other.

use std::sync::{LazyLock, Mutex};

use rustc_hash::{FxHashMap, FxHashSet};
use scabbard_api::spmd::{Kind, Role, Timing};
use scabbard_recorder::{Position, lock};

use super::call::JobCall;
use super::library::Mpi;
use super::misuse::Complaint;

#[derive(Default)]
struct OpenEpochs {
    /// The latest fence did not say that no epoch follows it.
    is_fenced: bool,
    /// An access that only the next fence can complete.
    awaits_a_fence: Option<Position>,
    /// By target, or `None` for all.
    locks: FxHashSet<Option<u32>>,
    /// The targets that `MPI_Win_start` named.
    started: Option<Vec<u32>>,
}

/// By window.
static OPEN: LazyLock<Mutex<FxHashMap<u64, OpenEpochs>>> = LazyLock::new(Mutex::default);

/// For an access to a window, or a call that opens or closes its epochs. `target` is `None` if the
/// call names none.
pub(super) fn check(call: JobCall, window: u64, target: Option<u32>) {
    let mut targets = None;
    if call.description.kind == Kind::BeginAccess {
        targets = call
            .handle(Role::Group)
            .and_then(|group| Mpi::get().members_of_group(group));
    }
    let complaint = {
        let mut all = lock(&OPEN);
        let epochs = all.entry(window).or_default();
        let complaint = epochs.judge(call, target);
        epochs.follow(call, target, targets);
        if call.description.kind == Kind::FreeWindow {
            all.remove(&window);
        }
        complaint
    };
    if let Some(complaint) = complaint {
        complaint.report(call);
    }
}

fn asserts(call: JobCall, flag: i64) -> bool {
    call.int(Role::Assertion).unwrap_or(0) & flag != 0
}

impl OpenEpochs {
    fn is_locked(&self, target: Option<u32>) -> bool {
        match target {
            Some(_) => self.locks.contains(&target) || self.locks.contains(&None),
            None => !self.locks.is_empty(),
        }
    }

    fn has_started(&self, target: Option<u32>) -> bool {
        self.started
            .iter()
            .flatten()
            .any(|rank| Some(*rank) == target)
    }

    fn judge(&self, call: JobCall, target: Option<u32>) -> Option<Complaint> {
        let kind = call.description.kind;
        let is_locked = self.is_locked(target);
        let leaves_the_fences = matches!(kind, Kind::Lock | Kind::BeginAccess | Kind::FreeWindow)
            || (kind == Kind::Fence && asserts(call, Mpi::get().abi.no_precede()));
        if let Some(access) = self.awaits_a_fence.filter(|_| leaves_the_fences) {
            let fix = "complete it first, with a fence that does not have `MPI_MODE_NOPRECEDE`";
            let mut complaint = Complaint::new("comes while an access is waiting for a fence", fix);
            complaint.related = Some((access, "nothing has completed this"));
            return Some(complaint);
        }
        let (what, fix) = match kind {
            Kind::Remote { .. } if call.description.timing == Timing::Request && !is_locked => (
                "gives a request, but its target is not locked",
                "call `MPI_Win_lock` or `MPI_Win_lock_all` first",
            ),
            Kind::Remote { .. } if !is_locked && !self.has_started(target) && !self.is_fenced => (
                "is outside any epoch on its target",
                "open one first, with `MPI_Win_fence`, `MPI_Win_lock` or `MPI_Win_start`",
            ),
            Kind::Flush { .. } if !is_locked => (
                "has no lock to flush",
                "call `MPI_Win_lock` or `MPI_Win_lock_all` first",
            ),
            Kind::Unlock if !self.locks.contains(&target) => (
                "has no lock to release",
                "pair each unlock with a lock of the same target",
            ),
            Kind::Lock if is_locked => (
                "locks a target that this rank has locked already",
                "unlock it first",
            ),
            Kind::EndAccess if self.started.is_none() => {
                ("has no epoch to end", "call `MPI_Win_start` first")
            }
            Kind::Lock | Kind::BeginAccess | Kind::Fence | Kind::FreeWindow
                if self.started.is_some() =>
            {
                (
                    "comes inside an epoch of `MPI_Win_start`",
                    "call `MPI_Win_complete` first",
                )
            }
            Kind::BeginAccess | Kind::Fence | Kind::FreeWindow if is_locked => (
                "comes while this rank holds a lock on the window",
                "unlock it first",
            ),
            _ => return None,
        };
        Some(Complaint::new(what, fix))
    }

    fn follow(&mut self, call: JobCall, target: Option<u32>, targets: Option<Vec<u32>>) {
        match call.description.kind {
            Kind::Remote { .. }
                if self.is_fenced && !self.is_locked(target) && !self.has_started(target) =>
            {
                self.awaits_a_fence = Some(call.position());
            }
            Kind::Fence => {
                self.is_fenced = !asserts(call, Mpi::get().abi.no_succeed());
                self.awaits_a_fence = None;
            }
            Kind::Lock => _ = self.locks.insert(target),
            Kind::Unlock => _ = self.locks.remove(&target),
            Kind::BeginAccess => self.started = Some(targets.unwrap_or_default()),
            Kind::EndAccess => self.started = None,
            _ => {}
        }
    }
}
