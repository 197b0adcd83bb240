//! NCCL's groups. Between `ncclGroupStart` and `ncclGroupEnd` a call only takes notes.
//!
//! So its work is enqueued when the outermost group ends, after whatever else the thread has put on
//! the stream or waited for by then. And a communicator that is made in a group cannot be asked
//! about until then.
//!
//! A group's calls on one stream are taken to follow one another, though the library may overlap
//! them. That can hide a race between two of them.

use std::cell::RefCell;
use std::ops::Range;

use scabbard_api::Arg;
use scabbard_api::spmd::{Model, Role};

use super::call::{JobCall, NCCL_IN_PROGRESS, OnReturn, SUCCESS, on_return};
use super::{groups, library};
use crate::cuda::{self, Communication};
use crate::thread::State;

type Deferred = Box<dyn FnOnce(&mut State)>;

#[derive(Default)]
struct OpenGroup {
    depth: u32,
    work: Vec<Communication>,
    deferred: Vec<Deferred>,
}

thread_local! {
    static OPEN: RefCell<OpenGroup> = RefCell::default();
}

fn has_succeeded(result: i64) -> bool {
    matches!(result, SUCCESS | NCCL_IN_PROGRESS)
}

pub(super) fn is_in_a_group(call: JobCall) -> bool {
    // A destructor may run when the thread's variables have gone.
    call.model() == Model::Nccl && OPEN.try_with(|open| open.borrow().depth > 0) == Ok(true)
}

pub(super) fn after_the_group(effect: impl FnOnce(&mut State) + 'static) {
    OPEN.with_borrow_mut(|open| open.deferred.push(Box::new(effect)));
}

/// For a call of NCCL's or NVSHMEM's that is work on a stream. Each range comes with whether it is
/// written.
pub(super) fn issue(state: &mut State, call: JobCall, ranges: Vec<(bool, Range<u64>)>) -> OnReturn {
    let communicator = call.get(Role::Comm).unwrap_or(0);
    let device = match call.model() {
        Model::Nccl => library::nccl_device(communicator),
        _ => None,
    };
    let work = Communication {
        call: call.without_arguments().program,
        communicator,
        stream: call.get(Role::Stream)?,
        device,
        ranges,
    };
    if is_in_a_group(call) {
        return on_return(move |_, result| {
            if has_succeeded(result) {
                OPEN.with_borrow_mut(|open| open.work.push(work));
            }
        });
    }
    let after = cuda::communicate(state, vec![work])?;
    on_return(move |_, result| after(has_succeeded(result)))
}

/// For a call that involves no other rank by itself.
pub(super) fn follow_local_call(state: &mut State, call: JobCall) -> OnReturn {
    match call.program.name {
        "ncclGroupStart" => on_return(|_, result| {
            if has_succeeded(result) {
                OPEN.with_borrow_mut(|open| open.depth += 1);
            }
        }),
        "ncclGroupEnd" if is_in_a_group(call) => end_group(state),
        // Another communicator may be given the same handle.
        "ncclCommDestroy" | "ncclCommAbort" => {
            groups::forget(Model::Nccl, call.program.arguments.get(Arg(0)));
            None
        }
        _ => None,
    }
}

fn end_group(state: &mut State) -> OnReturn {
    let mut group = OPEN.take();
    group.depth -= 1;
    if group.depth > 0 {
        OPEN.set(group);
        return None;
    }
    let after = cuda::communicate(state, group.work);
    on_return(move |state, result| {
        if let Some(after) = after {
            after(has_succeeded(result));
        }
        if has_succeeded(result) {
            for effect in group.deferred {
                effect(state);
            }
        }
    })
}
