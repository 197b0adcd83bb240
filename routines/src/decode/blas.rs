//! The routines of BLAS, as steps.

use scabbard_api::gpu::libraries::Role::{self, A, Alpha, B, Beta, C, D, K, M, N, X, Y};
use scabbard_api::gpu::libraries::{Blas, Element, Measure, Symmetry};

use super::factorisations;
use super::operands::{Operands, Turn};
use crate::call::Result;
use crate::matrix::Matrix;
use crate::scalar::Scalar;
use crate::work::Step;

pub(super) fn steps(given: &Operands, routine: Blas) -> Result<Vec<Step>> {
    use Blas::*;
    Ok(match routine {
        Axpy | Scal | ScalByReal | Copy | Swap | Rot | Dot { .. } | Measure(_) => {
            vec![on_vectors(given, routine)?]
        }
        Gemv | Ger { .. } | Symv(_) | Trmv | Trsv => vec![on_a_matrix_and_vectors(given, routine)?],
        Gemm | Symm(_) | Trmm | Trsm | Geam | Dgmm => vec![on_matrices(given, routine)?],
        Syr(symmetry) | Syr2(symmetry) | Syrk(symmetry) | Syr2k(symmetry) => {
            symmetric_update(given, routine, symmetry)?
        }
        Getrf => factorisations::lu(given)?,
        Getrs => factorisations::solve_with_lu(given)?,
        Getri => factorisations::invert_with_lu(given)?,
        Potrf => factorisations::cholesky(given)?,
        Potrs => factorisations::solve_with_cholesky(given)?,
    })
}

fn on_vectors(given: &Operands, routine: Blas) -> Result<Step> {
    let call = given.call;
    // These take a negative length for none, and so does one with a lone vector that runs backwards.
    let mut length = call.size(N).unwrap_or(0);
    if !call.has(Y) && call.step(X) <= 0 {
        length = 0;
    }
    let x = given.vector(X, length)?;
    let y = || given.vector(Y, length);
    Ok(match routine {
        Blas::Axpy => Step::Sum {
            terms: vec![(given.scalar(Alpha)?, x), (Scalar::ONE, y()?)],
            to: y()?,
        },
        Blas::Scal => Step::Sum {
            terms: vec![(given.scalar(Alpha)?, x)],
            to: x,
        },
        Blas::ScalByReal => Step::Sum {
            terms: vec![(given.real_scalar(Alpha)?, x)],
            to: x,
        },
        Blas::Copy => Step::Copy { from: x, to: y()? },
        Blas::Swap => Step::Swap([x, y()?]),
        Blas::Rot => Step::Rotate {
            vectors: [x, y()?],
            cosine: given.scalar(Alpha)?,
            sine: given.scalar(Beta)?,
        },
        Blas::Dot { conjugates } => Step::Dot {
            vectors: [x.conjugated_if(conjugates), y()?],
            to: given.result(call.element(Role::Result)?)?,
        },
        Blas::Measure(measure) => {
            let element = match measure {
                Measure::Norm | Measure::SumOfMagnitudes => call.element(Role::Result)?.real(),
                _ if call.function.has_wide_counts => Element::I64,
                _ => Element::I32,
            };
            Step::Measure {
                measure,
                vector: x,
                to: given.result(element)?,
            }
        }
        _ => unreachable!("{routine:?} takes a matrix"),
    })
}

fn on_a_matrix_and_vectors(given: &Operands, routine: Blas) -> Result<Step> {
    let m = given.call.size(M)?;
    let n = given.call.size(N)?;
    let times_a_vector = |matrix: Matrix| {
        // Unlike a product of matrices, it leaves Y alone if there is nothing to add.
        let rows = if matrix.is_empty() { 0 } else { matrix.rows };
        let x = given.moving_vector(X, matrix.columns)?;
        let y = given.moving_vector(Y, rows)?;
        let addend = Some((given.scalar(Beta)?, y));
        let factors = [Matrix { rows, ..matrix }, x];
        Ok(Step::product(given.scalar(Alpha)?, factors, addend, y))
    };
    match routine {
        Blas::Gemv => times_a_vector(given.turn(Role::TransA)?.apply(given.matrix(A, [m, n])?)),
        Blas::Symv(symmetry) => times_a_vector(given.symmetric(A, n, symmetry)?),
        Blas::Ger { conjugates } => {
            let x = given.moving_vector(X, m)?;
            let y = given.moving_vector(Y, n)?;
            let factors = [x, y.transposed().conjugated_if(conjugates)];
            let a = given.matrix(A, [m, n])?;
            let addend = Some((Scalar::ONE, a));
            Ok(Step::product(given.scalar(Alpha)?, factors, addend, a))
        }
        Blas::Trmv => {
            let x = given.moving_vector(X, n)?;
            let factors = [given.triangular(n)?, x];
            Ok(Step::product(Scalar::ONE, factors, None, x))
        }
        Blas::Trsv => Ok(Step::Solve {
            triangle: given.triangular(n)?,
            factor: Scalar::ONE,
            sides: given.moving_vector(X, n)?,
        }),
        _ => unreachable!("{routine:?} is of another level"),
    }
}

