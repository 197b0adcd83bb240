//! Streams and events, as queues and signals in the trace.
//!
//! The verifier knows only that a queue keeps its work in order, and that one actor may be ordered
//! before another. The rest is spelt out here: the legacy stream waits for its device's blocking
//! streams and they for it, and a wait for a device covers all its streams.
//!
//! Writing every such edge would make a launch cost as much as there are streams. So each device
//! gathers its streams' work in two signals, and only the edges that are new are written.

use std::sync::{LazyLock, Mutex, MutexGuard};

use rustc_hash::{FxHashMap, FxHashSet};
use scabbard_api::gpu::StreamKind;
use scabbard_recorder::allocations::DeviceId;
use scabbard_recorder::counters::Fresh;
use scabbard_recorder::{Position, activity, lock, log, names};
use scabbard_trace::{Actor, Event, Queue, QueueId, QueueRole, SignalId, SiteId, ThreadId};

use super::overlaps::Overlaps;
use super::queries::{self, Unanswered};
use crate::advice;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum StreamKey {
    Legacy(DeviceId),
    PerThread(DeviceId, ThreadId),
    Created(u64),
}

#[derive(Clone, Copy)]
pub(super) enum WaitTarget {
    Device(DeviceId),
    Queue(QueueId),
    Event(u64),
}

#[derive(Clone, Copy)]
struct StreamState {
    device: DeviceId,
    kind: StreamKind,
    /// The device's counts of the same names, when something was last put on this stream.
    legacy_changes_seen: u64,
    barriers_seen: u64,
    /// Grows with each thing that is put on it, and each edge that other streams add.
    changes: u64,
}

struct DeviceState {
    /// All work on the device, and all on its blocking streams, but for the streams in `unpublished`.
    all: SignalId,
    blocking: SignalId,
    unpublished: FxHashSet<QueueId>,
    /// A blocking stream has had work since the legacy stream last did.
    legacy_is_behind: bool,
    legacy_changes: u64,
    /// Copies between devices, which all later work waits for, and how many there have been.
    barrier: SignalId,
    barriers: u64,
}

#[derive(Default)]
pub(super) struct Streams {
    queues: FxHashMap<StreamKey, QueueId>,
    streams: FxHashMap<QueueId, StreamState>,
    devices: FxHashMap<DeviceId, DeviceState>,
    events: FxHashMap<u64, SignalId>,
    /// The streams that no thread has waited for since their latest work, destroyed ones too. It errs
    /// towards holding too many.
    busy: FxHashMap<QueueId, StreamState>,
    pub(super) overlaps: Overlaps,
}

pub(crate) fn thread_ends(thread: ThreadId) {
    let mut streams = Streams::get();
    let devices: Vec<_> = streams.devices.keys().copied().collect();
    for device in devices {
        streams.destroy(StreamKey::PerThread(device, thread));
    }
}

/// `None` if the handle is of no stream that the program has created.
pub(crate) fn queue_of_stream(handle: u64) -> Option<QueueId> {
    Streams::get()
        .queues
        .get(&StreamKey::Created(handle))
        .copied()
}

