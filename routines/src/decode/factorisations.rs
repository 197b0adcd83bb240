//! LU and Cholesky factorisations and their uses, as cuSOLVER and the batched BLAS have them.

use scabbard_api::gpu::libraries::Element;
use scabbard_api::gpu::libraries::Role::{self, A, B, C, K, M, N};

use super::operands::{Operands, Turn};
use crate::call::{Result, require};
use crate::matrix::{Matrix, Structure, Triangle};
use crate::scalar::Scalar;
use crate::work::Step;

/// `None` if the program wants no rows exchanged.
fn pivots(given: &Operands, count: u64) -> Option<Matrix> {
    let pointer = given.call.find(Role::Pivots).filter(|it| *it != 0)?;
    Some(Matrix::packed(pointer, Element::I32, count))
}

/// It is empty if the program does not want it.
fn info(given: &Operands) -> Matrix {
    let pointer = given.call.word(Role::Info);
    Matrix::packed(pointer, Element::I32, u64::from(pointer != 0))
}

fn solve(triangle: Matrix, sides: Matrix) -> Step {
    Step::Solve {
        triangle,
        factor: Scalar::ONE,
        sides,
    }
}

pub(super) fn lu(given: &Operands) -> Result<Vec<Step>> {
    let columns = given.call.size(N)?;
    let rows = given.call.size(if given.call.has(M) { M } else { N })?;
    Ok(vec![Step::Lu {
        matrix: given.matrix(A, [rows, columns])?,
        pivots: pivots(given, rows.min(columns)),
        info: info(given),
    }])
}

fn steps_with_lu(given: &Operands, turn: Turn, sides: Matrix) -> Result<Vec<Step>> {
    let factors = given.matrix(A, [sides.rows; 2])?;
    let lower = turn.apply(factors.with(Structure::UnitTriangular(Triangle::Lower)));
    let upper = turn.apply(factors.with(Structure::Triangular(Triangle::Upper)));
    let mut steps = Vec::new();
    if let Some(pivots) = pivots(given, sides.rows) {
        steps.push(Step::Permute {
            pivots,
            matrix: sides,
            undoes: turn != Turn::None,
        });
    }
    steps.extend([solve(lower, sides), solve(upper, sides)]);
    // The transpose of a product has its factors the other way round.
    if turn != Turn::None {
        steps.reverse();
    }
    Ok(steps)
}

fn right_hand_sides(given: &Operands) -> Result<Matrix> {
    given.matrix(B, [given.call.size(N)?, given.call.size(K)?])
}

pub(super) fn solve_with_lu(given: &Operands) -> Result<Vec<Step>> {
    let turn = given.turn(Role::TransA)?;
    let mut steps = steps_with_lu(given, turn, right_hand_sides(given)?)?;
    steps.push(Step::zero(info(given)));
    Ok(steps)
}

pub(super) fn invert_with_lu(given: &Operands) -> Result<Vec<Step>> {
    let size = [given.call.size(N)?; 2];
    let inverse = given.matrix(C, size)?;
    let mut steps = vec![Step::Identity(inverse)];
    steps.extend(steps_with_lu(given, Turn::None, inverse)?);
    steps.push(Step::FindZeroPivot {
        factors: given.matrix(A, size)?,
        info: info(given),
    });
    Ok(steps)
}

/// The L for which the matrix is L times L's conjugate transpose.
fn lower_factor(given: &Operands) -> Result<Matrix> {
    let triangle = given.triangle()?;
    let stored = given.matrix(A, [given.call.size(N)?; 2])?;
    let stored = stored.with(Structure::Triangular(triangle));
    Ok(match triangle {
        Triangle::Lower => stored,
        Triangle::Upper => Turn::ConjugateTranspose.apply(stored),
    })
}

pub(super) fn cholesky(given: &Operands) -> Result<Vec<Step>> {
    let matrix = lower_factor(given)?;
    let room = given.call.size(Role::WorkspaceSize)?;
    let workspace = given.call.word(Role::Workspace);
    require(workspace != 0 || room == 0)?;
    let info = info(given);
    Ok(vec![
        Step::Touch {
            bytes: Matrix::packed(workspace, matrix.element, room),
            writes: true,
        },
        Step::Cholesky { matrix, info },
    ])
}

pub(super) fn solve_with_cholesky(given: &Operands) -> Result<Vec<Step>> {
    let lower = lower_factor(given)?;
    let sides = right_hand_sides(given)?;
    Ok(vec![
        solve(lower, sides),
        solve(Turn::ConjugateTranspose.apply(lower), sides),
        Step::zero(info(given)),
    ])
}
