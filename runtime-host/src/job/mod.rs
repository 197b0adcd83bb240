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
//! | `lifetime`, `arguments` | The library's start and end; arguments that it forbids |
//! | `files`, `epochs`, `remote` | Collective I/O; one-sided synchronisation and accesses |
//! | `communicators`, `epoch_rules` | New groups; when a window may be accessed |
//! | `collectives`, `requests`, `windows` | What each family of calls does |
//! | `partitions`, `balance`, `failures` | A message's parts; a collective's checksums; fatal errors |
//! | `messages`, `standstill`, `stream_waits` | Sends and receives; a rank that hangs; NCCL's waits |
//! | `hints` | The barriers and messages that advice may be given on |
//! | `blocks`, `operations`, `statuses` | A call's blocks; an operation that can be started |
//! | `nccl` | NCCL's groups, whose calls take effect at their end |
//! | `shared_objects` | What a call needs to itself, among threads |
//! | `rounds`, `threads` | One collective call of a group; who may make a call |
//! | `endings` | What an operation's completion tells the thread |
//! | `outstanding` | One-sided operations that are not complete yet |
//! | `buffers`, `groups` | The memory that a call holds; who is in a communicator |
//! | `buffer_rules` | What MPI asks of a buffer |
//! | `datatypes`, `handles` | The layout of a call's datatype; what has not been freed |
//! | `misuse`, `layout` | Reporting a call that breaks the rules; a type's bytes |
//! | `call`, `sequences`, `world` | A call's arguments; a type's signature; this rank |
//! | `library`, `progress`, `clock` | Questions for the library; what has begun and ended; when |
//! | `events`, `fortran` | Writing to the trace; what a Fortran binding's own arguments add |

mod arguments;
mod balance;
mod blocks;
mod buffer_rules;
mod buffers;
mod call;
mod clock;
mod collectives;
mod communicators;
mod datatypes;
mod endings;
mod epoch_rules;
mod epochs;
mod events;
mod failures;
mod files;
mod fortran;
mod groups;
mod handles;
mod hints;
mod layout;
mod library;
mod lifetime;
mod messages;
mod misuse;
mod nccl;
mod operations;
mod outstanding;
mod partitions;
mod progress;
mod remote;
mod requests;
mod rounds;
mod sequences;
mod shared_objects;
mod short_messages;
mod standstill;
mod statuses;
mod stream_waits;
mod threads;
mod windows;
mod world;

use scabbard_api::Arg;
use scabbard_api::spmd::{self, Kind, Model, Pattern, Role, SpmdCall, Timing};
use scabbard_recorder::allocations;

pub(crate) use self::buffer_rules::{DeclaredBuffer, declare_buffer};
use self::call::{JobCall, NCCL_IN_PROGRESS, OnReturn, SUCCESS, on_return};
pub(crate) use self::events::has_communicated;
pub(crate) use self::fortran::before_binding;
pub(crate) use self::lifetime::{after_exit, before_exit};
pub(crate) use self::standstill::{
    consult_the_board, look_for_a_stall, stop_the_other_ranks, wait_for_the_other_ranks,
};
pub(crate) use self::stream_waits::around_stream_wait;
pub(crate) use self::windows::{before_free, before_variable_ends};
pub(crate) use self::world::{add_summary, has_started};
use crate::call::{AfterCall, ProgramCall};
use crate::devices::Cpu;
use crate::ffi::write_result;
use crate::start_ups;
use crate::thread::{LibraryScope, State, with_state};

pub(crate) fn before(program: ProgramCall, description: Option<SpmdCall>) -> AfterCall {
    let inside = LibraryScope::enter();
    fortran::note_a_call_of_c();
    crate::advice::begin_call(false);
    let Some(description) = description else {
        with_state(|state| meet_undescribed(state, program));
        return Box::new(move |_| drop(inside));
    };
    let call = JobCall {
        program,
        description,
    };
    if call.name().ends_with("_support") && Cpu::is_in_use() {
        claim_device_buffers(call);
    }
    let is_local = call.is_local();
    let is_mpi = call.model() == Model::Mpi;
    let mut under_way = None;
    let mut barrier = None;
    let second_half = with_state(|state| {
        misuse::begin_call();
        if is_mpi {
            failures::set_current_call(Some(call));
            if !is_allowed(call) {
                return None;
            }
            shared_objects::before(state, call);
            handles::before(call);
        }
        barrier = hints::begin_call(state, call);
        if is_local && call.model() == Model::Nccl {
            return nccl::follow_local_call(state, call);
        }
        if is_local {
            return begin_local(call);
        }
        if is_mpi {
            under_way = Some(threads::enter(call));
        }
        state.end_stretch();
        // It may make another rank's writes visible.
        allocations::ordinary::forget();
        // A finding from the source alone says whether the run came here.
        program.position.site();
        let second_half = begin(state, call);
        wait_if_blocking(call, second_half)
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
            if let Some(barrier) = barrier {
                barrier.end(!is_mpi || result == SUCCESS);
            }
            if is_mpi && result == SUCCESS && world::has_started() {
                handles::after_success(call);
                shared_objects::after_success(call);
            }
            // What nothing has taken is no other call's.
            progress::take_begun();
            note_outcome(program, description, result);
        });
        failures::set_current_call(None);
        buffer_rules::forget_declarations();
        drop(under_way);
        drop(inside);
    })
}

