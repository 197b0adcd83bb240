//! Windows and symmetric memory: what a rank lets others reach.
//!
//! Each window or symmetric block is a *space*, with one number on all ranks. An origin names a
//! place by space, rank and displacement. The target's trace says which of its memory that is.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex};

use rustc_hash::FxHashMap;
use scabbard_api::spmd::{Model, Role};
use scabbard_recorder::{Position, activity, allocations, bounds, lock, watched};
use scabbard_trace::{AllocationId, Exposure, JobEvent, RemotePlace, Stage};

use super::call::{JobCall, OnReturn, SUCCESS, WORD_BYTES, on_return};
use super::events::{emit, number_for};
use super::groups::{self, Group};
use super::library::{self, Guarded, Mpi};
use super::misuse::Complaint;
use super::outstanding::{self, Completion};
use super::rounds::{self, Round};
use super::{clock, failures, world};
use crate::call::ProgramCall;
use crate::thread::{self, State};

/// The scope of OpenSHMEM's calls that name no context.
const DEFAULT_CONTEXT: u64 = 0;
/// Stands for the group that makes symmetric blocks.
const ALL_RANKS: u64 = 0;

#[derive(Clone, Copy)]
struct SymmetricBlock {
    end: u64,
    space: u64,
}

#[derive(Default)]
struct Spaces {
    /// By handle. A window has a group of its own, whose number is the window's space too.
    windows: FxHashMap<u64, Arc<Group>>,
    /// By where they start.
    symmetric: BTreeMap<u64, SymmetricBlock>,
    /// How many each group has made.
    made: FxHashMap<u64, u64>,
    /// For each window over the program's own memory, where that starts, and the call that made it.
    lent: FxHashMap<u64, (u64, Position)>,
}

/// Spares every `free` a lock, in a program with no such window.
static IS_ANY_LENT: AtomicBool = AtomicBool::new(false);
static SPACES: LazyLock<Mutex<Spaces>> = LazyLock::new(Mutex::default);

fn next_space(group: u64) -> u64 {
    let mut spaces = lock(&SPACES);
    let count = spaces.made.entry(group).or_default();
    let space = number_for((group, "space", *count));
    *count += 1;
    space
}

/// `base` is the address of displacement zero.
fn expose(space: u64, ranks: usize, base: u64, addresses: Range<u64>, unit: u64) {
    clock::start_using();
    let mut allocation = AllocationId::HOST;
    let mut origin = 0;
    if let Ok(whole) = allocations::find(addresses.start)
        && !addresses.is_empty()
    {
        // Other ranks' writes leave no mark here.
        whole.assume_written_from(addresses.start);
        allocation = whole.id;
        origin = whole.addresses.start;
    }
    let exposure = Exposure {
        allocation,
        base: base.wrapping_sub(origin),
        start: addresses.start - origin,
        size: addresses.end - addresses.start,
        unit,
    };
    emit(JobEvent::Expose {
        space,
        ranks: ranks as u32,
        exposure,
    });
    watched::expose(space, addresses);
}

fn conceal(space: u64) {
    emit(JobEvent::Conceal { space });
    watched::conceal(space);
}

fn expose_symmetric(addresses: Range<u64>) {
    let space = next_space(ALL_RANKS);
    let ranks = world::size().unwrap_or(0) as usize;
    let block = SymmetricBlock {
        end: addresses.end,
        space,
    };
    lock(&SPACES).symmetric.insert(addresses.start, block);
    expose(space, ranks, addresses.start, addresses, 1);
}

pub(super) fn expose_variables() {
    expose_symmetric(library::variables());
}

/// Frees the block that the call names, if it names one.
pub(super) fn free_symmetric(call: JobCall) {
    let Some(address) = call.get(Role::Base) else {
        return;
    };
    let freed = lock(&SPACES).symmetric.remove(&address);
    if let Some(block) = freed {
        conceal(block.space);
    }
}

