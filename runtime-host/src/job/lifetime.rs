//! The start and the end of a job's library, and the calls that come outside them.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use scabbard_api::spmd::{Kind, Model, Role};
use scabbard_recorder::{Position, log};
use scabbard_trace::{ProgressEvent, RankState, Stage};

use super::call::{JobCall, OnReturn, SUCCESS, on_return};
use super::library::{Guarded, Mpi};
use super::misuse::Complaint;
use super::outstanding::{self, Completion};
use super::{
    failures, groups, handles, progress, requests, rounds, standstill, threads, windows, world,
};
use crate::thread::{State, is_in_a_library};

/// The call that started `MPI_COMM_WORLD`, if it was seen.
static STARTED_BY: OnceLock<(&str, Position)> = OnceLock::new();
static HAS_FINISHED: AtomicBool = AtomicBool::new(false);
static IS_ABORTING: AtomicBool = AtomicBool::new(false);

pub(super) fn initialise(call: JobCall) -> OnReturn {
    standstill::prepare();
    let earlier_threads = threads::list();
    on_return(move |state, result| {
        if result != SUCCESS {
            return;
        }
        if let Some(session) = call.handle_at(Role::Session, 0) {
            Mpi::get().find_world_of_session(session);
        }
        if !world::identify(call.model()) {
            return;
        }
        match call.model() {
            Model::Shmem => {
                windows::expose_variables();
                rounds::barrier(state, call, groups::of(call), Stage::Blocking).finish(state, None);
            }
            // Each session has a level of its own, so none is checked.
            Model::Mpi if call.has(Role::Session) => {
                threads::start(threads::MULTIPLE, &earlier_threads)
            }
            Model::Mpi => {
                let mpi = Mpi::get();
                STARTED_BY.get_or_init(|| (call.name(), call.position()));
                threads::start(
                    mpi.thread_level().unwrap_or(threads::MULTIPLE),
                    &earlier_threads,
                );
                failures::guard(Guarded::Communicator(mpi.world));
                failures::guard(Guarded::Communicator(mpi.own_communicator()));
            }
            Model::Nvshmem | Model::Nccl => {}
        }
        if call.model() == Model::Mpi {
            standstill::announce(RankState::Running);
        }
    })
}

/// For an MPI that was started where that could not be seen, so that its threads are not known.
pub(super) fn catch_up() {
    if !threads::have_started() {
        standstill::prepare();
        let level = Mpi::get().thread_level().unwrap_or(threads::MULTIPLE);
        threads::start_unseen(level);
    }
}

pub(super) fn finalise(state: &mut State, call: JobCall) -> OnReturn {
    outstanding::flush(state, None, None, Completion::AtTheTarget);
    let is_mpi = call.model() == Model::Mpi;
    if is_mpi {
        requests::abandon_all();
    }
    let ending = rounds::barrier(state, call, groups::of(call), Stage::Ending);
    on_return(move |state, _| {
        ending.finish(state, None);
        if is_mpi {
            HAS_FINISHED.store(true, Relaxed);
            windows::forget_lent_memory();
            handles::report_leaks();
            if let Some((name, position)) = STARTED_BY.get() {
                threads::check_for_teams(name, *position);
            }
        }
    })
}

pub(super) fn abort() -> OnReturn {
    IS_ABORTING.store(true, Relaxed);
    log::flush();
    None
}

/// Reports a use of `MPI_COMM_WORLD` while there is none, and returns whether it did.
pub(super) fn is_untimely(call: JobCall) -> bool {
    let mpi = Mpi::get();
    let is_on_the_world =
        call.description.kind == Kind::Finalize || call.handle(Role::Comm) == Some(mpi.world);
    if !is_on_the_world {
        return false;
    }
    let complaint = if HAS_FINISHED.load(Relaxed) {
        Complaint::new("is called after `MPI_Finalize`", "make it earlier")
    } else if !world::has_started() && mpi.is_initialised() == Some(false) {
        Complaint::new("is called before `MPI_Init`", "call `MPI_Init` first")
    } else {
        return false;
    };
    complaint.report(call);
    true
}

/// For when the process exits, before its trace is closed.
pub(crate) fn before_exit() {
    if !threads::have_started() {
        return;
    }
    if let Some((name, position)) = STARTED_BY.get()
        && !HAS_FINISHED.load(Relaxed)
        && !IS_ABORTING.load(Relaxed)
        && !standstill::has_failed()
        // The library exits by itself on some errors.
        && !is_in_a_library()
        && Mpi::get().is_finalised() == Some(false)
    {
        let fix = "call `MPI_Finalize` on every path, or `MPI_Abort` after an error";
        Complaint::new("is called, but the rank exits without `MPI_Finalize`", fix)
            .report_at(name, *position);
    }
    progress::note(ProgressEvent::Exited);
}

pub(crate) fn after_exit() {
    if threads::have_started() {
        standstill::announce(RankState::Ended);
    }
}
