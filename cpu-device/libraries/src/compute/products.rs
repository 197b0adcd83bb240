//! Products of matrices, dense and sparse.

use scabbard_routines::{Epilogue, Matrix, Product, Scalar, SparseMatrix, Structure};

use super::dense::{Dense, Member, element};
use super::epilogues;
use super::number::Number;
use crate::memory::Program;

pub(super) fn run<T: Number>(member: Member, product: &Product) {
    if product.to.is_empty() {
        return;
    }
    let alpha: T = member.scalar(&product.alpha);
    let is_used = !alpha.is_zero() && !product.left.is_empty();
    if is_used && run_in_place(member, alpha, product) {
        return;
    }
    let mut result: Dense<T> = match &product.addend {
        Some((beta, addend)) => member.load_scaled(beta, addend),
        None => Dense::zeros_like(&product.to),
    };
    if is_used {
        let mut copies = [None, None];
        let [left_copy, right_copy] = &mut copies;
        let left = usable::<T>(member, &product.left, left_copy);
        let right = usable::<T>(member, &product.right, right_copy);
        // SAFETY: each is the program's operand or a copy that is alive, and the result is new.
        unsafe { T::multiply(alpha, T::one(), [&left, &right, &result.view()]) };
    }
    epilogues::apply(member, product, &mut result);
    member.store(&product.to, &result);
}

/// Whether it can be multiplied where it lies.
fn is_plain<T: Number>(matrix: &Matrix) -> bool {
    let is_conjugated = matrix.is_conjugated && T::ELEMENT.is_complex();
    matrix.element == T::ELEMENT && matrix.structure == Structure::General && !is_conjugated
}

/// The member's own view, or else that of a copy, which is kept in `copy`.
fn usable<T: Number>(member: Member, matrix: &Matrix, copy: &mut Option<Dense<T>>) -> Matrix {
    if is_plain::<T>(matrix) {
        member.find(matrix)
    } else {
        copy.insert(member.load(matrix)).view()
    }
}

/// The usual product needs no copies. Returns false if this one does.
fn run_in_place<T: Number>(member: Member, alpha: T, product: &Product) -> bool {
    let Some((beta, addend)) = &product.addend else {
        return false;
    };
    let beta: T = member.scalar(beta);
    let matrices = [&product.left, &product.right, &product.to];
    let is_usual = (beta.is_zero() || *addend == product.to)
        && product.epilogue == Epilogue::default()
        && matrices.into_iter().all(is_plain::<T>);
    if is_usual {
        let [left, right, to] = matrices.map(|matrix| member.find(matrix));
        // SAFETY: they are the program's operands, whose result may not overlap the others.
        unsafe { T::multiply(alpha, beta, [&left, &right, &to]) };
    }
    is_usual
}

/// The error says what is wrong with the sparse matrix.
pub(super) fn sparse<T: Number>(
    member: Member,
    [alpha, beta]: [&Scalar; 2],
    sparse: &SparseMatrix,
    dense: &Matrix,
    to: &Matrix,
) -> Result<(), String> {
    let places = sparse.places(&Program)?;
    let values = member.load::<T>(&sparse.values).values;
    let alpha: T = member.scalar(alpha);
    let dense = member.find(dense);
    let mut result = member.load_scaled::<T>(beta, to);
    for column in 0..dense.columns {
        for (&[row, inner], &value) in places.iter().zip(&values) {
            let sum = &mut result[[row as usize, column as usize]];
            *sum = *sum + alpha * value * element(&dense, inner, column);
        }
    }
    member.store(to, &result);
    Ok(())
}
