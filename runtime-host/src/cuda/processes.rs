//! Order between processes that share memory or events. `verifier/src/processes/` puts it together,
//! by the times that are written here.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use scabbard_api::gpu::GpuCall;
use scabbard_recorder::allocations::Allocation;
use scabbard_recorder::{lock, log};
use scabbard_trace::{Actor, Event, HOSTS_CHANNEL, QueueId};

use crate::devices::Cpu;
use crate::thread::{State, with_state};

static IS_SHARING: AtomicBool = AtomicBool::new(false);
/// The channel of each event that other processes have.
static EVENTS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

fn now() -> u64 {
    let elapsed = std::time::UNIX_EPOCH.elapsed();
    elapsed.map_or(0, |time| time.as_nanos() as u64)
}

pub(super) fn share_memory(
    state: &mut State,
    allocation: &Allocation,
    identity: u64,
    is_owner: bool,
) {
    // Another process's writes do not show here.
    allocation.assume_written_from(allocation.addresses.start);
    log::emit(Event::Share {
        id: allocation.id,
        identity,
        is_owner,
    });
    begin_sharing(state);
}

pub(super) fn share_event(state: &mut State, event: u64) {
    lock(&EVENTS).insert(event, Cpu::identity_of_event(event));
    begin_sharing(state);
}

fn begin_sharing(state: &mut State) {
    IS_SHARING.store(true, Relaxed);
    tell_other_hosts(state);
}

fn channel_of(event: u64) -> Option<u64> {
    if !IS_SHARING.load(Relaxed) {
        return None;
    }
    lock(&EVENTS).get(&event).copied()
}

pub(super) fn forget_event(event: u64) {
    if IS_SHARING.load(Relaxed) {
        lock(&EVENTS).remove(&event);
    }
}

/// Host code that has waited for work may now let another process go on.
pub(super) fn tell_other_hosts(state: &mut State) {
    if IS_SHARING.load(Relaxed) {
        state.end_stretch();
        log::emit(Event::Send {
            actor: state.actor(),
            channel: HOSTS_CHANNEL,
            time: now(),
        });
    }
}

/// Another process may have let this one make the call.
pub(super) fn before_call(call: &GpuCall) {
    let uses_no_memory = matches!(
        call,
        GpuCall::Nothing { .. } | GpuCall::ReadLastError { .. } | GpuCall::Wait { .. }
    );
    if IS_SHARING.load(Relaxed) && !uses_no_memory {
        with_state(|state| {
            state.end_stretch();
            receive(state.actor(), HOSTS_CHANNEL);
        });
    }
}

fn receive(actor: Actor, channel: u64) {
    log::emit(Event::Receive {
        actor,
        channel,
        time: now(),
    });
}

/// The channel and the time of a record that is under way.
pub(super) type Sending = Option<(u64, u64)>;

/// The time is from before the call, and a wait's from after its own. So a wait that saw the record
/// is later.
pub(super) fn begin_record(event: u64) -> Sending {
    Some((channel_of(event)?, now()))
}

pub(super) fn end_record(sending: Sending, queue: QueueId) {
    if let Some((channel, time)) = sending {
        log::emit(Event::Send {
            actor: Actor::Queue(queue),
            channel,
            time,
        });
    }
}

pub(super) fn follow_event(event: u64, actor: Actor) {
    if let Some(channel) = channel_of(event) {
        receive(actor, channel);
    }
}
