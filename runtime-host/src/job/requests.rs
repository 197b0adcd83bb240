//! Starting an operation, and finding out which of them a wait or a test has completed.
//!
//! A request is known by its handle. MPIs give all the sends that are over at once the same handle,
//! so those are told apart by where the program stored them. A wait for a copy of such a handle
//! completes them all, which can hide a missing wait.

use std::sync::{Arc, LazyLock, Mutex};

use rustc_hash::FxHashMap;
use scabbard_api::spmd::{Kind, Role, Timing};
use scabbard_recorder::{Position, lock};
use scabbard_trace::WorkId;

use super::buffers::{self, CallBuffer};
use super::call::{JobCall, OnReturn, SUCCESS, on_return};
use super::endings::{Ending, Receipt};
use super::fortran;
use super::nccl;
use super::operations::Operation;
use super::short_messages::UnfilledBuffer;
use super::statuses::Statuses;
use crate::thread::State;

#[derive(Clone)]
struct Request {
    /// Its hold on its buffers.
    hold: WorkId,
    name: &'static str,
    position: Position,
    stored_at: u64,
    ending: Ending,
    unfilled: Option<UnfilledBuffer>,
    needs_a_status: bool,
}

#[derive(Default)]
struct Requests {
    active: FxHashMap<u64, Vec<Request>>,
    persistent: FxHashMap<u64, Arc<Operation>>,
    /// Those that were freed while they were active.
    freed: Vec<Request>,
}

static REQUESTS: LazyLock<Mutex<Requests>> = LazyLock::new(Mutex::default);

pub(super) fn issue(state: &mut State, call: JobCall, operation: Operation) -> OnReturn {
    let position = call.position();
    match call.description.timing {
        Timing::Persistent => on_return(move |_, result| {
            if result == SUCCESS
                && let Some(handle) = call.handle_at(Role::Request, 0)
            {
                lock(&REQUESTS).persistent.insert(handle, operation.into());
            }
        }),
        Timing::Stream => {
            operation.exchange.start(state, position);
            put_on_a_stream(state, call, &operation.buffers)
        }
        Timing::Request => {
            let unfilled = UnfilledBuffer::of(&operation);
            let hold = buffers::hold(state, operation.name, position, &operation.buffers);
            let ending = operation.exchange.start(state, position);
            on_return(move |state, result| {
                keep(state, call, 0, hold, ending, result);
                note_unfilled(call, 0, hold, unfilled);
            })
        }
        Timing::Blocking | Timing::Implicit => {
            let unfilled = UnfilledBuffer::of(&operation);
            buffers::use_at_once(state, operation.name, position, &operation.buffers);
            let ending = operation.exchange.start(state, position);
            let statuses = if ending.needs_a_status() || unfilled.is_some() {
                Statuses::provide(call, 1)
            } else {
                None
            };
            on_return(move |state, result| {
                let receipt = match statuses {
                    Some(statuses) if result == SUCCESS => Some(statuses.receipt(0)),
                    _ => None,
                };
                if let Some(unfilled) = unfilled {
                    unfilled.finish(state, receipt);
                }
                ending.finish(state, receipt);
            })
        }
    }
}

pub(super) fn put_on_a_stream(
    state: &mut State,
    call: JobCall,
    buffers: &[CallBuffer],
) -> OnReturn {
    let mut ranges = Vec::new();
    for buffer in buffers {
        if buffer.is_misused(state, call.name(), call.position()) {
            continue;
        }
        ranges.extend(buffer.bytes.ranges().map(|range| (buffer.writes, range)));
    }
    nccl::issue(state, call, ranges)
}

