//! A call's hold on its buffers.
//!
//! The library may touch a buffer at any time from the call until its completion. So the bytes are
//! recorded as the accesses of an actor of its own, which lasts that long.

use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashSet;
use scabbard_abi::{Mark, MarkKind};
use scabbard_api::spmd::{Model, Role};
use scabbard_footprint::{Builder, ByteSet, Piece};
use scabbard_recorder::{Position, allocations, lock, log, watched};
use scabbard_trace::{Access, Actor, Event, WorkId};

use super::call::JobCall;
use super::layout::TypeLayout;
use super::{buffer_rules, datatypes};
use crate::memory_errors::{self, Suspect};
use crate::thread::State;

pub(super) const SENT: [Role; 2] = [Role::SendCount, Role::SendType];
pub(super) const RECEIVED: [Role; 2] = [Role::RecvCount, Role::RecvType];

#[derive(Clone)]
pub(super) struct CallBuffer {
    pub(super) writes: bool,
    pub(super) bytes: ByteSet,
}

impl CallBuffer {
    /// The argument with `role`, taken as `blocks` times what its count and type say.
    pub(super) fn of(call: JobCall, role: Role, blocks: u64) -> Option<Self> {
        if call.arg(role).is_none() || call.is_in_place(role) {
            return None;
        }
        let layout = match role {
            Role::Recv => datatypes::amount(call, RECEIVED, Some(Role::RecvStride), blocks),
            _ => datatypes::amount(call, SENT, Some(Role::SendStride), blocks),
        };
        Self::of_parts(call, role, layout.as_slice())
    }

    pub(super) fn of_parts(call: JobCall, role: Role, parts: &[TypeLayout]) -> Option<Self> {
        let address = call.get(role)?;
        let mut bytes = Builder::default();
        for part in parts {
            part.add_to(&mut bytes, address);
        }
        let bytes = bytes.finish();
        if call.model() == Model::Mpi && !buffer_rules::is_valid(call, role, parts, &bytes) {
            return None;
        }
        Some(Self {
            writes: role == Role::Recv,
            bytes,
        })
    }

    /// Reports it if it runs out of GPU memory or a block of the heap, or that has been freed.
    pub(super) fn is_misused(
        &self,
        state: &mut State,
        name: &'static str,
        position: Position,
    ) -> bool {
        if state.recorder.leaves_out(position) {
            return false;
        }
        let call = Suspect {
            actor: state.actor(),
            name,
            position,
        };
        let access = if self.writes {
            Access::WRITE
        } else {
            Access::READ
        };
        let is_misused = self.bytes.pieces().iter().any(|piece| {
            let Piece::Run(run) = piece else {
                return false;
            };
            // A datatype may join separate objects, and any two blocks of one size look like a
            // stride. On the heap, more than two often do.
            (run.count() != 2 && memory_errors::buffers::check(call, access, piece.span()))
                || (run.count() == 1
                    && memory_errors::buffers::check_on_the_heap(call, access, piece.span()))
        });
        if is_misused {
            // The call may well crash.
            log::flush();
        }
        if is_misused && let Some(span) = self.bytes.span() {
            allocations::assume_written_from(span.start);
        }
        is_misused
    }

    /// What `MPI_Pack` fills, or `MPI_Unpack` reads: the elements' bytes, with no gaps.
    pub(super) fn packed(call: JobCall) -> Option<Self> {
        let address = call.get(Role::Packed)?;
        let offset = call.item(Role::Position, 0, call.count_bytes())?;
        let layout = datatypes::amount(call, SENT, Some(Role::SendStride), 1);
        let size = layout.map_or(0, |layout| layout.size);
        let start = address.wrapping_add_signed(offset);
        let mut bytes = Builder::default();
        bytes.add(start..start.saturating_add(size));
        Some(Self {
            writes: call.has(Role::Send),
            bytes: bytes.finish(),
        })
    }
}

#[derive(Default)]
struct Holders {
    /// How many calls are taking hold of their buffers, and have no id yet.
    starting: usize,
    calls: FxHashSet<WorkId>,
}

static HOLDERS: LazyLock<Mutex<Holders>> = LazyLock::new(Mutex::default);

fn record(state: &mut State, name: &'static str, position: Position, buffers: &[CallBuffer]) {
    for buffer in buffers {
        if buffer.is_misused(state, name, position) {
            continue;
        }
        // A message may carry padding and the like, so sending is never an unmatched read.
        let kind = if buffer.writes {
            MarkKind::Store
        } else {
            MarkKind::LoadToMove
        };
        for piece in buffer.bytes.pieces() {
            state
                .recorder
                .record_piece(position, Mark::plain(kind), piece);
        }
    }
}

/// For a call that is done with its buffers when it returns.
pub(super) fn use_at_once(
    state: &mut State,
    name: &'static str,
    position: Position,
    buffers: &[CallBuffer],
) {
    record(state, name, position, buffers);
    state.attribute_to_call(name, position);
}

/// For a call that keeps its buffers until [`release`].
pub(super) fn hold(
    state: &mut State,
    name: &'static str,
    position: Position,
    buffers: &[CallBuffer],
) -> WorkId {
    // Counting it now keeps another thread from releasing what it is about to watch.
    lock(&HOLDERS).starting += 1;
    for buffer in buffers {
        if let Some(span) = buffer.bytes.span() {
            watched::hold(span);
        }
    }
    record(state, name, position, buffers);
    let actor = state.actor();
    let id = state.recorder.finish_as_open_call(actor, name, position);

    let mut holders = lock(&HOLDERS);
    holders.starting -= 1;
    let is_new = holders.calls.insert(id);
    debug_assert!(is_new, "each hold has an id of its own");
    id
}

/// A call may be completed in two ways, of which the first counts.
pub(super) fn release(id: WorkId, by: Option<Actor>) {
    let mut holders = lock(&HOLDERS);
    if holders.calls.remove(&id) {
        log::emit(Event::Complete { id, by });
        if holders.calls.is_empty() && holders.starting == 0 {
            watched::release_all();
        }
        drop(holders);
        crate::advice::transfers::end_hold(id, by.is_some());
    }
}
