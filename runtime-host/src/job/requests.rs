//! Starting an operation, and finding out which of them a wait or a test has completed.
//!
//! A request is known by its handle. MPIs give all the sends that are over at once the same handle,
//! so those are told apart by where the program stored them. A wait for a copy of such a handle
//! completes them all, which can hide a missing wait.

use std::sync::{Arc, LazyLock, Mutex};

use rustc_hash::FxHashMap;
use scabbard_api::gpu::StreamName;
use scabbard_api::spmd::{HandleKind, Kind, Role, Timing};
use scabbard_recorder::{Position, lock};
use scabbard_trace::WorkId;

use super::buffers::{self, CallBuffer};
use super::call::{JobCall, OnReturn, SUCCESS, on_return};
use super::endings::{Ending, Receipt};
use super::fortran;
use super::hints;
use super::library::Mpi;
use super::misuse::Complaint;
use super::nccl;
use super::operations::Operation;
use super::partitions;
use super::progress::{self, OperationId};
use super::short_messages::UnfilledBuffer;
use super::statuses::Statuses;
use super::stream_waits;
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
    is_cancelled: bool,
    operations: Vec<OperationId>,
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
        Timing::Persistent => on_return(move |_, result| keep_persistent(call, operation, result)),
        Timing::Stream => {
            operation.start(state, position);
            stream_waits::enqueue_begun(StreamName::of(call.get(Role::Stream)?, false));
            put_on_a_stream(state, call, &operation.buffers)
        }
        Timing::Request => {
            let unfilled = UnfilledBuffer::of(&operation);
            let expected = hints::expected_message(call, &operation.buffers);
            let hold = buffers::hold(state, operation.name, position, &operation.buffers);
            if let Some(message) = expected {
                message.leave_with(hold);
            }
            let ending = operation.start(state, position);
            on_return(move |state, result| {
                keep(state, call, 0, hold, ending, result);
                note_unfilled(call, 0, hold, unfilled);
            })
        }
        Timing::Blocking | Timing::Implicit => {
            let unfilled = UnfilledBuffer::of(&operation);
            let expected = hints::expected_message(call, &operation.buffers);
            buffers::use_at_once(state, operation.name, position, &operation.buffers);
            let ending = operation.start(state, position);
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
                if let Some(message) = expected.filter(|_| result == SUCCESS) {
                    message.arrive();
                }
            })
        }
    }
}

fn keep_persistent(call: JobCall, operation: Operation, result: i64) {
    if result == SUCCESS
        && let Some(handle) = call.handle_at(Role::Request, 0)
    {
        lock(&REQUESTS).persistent.insert(handle, operation.into());
    }
}

/// Its message is a persistent request with no buffers, and `partitions` holds those.
pub(super) fn make_partitioned(call: JobCall) -> OnReturn {
    let (operation, parts) = partitions::plan(call);
    on_return(move |_, result| {
        keep_persistent(call, operation, result);
        if let Some(handle) = call
            .handle_at(Role::Request, 0)
            .filter(|_| result == SUCCESS)
        {
            partitions::keep(handle, parts);
        }
    })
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
        let ending = operation.start(state, call.position());
        keep(state, call, index, hold, ending, SUCCESS);
        note_unfilled(call, index, hold, unfilled);
        partitions::start(state, call, handle);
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
    let operations = progress::take_begun();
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
                is_cancelled: false,
                operations,
            };
            activate(handle, request);
        }
        _ => {
            progress::cancel(&operations);
            buffers::release(hold, Some(state.actor()));
        }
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
    /// The program may mean only one of them, or another.
    is_a_guess: bool,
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
        let stored_there = all.iter().filter(|request| request.stored_at == address);
        let is_a_guess = all.len() > 1 && stored_there.take(2).count() != 1;
        Some(Self {
            handle,
            requests,
            is_a_guess,
        })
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
    if request.is_cancelled && matches!(receipt, Some(Receipt::Matched(..))) {
        for operation in &request.operations {
            // A wildcard's ending gives the real source and tag. No other operation needs them.
            progress::note_match(*operation, 0, 0);
        }
    }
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
        operations: Vec::new(),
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

