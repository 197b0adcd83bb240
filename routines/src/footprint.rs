//! The bytes that a routine's work touches.
//!
//! Some of that depends on what is in device memory when the work runs: the tables of a batch, a
//! factor that may be zero, and a sparse matrix's indices. That can be read on the CPU device. On a
//! GPU, an operand that may go unused counts as read, and the members of a table are not known.

use scabbard_api::{Shape, Strides};

use crate::boxes::{Axis, boxes};
use crate::call::ProgramMemory;
use crate::matrix::{Matrix, Structure};
use crate::plans::Signal;
use crate::scalar::{Scalar, ScalarSource};
use crate::sparse::SparseMatrix;
use crate::work::{Product, Step, Work};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Usage {
    Read,
    /// A read of bytes that need not have been written, since they are only moved, or may go unused.
    Carry,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Operand {
    pub usage: Usage,
    pub side: Strides,
    pub shape: Shape,
    /// The call is done with it when it returns, so it is no part of the stream's work.
    pub is_during_the_call: bool,
}

#[derive(Debug, Default)]
pub struct Footprint {
    /// In the order of their use.
    pub operands: Vec<Operand>,
    /// A look at device memory would make it exact.
    pub is_estimated: bool,
    /// It lacks the members of a table.
    pub has_a_gap: bool,
}

impl Work {
    /// `device` is given only if it holds what the work will find there.
    pub fn footprint(&self, device: Option<&dyn ProgramMemory>) -> Footprint {
        let mut survey = Survey {
            device,
            batch: 1,
            is_during_the_call: true,
            found: Footprint::default(),
        };
        for step in &self.at_once {
            survey.step(step);
        }
        survey.batch = self.batch;
        survey.is_during_the_call = false;
        if self.batch > 0 {
            for step in &self.steps {
                survey.step(step);
            }
        }
        survey.found
    }
}

struct Survey<'a> {
    device: Option<&'a dyn ProgramMemory>,
    batch: u64,
    is_during_the_call: bool,
    found: Footprint,
}

