//! Describes copies, fills and messages, for advice on those that are redundant.
//!
//! The verifier goes by the recorded writes. Ordinary memory can also change with no record, as when
//! an argument is put on the stack. So such a buffer is hashed too, and counts as unchanged only if
//! both agree.

use std::ops::Range;
use std::sync::{LazyLock, Mutex};

use rustc_hash::{FxHashMap, FxHashSet};
use scabbard_api::gpu::{Contents, Movement};
use scabbard_recorder::{Position, allocations, lock, log, watched};
use scabbard_trace::{CallSite, Hint, Span, ThreadId, TransferHint, TransferSource, WorkId};

use super::{call_site, is_a_librarys_call, is_asked_for};
use crate::ffi::hash_bytes;
use crate::thread::{self, State};

const MOST_HASHES: usize = 1 << 16;
/// Each buffer that is followed makes the end of each of MPI's calls a little slower.
const MOST_FOLLOWED_BUFFERS: usize = 256;
/// A shorter message is mostly there for the order that it gives.
const SHORTEST_MESSAGE: u64 = 32;
/// The number of no window.
const SPACE_OF_BUFFERS: u64 = u64::MAX;

#[derive(Default)]
struct Buffers {
    /// What each held after its latest transfer.
    hashes: FxHashMap<Span, u128>,
    followed: FxHashSet<Span>,
    /// By the calls that hold their buffers.
    expected: FxHashMap<WorkId, ExpectedMessage>,
}

static BUFFERS: LazyLock<Mutex<Buffers>> = LazyLock::new(Mutex::default);

/// Returns whether the buffer held the same when this was last called for it.
fn update_hash(buffer: Span) -> bool {
    let hash = hash_bytes(buffer.start, buffer.size);
    let hashes = &mut lock(&BUFFERS).hashes;
    if hashes.len() == MOST_HASHES {
        hashes.clear();
    }
    hashes.insert(buffer, hash) == Some(hash)
}

/// The same for a buffer that a transfer fills. A variable on the stack may be a new one in the
/// place of the old.
fn update_hash_of_target(buffer: Span) -> bool {
    let is_unchanged = update_hash(buffer);
    is_unchanged && !thread::stack().contains(&buffer.start)
}

/// A caller that is not instrumented, such as Python's interpreter, could read a result unseen.
fn is_under_main(position: Position) -> bool {
    let functions = position.users_functions();
    functions
        .last()
        .is_some_and(|it| it == "main" || it == "MAIN__")
}

/// A copy or a fill whose call is in progress.
pub(crate) struct HintedTransfer {
    thread: ThreadId,
    to: Span,
}

impl HintedTransfer {
    /// A call that `blocks` is done with ordinary memory when it returns.
    pub(crate) fn begin(
        state: &mut State,
        name: &'static str,
        position: Position,
        movement: Movement,
        blocks: bool,
    ) -> Option<Self> {
        let size = movement.shape.bytes();
        if !is_asked_for() || size != movement.shape.width || !is_under_main(position) {
            return None;
        }
        if is_a_librarys_call() {
            return None;
        }
        let to = allocations::span_at(movement.to.address, size);
        let source = match movement.contents {
            Contents::CopyOf(from) => {
                TransferSource::Copy(allocations::span_at(from.address, size))
            }
            Contents::Pattern {
                value,
                element_bytes,
            } => TransferSource::Fill {
                value,
                width: element_bytes,
            },
        };
        let is_unchanged = match source {
            TransferSource::Copy(from) if from.is_ordinary() => {
                if !blocks || to.is_ordinary() {
                    return None;
                }
                update_hash(from)
            }
            TransferSource::Copy(_) if to.is_ordinary() && blocks => update_hash_of_target(to),
            _ if to.is_ordinary() => return None,
            _ => true,
        };
        let thread = state.id();
        state.end_stretch();
        log::hint(Hint::TransferBegins(Box::new(TransferHint {
            thread,
            call: call_site(name, position),
            to,
            source,
            is_unchanged,
        })));
        Some(Self { thread, to })
    }

    /// The call's own use of ordinary memory must have been recorded.
    pub(crate) fn end(self, state: &mut State, has_succeeded: bool) {
        if has_succeeded && self.to.is_ordinary() {
            update_hash_of_target(self.to);
        }
        state.end_stretch();
        log::hint(Hint::TransferEnds {
            thread: self.thread,
            has_succeeded,
        });
    }
}

/// A message for which a call has given a buffer.
#[derive(Clone, Copy)]
pub(crate) struct ExpectedMessage {
    call: CallSite,
    to: Span,
}

impl ExpectedMessage {
    /// From now on, the buffer's accesses are recorded even while nothing is pending.
    pub(crate) fn new(name: &'static str, position: Position, buffer: Range<u64>) -> Option<Self> {
        let size = buffer.end - buffer.start;
        if !is_asked_for() || size < SHORTEST_MESSAGE || !is_under_main(position) {
            return None;
        }
        let to = allocations::span_at(buffer.start, size);
        if to.is_ordinary() && !follow(to) {
            return None;
        }
        Some(Self {
            call: call_site(name, position),
            to,
        })
    }

    /// For a call that returns before its message has come. `hold` is its hold on the buffer.
    pub(crate) fn leave_with(self, hold: WorkId) {
        lock(&BUFFERS).expected.insert(hold, self);
    }

    pub(crate) fn arrive(self) {
        log::hint(Hint::Received {
            call: self.call,
            to: self.to,
            is_unchanged: self.to.is_ordinary() && update_hash_of_target(self.to),
        });
    }
}

/// False if there are too many.
fn follow(buffer: Span) -> bool {
    let followed = &mut lock(&BUFFERS).followed;
    if followed.len() < MOST_FOLLOWED_BUFFERS && followed.insert(buffer) {
        watched::expose(SPACE_OF_BUFFERS, buffer.offsets());
    }
    followed.contains(&buffer)
}

/// The call has let go of its buffers.
pub(crate) fn end_hold(hold: WorkId, has_completed: bool) {
    if !is_asked_for() {
        return;
    }
    let expected = lock(&BUFFERS).expected.remove(&hold);
    if let Some(message) = expected.filter(|_| has_completed) {
        message.arrive();
    }
}

/// Some of the messages that are expected may never come.
pub(crate) fn forget_expected_messages() {
    lock(&BUFFERS).expected.clear();
}