pub(super) fn allocate_symmetric(state: &mut State, call: JobCall) -> OnReturn {
    let count = call.get(Role::Count).unwrap_or(1);
    let size = call.get(Role::Bytes)?.checked_mul(count)?;
    outstanding::flush(state, Some(DEFAULT_CONTEXT), None, Completion::AtTheTarget);
    let barrier = rounds::barrier(state, call, groups::of(call), Stage::Blocking);
    on_return(move |state, address| {
        barrier.finish(state, None);
        let start = address as u64;
        // NVSHMEM's kernels order and touch its memory in ways that are not seen.
        if start != 0 && call.model() == Model::Shmem {
            free_symmetric(call);
            expose_symmetric(start..start + size);
        }
    })
}

pub(super) fn make(state: &mut State, call: JobCall) -> OnReturn {
    let parent = groups::of(call)?;
    clock::start_using();
    let barrier = rounds::barrier(state, call, Some(parent.clone()), Stage::Blocking);
    if let Some(start) = call.get(Role::Base) {
        check_memory(
            call,
            start..start.saturating_add(call.get(Role::Bytes).unwrap_or(0)),
        );
    }
    on_return(move |state, result| {
        if result != SUCCESS {
            return;
        }
        let Some(handle) = call.handle_at(Role::Out, 0) else {
            return;
        };
        let group = Arc::new(parent.copy_as(next_space(parent.id)));
        let base = match call.get(Role::Base) {
            Some(base) => base,
            None => call.item(Role::BaseOut, 0, WORD_BYTES).unwrap_or(0) as u64,
        };
        let end = base.saturating_add(call.get(Role::Bytes).unwrap_or(0));
        let unit = call.count(Role::Unit).unwrap_or(1);
        expose(group.id, group.peers.len(), base, base..end, unit);
        if call.program.name.contains("shared") {
            share(&group, handle);
        }
        if call.has(Role::Base) && base < end {
            lock(&SPACES).lent.insert(group.id, (base, call.position()));
            IS_ANY_LENT.store(true, Relaxed);
        }
        failures::guard(Guarded::Window(handle));
        barrier.finish(state, None);
        Round::unordered(call, &group, Stage::Joining).start(state, call.position());
        lock(&SPACES).windows.insert(handle, group);
    })
}

/// Every member can load and store the others' parts, at addresses of its own.
fn share(group: &Group, window: u64) {
    for (member, rank) in (0..).zip(group.peers.iter().copied()) {
        if Some(rank) != world::rank()
            && let Some(part) = Mpi::get().shared_part(window, member)
            && !part.is_empty()
        {
            let size = part.end - part.start;
            emit(JobEvent::Share {
                space: group.id,
                rank,
                start: part.start,
                size,
            });
            watched::expose(group.id, part);
        }
    }
}

fn check_memory(call: JobCall, memory: Range<u64>) {
    let is_there = |address| bounds::is_readable(address) || allocations::find(address).is_ok();
    let is_valid = memory.is_empty() || (is_there(memory.start) && is_there(memory.end - 1));
    if !is_valid {
        let what = format!(
            "is given memory at {:#x} that the program does not have",
            memory.start
        );
        Complaint::new(what, "allocate it first, or use `MPI_Win_allocate`").report(call);
    }
}

/// For the program's call that frees the block at `address`.
pub(crate) fn before_free(call: ProgramCall, address: u64) {
    if IS_ANY_LENT.load(Relaxed) && activity::is_recording() {
        thread::guarded(|| check_free(call, address));
    }
}

pub(super) fn check_free(call: ProgramCall, address: u64) {
    let lent = lock(&SPACES)
        .lent
        .values()
        .copied()
        .find(|(base, _)| *base == address);
    if let Some((_, made_at)) = lent {
        let mut complaint = Complaint::new(
            "frees the memory of a window that is still open",
            "call `MPI_Win_free` first",
        );
        // An access that comes after it is reported as a race.
        complaint.is_harmless = true;
        complaint.related = Some((made_at, "the window is made here"));
        complaint.report_at(call.name, call.position);
    }
}

