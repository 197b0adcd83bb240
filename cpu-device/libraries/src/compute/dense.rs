//! Loading one member of a batch's operands, and storing its results.

use std::ops::{Index, IndexMut};

use scabbard_routines::{Matrix, Scalar, ScalarSource, Structure};

use super::number::Number;
use crate::device;
use crate::memory::{self, Program};

/// A whole matrix in memory of our own, by columns.
pub(super) struct Dense<T> {
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) values: Vec<T>,
}

impl<T: Number> Dense<T> {
    pub(super) fn zeros_like(matrix: &Matrix) -> Self {
        let rows = matrix.rows as usize;
        let columns = matrix.columns as usize;
        let values = vec![T::zero(); rows * columns];
        Self {
            rows,
            columns,
            values,
        }
    }

    /// It is good for as long as this is not moved or borrowed.
    pub(super) fn view(&mut self) -> Matrix {
        let size = [self.rows as u64, self.columns as u64];
        let pointer = self.values.as_mut_ptr() as u64;
        Matrix::by_columns(pointer, T::ELEMENT, size, self.rows as i64)
    }

    pub(super) fn swap_rows(&mut self, first: usize, second: usize) {
        for column in self.values.chunks_mut(self.rows) {
            column.swap(first, second);
        }
    }
}

/// By row and column.
impl<T> Index<[usize; 2]> for Dense<T> {
    type Output = T;

    fn index(&self, [row, column]: [usize; 2]) -> &T {
        &self.values[column * self.rows + row]
    }
}

impl<T> IndexMut<[usize; 2]> for Dense<T> {
    fn index_mut(&mut self, [row, column]: [usize; 2]) -> &mut T {
        &mut self.values[column * self.rows + row]
    }
}

/// One member of a call's batch.
#[derive(Clone, Copy)]
pub(super) struct Member {
    pub(super) call: &'static str,
    index: u64,
}

impl Member {
    pub(super) fn new(call: &'static str, index: u64) -> Self {
        Self { call, index }
    }

    pub(super) fn check_address(self, address: u64) {
        const NULL_PAGE: u64 = 4096;
        if address < NULL_PAGE {
            device::stop(&format!("`{}` was given a null pointer", self.call));
        }
    }

    /// This member's view, for a matrix that is about to be used.
    pub(super) fn find(self, matrix: &Matrix) -> Matrix {
        let found = matrix.member(self.index, Some(&Program));
        let found = found.expect("device memory can be read");
        if !found.is_empty() {
            self.check_address(found.pointer);
        }
        found
    }

    pub(super) fn scalar<T: Number>(self, scalar: &Scalar) -> T {
        let value = match &scalar.source {
            ScalarSource::One => return T::one(),
            ScalarSource::Given { bytes, .. } => {
                memory::load(bytes.as_ptr() as u64, scalar.element)
            }
            ScalarSource::OnTheStream {
                address,
                is_misplaced: false,
            } => memory::load(*address, scalar.element),
            ScalarSource::OnTheStream { .. } => device::stop(&format!(
                "`{}` was given a factor in device memory, though its pointer mode is the host's",
                self.call
            )),
        };
        T::narrowed(if scalar.is_conjugated {
            value.conj()
        } else {
            value
        })
    }

    /// With the elements that its structure implies.
    pub(super) fn load<T: Number>(self, matrix: &Matrix) -> Dense<T> {
        let matrix = self.find(matrix);
        let mut dense = Dense::zeros_like(&matrix);
        for column in 0..matrix.columns {
            for row in matrix.stored_rows(column) {
                dense[[row as usize, column as usize]] = element(&matrix, row, column);
            }
        }
        if matrix.structure != Structure::General {
            complete(&mut dense, &matrix);
        }
        dense
    }

    /// The matrix is not read if the factor is zero.
    pub(super) fn load_scaled<T: Number>(self, factor: &Scalar, matrix: &Matrix) -> Dense<T> {
        let factor: T = self.scalar(factor);
        if factor.is_zero() {
            return Dense::zeros_like(matrix);
        }
        let mut dense = self.load(matrix);
        if !factor.is_one() {
            for value in &mut dense.values {
                *value = factor * *value;
            }
        }
        dense
    }

    /// Only the elements that the matrix stores.
    pub(super) fn store<T: Number>(self, matrix: &Matrix, dense: &Dense<T>) {
        let matrix = self.find(matrix);
        let has_a_real_diagonal = matches!(matrix.structure, Structure::Hermitian(_));
        for column in 0..matrix.columns {
            for row in matrix.stored_rows(column) {
                let mut value = dense[[row as usize, column as usize]];
                if has_a_real_diagonal && row == column {
                    value = T::of(value.widened().re);
                }
                set_element(&matrix, row, column, value);
            }
        }
    }

    /// For a matrix of one element, or of none.
    pub(super) fn store_one<T: Number>(self, matrix: &Matrix, value: T) {
        if !matrix.is_empty() {
            set_element(&self.find(matrix), 0, 0, value);
        }
    }
}

/// For a view that [`Member::find`] gave.
#[inline(always)]
pub(super) fn element<T: Number>(matrix: &Matrix, row: u64, column: u64) -> T {
    let value = T::narrowed(memory::load(matrix.address(row, column), matrix.element));
    if matrix.is_conjugated {
        value.conj()
    } else {
        value
    }
}

#[inline(always)]
pub(super) fn set_element<T: Number>(matrix: &Matrix, row: u64, column: u64, value: T) {
    let value = if matrix.is_conjugated {
        value.conj()
    } else {
        value
    };
    memory::store(matrix.address(row, column), matrix.element, value.widened());
}

fn complete<T: Number>(dense: &mut Dense<T>, matrix: &Matrix) {
    for column in 0..dense.columns {
        if let Structure::UnitTriangular(_) = matrix.structure {
            dense[[column, column]] = T::one();
        }
        for row in matrix.stored_rows(column as u64) {
            let row = row as usize;
            let value = dense[[row, column]];
            dense[[column, row]] = match matrix.structure {
                Structure::Symmetric(_) => value,
                Structure::Hermitian(_) if row == column => T::of(value.widened().re),
                Structure::Hermitian(_) => value.conj(),
                _ => break,
            };
        }
    }
}