impl Streams {
    pub(super) fn get() -> MutexGuard<'static, Self> {
        static STREAMS: LazyLock<Mutex<Streams>> = LazyLock::new(Mutex::default);
        lock(&STREAMS)
    }

    fn device(&mut self, id: DeviceId) -> &mut DeviceState {
        self.devices.entry(id).or_insert_with(|| DeviceState {
            all: SignalId::fresh(),
            blocking: SignalId::fresh(),
            unpublished: FxHashSet::default(),
            legacy_is_behind: false,
            legacy_changes: 0,
            barrier: SignalId::fresh(),
            barriers: 0,
        })
    }

    pub(super) fn find(&mut self, key: StreamKey, device: DeviceId, position: Position) -> QueueId {
        if let Some(queue) = self.queues.get(&key) {
            return *queue;
        }
        match key {
            StreamKey::Legacy(_) => {
                self.create(key, device, StreamKind::Legacy, QueueRole::Default, None)
            }
            StreamKey::PerThread(..) => self.create(
                key,
                device,
                StreamKind::Blocking,
                QueueRole::PerThread,
                None,
            ),
            StreamKey::Created(handle) => {
                let (device, kind) = ask_about_unseen_stream(handle, device, position);
                self.create(key, device, kind, QueueRole::Created, None)
            }
        }
    }

    pub(super) fn create(
        &mut self,
        key: StreamKey,
        device: DeviceId,
        kind: StreamKind,
        role: QueueRole,
        site: Option<SiteId>,
    ) -> QueueId {
        self.destroy(key);
        let id = QueueId::fresh();
        let api = names::fixed(device.vendor.prefix());
        log::emit(Event::CreateQueue(Queue {
            id,
            device: device.number,
            role,
            api,
            site,
        }));
        self.device(device);
        self.queues.insert(key, id);
        self.streams.insert(
            id,
            StreamState {
                device,
                kind,
                legacy_changes_seen: 0,
                barriers_seen: 0,
                changes: 0,
            },
        );
        id
    }

    /// The stream's work goes on, and a wait for the device still covers it.
    pub(super) fn destroy(&mut self, key: StreamKey) {
        let Some(queue) = self.queues.remove(&key) else {
            return;
        };
        self.publish(self.streams[&queue].device);
        self.streams.remove(&queue);
        self.overlaps.forget(queue);
        log::retire(Actor::Queue(queue));
    }

    /// Brings the device's two signals up to date.
    fn publish(&mut self, id: DeviceId) {
        for queue in std::mem::take(&mut self.device(id).unpublished) {
            let device = &self.devices[&id];
            log::order(Actor::Queue(queue), Actor::Signal(device.all));
            if self.streams[&queue].kind == StreamKind::Blocking {
                log::order(Actor::Queue(queue), Actor::Signal(device.blocking));
            }
        }
    }

    fn order_blocking_streams_before(&mut self, id: DeviceId, later: Actor) {
        if self.device(id).legacy_is_behind {
            self.publish(id);
            log::order(Actor::Signal(self.device(id).blocking), later);
        }
    }

    /// To be called, with the lock held, just before anything is put on `queue`.
    fn prepare(&mut self, queue: QueueId) {
        let Some(stream) = self.streams.get_mut(&queue) else {
            return;
        };
        let id = stream.device;
        let device = &self.devices[&id];
        let legacy_has_changed = stream.legacy_changes_seen != device.legacy_changes;
        stream.legacy_changes_seen = device.legacy_changes;
        let follows_others = match stream.kind.follows() {
            Some(StreamKind::Blocking) => device.legacy_is_behind,
            Some(StreamKind::Legacy) => legacy_has_changed,
            Some(StreamKind::NonBlocking) | None => false,
        };
        let is_held_back = stream.barriers_seen != device.barriers;
        stream.changes += 1 + u64::from(follows_others || is_held_back);
        if is_held_back {
            stream.barriers_seen = device.barriers;
            log::order(Actor::Signal(device.barrier), Actor::Queue(queue));
        }

        match stream.kind.follows() {
            Some(StreamKind::Blocking) => {
                self.order_blocking_streams_before(id, Actor::Queue(queue));
                self.device(id).legacy_is_behind = false;
                self.device(id).legacy_changes += 1;
            }
            Some(StreamKind::Legacy) => {
                if legacy_has_changed {
                    log::order(
                        Actor::Queue(self.queues[&StreamKey::Legacy(id)]),
                        Actor::Queue(queue),
                    );
                }
                self.device(id).legacy_is_behind = true;
            }
            Some(StreamKind::NonBlocking) | None => {}
        }
        self.device(id).unpublished.insert(queue);
    }

    /// The same for work, on a queue that was found under this lock. Returns its device.
    pub(super) fn prepare_for_work(&mut self, queue: QueueId) -> DeviceId {
        self.prepare(queue);
        let stream = self.streams[&queue];
        self.busy.insert(queue, stream);
        activity::set_work_pending(true);
        stream.device
    }

    /// Two pieces of work are neighbours on the queue if this differs by one between them.
    pub(super) fn changes_of(&self, queue: QueueId) -> u64 {
        self.streams[&queue].changes
    }

    /// Makes all the device's later work, and waits for the device, come after what is on `queue` now.
    pub(super) fn hold_back(&mut self, device: DeviceId, queue: QueueId) {
        let device = self.device(device);
        device.barriers += 1;
        log::order(Actor::Queue(queue), Actor::Signal(device.barrier));
        log::order(Actor::Queue(queue), Actor::Signal(device.all));
    }

    /// Makes the device's legacy stream wait for what is on `queue` now.
    pub(super) fn hold_back_legacy_stream(
        &mut self,
        device: DeviceId,
        queue: QueueId,
        position: Position,
    ) {
        let legacy = self.find(StreamKey::Legacy(device), device, position);
        if legacy != queue {
            self.prepare(legacy);
            log::order(Actor::Queue(queue), Actor::Queue(legacy));
        }
    }

    /// The program's only thread has waited for `target`.
    pub(super) fn note_wait(&mut self, target: WaitTarget) {
        match target {
            WaitTarget::Device(waited) => self.busy.retain(|_, stream| stream.device != waited),
            WaitTarget::Queue(queue) => {
                self.busy.remove(&queue);
                if let Some(waited) = self.streams.get(&queue)
                    && let Some(covered) = waited.kind.wait_also_covers()
                {
                    self.busy.retain(|_, stream| {
                        stream.device != waited.device || stream.kind != covered
                    });
                }
            }
            WaitTarget::Event(_) => {}
        }
        // Advice asks what would race if the wait were not there, so the host is still recorded.
        if !advice::is_asked_for() {
            activity::set_work_pending(!self.busy.is_empty());
        }
    }

    /// Orders what a wait for `target` would cover now before `later`.
    pub(super) fn order_before(&mut self, target: WaitTarget, later: Actor) {
        match target {
            WaitTarget::Device(device) => {
                self.publish(device);
                log::order(Actor::Signal(self.device(device).all), later);
            }
            WaitTarget::Queue(queue) => {
                let Some(&stream) = self.streams.get(&queue) else {
                    return;
                };
                log::order(Actor::Queue(queue), later);
                if stream.kind.wait_also_covers() == Some(StreamKind::Blocking) {
                    self.order_blocking_streams_before(stream.device, later);
                }
            }
            WaitTarget::Event(event) => {
                if let Some(signal) = self.events.get(&event) {
                    log::order(Actor::Signal(*signal), later);
                }
            }
        }
    }

    /// An event is a snapshot of its stream, which replaces the one before.
    pub(super) fn record_event(&mut self, thread: ThreadId, queue: QueueId, event: u64) {
        self.prepare(queue);
        self.destroy_event(event);
        let snapshot = SignalId::fresh();
        self.events.insert(event, snapshot);
        log::order(Actor::Thread(thread), Actor::Queue(queue));
        log::order(Actor::Queue(queue), Actor::Signal(snapshot));
    }

    /// `None` if it has never been recorded.
    pub(super) fn signal_of(&self, event: u64) -> Option<SignalId> {
        self.events.get(&event).copied()
    }

    pub(super) fn wait_for_event(&mut self, queue: QueueId, event: u64) {
        self.prepare(queue);
        self.order_before(WaitTarget::Event(event), Actor::Queue(queue));
    }

    pub(super) fn destroy_event(&mut self, event: u64) {
        if let Some(snapshot) = self.events.remove(&event) {
            log::retire(Actor::Signal(snapshot));
        }
    }
}

/// The device and the kind of a stream whose creation was not seen.
fn ask_about_unseen_stream(
    handle: u64,
    current: DeviceId,
    position: Position,
) -> (DeviceId, StreamKind) {
    match queries::flags_of_stream(current.vendor, handle) {
        Ok(flags) => {
            let number =
                queries::device_of_stream(current.vendor, handle).unwrap_or(current.number);
            (DeviceId { number, ..current }, StreamKind::of_flags(flags))
        }
        Err(why) => {
            // If the vendor does not know the stream either, the call will fail, and put nothing on it.
            let may_hold_work = matches!(why, Unanswered::NoSuchFunction);
            position.report_unchecked(
                "the order of a stream whose creation was not seen".into(),
                may_hold_work,
            );
            (current, StreamKind::Blocking)
        }
    }
}
