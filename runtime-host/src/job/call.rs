//! A call of a job's library, with its arguments found by their roles.

use scabbard_api::Arg;
use scabbard_api::spmd::{Kind, Model, Role, SpmdCall};
use scabbard_recorder::{Position, allocations};

use super::library::Mpi;
use crate::call::ProgramCall;
use crate::ffi::CallArguments;
use crate::thread::State;

pub(super) const SUCCESS: i64 = 0;
/// The call has not failed, but is still being set up.
pub(super) const NCCL_IN_PROGRESS: i64 = 7;

pub(super) const INT_BYTES: u64 = 4;
pub(super) const WORD_BYTES: u64 = 8;

/// What is left to do, if anything, when the call has returned. It takes the call's result.
pub(super) type OnReturn = Option<Box<dyn FnOnce(&mut State, i64)>>;

pub(super) fn on_return(effect: impl FnOnce(&mut State, i64) + 'static) -> OnReturn {
    Some(Box::new(effect))
}

/// The methods that take a role give `None` if the call has no such argument.
#[derive(Clone, Copy)]
pub(super) struct JobCall {
    pub(super) program: ProgramCall,
    pub(super) description: SpmdCall,
}

impl JobCall {
    /// Without the marks of the profiling interface and of large counts.
    pub(super) fn name(self) -> &'static str {
        self.program
            .name
            .trim_start_matches('P')
            .trim_end_matches("_c")
    }

    /// For keeping once it has returned.
    pub(super) fn without_arguments(mut self) -> Self {
        self.program.arguments = CallArguments::none();
        self
    }

    pub(super) fn position(self) -> Position {
        self.program.position
    }

    pub(super) fn model(self) -> Model {
        self.description.model
    }

    /// It involves no other process.
    pub(super) fn is_local(self) -> bool {
        matches!(
            self.description.kind,
            Kind::Local { .. } | Kind::Rank | Kind::Size
        )
    }

    pub(super) fn has(self, role: Role) -> bool {
        self.description.has(role)
    }

    pub(super) fn arg(self, role: Role) -> Option<Arg> {
        self.description.position(role).map(Arg)
    }

    pub(super) fn get(self, role: Role) -> Option<u64> {
        Some(self.program.arguments.get(self.arg(role)?))
    }

    pub(super) fn int(self, role: Role) -> Option<i64> {
        Some((self.get(role)? as i32).into())
    }

    pub(super) fn count(self, role: Role) -> Option<u64> {
        // OpenSHMEM's oldest reductions count in an `int`, unlike the rest of its calls.
        let is_an_old_reduction =
            self.has(Role::LogStride) && self.program.name.ends_with("to_all");
        if self.description.is_large && !is_an_old_reduction {
            self.get(role)
        } else {
            Some(self.int(role)?.max(0) as u64)
        }
    }

    /// The size of a count in memory.
    pub(super) fn count_bytes(self) -> u64 {
        if self.description.is_large {
            WORD_BYTES
        } else {
            INT_BYTES
        }
    }

    pub(super) fn handle_bytes(self) -> u64 {
        match self.model() {
            Model::Mpi => Mpi::get().abi.handle_bytes(),
            Model::Nvshmem => INT_BYTES,
            Model::Shmem | Model::Nccl => WORD_BYTES,
        }
    }

    fn as_handle(self, word: u64) -> u64 {
        if self.handle_bytes() == INT_BYTES {
            (word as u32).into()
        } else {
            word
        }
    }

    pub(super) fn handle(self, role: Role) -> Option<u64> {
        Some(self.as_handle(self.get(role)?))
    }

    /// For a call whose row has no roles.
    pub(super) fn first_handle(self) -> u64 {
        self.as_handle(self.program.arguments.get(Arg(0)))
    }

    /// As it was given, even if it is negative.
    pub(super) fn signed_count(self, role: Role) -> Option<i64> {
        if self.description.is_large {
            Some(self.get(role)? as i64)
        } else {
            self.int(role)
        }
    }

    /// Of the array that an argument points to.
    pub(super) fn item(self, role: Role, index: u64, bytes: u64) -> Option<i64> {
        self.program
            .arguments
            .number(self.arg(role)?, index * bytes, bytes)
    }

    pub(super) fn int_at(self, role: Role, index: u64) -> Option<i64> {
        self.item(role, index, INT_BYTES)
    }

    pub(super) fn handle_at(self, role: Role, index: u64) -> Option<u64> {
        let word = self.item(role, index, self.handle_bytes())?;
        Some(self.as_handle(word as u64))
    }

    /// For a test or a probe that has returned: whether it found nothing.
    pub(super) fn has_answered_no(self) -> bool {
        self.int_at(Role::Flag, 0) == Some(0)
    }

    pub(super) fn is_in_place(self, role: Role) -> bool {
        self.model() == Model::Mpi && self.get(role) == Some(Mpi::get().abi.in_place() as u64)
    }

    /// For something that could hide a bug, so that the run cannot be called clean.
    pub(super) fn report_gap(self, what: &str) {
        self.position()
            .make_incomplete(format!("{what} `{}`", self.program.name));
    }

    /// The same, for a call whose buffers are not known.
    pub(super) fn report_unknown_buffers(self, what: &str) {
        for word in self.program.arguments.all() {
            allocations::assume_written_from(word);
        }
        self.report_gap(what);
    }
}
