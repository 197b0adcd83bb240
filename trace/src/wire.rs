//! The encodings of numbers, text, lists and byte sets.

use scabbard_footprint::{Bitmap, ByteSet, Piece, Run};

use crate::chunks::ChunkReader;
use crate::{AllocationId, NameId, QueueId, ReadError, SignalId, SiteId, Stamp, ThreadId, WorkId};

/// The latest value of each number that only grows. They are stored as differences, so that a time loop's events
/// repeat byte for byte and compress to almost nothing.
#[derive(Default)]
struct Latest {
    work: u64,
    signal: u64,
    stamp: u64,
}

#[derive(Default)]
pub(crate) struct Sink {
    pub(crate) bytes: Vec<u8>,
    latest: Latest,
}

pub(crate) struct Source<'file> {
    pub(crate) chunks: ChunkReader<'file>,
    latest: Latest,
}

impl<'file> Source<'file> {
    pub(crate) fn new(chunks: ChunkReader<'file>) -> Self {
        Self { chunks, latest: Latest::default() }
    }

    pub(crate) fn get<Value: Wire>(&mut self) -> Result<Value, ReadError> {
        Value::get(self)
    }
}

pub(crate) trait Wire: Sized {
    fn put(&self, sink: &mut Sink);
    fn get(source: &mut Source) -> Result<Self, ReadError>;
}

impl Wire for u8 {
    fn put(&self, sink: &mut Sink) {
        sink.bytes.push(*self);
    }

    fn get(source: &mut Source) -> Result<Self, ReadError> {
        source.chunks.byte()
    }
}

impl Wire for u64 {
    fn put(&self, sink: &mut Sink) {
        let mut rest = *self;
        while rest >= 0x80 {
            sink.bytes.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        sink.bytes.push(rest as u8);
    }

    fn get(source: &mut Source) -> Result<Self, ReadError> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = source.chunks.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(source.chunks.damaged("a number is too long"))
    }
}

impl Wire for u32 {
    fn put(&self, sink: &mut Sink) {
        u64::from(*self).put(sink);
    }

    fn get(source: &mut Source) -> Result<Self, ReadError> {
        source.get::<u64>()?.try_into().map_err(|_| source.chunks.damaged("a number is too large"))
    }
}

impl Wire for bool {
    fn put(&self, sink: &mut Sink) {
        u8::from(*self).put(sink);
    }

    fn get(source: &mut Source) -> Result<Self, ReadError> {
        Ok(source.get::<u8>()? != 0)
    }
}

impl<Value: Wire> Wire for Option<Value> {
    fn put(&self, sink: &mut Sink) {
        self.is_some().put(sink);
        self.iter().for_each(|value| value.put(sink));
    }

    fn get(source: &mut Source) -> Result<Self, ReadError> {
        source.get::<bool>()?.then(|| source.get()).transpose()
    }
}

fn put_list<Item: Wire>(items: &[Item], sink: &mut Sink) {
    (items.len() as u64).put(sink);
    items.iter().for_each(|item| item.put(sink));
}

impl<Item: Wire> Wire for Vec<Item> {
    fn put(&self, sink: &mut Sink) {
        put_list(self, sink);
    }

    /// Grows as items are read, so a false length allocates nothing.
    fn get(source: &mut Source) -> Result<Self, ReadError> {
        (0..source.get::<u64>()?).map(|_| source.get()).collect()
    }
}

impl Wire for String {
    fn put(&self, sink: &mut Sink) {
        put_list(self.as_bytes(), sink);
    }

    fn get(source: &mut Source) -> Result<Self, ReadError> {
        String::from_utf8(source.get()?).map_err(|_| source.chunks.damaged("text is not UTF-8"))
    }
}

macro_rules! plain_ids {
    ($($id:ident),*) => {$(
        impl Wire for $id {
            fn put(&self, sink: &mut Sink) {
                self.0.put(sink);
            }

            fn get(source: &mut Source) -> Result<Self, ReadError> {
                source.get().map(Self)
            }
        }
    )*};
}
plain_ids!(ThreadId, QueueId, AllocationId, SiteId, NameId);

macro_rules! growing_ids {
    ($($id:ident in $latest:ident),*) => {$(
        impl Wire for $id {
            fn put(&self, sink: &mut Sink) {
                let step = self.0.wrapping_sub(std::mem::replace(&mut sink.latest.$latest, self.0)) as i64;
                (((step << 1) ^ (step >> 63)) as u64).put(sink);
            }

            fn get(source: &mut Source) -> Result<Self, ReadError> {
                let zigzag: u64 = source.get()?;
                source.latest.$latest = source.latest.$latest.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg());
                Ok(Self(source.latest.$latest))
            }
        }
    )*};
}
growing_ids!(WorkId in work, SignalId in signal, Stamp in stamp);

const SOLID: u8 = 0;
const STRIDED: u8 = 1;
/// Only version 1 writes this, which is `ELEMENTS` with no shift.
const BITMAP: u8 = 2;
const ELEMENTS: u8 = 3;

/// Each piece is placed by its distance from the end of the one before.
impl Wire for ByteSet {
    fn put(&self, sink: &mut Sink) {
        (self.pieces().len() as u64).put(sink);
        let mut end = 0;
        for piece in self.pieces() {
            match piece {
                Piece::Run(run) => {
                    let (shape, numbers) = if run.count() == 1 { (SOLID, 2) } else { (STRIDED, 4) };
                    shape.put(sink);
                    [run.start() - end, run.width(), run.stride(), run.count()][..numbers]
                        .iter()
                        .for_each(|number| number.put(sink));
                }
                Piece::Bitmap(bitmap) => {
                    let (shift, elements) = bitmap.to_elements();
                    ELEMENTS.put(sink);
                    (bitmap.first_word() - end / 64).put(sink);
                    (bitmap.words().len() as u64).put(sink);
                    shift.put(sink);
                    sink.bytes.extend(elements.iter().flat_map(|word| word.to_le_bytes()));
                }
            }
            end = piece.span().end;
        }
    }

    fn get(source: &mut Source) -> Result<Self, ReadError> {
        let (mut pieces, mut end) = (Vec::new(), 0u64);
        for _ in 0..source.get::<u64>()? {
            let (shape, gap) = (source.get::<u8>()?, source.get::<u64>()?);
            let piece = match shape {
                SOLID => Run::new(end.saturating_add(gap), source.get()?, 0, 1).map(Piece::Run),
                STRIDED => {
                    Run::new(end.saturating_add(gap), source.get()?, source.get()?, source.get()?).map(Piece::Run)
                }
                BITMAP | ELEMENTS => {
                    let count: u64 = source.get()?;
                    let shift = if shape == ELEMENTS { source.get::<u32>()?.min(7) } else { 0 };
                    let elements =
                        (0..count.div_ceil(1 << shift)).map(|_| get_word(source)).collect::<Result<Vec<_>, _>>()?;
                    Bitmap::from_elements((end / 64).saturating_add(gap), shift, &elements, count as usize)
                        .map(Piece::Bitmap)
                }
                _ => None,
            };
            let piece = piece.ok_or_else(|| source.chunks.damaged("a footprint has an impossible piece"))?;
            end = piece.span().end;
            pieces.push(piece);
        }
        ByteSet::from_pieces(pieces).ok_or_else(|| source.chunks.damaged("a footprint's pieces overlap"))
    }
}

fn get_word(source: &mut Source) -> Result<u64, ReadError> {
    (0..8).try_fold(0, |word, index| Ok(word | u64::from(source.chunks.byte()?) << (8 * index)))
}
