//! Enqueues work, and follows it as it runs on the CPU device.

use std::ffi::c_char;
use std::sync::LazyLock;

use scabbard_abi::cpu::{HOOKS_SYMBOL, Hooks, Observer, Outcome};
use scabbard_trace::{Actor, Event, NameId, QueueId, Work, WorkId, WorkKind};

use super::streams::Streams;
use super::transfers::Transfer;
use super::{After, Context, symbols};
use crate::counters::{self, Fresh};
use crate::position::{Position, copy_text};
use crate::thread::{State, with_state};
use crate::{log, process};

static CPU_DEVICE: LazyLock<Option<&Hooks>> = LazyLock::new(|| {
    // SAFETY: the CPU device, which is never unloaded, exports a `Hooks` under this name.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, HOOKS_SYMBOL.as_ptr()).cast::<Hooks>().as_ref() }
});

struct Observed {
    id: WorkId,
    position: Position,
    transfer: Option<Transfer>,
}

/// The event comes before the call, since the work may run, and even complete, before the call returns.
pub(super) fn enqueue(
    state: &mut State,
    it: Context,
    queue: QueueId,
    kind: WorkKind,
    name: NameId,
    transfer: Option<Transfer>,
) -> After {
    state.end_stretch();
    symbols::locate_variables(it.device);
    let (id, thread, position) = (WorkId::fresh(), state.id(), it.call.position);
    let mut streams = Streams::get();
    streams.prepare(queue);
    streams.note_work(queue);
    log::emit(Event::Enqueue(Work { id, thread, queue, kind, name, site: position.site(), issued: counters::tick() }));
    drop(streams);

    let Some(device) = *CPU_DEVICE else {
        position.report_unchecked("work on a GPU, since only the CPU device can be traced".into(), true);
        return Box::new(move |_, _| log::emit(Event::Retire(Actor::Work(id))));
    };
    let observed = Box::into_raw(Box::new(Observed { id, position, transfer }));
    (device.observe)(Observer { context: observed as usize, begin, end });
    Box::new(move |_, _| {
        if (device.withdraw)() {
            // SAFETY: no work took the observer, so `end` will never free it.
            drop(unsafe { Box::from_raw(observed) });
            log::emit(Event::Retire(Actor::Work(id)));
            if kind == WorkKind::Kernel {
                position.report_unchecked("a kernel whose launch failed".into(), false);
            }
        }
    })
}

extern "C" fn begin(context: usize, private_start: u64, private_end: u64) {
    // SAFETY: `enqueue` boxed it, and only `end` frees it.
    let observed = unsafe { &*(context as *const Observed) };
    with_state(|state| {
        state.begin_work(observed.id, private_start..private_end);
        observed.transfer.into_iter().for_each(|transfer| transfer.record(&mut state.recorder));
    });
}

unsafe extern "C" fn end(context: usize, outcome: Outcome, why: *const c_char) {
    // SAFETY: `enqueue` boxed it, and the device calls this once.
    let observed = unsafe { Box::from_raw(context as *mut Observed) };
    with_state(|state| {
        state.end_work();
        if outcome != Outcome::Completed {
            // SAFETY: the device gives terminated text with any other outcome.
            observed.position.report_unchecked(unsafe { copy_text(why) }, true);
        }
    });
    if outcome == Outcome::Fatal {
        process::finish();
    }
}

pub(crate) fn finish_work_in_flight() {
    CPU_DEVICE.iter().for_each(|device| (device.drain)());
}

/// For when nothing is being recorded, since the CPU device runs no work that it was not told of.
pub(crate) fn let_work_run_unobserved() {
    extern "C" fn begin(_: usize, _: u64, _: u64) {}
    extern "C" fn end(_: usize, _: Outcome, _: *const c_char) {}
    CPU_DEVICE.iter().for_each(|device| (device.observe)(Observer { context: 0, begin, end }));
}
