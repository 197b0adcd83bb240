//! Turns the calls of MPI, OpenSHMEM, NVSHMEM and NCCL into neutral events, following their
//! descriptions in `api/`.
//!
//! Each rank writes a trace of its own, and never talks to another on the checker's behalf. So what
//! ranks share (a communicator, a message's channel, a window) gets a number that each of them can
//! work out alone, and the verifier joins the traces by those numbers.
//!
//! A thread does nothing while it is in a call, so what the call releases, and what it holds only
//! until it returns, is written before it is made. A job that hangs there has then left its mark.
//!
//! A call with no description is reported as unchecked.
//!
//! Each module uses only those on the rows below its own, and keeps its own state behind its own
//! lock. None of those locks is held while another is taken, but for `library`'s caches.
//!
//! | Modules | Their job |
//! | --- | --- |
//! | `communicators`, `epochs`, `remote` | New groups; one-sided synchronisation and accesses |
//! | `collectives`, `messages`, `requests`, `windows` | What each family of calls does |
//! | `blocks`, `operations`, `statuses` | A call's blocks; an operation that can be started |
//! | `nccl` | NCCL's groups, whose calls take effect at their end |
//! | `rounds` | One collective call of a group |
//! | `endings` | What an operation's completion tells the thread |
//! | `outstanding` | One-sided operations that are not complete yet |
//! | `buffers`, `groups` | The memory that a call holds; who is in a communicator |
//! | `datatypes` | The layout of a call's datatype |
//! | `call`, `layout`, `world` | A call's arguments; a type's bytes; this rank and the job's size |
//! | `library` | Questions for the program's own library |
//! | `events`, `fortran` | Writing to the trace; what a Fortran binding's own arguments add |

mod blocks;
mod buffers;
mod call;
mod collectives;
mod communicators;
mod datatypes;
mod endings;
mod epochs;
mod events;
mod fortran;
mod groups;
mod layout;
mod library;
mod messages;
mod nccl;
mod operations;
mod outstanding;
mod remote;
mod requests;
mod rounds;
mod short_messages;
mod statuses;
mod windows;
mod world;

use scabbard_api::spmd::{self, Kind, Model, Pattern, Role, SpmdCall};
use scabbard_recorder::allocations;
use scabbard_trace::Stage;

use self::call::{JobCall, NCCL_IN_PROGRESS, OnReturn, SUCCESS, on_return};
pub(crate) use self::events::has_communicated;
pub(crate) use self::fortran::before_binding;
use self::operations::Operation;
use self::outstanding::Completion;
pub(crate) use self::world::{add_summary, has_started};
use crate::call::{AfterCall, ProgramCall};
use crate::start_ups;
use crate::thread::{LibraryScope, State, with_state};

pub(crate) fn before(program: ProgramCall, description: Option<SpmdCall>) -> AfterCall {
    let inside = LibraryScope::enter();
    fortran::note_a_call_of_c();
    let is_local = description
        .is_none_or(|it| matches!(it.kind, Kind::Local { .. } | Kind::Rank | Kind::Size));
    let second_half = with_state(|state| {
        let Some(description) = description else {
            meet_undescribed(state, program);
            return None;
        };
        if is_local && description.model == Model::Nccl {
            return nccl::follow_local_call(
                state,
                JobCall {
                    program,
                    description,
                },
            );
        }
        if is_local {
            // These are `MPI_Pack_external` and `MPI_Unpack_external`.
            if program.name.ends_with("ack_external") {
                record_unseen(state, program);
            }
            return None;
        }
        state.end_stretch();
        // It may make another rank's writes visible.
        allocations::ordinary::forget();
        // A finding from the source alone says whether the run came here.
        program.position.site();
        begin(
            state,
            JobCall {
                program,
                description,
            },
        )
    });
    Box::new(move |result| {
        with_state(|state| {
            if !is_local {
                // What a reduction's own function did to the buffers is the call's doing.
                state.recorder.discard();
            }
            if let Some(second_half) = second_half.flatten() {
                second_half(state, result);
            }
            if let Some(description) = description {
                note_outcome(program, description, result);
            }
        });
        drop(inside);
    })
}