impl Survey<'_> {
    fn step(&mut self, step: &Step) {
        match step {
            Step::Product(product) => self.product(product),
            Step::Sum { to, .. } | Step::ScaleRows { to, .. } if to.is_empty() => {}
            Step::Sum { terms, to } => {
                for (factor, matrix) in terms {
                    self.scaled(factor, &[matrix]);
                }
                self.write(to);
            }
            Step::ScaleRows {
                matrix,
                factors,
                to,
            } => {
                self.read(matrix);
                self.read(factors);
                self.write(to);
            }
            Step::Copy { from, to } => {
                self.matrix(Usage::Carry, from);
                self.write(to);
            }
            Step::Swap(vectors) => {
                for vector in vectors {
                    self.matrix(Usage::Carry, vector);
                    self.write(vector);
                }
            }
            Step::Rotate {
                vectors,
                cosine,
                sine,
            } => {
                self.scalar(cosine);
                self.scalar(sine);
                for vector in vectors {
                    self.update(vector);
                }
            }
            Step::Dot { vectors, to } => {
                self.read(&vectors[0]);
                self.read(&vectors[1]);
                self.write(to);
            }
            Step::Measure { vector, to, .. } => {
                self.read(vector);
                self.write(to);
            }
            Step::Solve { sides, .. } if sides.is_empty() => {}
            Step::Solve {
                triangle,
                factor,
                sides,
            } => {
                self.scaled(factor, &[triangle, sides]);
                self.write(sides);
            }
            Step::Permute { pivots, matrix, .. } => {
                self.read(pivots);
                self.update(matrix);
            }
            Step::Identity(matrix) => self.write(matrix),
            Step::Lu {
                matrix,
                pivots,
                info,
            } => {
                self.update(matrix);
                self.write_any(pivots);
                self.write(info);
            }
            Step::FindZeroPivot { factors, info } => {
                self.read(factors);
                self.write(info);
            }
            Step::Cholesky { matrix, info } => {
                self.update(matrix);
                self.write(info);
            }
            Step::SparseProduct {
                alpha,
                sparse,
                dense,
                beta,
                to,
            } => {
                self.scalar(alpha);
                self.sparse_product(sparse, dense);
                self.scaled(beta, &[to]);
                self.write(to);
            }
            Step::Transform(transform) => {
                self.signal(Usage::Read, &transform.from);
                // A transform to real numbers uses its input as scratch space.
                if !transform.to.element.is_complex() {
                    self.signal(Usage::Write, &transform.from);
                }
                self.signal(Usage::Write, &transform.to);
            }
            Step::Generate(generation) => self.write(&generation.to),
            Step::Touch { bytes, writes } if *writes => self.write(bytes),
            Step::Touch { bytes, .. } => self.read(bytes),
        }
    }

    fn product(&mut self, product: &Product) {
        if product.to.is_empty() {
            return;
        }
        let epilogue = &product.epilogue;
        self.scaled(&product.alpha, &[&product.left, &product.right]);
        if let Some((beta, addend)) = &product.addend {
            self.scaled(beta, &[addend]);
        }
        if let Some(bias) = &epilogue.bias {
            self.read(bias);
        }
        if let Some(kept) = &epilogue.kept {
            match epilogue.activation {
                Some(activation) if activation.is_a_gradient() => self.read(kept),
                _ => self.write(kept),
            }
        }
        if epilogue.sums_of_left.is_some() {
            self.read(&product.left);
        }
        if epilogue.sums_of_right.is_some() {
            self.read(&product.right);
        }
        self.write(&product.to);
        self.write_any(&epilogue.sums_of_result);
        self.write_any(&epilogue.sums_of_left);
        self.write_any(&epilogue.sums_of_right);
    }

    /// Only those rows of `dense` are read that an entry multiplies.
    fn sparse_product(&mut self, sparse: &SparseMatrix, dense: &Matrix) {
        self.read(&sparse.starts);
        self.read(&sparse.indices);
        self.read(&sparse.values);
        let Some(Ok(places)) = self.device.map(|device| sparse.places(device)) else {
            self.found.is_estimated = true;
            self.matrix(Usage::Carry, dense);
            return;
        };
        let mut is_used = vec![false; dense.rows as usize];
        for [_, column] in places {
            is_used[column as usize] = true;
        }
        let mut first = 0;
        for run in is_used.chunk_by(bool::eq) {
            if run[0] {
                self.read(&Matrix {
                    pointer: dense.address(first, 0),
                    rows: run.len() as u64,
                    ..*dense
                });
            }
            first += run.len() as u64;
        }
    }

    /// A factor, and the matrices that are not read if it is zero.
    fn scaled(&mut self, factor: &Scalar, matrices: &[&Matrix]) {
        self.scalar(factor);
        let usage = match factor.is_zero(self.device) {
            Some(true) => return,
            Some(false) => Usage::Read,
            None => {
                self.found.is_estimated = true;
                Usage::Carry
            }
        };
        for matrix in matrices {
            self.matrix(usage, matrix);
        }
    }

    fn scalar(&mut self, scalar: &Scalar) {
        let bytes = scalar.element.bytes();
        match scalar.source {
            ScalarSource::One => {}
            ScalarSource::Given { address, .. } => self.add(Usage::Read, true, address, bytes, &[]),
            ScalarSource::OnTheStream { address, .. } => {
                self.add(Usage::Read, false, address, bytes, &[]);
            }
        }
    }

    fn signal(&mut self, usage: Usage, signal: &Signal) {
        let bytes = signal.element.bytes();
        self.add(usage, false, signal.pointer, bytes, &signal.axes);
    }

    fn read(&mut self, matrix: &Matrix) {
        self.matrix(Usage::Read, matrix);
    }

    fn write(&mut self, matrix: &Matrix) {
        self.matrix(Usage::Write, matrix);
    }

    fn write_any(&mut self, matrix: &Option<Matrix>) {
        if let Some(matrix) = matrix {
            self.write(matrix);
        }
    }

    fn update(&mut self, matrix: &Matrix) {
        self.read(matrix);
        self.write(matrix);
    }

    fn matrix(&mut self, usage: Usage, matrix: &Matrix) {
        if matrix.is_empty() {
            return;
        }
        // A forward stride is one more axis. Otherwise the members are taken one by one.
        let mut members = self.batch;
        let mut batch = Axis { count: 1, step: 0 };
        if matrix.is_a_table {
            self.add(Usage::Read, false, matrix.pointer, 8 * self.batch, &[]);
        } else if let Ok(step) = u64::try_from(matrix.batch_step) {
            let count = std::mem::replace(&mut members, 1);
            batch = Axis { count, step };
        }
        for index in 0..members {
            let Some(member) = matrix.member(index, self.device) else {
                self.found.is_estimated = true;
                self.found.has_a_gap = true;
                return;
            };
            self.member(usage, member, batch);
        }
    }

    fn member(&mut self, usage: Usage, mut matrix: Matrix, batch: Axis) {
        let is_during_the_call = self.is_during_the_call || matrix.is_on_the_host;
        let bytes = matrix.element.bytes();
        let axis = |count, step: i64| Axis {
            count,
            step: step.unsigned_abs(),
        };
        if matrix.structure == Structure::General {
            let lowest = |count: u64, step: i64| if step < 0 { count - 1 } else { 0 };
            let start = matrix.address(
                lowest(matrix.rows, matrix.row_step),
                lowest(matrix.columns, matrix.column_step),
            );
            let rows = axis(matrix.rows, matrix.row_step);
            let columns = axis(matrix.columns, matrix.column_step);
            let axes = [rows, columns, batch];
            self.add(usage, is_during_the_call, start, bytes, &axes);
            return;
        }
        // This way round, each column of the triangle is one run of bytes.
        if matrix.row_step != 1 {
            matrix = matrix.transposed();
        }
        for column in 0..matrix.columns {
            let rows = matrix.stored_rows(column);
            let start = matrix.address(rows.start, column);
            let axes = [axis(rows.end - rows.start, matrix.row_step), batch];
            self.add(usage, is_during_the_call, start, bytes, &axes);
        }
    }

    /// An element of so many bytes, repeated along each axis.
    fn add(
        &mut self,
        usage: Usage,
        is_during_the_call: bool,
        start: u64,
        bytes: u64,
        axes: &[Axis],
    ) {
        for (side, shape) in boxes(start, bytes, axes) {
            self.found.operands.push(Operand {
                usage,
                side,
                shape,
                is_during_the_call,
            });
        }
    }
}