/// Starts persistent requests.
pub(super) fn start(state: &mut State, call: JobCall) -> OnReturn {
    for index in 0..count_of(call) {
        let Some(handle) = call.handle_at(Role::Request, index) else {
            continue;
        };
        let Some(operation) = lock(&REQUESTS).persistent.get(&handle).cloned() else {
            continue;
        };
        let unfilled = UnfilledBuffer::of(&operation);
        let hold = buffers::hold(state, operation.name, call.position(), &operation.buffers);
        let ending = operation.exchange.start(state, call.position());
        keep(state, call, index, hold, ending, SUCCESS);
        note_unfilled(call, index, hold, unfilled);
    }
    None
}

/// Keeps the request that the call has just stored, as the one at `index`.
pub(super) fn keep(
    state: &mut State,
    call: JobCall,
    index: u64,
    hold: WorkId,
    ending: Ending,
    result: i64,
) {
    match request_at(call, index) {
        Some((handle, stored_at)) if result == SUCCESS => {
            let request = Request {
                hold,
                name: call.name(),
                position: call.position(),
                stored_at,
                unfilled: None,
                needs_a_status: ending.needs_a_status(),
                ending,
            };
            activate(handle, request);
        }
        _ => buffers::release(hold, Some(state.actor())),
    }
}

/// For a receive that has just been kept. Its status will say how much of the buffer it has filled.
fn note_unfilled(call: JobCall, index: u64, hold: WorkId, unfilled: Option<UnfilledBuffer>) {
    if unfilled.is_some()
        && let Some((handle, _)) = request_at(call, index)
        && let Some(all) = lock(&REQUESTS).active.get_mut(&handle)
        && let Some(request) = all.iter_mut().find(|request| request.hold == hold)
    {
        request.unfilled = unfilled;
        request.needs_a_status = true;
    }
}

fn activate(handle: u64, request: Request) {
    let mut requests = lock(&REQUESTS);
    requests.active.entry(handle).or_default().push(request);
}

fn count_of(call: JobCall) -> u64 {
    call.count(Role::Count).unwrap_or(1)
}

/// The handle of the call's request at `index`, and the address that holds it, or zero if it comes
/// by value. A file stands for the request of its split collective.
fn request_at(call: JobCall, index: u64) -> Option<(u64, u64)> {
    let Some(first) = call.get(Role::Request) else {
        let handle = call
            .handle(Role::RequestValue)
            .or(call.handle(Role::File))?;
        return Some((handle, 0));
    };
    let handle = call.handle_at(Role::Request, index)?;
    let in_c = first + index * call.handle_bytes();
    Some((handle, fortran::request_address(index).unwrap_or(in_c)))
}

/// The requests that one of a call's handles stands for.
struct NamedRequests {
    handle: u64,
    requests: Vec<Request>,
}

impl NamedRequests {
    /// The one that was stored at `index`, or else all that its handle may be a copy of.
    fn find(call: JobCall, index: u64) -> Option<Self> {
        let (handle, address) = request_at(call, index)?;
        let table = lock(&REQUESTS);
        let all = table.active.get(&handle)?;
        let requests = match all.iter().rfind(|request| request.stored_at == address) {
            Some(request) => vec![request.clone()],
            None => all.clone(),
        };
        Some(Self { handle, requests })
    }

    /// Removes and returns those that are still active.
    fn take(self) -> Vec<Request> {
        let mut table = lock(&REQUESTS);
        let Some(active) = table.active.get_mut(&self.handle) else {
            return Vec::new();
        };
        let mut taken = Vec::new();
        for request in self.requests {
            if let Some(place) = active.iter().rposition(|other| other.hold == request.hold) {
                active.swap_remove(place);
                taken.push(request);
            }
        }
        if active.is_empty() {
            table.active.remove(&self.handle);
        }
        taken
    }
}

fn finish(state: &mut State, request: Request, receipt: Option<Receipt>) {
    buffers::release(request.hold, Some(state.actor()));
    let receipt = if request.needs_a_status {
        receipt
    } else {
        None
    };
    if let Some(unfilled) = request.unfilled {
        unfilled.finish(state, receipt);
    }
    request.ending.finish(state, receipt);
}

