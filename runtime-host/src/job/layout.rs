//! The bytes that so many of a datatype cover.

use scabbard_footprint::{Builder, Run};
use scabbard_trace::Element;

use super::sequences::{BasicType, Sequence};

const MOST_SAMPLES: usize = 64;

/// `count` blocks of `width` bytes, `stride` bytes apart.
#[derive(Clone, Copy)]
pub(super) struct Blocks {
    start: i64,
    width: u64,
    stride: u64,
    count: u64,
}

impl Blocks {
    pub(super) fn one(start: i64, width: u64) -> Self {
        Self {
            start,
            width,
            stride: width,
            count: 1,
        }
    }

    fn moved(self, by: i64) -> Self {
        Self {
            start: self.start.wrapping_add(by),
            ..self
        }
    }

    /// Adds `count` copies of it, `step` bytes apart, in as few entries as it can.
    fn repeat_into(self, all: &mut Vec<Self>, count: u64, step: i64) {
        if count == 0 || self.width == 0 {
            return;
        }
        if self.count != 1 {
            for index in 0..count as i64 {
                all.push(self.moved(index.wrapping_mul(step)));
            }
            return;
        }
        let last = step.wrapping_mul(count as i64 - 1);
        let lowest = self.moved(last.min(0));
        let stride = step.unsigned_abs();
        if stride <= self.width {
            let width = self.width.saturating_add(last.unsigned_abs());
            all.push(Self { width, ..lowest });
        } else {
            all.push(Self {
                stride,
                count,
                ..lowest
            });
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct TypeLayout {
    pub(super) blocks: Vec<Blocks>,
    /// The distance from one of it to the next in an array.
    pub(super) extent: i64,
    /// How many bytes of data it has.
    pub(super) size: u64,
    /// If it is made of only one predefined type.
    pub(super) element: Option<Element>,
    /// That type matches no other.
    pub(super) is_distinct: bool,
    /// It was made from addresses, which may be those of separate variables.
    pub(super) may_join_objects: bool,
    pub(super) sequence: Sequence,
    /// Some of its predefined elements, with their offsets: the first two of each repetition.
    pub(super) samples: Vec<(i64, BasicType)>,
}

impl TypeLayout {
    pub(super) fn basic(ty: u64, size: u64) -> Self {
        Self {
            blocks: vec![Blocks::one(0, size)],
            extent: size as i64,
            size,
            element: Some(Element {
                ty,
                size: size as u32,
            }),
            is_distinct: true,
            may_join_objects: false,
            sequence: Sequence::default(),
            samples: Vec::new(),
        }
    }

    /// `count` of it, `step` bytes apart, from `start`.
    pub(super) fn repeated(&self, start: i64, count: u64, step: i64) -> Self {
        let mut blocks = Vec::new();
        for own in &self.blocks {
            own.moved(start).repeat_into(&mut blocks, count, step);
        }
        let mut samples = Vec::new();
        for index in 0..count.min(2) as i64 {
            let distance = start.wrapping_add(index * step);
            for (offset, basic) in &self.samples {
                samples.push((offset.wrapping_add(distance), *basic));
            }
        }
        samples.truncate(MOST_SAMPLES);
        Self {
            blocks,
            samples,
            sequence: self.sequence.times(count),
            size: self.size.saturating_mul(count),
            extent: step.wrapping_mul(count as i64),
            ..*self
        }
    }

    /// An array of `count` of it, from `start`.
    pub(super) fn times(&self, start: i64, count: u64) -> Self {
        self.repeated(start, count, self.extent)
    }

    /// The caller must set the size and the extent.
    pub(super) fn joined(parts: impl Iterator<Item = Self>) -> Self {
        let mut parts = parts.filter(|part| !part.blocks.is_empty());
        let mut all = parts.next().unwrap_or_default();
        let mut sequences = vec![all.sequence];
        for part in parts {
            all.blocks.extend(part.blocks);
            all.may_join_objects |= part.may_join_objects;
            all.samples.extend(part.samples);
            all.samples.truncate(MOST_SAMPLES);
            sequences.push(part.sequence);
            if part.element != all.element {
                all.element = None;
            }
        }
        all.sequence = Sequence::joined(&sequences);
        all
    }

    /// How far before its address it begins.
    pub(super) fn lead(&self) -> u64 {
        let lowest = self.blocks.iter().map(|blocks| blocks.start).min();
        lowest.unwrap_or(0).min(0).unsigned_abs()
    }

    pub(super) fn add_to(&self, bytes: &mut Builder, address: u64) {
        for blocks in &self.blocks {
            let start = address.wrapping_add_signed(blocks.start);
            if let Some(run) = Run::new(start, blocks.width, blocks.stride, blocks.count) {
                bytes.add_run(run);
            }
        }
    }
}
