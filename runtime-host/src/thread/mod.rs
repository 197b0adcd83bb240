//! What the runtime keeps for each thread: the program's own, and those on which work runs.
//!
//! A thread's accesses gather in its recorder until its *stretch* ends. That must happen before each
//! event that orders the thread, and before it changes the table of allocations. [`State`]'s methods
//! for those things end the stretch themselves.

pub(crate) mod handoffs;
mod nesting;
pub(crate) mod omp_locks;
mod registry;
mod stacks;
pub(crate) mod teams;

use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, Release};

use scabbard_abi::ThreadSlot;
use scabbard_api::Memory;
use scabbard_recorder::allocations::{self, DeviceId, MadeBy};
use scabbard_recorder::counters::{self, Fresh};
use scabbard_recorder::names::WorkName;
use scabbard_recorder::work::IssuedWork;
use scabbard_recorder::{Position, Recorder, activity, emit_stretch, log};
use scabbard_trace::{Actor, Event, NameId, QueueId, ThreadId, WorkKind};

use self::handoffs::Handoffs;
pub(crate) use self::nesting::{
    LibraryScope, as_the_runtime, guarded, hold_signal, is_in_a_library, is_in_the_runtime,
    is_nested, set_owned_by_a_library,
};
pub(crate) use self::registry::{
    ThreadHandle, end_all_stretches, on_exit, save_open_stretches, with_state,
};
use self::stacks::SpareStack;
pub(crate) use self::stacks::{stack, stack_below_here};

#[derive(Default)]
pub(crate) struct State {
    pub(crate) recorder: Recorder,
    pub(crate) handoffs: Handoffs,
    /// The current device's number.
    pub(crate) device: u32,
    /// The labels of the parallel constructs that it is inside.
    pub(crate) labels: Vec<WorkName>,
    /// The NVTX ranges that it has pushed, each with its domain.
    pub(crate) ranges: Vec<(u64, NameId)>,
    /// The thread whose kernel it is running a part of.
    pub(crate) helps: Option<ThreadHandle>,
    id: Option<ThreadId>,
    /// A vendor's own threads are always inside its library, but for the work that they run.
    work_scope: Option<LibraryScope>,
    /// One for each instrumented program or library that has run on it.
    slots: Vec<&'static ThreadSlot>,
    spare_stack: Option<SpareStack>,
}

/// Work that a thread is running, and the memory that only that work can use.
#[derive(Clone)]
pub(crate) struct RunningWork {
    pub(crate) work: IssuedWork,
    pub(crate) private_memory: Vec<Range<u64>>,
}

/// Announces a thread to the trace.
pub(crate) fn start_thread() -> ThreadId {
    let id = ThreadId::fresh();
    if id != ThreadId(0) {
        activity::note_second_thread();
    }
    log::emit(Event::StartThread { id });
    id
}

/// The same for a thread that runs only in OpenMP's teams, which say when it may make calls.
pub(crate) fn start_thread_of_a_pool() -> ThreadId {
    let id = start_thread();
    activity::remove_caller();
    id
}

impl State {
    /// Tells the thread's instrumented code where its cursors are now.
    #[inline]
    pub(crate) fn fill_slot(&mut self, slot: &'static ThreadSlot) {
        let cursors = self.recorder.cursors();
        let old = slot.cursors.load(Relaxed);
        if old.cast_const() == cursors.as_ptr() {
            return;
        }
        if old.is_null() {
            self.slots.push(slot);
        }
        slot.cursors.store(cursors.as_ptr().cast_mut(), Relaxed);
        slot.cursor_count.store(cursors.len(), Release);
    }

    /// The line from which the user's code last called something.
    pub(crate) fn latest_caller(&mut self) -> Position {
        match self.slots.first() {
            Some(slot) => self.recorder.caller_in(slot),
            None => Position::default(),
        }
    }

    /// A thread whose creation was not seen starts here, ordered after nothing.
    pub(crate) fn id(&mut self) -> ThreadId {
        *self.id.get_or_insert_with(start_thread)
    }

    pub(crate) fn become_thread(&mut self, id: ThreadId) {
        self.id = Some(id);
    }

    /// Whose accesses are being recorded.
    pub(crate) fn actor(&mut self) -> Actor {
        match self.recorder.working_actor() {
            Some(actor) => actor,
            None => Actor::Thread(self.id()),
        }
    }

