//! A view of a sparse matrix in the program's memory.

use scabbard_api::gpu::libraries::ObjectKind;

use crate::call::ProgramMemory;
use crate::matrix::Matrix;

#[derive(Clone, Debug, PartialEq)]
pub struct SparseMatrix {
    pub format: ObjectKind,
    /// As it is stored.
    pub(crate) size: [u64; 2],
    /// Where each row or column starts among the entries, or each entry's row.
    pub(crate) starts: Matrix,
    /// Each entry's other index.
    pub(crate) indices: Matrix,
    pub values: Matrix,
    /// What the program calls the first row.
    pub(crate) base: u64,
    pub(crate) is_transposed: bool,
}

impl SparseMatrix {
    /// The row and column of each entry, once the matrix is transposed. The error says what is wrong
    /// with its indices.
    pub fn places(&self, device: &dyn ProgramMemory) -> Result<Vec<[u64; 2]>, String> {
        let index = |list: &Matrix, at: u64| {
            let stored = device.number(list.address(at, 0), list.element.bytes());
            stored.wrapping_sub(self.base)
        };
        let count = self.values.rows;
        let mut places = Vec::new();
        if self.format == ObjectKind::Coordinates {
            for entry in 0..count {
                places.push([index(&self.starts, entry), index(&self.indices, entry)]);
            }
        } else {
            for line in 0..self.starts.rows - 1 {
                let entries = index(&self.starts, line)..index(&self.starts, line + 1);
                let follows = entries.start == places.len() as u64;
                if !follows || entries.end < entries.start || entries.end > count {
                    return Err(format!("its offset number {} is out of order", line + 1));
                }
                for entry in entries {
                    places.push([line, index(&self.indices, entry)]);
                }
            }
        }

        for (entry, place) in places.iter_mut().enumerate() {
            if self.format == ObjectKind::CompressedColumns {
                place.reverse();
            }
            if place[0] >= self.size[0] || place[1] >= self.size[1] {
                return Err(format!("its entry number {entry} lies outside it"));
            }
            if self.is_transposed {
                place.reverse();
            }
        }
        Ok(places)
    }
}
