//! Stream memory operations, as they are issued. `devices/cpu/values.rs` has their hand-offs.

use scabbard_api::gpu::{StreamName, ValueAction, ValueOperation};
use scabbard_api::{Shape, Strides};
use scabbard_recorder::activity;
use scabbard_trace::{Access, WorkKind};

use super::context::CallContext;
use super::{Sequel, misuse, nothing};
use crate::devices::Cpu;
use crate::thread::State;

pub(super) fn enqueue(
    state: &mut State,
    context: CallContext,
    stream: StreamName,
    operation: ValueOperation,
) -> Sequel {
    if !context.is_followed_on_the_cpu_device() {
        return nothing();
    }
    let access = match operation.action {
        ValueAction::Write { .. } => Access::WRITE,
        ValueAction::Wait { .. } => Access::READ,
    };
    let word = Strides::flat(operation.address, 0);
    misuse::check_box(
        state,
        context,
        access,
        word,
        Shape::flat(operation.bytes, 1),
    );
    activity::note_work_that_hands_off();
    let enqueued = context.enqueue(state, stream, WorkKind::Transfer);
    let device = enqueued.device;
    let after = Cpu { device }.use_value(enqueued.work, operation);
    Box::new(move |_, succeeded| after(succeeded))
}
