//! Events: snapshots of a stream, with the time at which it got there.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use scabbard_api::gpu::StreamKind;

use crate::error::{Error, Result};
use crate::ipc::SharedEvent;
use crate::shared_files::{SharedFile, Ticket};
use crate::stream::{QueuedTask, Stream, StreamPoint, StreamTask};
use crate::{device, kernel, lock, streams};

const DISABLE_TIMING_FLAG: u32 = 2;
const INTERPROCESS_FLAG: u32 = 4;

#[derive(Clone)]
struct StreamEvent {
    device: usize,
    is_timed: bool,
    record: Option<(StreamPoint, Arc<OnceLock<Instant>>)>,
    /// If other processes can have it. Its record is then theirs to replace too.
    shared: Option<Arc<SharedEvent>>,
    /// The number of the latest shared record that has been waited for, and what follows it.
    followed: Option<(u64, StreamPoint)>,
}

/// Boxed, since a handle is an address, as with the vendors.
static EVENTS: Mutex<BTreeMap<u64, Box<StreamEvent>>> = Mutex::new(BTreeMap::new());

fn find(handle: u64) -> Result<StreamEvent> {
    lock(&EVENTS)
        .get(&handle)
        .map(|event| StreamEvent::clone(event))
        .ok_or(Error::InvalidHandle)
}

pub(crate) fn create(flags: u32) -> Result<u64> {
    let is_timed = flags & DISABLE_TIMING_FLAG == 0;
    if flags & INTERPROCESS_FLAG == 0 {
        return add(is_timed, None);
    }
    if is_timed {
        return Err(Error::InvalidValue);
    }
    add(false, Some(SharedFile::new(SharedEvent::BYTES)?))
}

pub(crate) fn export(handle: u64) -> Result<Ticket> {
    let shared = find(handle)?.shared.ok_or(Error::InvalidHandle)?;
    Ok(shared.file.ticket(0))
}

pub(crate) fn open(ticket: &Ticket) -> Result<u64> {
    if ticket.is_from_this_process() {
        return Err(Error::InvalidContext);
    }
    add(false, Some(SharedFile::of_ticket(ticket)?))
}

pub(crate) extern "C" fn identity_of(handle: u64) -> u64 {
    export(handle).map_or(0, |ticket| ticket.identity)
}

fn add(is_timed: bool, file: Option<SharedFile>) -> Result<u64> {
    let shared = file.map(SharedEvent::in_file).transpose()?;
    let event = Box::new(StreamEvent {
        device: device::current(),
        is_timed,
        record: None,
        shared: shared.map(Arc::new),
        followed: None,
    });
    let handle = &raw const *event as u64;
    lock(&EVENTS).insert(handle, event);
    Ok(handle)
}

pub(crate) fn destroy(handle: u64) -> Result {
    lock(&EVENTS)
        .remove(&handle)
        .map(drop)
        .ok_or(Error::InvalidHandle)
}

pub(crate) fn record(handle: u64, stream: &Arc<Stream>) -> Result {
    let mut events = lock(&EVENTS);
    let event = events.get_mut(&handle).ok_or(Error::InvalidHandle)?;
    if event.device != stream.device {
        return Err(Error::InvalidHandle);
    }
    if let Some(shared) = event.shared.clone() {
        let number = shared.begin_record();
        streams::enqueue_marker(stream, move || shared.reach(number));
        return Ok(());
    }
    let time = Arc::new(OnceLock::new());
    let reached = time.clone();
    let point = streams::enqueue_marker(stream, move || {
        reached.get_or_init(Instant::now);
    });
    event.record = Some((point, time));
    Ok(())
}

/// `None` if it was never recorded, and then there is nothing to wait for.
pub(crate) fn point(handle: u64) -> Result<Option<StreamPoint>> {
    let mut events = lock(&EVENTS);
    let event = events.get_mut(&handle).ok_or(Error::InvalidHandle)?;
    let Some(shared) = event.shared.clone() else {
        return Ok(event.record.as_ref().map(|(point, _)| point.clone()));
    };
    let latest = shared.latest();
    if shared.is_reached(latest) {
        return Ok(None);
    }
    if event
        .followed
        .as_ref()
        .is_none_or(|(number, _)| *number != latest)
    {
        // The record may be on another process's stream, so one of our own stands in for that.
        let follow = move || kernel::poll_until(|| shared.is_reached(latest));
        let point = Stream::new(StreamKind::NonBlocking, event.device).push(QueuedTask {
            after: Vec::new(),
            task: StreamTask::Host(Box::new(follow)),
            observation: None,
        });
        event.followed = Some((latest, point));
    }
    Ok(event.followed.as_ref().map(|(_, point)| point.clone()))
}

pub(crate) fn milliseconds_between(start: u64, end: u64) -> Result<f32> {
    if find(start)?.device != find(end)?.device {
        return Err(Error::InvalidHandle);
    }
    let time = |handle| match find(handle)? {
        StreamEvent {
            is_timed: true,
            record: Some((_, time)),
            ..
        } => time.get().copied().ok_or(Error::NotReady),
        _ => Err(Error::InvalidHandle),
    };
    let start = time(start)?;
    let end = time(end)?;
    // A duration cannot be negative, so one of these two is zero.
    Ok(((end - start).as_secs_f32() - (start - end).as_secs_f32()) * 1e3)
}