/// What a wait needs before it can return. `None` for a test, and for a wait for any of some
/// requests that are not all followed.
fn needs_of(
    call: JobCall,
    by_index: &[Option<NamedRequests>],
    needs_all: bool,
) -> Option<Vec<OperationId>> {
    let mut operations = Vec::new();
    for (index, named) in (0..).zip(by_index) {
        let earlier = operations.len();
        if let Some(named) = named.as_ref().filter(|named| !named.is_a_guess) {
            operations.extend(
                named
                    .requests
                    .iter()
                    .flat_map(|request| &request.operations),
            );
        }
        if !needs_all && operations.len() == earlier {
            let (handle, _) = request_at(call, index)?;
            if !Mpi::get().is_null(handle, HandleKind::Request) {
                return None;
            }
        }
    }
    Some(operations).filter(|operations| !operations.is_empty())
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
    let site = progress::call_site(call.name(), call.position());
    let blocks = call.name().starts_with("MPI_Wait") || call.has(Role::File);
    let needs_all = blocks && !call.has(Role::Index) && !call.has(Role::Done);
    if blocks && let Some(operations) = needs_of(call, &by_index, needs_all) {
        progress::open_wait(site, operations, needs_all);
    }
    on_return(move |state, _| {
        let mut needed = Vec::new();
        let mut guessed = Vec::new();
        for (place, index) in (0..).zip(completed(call)) {
            // `MPI_UNDEFINED` is negative.
            let Ok(index) = usize::try_from(index) else {
                continue;
            };
            let Some(named) = by_index.get_mut(index).and_then(Option::take) else {
                continue;
            };
            let handle = named.handle;
            let ended = if named.is_a_guess {
                &mut guessed
            } else {
                &mut needed
            };
            partitions::finish(state, handle);
            for request in named.take() {
                ended.extend(&request.operations);
                if call.description.kind == Kind::Inspect {
                    keep_to_be_waited_for(state, handle, &request);
                }
                let receipt = statuses.as_ref().map(|statuses| statuses.receipt(place));
                finish(state, request, receipt);
            }
        }
        progress::close_wait(site, &needed, needs_all);
        progress::close_wait(site, &guessed, false);
    })
}

/// Freeing a request does not complete it, so it keeps its buffers until [`end_freed`].
pub(super) fn free(call: JobCall) -> OnReturn {
    let handle = call.handle_at(Role::Request, 0)?;
    lock(&REQUESTS).persistent.remove(&handle);
    partitions::forget(handle);
    let freed = NamedRequests::find(call, 0)?.take();
    for request in &freed {
        if matches!(request.ending, Ending::Receive(..)) && !request.is_cancelled {
            note_freed_receive(call, request.position);
        }
    }
    lock(&REQUESTS).freed.extend(freed);
    None
}

fn note_freed_receive(call: JobCall, begun_at: Position) {
    let mut complaint = Complaint::new(
        "frees a receive that is under way, so nothing will say when its data has come",
        "wait for it instead",
    );
    // A use of its buffer that comes too early is reported as a race.
    complaint.is_harmless = true;
    complaint.related = Some((begun_at, "it begins here"));
    complaint.report(call);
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
    let named = NamedRequests::find(call, 0)?;
    for cancelled in &named.requests {
        progress::cancel(&cancelled.operations);
    }
    for request in lock(&REQUESTS).active.get_mut(&handle)? {
        if named.requests.iter().any(|it| it.hold == request.hold) {
            request.needs_a_status = true;
            request.is_cancelled = true;
        }
    }
    None
}

pub(super) fn abandon_all() {
    let active = std::mem::take(&mut lock(&REQUESTS).active);
    for request in active.into_values().flatten() {
        buffers::release(request.hold, None);
    }
}