fn begin(state: &mut State, call: JobCall) -> OnReturn {
    let model = call.model();
    let kind = call.description.kind;
    if kind == Kind::Init {
        return initialise(call);
    }
    if matches!(model, Model::Mpi | Model::Shmem) && !world::identify(model) {
        let name = call.program.name;
        let what = format!("`{name}` and all such calls, since no world of ranks has been started");
        let is_a_gap = model == Model::Shmem || call.has(Role::Comm);
        call.position().report_unchecked(what, is_a_gap);
        return None;
    }
    requests::end_freed(state, call);
    match kind {
        Kind::Finalize => finalise(state, call),
        Kind::Message => requests::issue(state, call, messages::plan(call)),
        Kind::Probe { takes } => messages::probe(call, takes),
        Kind::Collective(pattern) => {
            if pattern == Pattern::Other {
                record_unseen(state, call.program);
            }
            requests::issue(state, call, collectives::plan(call, pattern)?)
        }
        Kind::Buffers => requests::issue(state, call, Operation::of_buffers_alone(call)),
        Kind::Complete | Kind::Inspect => requests::complete(call),
        Kind::Start => requests::start(state, call),
        Kind::FreeRequest => requests::free(call),
        Kind::Cancel => requests::cancel(call),
        Kind::NewCommunicator { .. } => communicators::make(state, call),
        Kind::FreeCommunicator => communicators::free(call),
        Kind::FreeType => datatypes::free(call),
        Kind::NewWindow => windows::make(state, call),
        Kind::Attach => windows::attach(call),
        Kind::AllocateSymmetric => windows::allocate_symmetric(state, call),
        Kind::Remote {
            reads,
            writes,
            is_atomic,
        } => remote::reach_out(
            state,
            call,
            remote::RemoteEffect {
                reads,
                writes,
                is_atomic,
            },
        ),
        Kind::Abort | Kind::GroupOf | Kind::Subgroup { .. } | Kind::NewType | Kind::Allocate => {
            None
        }
        _ => epochs::synchronise(state, call),
    }
}

fn initialise(call: JobCall) -> OnReturn {
    on_return(move |state, result| {
        let has_started = result == SUCCESS && world::identify(call.model());
        if has_started && call.model() == Model::Shmem {
            windows::expose_variables();
            rounds::barrier(state, call, groups::of(call), Stage::Blocking).finish(state, None);
        }
    })
}

fn finalise(state: &mut State, call: JobCall) -> OnReturn {
    outstanding::flush(state, None, None, Completion::AtTheTarget);
    if call.model() == Model::Mpi {
        requests::abandon_all();
    }
    let ending = rounds::barrier(state, call, groups::of(call), Stage::Ending);
    on_return(move |state, _| ending.finish(state, None))
}

/// For a call that is done with its arguments when it returns, and may have touched whatever they
/// point to.
fn record_unseen(state: &mut State, call: ProgramCall) {
    for word in call.arguments.all() {
        allocations::assume_written_from(word);
        state.recorder.record_unseen(call.position, call.name, word);
    }
    state.end_stretch();
}

fn meet_undescribed(state: &mut State, call: ProgramCall) {
    record_unseen(state, call);
    let what = format!("`{}`, which has no description", call.name);
    let is_a_gap = spmd::reaches_beyond_its_arguments(call.name);
    call.position.report_unchecked(what, is_a_gap);
}

fn note_outcome(call: ProgramCall, description: SpmdCall, result: i64) {
    let is_nccl = description.model == Model::Nccl;
    if result == SUCCESS || (is_nccl && result == NCCL_IN_PROGRESS) {
        return;
    }
    if spmd::starts_a_library(call.name, description) {
        start_ups::note_failure(call.name, call.position);
    } else if is_nccl && description.has(Role::Stream) {
        start_ups::note_failed_work(call.name, call.position);
    }
}
