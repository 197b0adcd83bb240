//! Per-thread event buffers, and the background writer that merges them into the trace.
//!
//! An event takes a global ticket while its buffer is locked. So once the writer has read the ticket counter and then
//! emptied every buffer, it holds every earlier ticket: that reading is the watermark up to which it may write.

use std::cell::Cell;
use std::fs::File;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use crossbeam::queue::SegQueue;
use crossbeam::utils::CachePadded;
use scabbard_trace::{Actor, Event, NameId, Writer};

use crate::counters::Fresh;
use crate::lock;

const WRITE_INTERVAL: Duration = Duration::from_millis(250);
/// Roughly in bytes. A thread wakes the writer at the first weight, and at the second does the writing itself.
const WAKE_WEIGHT: usize = 1 << 20;
const STALL_WEIGHT: usize = 3 << 20;

#[derive(Default)]
struct Buffer {
    events: Vec<(u64, Event)>,
    weight: usize,
}

struct Output {
    writer: Writer<File>,
    /// Events that were taken from the buffers, but are past the watermark.
    early: Vec<(u64, Event)>,
}

static TICKETS: CachePadded<AtomicU64> = CachePadded::new(AtomicU64::new(0));
static BUFFERS: Mutex<Vec<&'static Mutex<Buffer>>> = Mutex::new(Vec::new());
static SPARE_BUFFERS: SegQueue<&'static Mutex<Buffer>> = SegQueue::new();
static OUTPUT: Mutex<Option<Output>> = Mutex::new(None);
static WRITER_THREAD: OnceLock<std::thread::Thread> = OnceLock::new();

thread_local! {
    static BUFFER: Cell<Option<&'static Mutex<Buffer>>> = const { Cell::new(None) };
}

pub(crate) fn open(file: File) -> std::io::Result<()> {
    *lock(&OUTPUT) = Some(Output { writer: Writer::new(file)?, early: Vec::new() });
    let writer = crate::process::spawn("scabbard-writer", || {
        loop {
            std::thread::park_timeout(WRITE_INTERVAL);
            write_out(false);
        }
    })?;
    WRITER_THREAD.get_or_init(|| writer);
    Ok(())
}

pub(crate) fn close() {
    write_out(true);
}

pub(crate) fn emit(event: Event) {
    let buffer = BUFFER.get().or_else(|| SPARE_BUFFERS.pop()).unwrap_or_else(|| {
        let new = Box::leak(Box::default());
        lock(&BUFFERS).push(new);
        new
    });
    BUFFER.set(Some(buffer));
    let mut buffer = lock(buffer);
    let before = buffer.weight;
    buffer.weight += event.weight();
    buffer.events.push((TICKETS.fetch_add(1, SeqCst), event));
    let after = buffer.weight;
    drop(buffer);
    if after > STALL_WEIGHT {
        write_out(false);
    } else if let Some(writer) = WRITER_THREAD.get().filter(|_| (before..after).contains(&WAKE_WEIGHT)) {
        writer.unpark();
    }
}

pub(crate) fn order(from: Actor, to: Actor) {
    emit(Event::Order { from, to });
}

pub(crate) fn name(text: &str) -> NameId {
    let id = NameId::fresh();
    emit(Event::Name { id, text: text.to_owned() });
    id
}

/// For a thread that is ending.
pub(crate) fn give_up_buffer() {
    BUFFER.take().into_iter().for_each(|buffer| SPARE_BUFFERS.push(buffer));
}

fn write_out(last: bool) {
    let mut guard = lock(&OUTPUT);
    let watermark = TICKETS.load(SeqCst);
    let mut events = guard.as_mut().map(|output| std::mem::take(&mut output.early)).unwrap_or_default();
    for buffer in lock(&BUFFERS).iter() {
        events.append(&mut { std::mem::take(&mut *lock(buffer)) }.events);
    }
    let Some(output) = guard.as_mut() else { return };
    events.sort_by_key(|(ticket, _)| *ticket);
    output.early = events.split_off(events.partition_point(|(ticket, _)| *ticket < watermark));
    let mut events = events.into_iter().map(|(_, event)| event).chain(last.then_some(Event::End));
    let written = events.try_for_each(|event| output.writer.write(&event)).and_then(|()| output.writer.flush());
    if let Err(error) = &written {
        crate::process::complain(format_args!("cannot write the trace, so the rest of this run is unchecked: {error}"));
    }
    if last || written.is_err() {
        *guard = None;
    }
}
