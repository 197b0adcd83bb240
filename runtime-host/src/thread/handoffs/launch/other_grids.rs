//! What the running block passes to the grids that it launches or lets start, and its wait for the
//! grid before.

use scabbard_abi::Reach;
use scabbard_recorder::log;
use scabbard_trace::{Actor, SignalId, WorkId};

use crate::thread::State;
use crate::thread::handoffs::fences;
use crate::thread::handoffs::knowledge::Knowledge;

/// A launch's side of programmatic dependent launch.
pub(super) struct Overlap {
    /// The work that stands for what its blocks do before they wait, if it may start early.
    pub(super) early: Option<WorkId>,
    /// Some block has waited before it let the next kernel start.
    has_waited_first: bool,
    /// What its blocks have fenced before they let the next kernel start.
    published: Knowledge,
}

impl Overlap {
    pub(super) fn new(early: Option<WorkId>) -> Self {
        Self {
            early,
            has_waited_first: false,
            published: Knowledge::default(),
        }
    }
}

/// `None` outside a kernel that hands off.
pub(crate) fn running_block(state: &State) -> Option<u64> {
    Some(state.handoffs.launch.as_ref()?.running)
}

/// What the block does from now on comes after the kernel before.
pub(crate) fn note_wait(state: &mut State) {
    let Some(launch) = &mut state.handoffs.launch else {
        return;
    };
    if launch.overlap.early.is_none() {
        return;
    }
    let index = launch.strand_index();
    if let Some(block) = launch.blocks.get_mut(&launch.running)
        && !block.has_waited
    {
        block.has_waited = true;
        launch.overlap.has_waited_first |= !block.has_triggered;
        let strand = launch.strands[&index].id;
        state.recorder.turn_to_strand(Some(strand));
    }
}

/// The block lets the next kernel start. That publishes to `signal` only what it has fenced.
pub(crate) fn note_trigger(state: &mut State, signal: SignalId) {
    let Some(launch) = &mut state.handoffs.launch else {
        return;
    };
    let Some(block) = launch.blocks.get_mut(&launch.running) else {
        return;
    };
    block.has_triggered = true;
    let published = &mut launch.overlap.published;
    for (_, milestone) in block.fenced.beyond(published) {
        log::order(Actor::Signal(milestone.signal), Actor::Signal(signal));
    }
    published.add(&block.fenced);
}

/// Whether the next kernel cannot start until the one before this has ended.
pub(crate) fn has_waited_first(state: &State) -> bool {
    let launch = state.handoffs.launch.as_ref();
    launch.is_some_and(|launch| launch.overlap.has_waited_first)
}

/// All that the block has done or acquired comes before what `later` does next.
pub(crate) fn precede(state: &mut State, later: Actor) {
    note_wait(state);
    let Some(mut launch) = state.handoffs.launch.take() else {
        return;
    };
    if let Some(turn) = launch.turn(state) {
        turn.publisher.site.note_order_across();
        turn.strand.release(turn.state, Reach::Device);
        for milestone in turn.strand.knowledge.milestones() {
            log::order(Actor::Signal(milestone.signal), later);
        }
        fences::forget();
    }
    state.handoffs.launch = Some(launch);
}
