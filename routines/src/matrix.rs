//! A view of a dense matrix in the program's memory. A vector is a matrix of one column.

use std::ops::Range;

use scabbard_api::gpu::libraries::Element;

use crate::call::ProgramMemory;

/// Steps and offsets count elements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Matrix {
    pub pointer: u64,
    /// The pointer leads to an array with a pointer for each member of the batch.
    pub is_a_table: bool,
    /// From one member of the batch to the next, unless it is a table.
    pub batch_step: i64,
    /// From a member's pointer to its first element. A vector that runs backwards starts at its end.
    pub offset: i64,
    pub element: Element,
    pub rows: u64,
    pub columns: u64,
    pub row_step: i64,
    pub column_step: i64,
    /// Each element stands for its complex conjugate.
    pub is_conjugated: bool,
    pub structure: Structure,
    /// A result that is in the host's memory by the time that the call returns.
    pub is_on_the_host: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Structure {
    General,
    /// The rest is zero.
    Triangular(Triangle),
    /// The same, but the diagonal holds ones, which are not stored either.
    UnitTriangular(Triangle),
    Symmetric(Triangle),
    Hermitian(Triangle),
}

/// The half of a square matrix that is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Triangle {
    Lower,
    Upper,
}

impl Triangle {
    fn other(self) -> Self {
        match self {
            Self::Lower => Self::Upper,
            Self::Upper => Self::Lower,
        }
    }
}

impl Structure {
    pub fn triangle(self) -> Option<Triangle> {
        match self {
            Self::General => None,
            Self::Triangular(half)
            | Self::UnitTriangular(half)
            | Self::Symmetric(half)
            | Self::Hermitian(half) => Some(half),
        }
    }

    fn transposed(self) -> Self {
        match self {
            Self::General => self,
            Self::Triangular(half) => Self::Triangular(half.other()),
            Self::UnitTriangular(half) => Self::UnitTriangular(half.other()),
            Self::Symmetric(half) => Self::Symmetric(half.other()),
            Self::Hermitian(half) => Self::Hermitian(half.other()),
        }
    }
}

impl Matrix {
    /// Stored by columns, which start `leading` elements apart.
    pub fn by_columns(pointer: u64, element: Element, size: [u64; 2], leading: i64) -> Self {
        Self {
            pointer,
            is_a_table: false,
            batch_step: 0,
            offset: 0,
            element,
            rows: size[0],
            columns: size[1],
            row_step: 1,
            column_step: leading,
            is_conjugated: false,
            structure: Structure::General,
            is_on_the_host: false,
        }
    }

    /// A vector with no gaps. Those of a batch follow one another.
    pub fn packed(pointer: u64, element: Element, length: u64) -> Self {
        Self {
            batch_step: length as i64,
            ..Self::by_columns(pointer, element, [length, 1], 0)
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0 || self.columns == 0
    }

    pub(crate) fn size(&self) -> [u64; 2] {
        [self.rows, self.columns]
    }

    pub fn transposed(self) -> Self {
        Self {
            rows: self.columns,
            columns: self.rows,
            row_step: self.column_step,
            column_step: self.row_step,
            structure: self.structure.transposed(),
            ..self
        }
    }

    pub(crate) fn conjugated_if(self, condition: bool) -> Self {
        Self {
            is_conjugated: self.is_conjugated != condition,
            ..self
        }
    }

    pub(crate) fn with(self, structure: Structure) -> Self {
        Self { structure, ..self }
    }

    /// Those that are in memory.
    #[inline]
    pub fn stored_rows(&self, column: u64) -> Range<u64> {
        let skipped = u64::from(matches!(self.structure, Structure::UnitTriangular(_)));
        match self.structure.triangle() {
            None => 0..self.rows,
            Some(Triangle::Lower) => column + skipped..self.rows,
            Some(Triangle::Upper) => 0..column + 1 - skipped,
        }
    }

    /// One member of the batch, whose pointer leads straight to its first element. `None` if that
    /// depends on device memory, and there is none to look at.
    pub fn member(&self, index: u64, device: Option<&dyn ProgramMemory>) -> Option<Self> {
        let start = if self.is_a_table && !self.is_empty() {
            device?.number(self.pointer + 8 * index, 8)
        } else {
            self.moved(self.pointer, self.batch_step.wrapping_mul(index as i64))
        };
        Some(Self {
            pointer: self.moved(start, self.offset),
            is_a_table: false,
            batch_step: 0,
            offset: 0,
            ..*self
        })
    }

    /// For a view that [`Self::member`] gave.
    #[inline]
    pub fn address(&self, row: u64, column: u64) -> u64 {
        debug_assert!(!self.is_a_table && self.offset == 0);
        let down = self.row_step.wrapping_mul(row as i64);
        let across = self.column_step.wrapping_mul(column as i64);
        self.moved(self.pointer, down.wrapping_add(across))
    }

    #[inline]
    fn moved(&self, address: u64, elements: i64) -> u64 {
        address.wrapping_add_signed(elements.wrapping_mul(self.element.bytes() as i64))
    }
}
