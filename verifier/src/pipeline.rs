//! Reads a trace on other threads than the one that replays it.
//!
//! The replay must see events in order, and each event is decoded against those before it. But the
//! two can run side by side, and chunks can be inflated by any number of threads. So these are the
//! stages of a pipeline, with short queues between them. The replay sees the same events either way.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::Scope;

use scabbard_trace::{Event, ReadError, Reader};

/// Roughly in bytes. A batch should still be in a shared cache when it is replayed.
const BATCH_WEIGHT: usize = 256 << 10;
const BATCHES_AHEAD: usize = 4;
/// More could not keep one decoder any busier.
const MOST_INFLATERS: usize = 8;

struct Batch {
    events: Vec<Result<Event, ReadError>>,
    /// The file's bytes that were read for it.
    bytes: u64,
}

/// The threads end with the events, or when those are dropped.
pub(crate) fn events<'scope>(
    scope: &'scope Scope<'scope, '_>,
    mut reader: Reader<'scope>,
    cores: usize,
    progress: &dyn Fn(u64),
) -> std::io::Result<impl Iterator<Item = Result<Event, ReadError>>> {
    reader.start_helpers(scope, (cores - 1).min(MOST_INFLATERS));
    let (sender, batches) = sync_channel(BATCHES_AHEAD);
    std::thread::Builder::new().spawn_scoped(scope, move || decode(reader, sender))?;
    let batches = batches.into_iter().inspect(|batch| progress(batch.bytes));
    Ok(batches.flat_map(|batch| batch.events))
}

fn decode(mut reader: Reader, output: SyncSender<Batch>) {
    let mut told = 0;
    loop {
        let mut events = Vec::new();
        let mut weight = 0;
        while weight < BATCH_WEIGHT
            && let Some(event) = reader.next()
        {
            weight += event.as_ref().map_or(0, Event::weight);
            events.push(event);
        }
        let bytes = (reader.offset() - told) as u64;
        told = reader.offset();
        if events.is_empty() || output.send(Batch { events, bytes }).is_err() {
            return;
        }
    }
}
