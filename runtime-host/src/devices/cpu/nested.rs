//! The order of the kernels, copies and fills that a kernel launches.
//!
//! Each of a grid's streams is a queue in the trace. A child follows its stream, and what its block
//! had done before the launch. A tail launch follows the whole parent and its other children. The
//! parent is retired only after them all, and whoever waits for it then follows them too.
//!
//! A block's threads count as one, in the order in which they run. So a missing barrier between an
//! earlier thread's write and a later thread's launch is not seen.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use scabbard_abi::cpu::{NestedLaunch, NestedTransfer};
use scabbard_api::{Shape, Strides};
use scabbard_recorder::allocations::DeviceId;
use scabbard_recorder::counters::Fresh;
use scabbard_recorder::names::{self, WorkName};
use scabbard_recorder::work::IssuedWork;
use scabbard_recorder::{Position, copy_text, log};
use scabbard_trace::{Actor, Event, Queue, QueueId, QueueRole, SignalId, ThreadId, WorkKind};

use super::{Cpu, Observed, Ties, hooks};
use crate::devices::{DescribedAccess, Device};
use crate::thread::State;
use crate::thread::handoffs::other_grids;

// The streams with a fixed meaning, from `cuda_device_runtime_api.h`.
const LEGACY_STREAM: u64 = 1;
const PER_THREAD_STREAM: u64 = 2;
const TAIL_STREAM: u64 = 3;
const FIRE_AND_FORGET_STREAM: u64 = 4;
const FIRST_HANDLE: u64 = 16;

const SUCCESS: u32 = 0;
pub(crate) const INVALID_VALUE: u32 = 1;
const INVALID_HANDLE: u32 = 400;

/// A kernel that has launched work. It is complete when the last of that work lets go of this.
struct Family {
    parent: IssuedWork,
    lineage: Option<Lineage>,
    root: IssuedWork,
    /// The parent's own grid, and those of its children that are complete.
    done: SignalId,
}

impl Drop for Family {
    fn drop(&mut self) {
        log::order(Actor::Signal(self.done), self.parent.actor());
        log::retire(Actor::Signal(self.done));
        complete(self.parent, self.lineage.as_ref());
    }
}

/// Where work that a kernel has launched comes from.
#[derive(Clone)]
pub(super) struct Lineage {
    family: Arc<Family>,
    is_tail: bool,
}

impl Lineage {
    pub(super) fn root(&self) -> IssuedWork {
        self.family.root
    }
}

fn complete(work: IssuedWork, lineage: Option<&Lineage>) {
    if let Some(lineage) = lineage {
        lineage.family.add_to_done(work);
    }
    work.retire();
}

impl Family {
    fn add_to_done(&self, work: IssuedWork) {
        log::emit(Event::OrderEnd {
            from: work.id,
            to: self.done,
        });
    }
}

/// A block's number in its grid, and a thread's in that block.
type GridThread = (u64, u32);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum NestedStream {
    OfBlock(u64),
    OfThread(GridThread),
    Tail,
    Created(u64),
}

/// The work that is running on this thread.
pub(crate) struct Grid {
    work: IssuedWork,
    root: IssuedWork,
    device: DeviceId,
    lineage: Option<Lineage>,
    family: Option<Arc<Family>>,
    handles_made: u64,
    queues: FxHashMap<NestedStream, QueueId>,
    events: FxHashMap<u64, SignalId>,
    last_errors: FxHashMap<GridThread, u32>,
}

thread_local! {
    static RUNNING: RefCell<Option<Grid>> = const { RefCell::new(None) };
}

pub(super) fn begin(observed: &Observed) {
    let lineage = observed.ties.lineage.clone();
    if let Some(lineage) = &lineage
        && lineage.is_tail
    {
        log::order(Actor::Signal(lineage.family.done), observed.work.actor());
    }
    RUNNING.set(Some(Grid {
        work: observed.work,
        root: observed.root(),
        device: observed.device,
        lineage,
        family: None,
        handles_made: 0,
        queues: FxHashMap::default(),
        events: FxHashMap::default(),
        last_errors: FxHashMap::default(),
    }));
}

/// Retires the work, or leaves that to its last child.
pub(super) fn end(observed: &Observed) {
    let Some(grid) = RUNNING.take() else {
        observed.work.retire();
        return;
    };
    for queue in grid.queues.into_values() {
        log::retire(Actor::Queue(queue));
    }
    for signal in grid.events.into_values() {
        log::retire(Actor::Signal(signal));
    }
    match grid.family {
        Some(family) => family.add_to_done(grid.work),
        None => complete(grid.work, grid.lineage.as_ref()),
    }
}

/// One device thread's call of the runtime API.
pub(crate) struct DeviceCall<'a> {
    grid: &'a mut Grid,
    state: &'a mut State,
    thread: GridThread,
    position: Position,
}

/// `None` if the running kernel is not followed block by block.
pub(crate) fn with_call<Output>(
    state: &mut State,
    thread: u32,
    position: Position,
    act: impl FnOnce(DeviceCall) -> Output,
) -> Option<Output> {
    let block = other_grids::running_block(state)?;
    RUNNING.with_borrow_mut(|grid| {
        let call = DeviceCall {
            grid: grid.as_mut()?,
            state,
            thread: (block, thread),
            position,
        };
        Some(act(call))
    })
}