/// On the CPU device, every MPI takes device buffers.
fn claim_device_buffers(call: JobCall) {
    /// MPICH's number for Intel's GPUs.
    const LEVEL_ZERO: u32 = 1;
    let arguments = call.program.arguments;
    match call.name() {
        "MPIX_Query_cuda_support" | "MPIX_Query_hip_support" | "MPIX_Query_rocm_support" => {
            arguments.answer(1)
        }
        "MPIX_GPU_query_support" if arguments.get(Arg(0)) as u32 != LEVEL_ZERO => {
            write_result(arguments.get(Arg(1)), 1i32);
            arguments.answer(SUCCESS as i32);
        }
        _ => {}
    }
}

/// Reports a call of MPI that the library is not ready for, or whose arguments it forbids.
fn is_allowed(call: JobCall) -> bool {
    if lifetime::is_untimely(call) {
        return false;
    }
    call.description.kind == Kind::Init || !world::has_started() || arguments::are_valid(call)
}

fn begin_local(call: JobCall) -> OnReturn {
    if call.model() != Model::Mpi || !world::has_started() {
        return None;
    }
    if call.name() == "MPI_Free_mem" {
        windows::check_free(call.program, call.program.arguments.get(Arg(0)));
    }
    failures::hide_from(call)
}

/// A blocking call waits for all that it has begun.
fn wait_if_blocking(call: JobCall, second_half: OnReturn) -> OnReturn {
    let blocks = call.description.timing == Timing::Blocking
        && !call.has(Role::Request)
        && !call.has(Role::Flag);
    let operations = if blocks {
        progress::take_begun()
    } else {
        Vec::new()
    };
    if operations.is_empty() {
        return second_half;
    }
    let site = progress::call_site(call.name(), call.position());
    progress::open_wait(site, operations.clone(), true);
    on_return(move |state, result| {
        // A receive that fails has still taken its message, as a rule one that was too long.
        if result != SUCCESS && call.has(Role::To) && !call.has(Role::From) {
            progress::cancel(&operations);
        }
        if let Some(second_half) = second_half {
            second_half(state, result);
        }
        progress::close_wait(site, &operations, true);
    })
}

fn begin(state: &mut State, call: JobCall) -> OnReturn {
    let model = call.model();
    let kind = call.description.kind;
    if kind == Kind::Init {
        return lifetime::initialise(call);
    }
    if matches!(model, Model::Mpi | Model::Shmem) && !world::identify(model) {
        let name = call.program.name;
        let what = format!("`{name}` and all such calls, since no world of ranks has been started");
        let is_a_gap = model == Model::Shmem || call.has(Role::Comm);
        call.position().report_unchecked(what, is_a_gap);
        return None;
    }
    if model == Model::Mpi {
        lifetime::catch_up();
    }
    requests::end_freed(state, call);
    match kind {
        Kind::Finalize => lifetime::finalise(state, call),
        Kind::Abort => lifetime::abort(),
        Kind::Partitioned => requests::make_partitioned(call),
        Kind::Partition => partitions::hand_over(state, call),
        Kind::OnFile => files::take_part(state, call),
        Kind::Message => requests::issue(state, call, messages::plan(call)),
        Kind::Probe { takes } => messages::probe(call, takes),
        Kind::Collective(pattern) => {
            if pattern == Pattern::Other {
                record_unseen(state, call.program);
            }
            requests::issue(state, call, collectives::plan(call, pattern)?)
        }
        Kind::Buffers => requests::issue(state, call, files::plan_transfer(call)),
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
        Kind::GroupOf | Kind::Subgroup { .. } | Kind::NewType | Kind::Allocate => None,
        _ => epochs::synchronise(state, call),
    }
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
