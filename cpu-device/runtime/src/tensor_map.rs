//! What `cuTensorMapEncodeTiled` makes: the shape of a tensor, and of the box that a copy moves.
//!
//! The bytes of a `CUtensorMap` are opaque, so the layout here is the CPU device's own.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use scabbard_abi::cpu::Addend;

use crate::error::{Error, Result};

const MOST_DIMENSIONS: usize = 5;
const MAGIC: u32 = u32::from_le_bytes(*b"SCTM");
/// By `CUtensorMapDataType`.
const ELEMENTS: [(usize, Addend); 13] = [
    (1, Addend::None),
    (2, Addend::None),
    (4, Addend::Word),
    (4, Addend::Word),
    (8, Addend::LongWord),
    (8, Addend::LongWord),
    (2, Addend::None),
    (4, Addend::Float),
    (8, Addend::Double),
    (2, Addend::None),
    (4, Addend::Float),
    (4, Addend::Float),
    (4, Addend::Float),
];
const FIRST_REAL_TYPE: u32 = 6;

/// The first dimension is the one whose elements are neighbours. Those past the rank have size one.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct TensorMap {
    pub(crate) address: u64,
    /// CUTLASS clears a bit of this word, to work around a driver.
    unused: u64,
    sizes: [u64; MOST_DIMENSIONS],
    /// In bytes, from the second dimension on.
    strides: [u64; MOST_DIMENSIONS - 1],
    /// The elements that are moved, and the steps between them.
    counts: [u16; MOST_DIMENSIONS],
    steps: [u16; MOST_DIMENSIONS],
    magic: u32,
    rank: u32,
    element: u32,
    swizzle: u32,
    is_interleaved: u16,
    fills_with_nan: u16,
}

// SAFETY: all its fields are integers.
unsafe impl Zeroable for TensorMap {}
// SAFETY: and they fill it, as the sum of their sizes shows.
unsafe impl Pod for TensorMap {}
const _: () = assert!(size_of::<TensorMap>() == 11 * 8 + 12 * 2 + 4 * 4);

/// The arguments of `cuTensorMapEncodeTiled`.
pub(crate) struct Tiling<'a> {
    pub(crate) element: u32,
    pub(crate) address: u64,
    pub(crate) sizes: &'a [u64],
    pub(crate) strides: &'a [u64],
    pub(crate) box_sizes: &'a [u32],
    pub(crate) steps: &'a [u32],
    pub(crate) interleave: u32,
    pub(crate) swizzle: u32,
    pub(crate) fill: u32,
}

/// Neighbouring bytes of a box that lie inside its tensor.
pub(crate) struct Stretch {
    pub(crate) in_tensor: u64,
    pub(crate) in_box: Range<usize>,
}

impl Tiling<'_> {
    pub(crate) const RANKS: std::ops::RangeInclusive<u32> = 1..=MOST_DIMENSIONS as u32;

    /// By the rules in `cuda.h`, for sm_90.
    fn is_valid(&self) -> bool {
        let Some((element_bytes, _)) = ELEMENTS.get(self.element as usize) else {
            return false;
        };
        if self.swizzle > 3 || self.interleave > 2 || self.fill > 1 {
            return false;
        }
        let row_bytes = u64::from(self.box_sizes[0]) * *element_bytes as u64;
        let fits_its_swizzle = self.swizzle == 0 || row_bytes <= 16 << self.swizzle;
        let is_a_stride = |it: &u64| it.is_multiple_of(16) && *it < 1 << 40;
        self.address.is_multiple_of(16)
            && self.sizes.iter().all(|it| (1..=1 << 32).contains(it))
            && self.strides.iter().all(is_a_stride)
            && self.box_sizes.iter().all(|it| (1..=256).contains(it))
            && self.steps.iter().all(|it| (1..=8).contains(it))
            && (self.interleave != 0 || (row_bytes.is_multiple_of(16) && fits_its_swizzle))
            && (self.fill == 0 || self.element >= FIRST_REAL_TYPE)
    }

    pub(crate) fn encode(&self) -> Result<TensorMap> {
        if !self.is_valid() {
            return Err(Error::InvalidValue);
        }
        let mut map = TensorMap {
            address: self.address,
            unused: 0,
            sizes: [1; _],
            strides: [0; _],
            counts: [1; _],
            steps: [1; _],
            magic: MAGIC,
            rank: self.sizes.len() as u32,
            element: self.element,
            swizzle: self.swizzle,
            is_interleaved: self.interleave as u16,
            fills_with_nan: self.fill as u16,
        };
        map.sizes[..self.sizes.len()].copy_from_slice(self.sizes);
        map.strides[..self.strides.len()].copy_from_slice(self.strides);
        for (axis, size) in self.box_sizes.iter().enumerate() {
            // The first dimension's step is ignored.
            let step = if axis == 0 { 1 } else { self.steps[axis] };
            map.steps[axis] = step as u16;
            map.counts[axis] = size.div_ceil(step) as u16;
        }
        Ok(map)
    }
}