fn on_matrices(given: &Operands, routine: Blas) -> Result<Step> {
    let call = given.call;
    let size = [call.size(M)?, call.size(N)?];
    let is_on_the_right = given.is_on_the_right()?;
    let side = size[usize::from(is_on_the_right)];
    let in_order = |square, other| match is_on_the_right {
        true => [other, square],
        false => [square, other],
    };
    // What is done from the right is done from the left to the transposes.
    let from_the_left = |matrix: Matrix| match is_on_the_right {
        true => matrix.transposed(),
        false => matrix,
    };
    let b = || given.matrix(B, size);
    let c = || given.matrix(C, size);
    Ok(match routine {
        Blas::Gemm => {
            let depth = call.size(K)?;
            let left = given.turned(A, Role::TransA, [size[0], depth])?;
            let right = given.turned(B, Role::TransB, [depth, size[1]])?;
            let to = given.matrix(if call.has(D) { D } else { C }, size)?;
            let addend = Some((given.scalar(Beta)?, c()?));
            Step::product(given.scalar(Alpha)?, [left, right], addend, to)
        }
        Blas::Symm(symmetry) => {
            let factors = in_order(given.symmetric(A, side, symmetry)?, b()?);
            let addend = Some((given.scalar(Beta)?, c()?));
            Step::product(given.scalar(Alpha)?, factors, addend, c()?)
        }
        Blas::Trmm => {
            let factors = in_order(given.triangular(side)?, b()?);
            Step::product(given.scalar(Alpha)?, factors, None, c()?)
        }
        Blas::Trsm => Step::Solve {
            triangle: from_the_left(given.triangular(side)?),
            factor: given.scalar(Alpha)?,
            sides: from_the_left(b()?),
        },
        Blas::Geam => Step::Sum {
            terms: vec![
                (given.scalar(Alpha)?, given.turned(A, Role::TransA, size)?),
                (given.scalar(Beta)?, given.turned(B, Role::TransB, size)?),
            ],
            to: c()?,
        },
        Blas::Dgmm => Step::ScaleRows {
            matrix: from_the_left(given.matrix(A, size)?),
            factors: given.vector(X, side)?,
            to: from_the_left(c()?),
        },
        _ => unreachable!("{routine:?} is of another level"),
    })
}

/// Adds one factor times its own transpose, or two factors each times the other's, to a triangle.
fn symmetric_update(given: &Operands, routine: Blas, symmetry: Symmetry) -> Result<Vec<Step>> {
    let call = given.call;
    let n = call.size(N)?;
    let is_hermitian = symmetry == Symmetry::Hermitian;
    let takes_vectors = call.has(X);
    let factor = |vector, matrix| match takes_vectors {
        true => given.moving_vector(vector, n),
        false => given.turned(matrix, Role::TransA, [n, call.size(K)?]),
    };
    let mirrored = |matrix| match symmetry {
        Symmetry::Symmetric => Turn::Transpose.apply(matrix),
        Symmetry::Hermitian => Turn::ConjugateTranspose.apply(matrix),
    };
    // These keep a Hermitian matrix Hermitian only if they are real.
    let lone_scalar = |role| match symmetry {
        Symmetry::Symmetric => given.scalar(role),
        Symmetry::Hermitian => given.real_scalar(role),
    };
    let (to, beta) = if takes_vectors {
        (given.symmetric(A, n, symmetry)?, Scalar::ONE)
    } else {
        (given.symmetric(C, n, symmetry)?, lone_scalar(Beta)?)
    };

    let first = factor(X, A)?;
    if matches!(routine, Blas::Syr(_) | Blas::Syrk(_)) {
        let factors = [first, mirrored(first)];
        let step = Step::product(lone_scalar(Alpha)?, factors, Some((beta, to)), to);
        return Ok(vec![step]);
    }
    let second = factor(Y, B)?;
    let alpha = given.scalar(Alpha)?;
    let other_alpha = if is_hermitian {
        alpha.conjugated()
    } else {
        alpha
    };
    let so_far = Some((Scalar::ONE, to));
    Ok(vec![
        Step::product(alpha, [first, mirrored(second)], Some((beta, to)), to),
        Step::product(other_alpha, [second, mirrored(first)], so_far, to),
    ])
}