/// Its operation is over, but the program has yet to wait for it or free it. A hold on no buffers
/// stands for that.
fn keep_to_be_waited_for(state: &mut State, handle: u64, request: &Request) {
    let hold = buffers::hold(state, request.name, request.position, &[]);
    let rest = Request {
        hold,
        ending: Ending::Nothing,
        unfilled: None,
        needs_a_status: false,
        ..*request
    };
    activate(handle, rest);
}

/// The index of each request that the call has completed, in the order of their statuses.
fn completed(call: JobCall) -> Vec<i64> {
    if call.has_answered_no() {
        Vec::new()
    } else if let Some(index) = call.int_at(Role::Index, 0) {
        vec![index]
    } else if let Some(count) = call.int_at(Role::Done, 0) {
        let places = 0..count.max(0) as u64;
        places
            .map_while(|place| call.int_at(Role::Indices, place))
            .collect()
    } else {
        (0..count_of(call) as i64).collect()
    }
}

pub(super) fn complete(call: JobCall) -> OnReturn {
    // By the time that the call returns, the handles are gone, and another thread may have been
    // given them.
    let mut by_index = Vec::new();
    let mut needs_statuses = false;
    for index in 0..count_of(call) {
        let named = NamedRequests::find(call, index);
        if let Some(named) = &named {
            needs_statuses |= named.requests.iter().any(|request| request.needs_a_status);
        }
        by_index.push(named);
    }
    let statuses = if needs_statuses {
        Statuses::provide(call, count_of(call))
    } else {
        None
    };
    on_return(move |state, _| {
        for (place, index) in (0..).zip(completed(call)) {
            // `MPI_UNDEFINED` is negative.
            let Ok(index) = usize::try_from(index) else {
                continue;
            };
            let Some(named) = by_index.get_mut(index).and_then(Option::take) else {
                continue;
            };
            let handle = named.handle;
            for request in named.take() {
                if call.description.kind == Kind::Inspect {
                    keep_to_be_waited_for(state, handle, &request);
                }
                let receipt = statuses.as_ref().map(|statuses| statuses.receipt(place));
                finish(state, request, receipt);
            }
        }
    })
}

/// Freeing a request does not complete it, so it keeps its buffers until [`end_freed`].
pub(super) fn free(call: JobCall) -> OnReturn {
    let handle = call.handle_at(Role::Request, 0)?;
    lock(&REQUESTS).persistent.remove(&handle);
    let freed = NamedRequests::find(call, 0)?.take();
    lock(&REQUESTS).freed.extend(freed);
    None
}

/// A program knows that a freed request is over only from another rank, as by a reply. What a reply
/// proves cannot be followed, so any call that hears from another rank is taken to end them all.
pub(super) fn end_freed(state: &mut State, call: JobCall) {
    let may_hear = match call.description.kind {
        Kind::Message => {
            call.has(Role::Recv) || call.has(Role::Both) || call.description.is_synchronous
        }
        Kind::FreeRequest | Kind::Buffers | Kind::NewType | Kind::FreeType | Kind::Allocate => {
            false
        }
        _ => true,
    };
    if !may_hear {
        return;
    }
    let freed = std::mem::take(&mut lock(&REQUESTS).freed);
    for mut request in freed {
        // A receive still takes its place among its channel's messages.
        if !matches!(request.ending, Ending::Receive(..)) {
            request.ending = Ending::Nothing;
        }
        finish(state, request, None);
    }
}

/// Only its status will say whether it was cancelled in time.
pub(super) fn cancel(call: JobCall) -> OnReturn {
    let handle = call.handle_at(Role::Request, 0)?;
    for request in lock(&REQUESTS).active.get_mut(&handle)? {
        request.needs_a_status = true;
    }
    None
}

pub(super) fn abandon_all() {
    let active = std::mem::take(&mut lock(&REQUESTS).active);
    for request in active.into_values().flatten() {
        buffers::release(request.hold, None);
    }
}
