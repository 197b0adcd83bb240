//! Stream memory operations, while they run. Each hands off as a kernel of one block would: a write
//! releases before its value can be seen, and a wait acquires once it has seen the value.

use scabbard_abi::{Atomicity, Handoff, Mark, MarkKind, Reach};
use scabbard_api::gpu::ValueAction;

use super::Observed;
use crate::thread::{State, handoffs};

pub(super) fn begin(state: &mut State, observed: &Observed) {
    if let Some(operation) = observed.ties.value
        && let ValueAction::Write { releases } = operation.action
    {
        let mark = Mark {
            atomicity: Atomicity::Volatile,
            ..Mark::plain(MarkKind::Store)
        };
        let bytes = operation.address..operation.address + operation.bytes;
        state.recorder.record(observed.work.position, mark, bytes);
        if releases {
            hand_off(state, observed, Handoff::Release, operation.address);
        }
    }
}

/// A wait's read races with nothing, since whatever it waits for is meant to come at any time.
pub(super) fn end(state: &mut State, observed: &Observed) {
    if let Some(operation) = observed.ties.value
        && let ValueAction::Wait { .. } = operation.action
    {
        hand_off(state, observed, Handoff::Acquire, operation.address);
    }
}

fn hand_off(state: &mut State, observed: &Observed, handoff: Handoff, address: u64) {
    handoffs::turn_to_block(state, observed.device, 0, 1, None);
    handoffs::hand_off_in_a_block(state, handoff, address, Reach::System);
}
