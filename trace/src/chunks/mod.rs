//! The container: a header, then one stream of bytes cut into compressed, checksummed chunks.

use std::io::{self, Write};

use flate2::{Compress, Compression, Crc, Decompress, FlushCompress, FlushDecompress, Status};

use crate::ReadError;

pub const MAGIC: &[u8; 8] = b"SCABBARD";
pub const FORMAT_VERSION: u32 = 3;
/// The most that one chunk inflates to. Events may span chunks, so this does not limit them.
pub(crate) const CHUNK_LIMIT: usize = 1 << 20;
const COMPRESSED_LIMIT: u32 = 2 << 20;
const SAMPLE_BYTES: usize = 4 << 10;
/// A chunk's length and its checksum.
const HEADER_BYTES: usize = 8;
const COMPRESSION_LEVEL: u32 = 2;

/// Covers the chunk's number too, so that a lost or repeated chunk shows.
fn checksum(number: u64, compressed: &[u8]) -> u32 {
    let mut crc = Crc::new();
    crc.update(&number.to_le_bytes());
    crc.update(compressed);
    crc.sum()
}

/// Leaves room for a chunk's header.
fn deflate(compressor: &mut Compress, plain: &[u8]) -> io::Result<Vec<u8>> {
    let mut chunk = Vec::with_capacity(plain.len() + plain.len() / 4 + 128);
    chunk.resize(HEADER_BYTES, 0);
    compressor.reset();
    match compressor.compress_vec(plain, &mut chunk, FlushCompress::Finish)? {
        Status::StreamEnd => Ok(chunk),
        _ => Err(io::Error::other("a chunk outgrew its buffer")),
    }
}

pub(crate) struct ChunkWriter<Output> {
    pub(crate) output: Output,
    compressor: Compress,
    copier: Compress,
    pub(crate) number: u64,
}

impl<Output: Write> ChunkWriter<Output> {
    pub(crate) fn new(mut output: Output) -> io::Result<Self> {
        output.write_all(&[&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat())?;
        Ok(Self {
            output,
            compressor: Compress::new(Compression::new(COMPRESSION_LEVEL), false),
            copier: Compress::new(Compression::none(), false),
            number: 0,
        })
    }

    /// Random bitmaps shrink by half at best, and that costs more than all the rest of the tracing.
    fn is_noise(&mut self, plain: &[u8]) -> io::Result<bool> {
        let Some(sample) = plain[plain.len() / 2..].get(..SAMPLE_BYTES) else {
            return Ok(false);
        };
        Ok(deflate(&mut self.compressor, sample)?.len() > SAMPLE_BYTES / 4)
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        for plain in bytes.chunks(CHUNK_LIMIT) {
            let compressor = if self.is_noise(plain)? {
                &mut self.copier
            } else {
                &mut self.compressor
            };
            let mut chunk = deflate(compressor, plain)?;
            let (header, compressed) = chunk.split_at_mut(HEADER_BYTES);
            header[..4].copy_from_slice(&(compressed.len() as u32).to_le_bytes());
            header[4..].copy_from_slice(&checksum(self.number, compressed).to_le_bytes());
            self.output.write_all(&chunk)?;
            self.number += 1;
        }
        Ok(())
    }
}

pub(crate) struct ChunkReader<'file> {
    file: &'file [u8],
    chunk_offset: usize,
    next_offset: usize,
    number: u64,
    plain: Vec<u8>,
    position: usize,
}

impl<'file> ChunkReader<'file> {
    pub(crate) fn new(file: &'file [u8]) -> Result<Self, ReadError> {
        if !file.starts_with(MAGIC) {
            return Err(ReadError::NotATrace);
        }
        let plain = Vec::with_capacity(CHUNK_LIMIT + 1);
        let mut reader = Self {
            file,
            chunk_offset: 0,
            next_offset: MAGIC.len(),
            number: 0,
            plain,
            position: 0,
        };
        match reader.take_u32()? {
            // Each version has only added tags.
            1..=FORMAT_VERSION => Ok(reader),
            other => Err(ReadError::UnknownVersion(other)),
        }
    }

    pub(crate) fn damaged(&self, cause: &'static str) -> ReadError {
        ReadError::Damaged {
            offset: self.chunk_offset,
            cause,
        }
    }

    pub(crate) fn offset(&self) -> usize {
        self.next_offset
    }

    pub(crate) fn is_exhausted(&self) -> bool {
        self.position == self.plain.len() && self.next_offset == self.file.len()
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

    #[cold]
    fn inflate_next(&mut self) -> Result<(), ReadError> {
        self.chunk_offset = self.next_offset;
        let length = self.take_u32()?;
        let expected = self.take_u32()?;
        if length > COMPRESSED_LIMIT {
            return Err(self.damaged("it claims to be over 2 MiB long"));
        }
        let compressed = self.take(length as usize)?;
        if checksum(self.number, compressed) != expected {
            return Err(self.damaged("its checksum is wrong"));
        }
        self.number += 1;
        self.position = 0;
        self.plain.clear();
        match Decompress::new(false).decompress_vec(
            compressed,
            &mut self.plain,
            FlushDecompress::Finish,
        ) {
            Ok(Status::StreamEnd) if self.plain.len() <= CHUNK_LIMIT => Ok(()),
            _ => Err(self.damaged("it does not inflate to 1 MiB or less")),
        }
    }
}