impl DeviceCall<'_> {
    /// For a stream or an event.
    pub(crate) fn new_handle(&mut self) -> u64 {
        self.grid.handles_made += 1;
        FIRST_HANDLE + self.grid.handles_made
    }

    fn is_a_handle(&self, handle: u64) -> bool {
        handle > FIRST_HANDLE && handle - FIRST_HANDLE <= self.grid.handles_made
    }

    pub(crate) fn last_error(self, clears: bool) -> u32 {
        let error = self.grid.last_errors.get(&self.thread).copied();
        if clears {
            self.grid.last_errors.remove(&self.thread);
        }
        error.unwrap_or(SUCCESS)
    }

    pub(crate) fn conclude(self, status: u32) -> u32 {
        if status != SUCCESS {
            self.grid.last_errors.insert(self.thread, status);
        }
        status
    }

    /// `None` if the stream is not one of this grid's.
    fn queue(&mut self, handle: u64) -> Option<QueueId> {
        let stream = match handle {
            0 | LEGACY_STREAM => NestedStream::OfBlock(self.thread.0),
            PER_THREAD_STREAM => NestedStream::OfThread(self.thread),
            TAIL_STREAM => NestedStream::Tail,
            FIRE_AND_FORGET_STREAM => NestedStream::Created(self.new_handle()),
            _ if self.is_a_handle(handle) => NestedStream::Created(handle),
            _ => return None,
        };
        if let Some(queue) = self.grid.queues.get(&stream) {
            return Some(*queue);
        }
        let id = QueueId::fresh();
        log::emit(Event::CreateQueue(Queue {
            id,
            device: self.grid.device.number,
            role: QueueRole::Nested,
            api: names::fixed(self.grid.device.vendor.prefix()),
            site: None,
        }));
        self.grid.queues.insert(stream, id);
        Some(id)
    }

    fn issue(&mut self, stream: u64, kind: WorkKind, name: WorkName) -> Option<(IssuedWork, Ties)> {
        let queue = self.queue(stream)?;
        other_grids::precede(self.state, Actor::Queue(queue));
        let work = IssuedWork::announce(ThreadId(0), queue, kind, name, self.position);
        let grid = &mut *self.grid;
        let family = grid.family.get_or_insert_with(|| {
            Arc::new(Family {
                parent: grid.work,
                lineage: grid.lineage.clone(),
                root: grid.root,
                done: SignalId::fresh(),
            })
        });
        let lineage = Lineage {
            family: family.clone(),
            is_tail: stream == TAIL_STREAM,
        };
        let ties = Ties {
            lineage: Some(lineage),
            ..Ties::default()
        };
        Some((work, ties))
    }

    fn device(&self) -> Cpu {
        Cpu {
            device: self.grid.device,
        }
    }

    /// # Safety
    /// `launch` must be what the compiler makes of a launch.
    pub(crate) unsafe fn launch(mut self, launch: &NestedLaunch, stream: u64) -> u32 {
        // SAFETY: the caller's promise.
        let name = WorkName::of_kernel(&unsafe { copy_text(launch.kernel) });
        let Some((work, ties)) = self.issue(stream, WorkKind::Kernel, name) else {
            return self.conclude(INVALID_HANDLE);
        };
        let after = self.device().launch(work, ties);
        // SAFETY: the caller's promise.
        let status = unsafe { (hooks().launch_nested)(launch, stream == TAIL_STREAM) };
        after(status == SUCCESS);
        self.conclude(status)
    }

    /// # Safety
    /// Its bytes must be there.
    pub(crate) unsafe fn transfer(mut self, transfer: NestedTransfer, stream: u64) -> u32 {
        let (name, from) = match transfer.from {
            0 => ("cudaMemsetAsync", None),
            from => ("cudaMemcpyAsync", Some(Strides::flat(from, 0))),
        };
        let name = WorkName::of_call(name);
        let Some((work, ties)) = self.issue(stream, WorkKind::Transfer, name) else {
            return self.conclude(INVALID_HANDLE);
        };
        let to = Some(Strides::flat(transfer.to, 0));
        let access =
            DescribedAccess::moving(self.position, to, from, Shape::flat(transfer.bytes, 1));
        let after = self.device().observe(work, vec![access], None, ties);
        // SAFETY: the caller's promise.
        unsafe { (hooks().transfer_nested)(&transfer, stream == TAIL_STREAM) };
        after(true);
        SUCCESS
    }

    /// Events cannot be used with the tail stream, nor with one that is fired and forgotten.
    fn queue_for_event(&mut self, stream: u64, event: u64) -> Option<QueueId> {
        if matches!(stream, TAIL_STREAM | FIRE_AND_FORGET_STREAM) || !self.is_a_handle(event) {
            return None;
        }
        self.queue(stream)
    }

    pub(crate) fn record_event(mut self, event: u64, stream: u64) -> u32 {
        let Some(queue) = self.queue_for_event(stream, event) else {
            return self.conclude(INVALID_HANDLE);
        };
        let snapshot = SignalId::fresh();
        log::order(Actor::Queue(queue), Actor::Signal(snapshot));
        if let Some(earlier) = self.grid.events.insert(event, snapshot) {
            log::retire(Actor::Signal(earlier));
        }
        SUCCESS
    }

    pub(crate) fn wait_for_event(mut self, stream: u64, event: u64) -> u32 {
        let Some(queue) = self.queue_for_event(stream, event) else {
            return self.conclude(INVALID_HANDLE);
        };
        if let Some(snapshot) = self.grid.events.get(&event) {
            log::order(Actor::Signal(*snapshot), Actor::Queue(queue));
        }
        SUCCESS
    }
}
