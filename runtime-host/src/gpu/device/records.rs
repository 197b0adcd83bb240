//! Reads a launch's records from its stream's ring.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use rustc_hash::FxHashMap;
use scabbard_abi::gpu::{EARLY, PAGE_BYTES, SiteText, record};
use scabbard_abi::{Atomicity, Mark, MarkKind};
use scabbard_footprint::{Bitmap, Builder, ByteSet, Piece, Run};

use crate::lock;
use crate::position::Position;
use crate::record::Recorder;

#[derive(Clone, Copy)]
struct Site {
    position: Position,
    mark: Mark,
    size: u64,
}

pub(super) struct Ring {
    words: &'static [AtomicU64],
    consumed: &'static AtomicU64,
    /// To launches that have not been drained.
    pub(super) promised: AtomicU64,
    /// By channel.
    sites: Mutex<FxHashMap<u64, Site>>,
}

/// What one launch touched, by address: for each site, its bytes, and those read before the launch wrote them.
pub(super) struct Touched(Vec<(Site, ByteSet, ByteSet)>);

impl Ring {
    pub(super) fn new(words: &'static [AtomicU64], consumed: &'static AtomicU64) -> Self {
        Self { words, consumed, promised: AtomicU64::new(0), sites: Mutex::default() }
    }

    pub(super) fn capacity(&self) -> u64 {
        self.words.len() as u64
    }

    /// Takes the words up to `end`, and frees their room.
    pub(super) fn take(&self, end: u64) -> Vec<u64> {
        let positions = (self.consumed.load(Relaxed)..end).take(self.words.len());
        let words = positions.map(|position| self.words[(position % self.capacity()) as usize].load(Relaxed)).collect();
        self.consumed.store(end, Release);
        words
    }

    /// `None` if the words make no sense, as when the kernel has written over its arena.
    pub(super) fn parse(&self, mut words: &[u64]) -> Option<Touched> {
        let mut sites = lock(&self.sites);
        let mut channels: FxHashMap<u64, Vec<Piece>> = FxHashMap::default();
        while let Some((header, rest)) = words.split_first() {
            let (body, channel);
            ((body, words), channel) = (rest.split_at_checked((header >> 32) as usize)?, header >> 8 & 0xff_ffff);
            let piece = match (header & 0xff, body) {
                (record::SITE, _) => {
                    let SiteText { mark, size, frames } = SiteText::from_words(body)?;
                    sites.insert(
                        channel,
                        Site { position: Position::of_device_site(body, frames), mark, size: size.into() },
                    );
                    continue;
                }
                (record::RUN, &[start, width, stride, count]) => Piece::Run(Run::new(start, width, stride, count)?),
                (record::FULL_PAGE, &[address]) => Piece::Run(Run::new(address, PAGE_BYTES, 0, 1)?),
                (record::PAGE, &[address, present, ref bits @ ..]) => Piece::Bitmap(page(address, present, bits)?),
                _ => return None,
            };
            channels.entry(channel).or_default().push(piece);
        }
        let mut early: FxHashMap<_, _> = channels.extract_if(|channel, _| channel & EARLY != 0).collect();
        let each = |(channel, pieces)| {
            Some((
                *sites.get(&channel)?,
                merged(pieces),
                early.remove(&(channel | EARLY)).map(merged).unwrap_or_default(),
            ))
        };
        channels.into_iter().map(each).collect::<Option<_>>().map(Touched)
    }
}

fn page(address: u64, present: u64, bits: &[u64]) -> Option<Bitmap> {
    let (mut bits, first) = (bits.iter().copied(), present.trailing_zeros());
    let words =
        (first..64 - present.leading_zeros()).map(|word| if present >> word & 1 == 0 { Some(0) } else { bits.next() });
    Bitmap::new(0, address / 64 + u64::from(first), words.collect::<Option<_>>()?)
}

/// Warps finish in any order. Sorted, their runs widen into a few.
fn merged(mut pieces: Vec<Piece>) -> ByteSet {
    pieces.sort_unstable_by_key(|piece| piece.span().start);
    pieces.dedup_by(|next, kept| match (kept, next) {
        (Piece::Run(kept), Piece::Run(next)) => kept.widen(next),
        _ => false,
    });
    if ByteSet::are_in_order(&pieces) {
        return ByteSet::from_pieces(pieces).expect("they are in order");
    }
    let mut builder = Builder::default();
    pieces.iter().for_each(|piece| builder.add_piece(piece));
    builder.finish()
}

impl Touched {
    pub(super) fn has_system_atomics(&self) -> bool {
        self.0.iter().any(|(site, ..)| site.mark.atomicity == Atomicity::System || site.mark.may_set_a_flag())
    }

    /// Early reads go first, while the shadow still shows what was written before the launch.
    pub(super) fn record(&self, recorder: &mut Recorder) {
        for (site, bytes, early) in &self.0 {
            // A struct counts only if all of it is unwritten. Each run of reads starts with a whole one.
            let size = if site.mark.kind == MarkKind::LoadValue { site.size.max(1) } else { 1 };
            let mut early = early.ranges().peekable();
            for read in bytes.ranges().take(if early.peek().is_some() { usize::MAX } else { 0 }) {
                while let Some(addresses) = early.next_if(|addresses| addresses.start < read.end) {
                    recorder.record_early(site.position, site.mark, addresses, (read.start, size));
                }
            }
        }
        for (site, bytes, _) in &self.0 {
            bytes.pieces().iter().for_each(|piece| recorder.record_piece(site.position, site.mark, piece));
        }
    }
}
