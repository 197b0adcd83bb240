//! Programmatic dependent launch, while the kernels run.
//!
//! Such a kernel may start before the one before it has ended. It is two pieces of work in the
//! trace. The *early* one has what each block does until its `cudaGridDependencySynchronize`, and
//! does not follow that kernel. The other has the rest, in the stream's usual order.
//!
//! What the early work does follow depends on the kernel before. If that started early too, and let
//! this one start before its own wait, then the kernel before both may still be running.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use scabbard_recorder::counters::Fresh;
use scabbard_recorder::log;
use scabbard_recorder::work::IssuedWork;
use scabbard_trace::{Actor, SignalId};

use crate::thread::State;
use crate::thread::handoffs::other_grids;

thread_local! {
    /// The signal of the running kernel's [`Trigger`].
    static TRIGGER: Cell<Option<SignalId>> = const { Cell::new(None) };
}

/// The moment at which a kernel lets the next one start.
pub(crate) struct Trigger {
    /// All that came before the kernel, and what it has fenced by then.
    pub(crate) signal: SignalId,
    /// If not, the kernel had itself started early, and had not waited yet.
    follows_its_stream: AtomicBool,
}

impl Trigger {
    pub(crate) fn new(starts_early: bool) -> Arc<Self> {
        Arc::new(Self {
            signal: SignalId::fresh(),
            follows_its_stream: AtomicBool::new(!starts_early),
        })
    }
}

impl Drop for Trigger {
    fn drop(&mut self) {
        log::retire(Actor::Signal(self.signal));
    }
}

pub(crate) struct Overlap {
    pub(crate) trigger: Arc<Trigger>,
    /// Its early work, and the trigger of the kernel before.
    pub(crate) early: Option<(IssuedWork, Arc<Trigger>)>,
}

impl Overlap {
    pub(super) fn early_work(&self) -> Option<IssuedWork> {
        self.early.as_ref().map(|(work, _)| *work)
    }
}

/// Whether the kernel was compiled for a GPU on which launches can overlap.
pub(crate) fn is_possible_for(kernel: u64) -> bool {
    (super::hooks().can_overlap)(kernel)
}

pub(super) fn begin(overlap: Option<&Overlap>) {
    TRIGGER.set(overlap.map(|overlap| overlap.trigger.signal));
    if let Some(overlap) = overlap
        && let Some((early, earlier)) = &overlap.early
        && earlier.follows_its_stream.load(Relaxed)
    {
        log::order(Actor::Signal(earlier.signal), early.actor());
    }
}

pub(crate) fn note_trigger(state: &mut State) {
    if let Some(signal) = TRIGGER.get() {
        other_grids::note_trigger(state, signal);
    }
}

pub(super) fn end(state: &State, overlap: Option<&Overlap>) {
    if let Some(overlap) = overlap
        && other_grids::has_waited_first(state)
    {
        overlap.trigger.follows_its_stream.store(true, Relaxed);
    }
}
