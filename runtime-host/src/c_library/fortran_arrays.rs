//! The bytes of an array or a section, from the descriptor that gfortran 8 and later give it.

use std::ops::Range;

use super::pointer::CallPointer;

const ELEMENT_BYTES_OFFSET: usize = 16;
const RANK_OFFSET: usize = 28;
/// Each dimension has a stride in elements, a lower bound and an upper bound.
const DIMENSIONS_OFFSET: usize = 40;
const DIMENSION_BYTES: usize = 24;

#[derive(Clone, Copy)]
struct Dimension {
    stride_bytes: i64,
    extent: i64,
}

/// Runs of contiguous bytes, which are repeated along each of the dimensions.
pub(super) struct FortranArray {
    start: u64,
    run_bytes: u64,
    dimensions: Vec<Dimension>,
}

impl FortranArray {
    /// `None` if it has no elements.
    pub(super) fn at(descriptor: CallPointer) -> Option<Self> {
        let element_bytes: u64 = descriptor.read(ELEMENT_BYTES_OFFSET);
        let rank: u8 = descriptor.read(RANK_OFFSET);
        let mut array = Self {
            start: descriptor.read(0),
            run_bytes: element_bytes,
            dimensions: Vec::new(),
        };
        for index in 0..usize::from(rank) {
            let offset = DIMENSIONS_OFFSET + index * DIMENSION_BYTES;
            let [stride, lower, upper] = [0, 8, 16].map(|at| descriptor.read::<i64>(offset + at));
            array.add(Dimension {
                stride_bytes: stride.wrapping_mul(element_bytes as i64),
                extent: upper.checked_sub(lower).filter(|last| *last >= 0)? + 1,
            });
        }
        (array.start != 0).then_some(array)
    }

    fn add(&mut self, dimension: Dimension) {
        if !self.has_gaps() && dimension.stride_bytes == self.run_bytes as i64 {
            self.run_bytes *= dimension.extent as u64;
        } else if dimension.extent > 1 {
            self.dimensions.push(dimension);
        }
    }

    pub(super) fn has_gaps(&self) -> bool {
        !self.dimensions.is_empty()
    }

    pub(super) fn for_each_range(&self, visit: &mut dyn FnMut(Range<u64>)) {
        self.visit_from(self.start, &self.dimensions, visit);
    }

    fn visit_from(&self, start: u64, dimensions: &[Dimension], visit: &mut dyn FnMut(Range<u64>)) {
        let Some((outermost, inner)) = dimensions.split_last() else {
            visit(start..start + self.run_bytes);
            return;
        };
        for index in 0..outermost.extent {
            let start = start.wrapping_add_signed(index * outermost.stride_bytes);
            self.visit_from(start, inner, visit);
        }
    }
}
