//! Picks out the barriers and the messages that advice may be given on.

use scabbard_api::spmd::{Kind, Model, Pattern, Timing};
use scabbard_trace::{GuardKind, WaitKind};

use super::buffers::CallBuffer;
use super::call::JobCall;
use super::fortran;
use crate::advice::transfers::{self, ExpectedMessage};
use crate::advice::{self, TimedWait};
use crate::call::CallOrigin;
use crate::thread::State;

/// Returns the wait, if the call is a barrier of the program's own.
pub(super) fn begin_call(state: &mut State, call: JobCall) -> Option<TimedWait> {
    let name = call.name();
    if name == "MPI_Cancel" {
        transfers::forget_expected_messages();
    }
    // The length of a message is a result of it too.
    if name.starts_with("MPI_Get_count") || name.starts_with("MPI_Get_elements") {
        advice::write_guard(state, GuardKind::Unseen);
    }
    let is_a_barrier = matches!(
        (call.model(), call.description.kind),
        (
            Model::Mpi | Model::Shmem,
            Kind::Collective(Pattern::Barrier)
        ) | (Model::Shmem, Kind::Fence)
    );
    let blocks = call.description.timing == Timing::Blocking;
    if !is_a_barrier || !blocks || !is_the_programs_own(call) {
        return None;
    }
    // What the thread has done until now is no part of the barrier.
    state.end_stretch();
    let position = call.position();
    Some(TimedWait::begin(state, name, position, WaitKind::Barrier))
}

/// For a receive or a broadcast that fills one range of bytes.
pub(super) fn expected_message(call: JobCall, buffers: &[CallBuffer]) -> Option<ExpectedMessage> {
    let brings_a_message = matches!(
        call.description.kind,
        Kind::Message | Kind::Collective(Pattern::Broadcast)
    );
    if !advice::is_asked_for() || !brings_a_message || call.model() != Model::Mpi {
        return None;
    }
    let filled = buffers.iter().find(|buffer| buffer.writes)?;
    let span = filled.bytes.span()?;
    if filled.bytes.len() != span.end - span.start || !is_the_programs_own(call) {
        return None;
    }
    ExpectedMessage::new(call.name(), call.position(), span)
}

fn is_the_programs_own(call: JobCall) -> bool {
    let is_instrumented = call.program.origin == CallOrigin::Instrumented;
    (is_instrumented || fortran::is_in_the_programs_call()) && !advice::is_a_librarys_call()
}