    /// The same, but `None` for a thread that is not in the trace yet.
    pub(crate) fn known_actor(&self) -> Option<Actor> {
        self.recorder.working_actor().or(self.id.map(Actor::Thread))
    }

    pub(crate) fn end_stretch(&mut self) {
        let work = self.recorder.working_actor();
        let id = &mut self.id;
        // A thread that has touched nothing stays out of the trace.
        self.recorder.finish(|footprints| {
            let actor = match work {
                Some(actor) => actor,
                None => Actor::Thread(*id.get_or_insert_with(start_thread)),
            };
            emit_stretch(actor, counters::tick(), footprints);
        });
    }

    /// Ends the stretch of an actor that may have learnt of memory that a pool handed out after it
    /// was issued.
    pub(crate) fn catch_up(&mut self) {
        self.end_stretch();
        self.recorder.see_current_parts();
    }

    /// All that it does from now on comes after what `earlier` has done or learnt.
    pub(crate) fn follow(&mut self, earlier: Actor) {
        self.end_stretch();
        log::order(earlier, self.actor());
    }

    /// All that it has done comes before what `later` does next.
    pub(crate) fn precede(&mut self, later: Actor) {
        self.end_stretch();
        log::order(self.actor(), later);
    }

    /// Ends the stretch, and makes all that was recorded in it the doing of a call that is over.
    pub(crate) fn attribute_to_call(&mut self, name: &'static str, position: Position) {
        let actor = self.actor();
        self.recorder.finish_as_call(actor, name, position);
    }

    pub(crate) fn add_allocation(
        &mut self,
        memory: Memory,
        device: DeviceId,
        address: u64,
        size: u64,
        made_by: MadeBy,
    ) {
        self.end_stretch();
        allocations::add(memory, device, address, size, made_by);
    }

    /// Puts work on a queue, after all that the thread has done.
    pub(crate) fn issue_work(
        &mut self,
        queue: QueueId,
        kind: WorkKind,
        name: WorkName,
        position: Position,
    ) -> IssuedWork {
        self.end_stretch();
        IssuedWork::announce(self.id(), queue, kind, name, position)
    }

    /// The thread's accesses are the work's, until [`Self::end_work`].
    pub(crate) fn begin_work(&mut self, work: IssuedWork, private_memory: Vec<Range<u64>>) {
        self.share_work(Some(RunningWork {
            work,
            private_memory,
        }));
        self.work_scope = None;
        self.work_scope = Some(LibraryScope::leave());
    }

    pub(crate) fn running_work(&self) -> Option<RunningWork> {
        let work = self.recorder.work()?;
        Some(RunningWork {
            work,
            private_memory: self.recorder.private_memory().to_vec(),
        })
    }

    /// For a thread that helps with work that another began, or stops helping.
    pub(crate) fn share_work(&mut self, shared: Option<RunningWork>) {
        self.end_stretch();
        match shared {
            Some(shared) => self
                .recorder
                .switch_to(Some(shared.work), shared.private_memory),
            None => self.recorder.switch_to(None, Vec::new()),
        }
    }

    pub(crate) fn end_work(&mut self) {
        if let Some(work) = self.leave_work() {
            work.retire();
        }
    }

    /// The same, but the work is the caller's to retire.
    pub(crate) fn leave_work(&mut self) -> Option<IssuedWork> {
        let work = self.recorder.work();
        handoffs::end_launch(self);
        self.share_work(None);
        self.handoffs = Handoffs::default();
        self.work_scope = None;
        work
    }

    pub(crate) fn end_helping(&mut self) {
        registry::hand_over(self);
        self.helps = None;
        self.share_work(None);
        self.work_scope = None;
    }

    /// Goes on as another thread of the trace, or as none yet, and leaves the one that it was in
    /// `id` and `handoffs`.
    pub(crate) fn swap_thread(&mut self, id: &mut Option<ThreadId>, handoffs: &mut Handoffs) {
        self.end_stretch();
        std::mem::swap(&mut self.id, id);
        std::mem::swap(&mut self.handoffs, handoffs);
    }

    /// Leaves it as a new thread would find it, but for the recorder's reusable memory.
    fn clear(&mut self) {
        for slot in self.slots.drain(..) {
            slot.cursor_count.store(0, Relaxed);
            slot.cursors.store(std::ptr::null_mut(), Relaxed);
        }
        self.recorder.set_slot(None);
        *self = Self {
            recorder: std::mem::take(&mut self.recorder),
            ..Self::default()
        };
    }
}
