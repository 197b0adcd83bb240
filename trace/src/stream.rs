//! Writing and reading a trace, one event at a time.

use std::io::{self, Write};
use std::thread::Scope;

use crate::chunks::{CHUNK_LIMIT, ChunkReader, ChunkWriter};
use crate::wire::{Sink, Source, Wire};
use crate::{Event, Footprint, ReadError};

pub struct Writer<Output> {
    chunks: ChunkWriter<Output>,
    sink: Sink,
}

impl<Output: Write> Writer<Output> {
    pub fn new(output: Output) -> io::Result<Self> {
        Ok(Self {
            chunks: ChunkWriter::new(output)?,
            sink: Sink::default(),
        })
    }

    pub fn write(&mut self, event: &Event) -> io::Result<()> {
        event.put(&mut self.sink);
        let whole_chunks = self.sink.bytes.len() / CHUNK_LIMIT * CHUNK_LIMIT;
        if whole_chunks == 0 {
            return Ok(());
        }
        let full = self.sink.bytes.drain(..whole_chunks);
        self.chunks.write(full.as_slice())
    }

    /// Ends the chunk, so that every event so far can be read back.
    pub fn flush(&mut self) -> io::Result<()> {
        let written = self.chunks.write(&self.sink.bytes);
        self.sink.bytes.clear();
        written
    }

    /// Makes a trace whole that has just been flushed. The writer may go on if what this adds is
    /// first cut off again.
    pub fn end_for_now(&mut self) -> io::Result<()> {
        self.write(&Event::End)?;
        self.flush()?;
        self.chunks.number -= 1;
        Ok(())
    }

    pub fn output(&mut self) -> &mut Output {
        &mut self.chunks.output
    }
}

/// Says how many bytes each of a series of records takes, before compression.
#[derive(Default)]
pub struct Meter(Sink);

impl Meter {
    pub fn event(&mut self, event: &Event) -> u64 {
        self.measure(event)
    }

    pub fn footprint(&mut self, footprint: &Footprint) -> u64 {
        self.measure(footprint)
    }

    fn measure(&mut self, record: &impl Wire) -> u64 {
        self.0.bytes.clear();
        record.put(&mut self.0);
        self.0.bytes.len() as u64
    }
}

/// Yields the events before [`Event::End`]. A trace that lacks it, or goes on after it, ends in an
/// error.
pub struct Reader<'file> {
    source: Source<'file>,
    finished: bool,
}

impl<'file> Reader<'file> {
    pub fn new(file: &'file [u8]) -> Result<Self, ReadError> {
        Ok(Self {
            source: Source::new(ChunkReader::new(file)?),
            finished: false,
        })
    }

    /// Has this many threads inflate the file ahead of it. The events are the same.
    pub fn start_helpers<'scope>(&mut self, scope: &'scope Scope<'scope, '_>, count: usize)
    where
        'file: 'scope,
    {
        self.source.chunks.start_helpers(scope, count);
    }

    /// How much of the file has been read, in whole chunks.
    pub fn offset(&self) -> usize {
        self.source.chunks.offset()
    }
}

impl Iterator for Reader<'_> {
    type Item = Result<Event, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.finished {
            return None;
        }
        let event = self.source.get();
        self.finished = matches!(event, Err(_) | Ok(Event::End));
        match event {
            Ok(Event::End) if self.source.chunks.is_exhausted() => None,
            Ok(Event::End) => Some(Err(self
                .source
                .chunks
                .damaged("bytes follow the end of the trace"))),
            other => Some(other),
        }
    }
}
