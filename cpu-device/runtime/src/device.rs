//! Devices, their streams, and the order that the legacy default stream adds.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use scabbard_abi::cpu::MAX_DEVICES;
use scabbard_api::{LEGACY_STREAM, NON_BLOCKING_FLAG, PER_THREAD_STREAM, Vendor};

use crate::error::{Error, Result};
use crate::lock;
use crate::observer::Observation;
use crate::stream::{Kind, Operation, Point, Stream, Task};

const COUNT_VARIABLE: &str = "SCABBARD_CPU_DEVICES";

pub(crate) fn count() -> usize {
    static COUNT: LazyLock<usize> = LazyLock::new(|| {
        let Some(text) = std::env::var_os(COUNT_VARIABLE) else { return 2 };
        let count =
            text.to_str().and_then(|text| text.trim().parse().ok()).filter(|count| (1..=MAX_DEVICES).contains(count));
        let why = || format!("{COUNT_VARIABLE} is `{}`, not a number from 1 to {MAX_DEVICES}", text.display());
        count.unwrap_or_else(|| crate::observer::abort(None, &why()))
    });
    *COUNT
}

/// Which of a function's names it was called by.
#[derive(Clone, Copy)]
pub(crate) struct Caller {
    pub(crate) vendor: Vendor,
    pub(crate) per_thread: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Legacy { device: usize },
    PerThread { device: usize, thread: u64 },
    Created(u64),
}

struct Streams {
    by_key: BTreeMap<Key, Arc<Stream>>,
    /// Those that may have unfinished work, destroyed ones included.
    active: Vec<Arc<Stream>>,
}

static STREAMS: Mutex<Streams> = Mutex::new(Streams { by_key: BTreeMap::new(), active: Vec::new() });

thread_local! {
    static CURRENT: Cell<usize> = const { Cell::new(0) };
}

pub(crate) fn current() -> usize {
    CURRENT.get()
}

/// Unlike a pthread handle, it is never reused.
fn thread_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    thread_local!(static NUMBER: u64 = NEXT.fetch_add(1, Ordering::Relaxed));
    NUMBER.with(|number| *number)
}

pub(crate) fn select(device: c_int) -> Result {
    CURRENT.set(checked(device)?);
    Ok(())
}

pub(crate) fn checked(device: c_int) -> Result<usize> {
    usize::try_from(device).ok().filter(|device| *device < count()).ok_or(Error::InvalidDevice)
}

pub(crate) fn create_stream(flags: u32) -> Result<u64> {
    let kind = match flags {
        0 => Kind::Blocking,
        NON_BLOCKING_FLAG => Kind::NonBlocking,
        _ => return Err(Error::InvalidValue),
    };
    // As with the vendors, a handle is an address, and may come round again.
    let stream = Stream::new(kind, current());
    let handle = Arc::as_ptr(&stream) as u64;
    lock(&STREAMS).by_key.insert(Key::Created(handle), stream);
    Ok(handle)
}

pub(crate) fn destroy_stream(handle: u64) -> Result {
    lock(&STREAMS).by_key.remove(&Key::Created(handle)).map(drop).ok_or(Error::InvalidHandle)
}

pub(crate) fn stream(caller: Caller, handle: u64) -> Result<Arc<Stream>> {
    let device = current();
    let (key, kind) = match (handle, caller.per_thread) {
        (0, false) | (LEGACY_STREAM, _) => (Key::Legacy { device }, Kind::Legacy),
        (0, true) | (PER_THREAD_STREAM, _) => (Key::PerThread { device, thread: thread_number() }, Kind::Blocking),
        _ => return lock(&STREAMS).by_key.get(&Key::Created(handle)).cloned().ok_or(Error::InvalidHandle),
    };
    Ok(lock(&STREAMS).by_key.entry(key).or_insert_with(|| Stream::new(kind, device)).clone())
}

impl Streams {
    fn unfinished(&mut self, wanted: impl Fn(&Stream) -> bool) -> Vec<Point> {
        self.active.retain(|stream| !stream.end().is_reached());
        self.active.iter().filter(|stream| wanted(stream)).map(Stream::end).collect()
    }

    fn implicit_waits(&mut self, stream: &Stream) -> Vec<Point> {
        match stream.kind {
            Kind::Legacy => self.unfinished(|other| other.device == stream.device && other.kind == Kind::Blocking),
            Kind::Blocking => self.unfinished(|other| other.device == stream.device && other.kind == Kind::Legacy),
            Kind::NonBlocking => Vec::new(),
        }
    }
}

pub(crate) fn enqueue(stream: &Arc<Stream>, task: Task) -> Point {
    push(stream, Operation { after: Vec::new(), task, observation: Observation::take() })
}

/// For a task that touches none of the program's memory.
pub(crate) fn enqueue_marker(stream: &Arc<Stream>, after: Option<Point>, task: Task) -> Point {
    push(stream, Operation { after: after.into_iter().collect(), task, observation: None })
}

fn push(stream: &Arc<Stream>, mut operation: Operation) -> Point {
    stream.wait_for_room();
    let mut streams = lock(&STREAMS);
    operation.after.extend(streams.implicit_waits(stream));
    if !streams.active.iter().any(|active| Arc::ptr_eq(active, stream)) {
        streams.active.push(stream.clone());
    }
    stream.push(operation)
}

/// What a wait for the stream covers now.
pub(crate) fn ends_of(stream: &Arc<Stream>) -> Vec<Point> {
    let mut ends = if stream.kind == Kind::Legacy { lock(&STREAMS).implicit_waits(stream) } else { Vec::new() };
    ends.push(stream.end());
    ends
}

pub(crate) fn wait_for_device(device: usize) {
    let ends = lock(&STREAMS).unfinished(|stream| stream.device == device);
    ends.iter().for_each(Point::wait);
}

pub(crate) fn wait_for_all() {
    // A callback that calls `exit` would wait for itself.
    if std::thread::current().name() != Some(crate::stream::THREAD_NAME) {
        (0..MAX_DEVICES).for_each(wait_for_device);
    }
}