/// For a local variable whose function is returning.
pub(crate) fn before_variable_ends(addresses: Range<u64>) {
    if IS_ANY_LENT.load(Relaxed) && activity::is_recording() {
        thread::guarded(|| check_end_of_variable(addresses));
    }
}

fn check_end_of_variable(addresses: Range<u64>) {
    let lent: Vec<_> = lock(&SPACES).lent.values().copied().collect();
    for (base, made_at) in lent {
        if addresses.contains(&base) {
            let complaint = Complaint::new(
                "is given a local variable, whose function returns while the window is open",
                "free the window first, or use `MPI_Win_allocate`",
            );
            complaint.report_at("MPI_Win_create", made_at);
        }
    }
}

/// Once MPI has ended, no rank can reach them.
pub(super) fn forget_lent_memory() {
    lock(&SPACES).lent.clear();
}

/// A dynamic window's displacements are addresses.
pub(super) fn attach(call: JobCall) -> OnReturn {
    let group = group_of(call)?;
    let start = call.get(Role::Base)?;
    if allocations::assume_written_from(start) {
        call.report_gap("other ranks' accesses to the GPU memory given to");
    } else {
        let end = start.saturating_add(call.get(Role::Bytes)?);
        expose(group.id, group.peers.len(), 0, start..end, 1);
    }
    None
}

pub(super) fn free(call: JobCall, space: u64) {
    conceal(space);
    lock(&SPACES).lent.remove(&space);
    if let Some(handle) = handle_of(call) {
        lock(&SPACES).windows.remove(&handle);
    }
}

fn handle_of(call: JobCall) -> Option<u64> {
    call.handle(Role::Window).or(call.handle_at(Role::Out, 0))
}

pub(super) fn known_group_of(call: JobCall) -> Option<Arc<Group>> {
    let handle = handle_of(call)?;
    lock(&SPACES).windows.get(&handle).cloned()
}

/// The group of the call's window.
pub(super) fn group_of(call: JobCall) -> Option<Arc<Group>> {
    handle_of(call)?;
    let group = known_group_of(call);
    if group.is_none() {
        call.report_unknown_buffers("a window whose creation was not seen, in");
    }
    group
}

/// What a flush is of: the window, or the context.
pub(super) fn scope_of(call: JobCall) -> Option<u64> {
    if call.model() == Model::Mpi {
        return Some(group_of(call)?.id);
    }
    match call.get(Role::Context) {
        Some(context) if Some(context) != library::default_context() => Some(context),
        _ => Some(DEFAULT_CONTEXT),
    }
}

/// As a rank of the world.
pub(super) fn target_of(call: JobCall) -> Option<u32> {
    match call.model() {
        Model::Mpi => group_of(call)?.peer(call.int(Role::To)?),
        // It is last, and a `long double` before it fills two words.
        Model::Shmem if call.has(Role::To) => Some(call.program.arguments.all().last()? as u32),
        _ => Some(call.int(Role::To)? as u32),
    }
}

/// `role` is that of the symmetric address, if there is no window.
pub(super) fn place_of(call: JobCall, role: Role, rank: u32) -> Option<RemotePlace> {
    match call.model() {
        Model::Mpi => Some(RemotePlace {
            rank,
            space: group_of(call)?.id,
            displacement: call.get(Role::Offset)?,
        }),
        Model::Shmem => {
            let place = symmetric_place(call.get(role)?, rank);
            if place.is_none() {
                call.report_gap("an address that is not known to be symmetric, in");
            }
            place
        }
        Model::Nvshmem | Model::Nccl => None,
    }
}

fn symmetric_place(address: u64, rank: u32) -> Option<RemotePlace> {
    let spaces = lock(&SPACES);
    let (start, block) = spaces.symmetric.range(..=address).next_back()?;
    if address >= block.end {
        return None;
    }
    Some(RemotePlace {
        rank,
        space: block.space,
        displacement: address - start,
    })
}
