//! The calls that gcc's code on this thread is inside, and the chain of lines that they make in the
//! thread's slot.
//!
//! A call is known by its caller's stack pointer. One that an exception or a `longjmp` leaves never
//! reports its return, so it stays here until that caller, or an outer one, is next heard from.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;

use scabbard_abi::{Frame, MAX_WRAPPED_ARGUMENTS, MOST_CALLS, ThreadSlot};

use super::atomics::Acquisition;

/// Deeper calls from the user's code get no place in the chain anyway.
const CAPACITY: usize = 2 * MOST_CALLS;
/// These places are kept for calls that the runtime must hear the end of.
const RESERVED: usize = 16;

/// What is to be done when a call returns.
pub(super) enum UnfinishedCall {
    Atomic(Acquisition),
    Described {
        after: *mut c_void,
        /// `after` still reads them.
        _words: Box<CallWords>,
    },
}

/// The arguments, and after them the function.
pub(super) type CallWords = [u64; MAX_WRAPPED_ARGUMENTS + 1];

struct OpenCall {
    stack_pointer: Cell<usize>,
    /// What the slot held before the call.
    caller: Cell<*mut Frame>,
    depth: Cell<usize>,
    /// It has no destructor, so that calls can be made while the thread's other variables are being
    /// destroyed.
    pending: Cell<Option<std::mem::ManuallyDrop<UnfinishedCall>>>,
}

/// It never allocates or locks, since a signal handler's calls come here too.
struct OpenCalls {
    calls: [OpenCall; CAPACITY],
    count: Cell<usize>,
}

thread_local! {
    static OPEN: OpenCalls = const {
        OpenCalls { calls: [const { OpenCall::unused() }; CAPACITY], count: Cell::new(0) }
    };
}

impl OpenCall {
    const fn unused() -> Self {
        let caller = Cell::new(std::ptr::null_mut());
        Self {
            stack_pointer: Cell::new(0),
            caller,
            depth: Cell::new(0),
            pending: Cell::new(None),
        }
    }
}

impl OpenCalls {
    /// Ends the call that was made at `stack_pointer`, if there is one, and any that it left open.
    fn close(&self, slot: &ThreadSlot, stack_pointer: usize) -> Option<UnfinishedCall> {
        let open = &self.calls[..self.count.get()];
        // Stacks grow downwards.
        let mut inner = open
            .iter()
            .enumerate()
            .rev()
            .take_while(|(_, call)| call.stack_pointer.get() <= stack_pointer);
        let (index, call) = inner.find(|(_, call)| call.stack_pointer.get() == stack_pointer)?;
        slot.caller.store(call.caller.get(), Relaxed);
        slot.depth.store(call.depth.get(), Relaxed);
        let pending = call.pending.take().map(std::mem::ManuallyDrop::into_inner);
        self.count.set(index);
        pending
    }
}

/// `line` is null for a call in library code, which leaves the chain as it is. `begin` runs with
/// the chain in place.
pub(super) fn open(
    slot: &ThreadSlot,
    stack_pointer: usize,
    line: *mut Frame,
    begin: impl FnOnce() -> Option<UnfinishedCall>,
) {
    OPEN.with(|open| {
        // A call from the same place can be open only if something jumped out of it.
        open.close(slot, stack_pointer);
        let caller = slot.caller.load(Relaxed);
        let depth = slot.depth.load(Relaxed);
        let has_room = open.count.get() < CAPACITY - RESERVED;
        if !line.is_null() {
            slot.caller.store(line, Relaxed);
            if has_room {
                slot.calls[depth.min(MOST_CALLS)].store(line, Relaxed);
                slot.depth.store(depth + 1, Relaxed);
            }
        }

        let pending = begin();
        if pending.is_some() || (has_room && !line.is_null()) {
            // With every place taken, the innermost call is most likely one that was jumped out of.
            let index = open.count.get().min(CAPACITY - 1);
            open.count.set(index + 1);
            let call = &open.calls[index];
            call.stack_pointer.set(stack_pointer);
            call.caller.set(caller);
            call.depth.set(depth);
            call.pending.set(pending.map(std::mem::ManuallyDrop::new));
        }
    });
}

pub(super) fn close(slot: &ThreadSlot, stack_pointer: usize) -> Option<UnfinishedCall> {
    OPEN.with(|open| open.close(slot, stack_pointer))
}
