//! Reads the container. Each chunk stands alone, so other threads can inflate them ahead of time.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::Scope;

use flate2::{Decompress, FlushDecompress, Status};

use super::{CHUNK_LIMIT, FORMAT_VERSION, MAGIC, checksum};
use crate::ReadError;

const COMPRESSED_LIMIT: u32 = 2 << 20;
/// For each helper.
const CHUNKS_AHEAD: usize = 1;

/// Goes from chunk to chunk of a file, which takes no time.
#[derive(Clone)]
struct Walk<'file> {
    file: &'file [u8],
    next_offset: usize,
    number: u64,
}

struct Chunk<'file> {
    offset: usize,
    number: u64,
    checksum: u32,
    compressed: &'file [u8],
}

type Inflated = Result<Vec<u8>, ReadError>;

impl<'file> Walk<'file> {
    fn take(&mut self, length: usize) -> Result<&'file [u8], ReadError> {
        let bytes = self.file[self.next_offset..]
            .get(..length)
            .ok_or(ReadError::CutOff)?;
        self.next_offset += length;
        Ok(bytes)
    }

    fn take_u32(&mut self) -> Result<u32, ReadError> {
        Ok(u32::from_le_bytes(
            self.take(4)?.try_into().expect("four bytes were taken"),
        ))
    }

    fn next_chunk(&mut self) -> Result<Chunk<'file>, ReadError> {
        let offset = self.next_offset;
        let length = self.take_u32()?;
        let checksum = self.take_u32()?;
        if length > COMPRESSED_LIMIT {
            let cause = "it claims to be over 2 MiB long";
            return Err(ReadError::Damaged { offset, cause });
        }
        let chunk = Chunk {
            offset,
            number: self.number,
            checksum,
            compressed: self.take(length as usize)?,
        };
        self.number += 1;
        Ok(chunk)
    }

    /// Inflates the chunks whose numbers leave `remainder` when divided by `helpers`. The reader
    /// finds out for itself why the walk has ended.
    fn inflate_share(mut self, remainder: u64, helpers: u64, output: SyncSender<Inflated>) {
        while let Ok(chunk) = self.next_chunk() {
            let is_its_own = chunk.number % helpers == remainder;
            if is_its_own && output.send(chunk.inflate(Vec::new())).is_err() {
                return;
            }
        }
    }
}

impl Chunk<'_> {
    /// `plain` is only for its memory.
    fn inflate(&self, mut plain: Vec<u8>) -> Inflated {
        let offset = self.offset;
        if checksum(self.number, self.compressed) != self.checksum {
            let cause = "its checksum is wrong";
            return Err(ReadError::Damaged { offset, cause });
        }
        plain.clear();
        plain.reserve_exact(CHUNK_LIMIT + 1);
        let mut inflater = Decompress::new(false);
        match inflater.decompress_vec(self.compressed, &mut plain, FlushDecompress::Finish) {
            Ok(Status::StreamEnd) if plain.len() <= CHUNK_LIMIT => Ok(plain),
            _ => {
                let cause = "it does not inflate to 1 MiB or less";
                Err(ReadError::Damaged { offset, cause })
            }
        }
    }
}

pub(crate) struct ChunkReader<'file> {
    walk: Walk<'file>,
    chunk_offset: usize,
    plain: Vec<u8>,
    position: usize,
    /// The threads that take turns at inflating chunks, if any.
    helpers: Vec<Receiver<Inflated>>,
}

impl<'file> ChunkReader<'file> {
    pub(crate) fn new(file: &'file [u8]) -> Result<Self, ReadError> {
        if !file.starts_with(MAGIC) {
            return Err(ReadError::NotATrace);
        }
        let mut walk = Walk {
            file,
            next_offset: MAGIC.len(),
            number: 0,
        };
        match walk.take_u32()? {
            // Each version has only added tags.
            1..=FORMAT_VERSION => Ok(Self {
                walk,
                chunk_offset: 0,
                plain: Vec::new(),
                position: 0,
                helpers: Vec::new(),
            }),
            other => Err(ReadError::UnknownVersion(other)),
        }
    }

    /// They end with the file, or when this is dropped.
    pub(crate) fn start_helpers<'scope>(&mut self, scope: &'scope Scope<'scope, '_>, count: usize)
    where
        'file: 'scope,
    {
        self.helpers.clear();
        for remainder in 0..count as u64 {
            let (sender, receiver) = sync_channel(CHUNKS_AHEAD);
            let walk = self.walk.clone();
            let work = move || walk.inflate_share(remainder, count as u64, sender);
            if std::thread::Builder::new()
                .spawn_scoped(scope, work)
                .is_err()
            {
                self.helpers.clear();
                return;
            }
            self.helpers.push(receiver);
        }
    }

    pub(crate) fn damaged(&self, cause: &'static str) -> ReadError {
        ReadError::Damaged {
            offset: self.chunk_offset,
            cause,
        }
    }

    pub(crate) fn offset(&self) -> usize {
        self.walk.next_offset
    }

    pub(crate) fn is_exhausted(&self) -> bool {
        self.position == self.plain.len() && self.walk.next_offset == self.walk.file.len()
    }

    #[inline]
    pub(crate) fn byte(&mut self) -> Result<u8, ReadError> {
        while self.position == self.plain.len() {
            self.inflate_next()?;
        }
        self.position += 1;
        Ok(self.plain[self.position - 1])
    }

    /// Grows as they are read, so a false length allocates nothing.
    pub(crate) fn bytes(&mut self, length: u64) -> Result<Vec<u8>, ReadError> {
        let mut bytes = Vec::new();
        while let missing @ 1.. = length - bytes.len() as u64 {
            bytes.push(self.byte()?);
            let count = (missing - 1).min((self.plain.len() - self.position) as u64) as usize;
            bytes.extend_from_slice(&self.plain[self.position..][..count]);
            self.position += count;
        }
        Ok(bytes)
    }

    #[cold]
    fn inflate_next(&mut self) -> Result<(), ReadError> {
        self.chunk_offset = self.walk.next_offset;
        let chunk = self.walk.next_chunk()?;
        self.position = 0;
        let used = std::mem::take(&mut self.plain);
        self.plain = if self.helpers.is_empty() {
            chunk.inflate(used)?
        } else {
            let helper = &self.helpers[(chunk.number % self.helpers.len() as u64) as usize];
            helper.recv().expect("it walks as far as this does")?
        };
        Ok(())
    }
}