impl TensorMap {
    pub(crate) const BYTES: usize = 128;

    /// The error says what is not supported.
    pub(crate) fn for_a_copy(
        bytes: &[u8; Self::BYTES],
        rank: u32,
    ) -> std::result::Result<Self, &'static str> {
        let map: Self = bytemuck::pod_read_unaligned(bytes);
        if map.magic != MAGIC {
            Err("a tensor copy whose map `cuTensorMapEncodeTiled` did not make")
        } else if map.rank != rank {
            Err("a tensor copy with another number of dimensions than its map")
        } else if map.is_interleaved != 0 {
            Err("a tensor map with an interleaved layout")
        } else if map.swizzle != 0 && map.row_bytes() != map.swizzle_width() as usize {
            Err("a tensor map whose box has shorter rows than its swizzle")
        } else {
            Ok(map)
        }
    }

    fn element_bytes(&self) -> usize {
        ELEMENTS[self.element as usize].0
    }

    fn row_bytes(&self) -> usize {
        usize::from(self.counts[0]) * self.element_bytes()
    }

    fn row_count(&self) -> usize {
        self.counts[1..].iter().copied().map(usize::from).product()
    }

    pub(crate) fn box_bytes(&self) -> usize {
        self.row_bytes() * self.row_count()
    }

    /// Sixteen for none.
    pub(crate) fn swizzle_width(&self) -> u32 {
        16 << self.swizzle
    }

    /// Each byte of the elements that lie outside the tensor. All ones are a NaN in any format.
    pub(crate) fn filler(&self) -> u8 {
        if self.fills_with_nan != 0 { u8::MAX } else { 0 }
    }

    pub(crate) fn addend(&self) -> Addend {
        ELEMENTS[self.element as usize].1
    }

    /// Of the box that starts at these coordinates.
    pub(crate) fn stretches(&self, corner: [i32; MOST_DIMENSIONS]) -> Vec<Stretch> {
        let left = i64::from(corner[0]);
        let first = left.max(0);
        let end = (left + i64::from(self.counts[0])).min(self.sizes[0] as i64);
        let mut stretches = Vec::new();
        if first >= end {
            return stretches;
        }
        let bytes = |elements: i64| elements as usize * self.element_bytes();
        for row in 0..self.row_count() {
            if let Some(offset) = self.offset_of_row(corner, row) {
                let start = row * self.row_bytes();
                stretches.push(Stretch {
                    in_tensor: offset + bytes(first) as u64,
                    in_box: start + bytes(first - left)..start + bytes(end - left),
                });
            }
        }
        stretches
    }

    /// `None` if that row of the box lies outside the tensor.
    fn offset_of_row(&self, corner: [i32; MOST_DIMENSIONS], mut row: usize) -> Option<u64> {
        let mut offset = 0_u64;
        for (axis, start) in corner.into_iter().enumerate().skip(1) {
            let count = usize::from(self.counts[axis]);
            let index = i64::from(start) + (row % count) as i64 * i64::from(self.steps[axis]);
            let index = u64::try_from(index).ok()?;
            if index >= self.sizes[axis] {
                return None;
            }
            offset = offset.wrapping_add(index.wrapping_mul(self.strides[axis - 1]));
            row /= count;
        }
        Some(offset)
    }
}
