//! The container: a header, then one stream of bytes cut into compressed, checksummed chunks.

mod reading;

use std::io::{self, Write};

use flate2::{Compress, Compression, Crc, FlushCompress, Status};

pub(crate) use self::reading::ChunkReader;

pub const MAGIC: &[u8; 8] = b"SCABBARD";
pub const FORMAT_VERSION: u32 = 3;
/// The most that one chunk inflates to. Events may span chunks, so this does not limit them.
pub(crate) const CHUNK_LIMIT: usize = 1 << 20;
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
