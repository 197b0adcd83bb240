//! The trace's events, on their way to its file.
//!
//! Threads must not contend for one list, yet the file needs their events in one order. So each
//! thread has a buffer, and an event takes a ticket from a global counter while its buffer is
//! locked. A writer reads that counter, and then empties every buffer. It now holds every ticket
//! below its reading, and writes those in order. The rest wait for the next round.

mod trace_file;

use std::cell::Cell;
use std::io::Write;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, OnceLock};

use crossbeam::queue::SegQueue;
use crossbeam::utils::CachePadded;
use scabbard_trace::{Actor, Event, Hint, NameId, Writer};

pub use self::trace_file::TraceFile;
use crate::counters::Fresh;
use crate::lock;

/// Roughly in bytes. A thread wakes the writer at the first weight, and at the second does the writing itself.
const WAKE_WEIGHT: usize = 1 << 20;
const STALL_WEIGHT: usize = 3 << 20;

#[derive(Default)]
struct Buffer {
    events: Vec<(u64, Event)>,
    weight: usize,
}

struct Output {
    writer: Writer<TraceFile>,
    /// Where the trace's end starts, if it has one that may be taken back.
    end: Option<u64>,
    /// Events that were taken from the buffers, and may yet have others come before them.
    early: Vec<(u64, Event)>,
}

static TICKETS: CachePadded<AtomicU64> = CachePadded::new(AtomicU64::new(0));
static BUFFERS: Mutex<Vec<&'static Mutex<Buffer>>> = Mutex::new(Vec::new());
static SPARE_BUFFERS: SegQueue<&'static Mutex<Buffer>> = SegQueue::new();
static OUTPUT: Mutex<Option<Output>> = Mutex::new(None);
static WRITER_THREAD: OnceLock<std::thread::Thread> = OnceLock::new();

thread_local! {
    static BUFFER: Cell<Option<&'static Mutex<Buffer>>> = const { Cell::new(None) };
    static EMITTED: Cell<u64> = const { Cell::new(0) };
}

pub fn open(file: TraceFile) -> std::io::Result<()> {
    *lock(&OUTPUT) = Some(Output {
        writer: Writer::new(file)?,
        end: None,
        early: Vec::new(),
    });
    Ok(())
}

/// That thread is to [`flush`] now and then, and whenever it is unparked.
pub fn set_writer(thread: std::thread::Thread) {
    WRITER_THREAD.get_or_init(|| thread);
}

/// Says something to the user at once.
pub fn complain(message: std::fmt::Arguments) {
    // A closed stderr must not take the program down.
    let _ = writeln!(std::io::stderr(), "scabbard: {message}");
}

pub fn is_open() -> bool {
    WRITER_THREAD.get().is_some()
}

pub fn wake_writer() {
    if let Some(writer) = WRITER_THREAD.get() {
        writer.unpark();
    }
}

pub fn flush() {
    write_out(|_| Ok(()));
}

pub fn close() {
    end_for_now();
    // The program may have a file of its own under that descriptor by now.
    std::mem::forget(lock(&OUTPUT).take());
}

/// Gives the trace its end. Later events wait in their buffers, in case [`go_on`] takes that back.
pub fn end_for_now() {
    write_out(|output| {
        output.end = Some(output.writer.output().length());
        output.writer.end_for_now()
    });
}

pub fn go_on() {
    with_output(|output| match output.end.take() {
        Some(end) => output.writer.output().cut_to(end),
        None => Ok(()),
    });
}

fn own_buffer() -> &'static Mutex<Buffer> {
    if let Some(buffer) = BUFFER.get() {
        return buffer;
    }
    let buffer = match SPARE_BUFFERS.pop() {
        Some(spare) => spare,
        None => {
            let new = &*Box::leak(Box::default());
            lock(&BUFFERS).push(new);
            new
        }
    };
    BUFFER.set(Some(buffer));
    buffer
}

/// How many events the calling thread has made.
pub fn count_of_own_events() -> u64 {
    EMITTED.get()
}

pub fn hint(hint: Hint) {
    emit(Event::Hint(hint));
}

pub fn emit(event: Event) {
    EMITTED.set(EMITTED.get() + 1);
    let mut buffer = lock(own_buffer());
    let before = buffer.weight;
    buffer.weight += event.weight();
    buffer.events.push((TICKETS.fetch_add(1, SeqCst), event));
    let after = buffer.weight;
    drop(buffer);
    if after > STALL_WEIGHT {
        flush();
    } else if (before..after).contains(&WAKE_WEIGHT) {
        wake_writer();
    }
}

/// All that `from` has done or learnt so far comes before what `to` does next.
pub fn order(from: Actor, to: Actor) {
    emit(Event::Order { from, to });
}

pub fn retire(actor: Actor) {
    emit(Event::Retire(actor));
}

pub fn name(text: &str) -> NameId {
    let id = NameId::fresh();
    emit(Event::Name {
        id,
        text: text.to_owned(),
    });
    id
}

/// For a thread that is ending.
pub fn give_up_buffer() {
    if let Some(buffer) = BUFFER.take() {
        SPARE_BUFFERS.push(buffer);
    }
}

fn take_events(all: &mut Vec<(u64, Event)>) {
    for buffer in lock(&BUFFERS).iter() {
        let taken = std::mem::take(&mut *lock(buffer));
        all.extend(taken.events);
    }
}

fn write_out(then: impl FnOnce(&mut Output) -> std::io::Result<()>) {
    with_output(|output| {
        if output.end.is_some() {
            return Ok(());
        }
        let first_uncertain = TICKETS.load(SeqCst);
        let mut events = std::mem::take(&mut output.early);
        take_events(&mut events);
        events.sort_by_key(|(ticket, _)| *ticket);
        let certain = events.partition_point(|(ticket, _)| *ticket < first_uncertain);
        output.early = events.split_off(certain);
        for (_, event) in events {
            output.writer.write(&event)?;
        }
        output.writer.flush()?;
        then(output)
    });
}

/// Once there is none, events are dropped.
fn with_output(body: impl FnOnce(&mut Output) -> std::io::Result<()>) {
    let mut guard = lock(&OUTPUT);
    let Some(output) = guard.as_mut() else {
        take_events(&mut Vec::new());
        return;
    };
    if let Err(error) = body(output) {
        let path = output.writer.output().path().display();
        complain(format_args!(
            "cannot write {path}, so the rest of this run is unchecked: {error}"
        ));
        std::mem::forget(guard.take());
    }
}
