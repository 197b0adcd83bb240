//! OpenMP's target regions and maps, through its tools interface.
//!
//! The host offload device does each thing at once, on the thread that asks. So each is work that the thread waits for,
//! and what makes a region asynchronous is only the task that it is in.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::{c_char, c_int, c_void};
use std::sync::Mutex;

use scabbard_abi::MarkKind;
use scabbard_api::Memory;
use scabbard_trace::{Actor, Event, Queue, QueueId, QueueRole, WorkKind};

use super::{DeviceId, KernelName, callbacks, symbols, work};
use crate::calls::{self, Call};
use crate::counters::Fresh;
use crate::position::{Position, copy_text};
use crate::record::allocations::{self, Source};
use crate::thread::{IN_GPU_CALL, State, with_state};
use crate::{lock, log, process};

// The numbers are those of the OpenMP 5.1 specification's `omp-tools.h`.
const BEGIN: c_int = 1;
const ALLOCATE: c_int = 1;
const TO_DEVICE: c_int = 2;
const FROM_DEVICE: c_int = 3;
const DELETE: c_int = 4;
/// Added to each, for its asynchronous form.
const ASYNCHRONOUS: c_int = 16;

static HOST_DEVICES: Mutex<BTreeSet<c_int>> = Mutex::new(BTreeSet::new());

thread_local! {
    /// The construct that the thread is in, whether its kernel has run, and on which device.
    static CONSTRUCT: Cell<(Position, bool, c_int)> = Cell::default();
    static QUEUE: Cell<Option<QueueId>> = const { Cell::new(None) };
}

pub(crate) fn before(call: Call, is_a_launch: bool) -> calls::After {
    // Its own threads do its work, and may serve the host's parallel regions later.
    process::note_second_thread();
    IN_GPU_CALL.set(true);
    CONSTRUCT.set((call.position, false, 0));
    Box::new(move |_| {
        if is_a_launch && !CONSTRUCT.get().1 {
            let what = "a target region that did not run on the host offload device: build for this machine's own target, with `-fopenmp-targets`";
            with_state(|_| call.position.report_unchecked(what.into(), true));
        }
        IN_GPU_CALL.set(false);
    })
}

fn begin(state: &mut State, kind: WorkKind, name: (scabbard_trace::NameId, bool)) {
    let (id, (position, ..)) = (QueueId::fresh(), CONSTRUCT.get());
    state.end_stretch();
    log::emit(Event::CreateQueue(Queue {
        id,
        device: 0,
        role: QueueRole::Region,
        api: symbols::name("omp"),
        site: Some(position.site()),
    }));
    let work = work::announce(state, id, kind, name, position).0;
    QUEUE.set(Some(id));
    state.begin_work(work, vec![callbacks::stack_below_here()]);
    // A region's locks and barriers order only its own threads.
    IN_GPU_CALL.set(true);
}

fn end(state: &mut State) {
    if let Some(queue) = QUEUE.take().map(Actor::Queue) {
        state.end_work();
        log::order(queue, state.actor());
        log::emit(Event::Retire(queue));
    }
}

unsafe extern "C" fn device_initialize(number: c_int, kind: *const c_char) {
    // SAFETY: the runtime gives terminated text.
    let is_the_host = !kind.is_null() && unsafe { copy_text(kind) }.starts_with("generic");
    crate::thread::guarded(|| lock(&HOST_DEVICES).extend(is_the_host.then_some(number)));
}

extern "C" fn target(_kind: c_int, _endpoint: c_int, device: c_int) {
    let (position, has_run, _) = CONSTRUCT.get();
    CONSTRUCT.set((position, has_run, device));
}

extern "C" fn submit(endpoint: c_int) {
    let (position, _, device) = CONSTRUCT.get();
    with_state(|state| match endpoint {
        BEGIN if lock(&HOST_DEVICES).contains(&device) => {
            let name = KernelName::of_label(format!("target in {}", position.users_function()));
            CONSTRUCT.set((position, true, device));
            begin(state, WorkKind::Kernel, (name.id, name.is_skipped));
        }
        _ => end(state),
    });
}

extern "C" fn move_data(
    endpoint: c_int,
    _task: *const c_void,
    _target: *const c_void,
    _id: *const c_void,
    kind: c_int,
    from: u64,
    _source: c_int,
    to: u64,
    _destination: c_int,
    size: u64,
) {
    let (position, ..) = CONSTRUCT.get();
    with_state(|state| match (kind & !ASYNCHRONOUS, endpoint == BEGIN) {
        (ALLOCATE, false) if to != 0 => {
            state.end_stretch();
            allocations::add(Memory::Device, DeviceId::OTHER, to, size, Source::Call(position.site()));
        }
        (DELETE, true) => {
            state.end_stretch();
            _ = allocations::find(from).map(|allocation| allocations::remove(&allocation));
        }
        (kind @ (TO_DEVICE | FROM_DEVICE), true) => {
            begin(
                state,
                WorkKind::Transfer,
                (symbols::name(if kind == TO_DEVICE { "map(to)" } else { "map(from)" }), false),
            );
            // What it copies may be just below its caller's frame.
            state.recorder.set_private(Vec::new());
            state.recorder.record_copy(position, MarkKind::LoadToMove, to, from, size);
        }
        (TO_DEVICE | FROM_DEVICE, false) => end(state),
        _ => {}
    });
}

/// Each takes the first few of its event's arguments.
pub(crate) fn callbacks() -> [(c_int, *const ()); 4] {
    [
        (12, device_initialize as *const ()),
        (33, target as *const ()),
        (34, move_data as *const ()),
        (35, submit as *const ()),
    ]
}
