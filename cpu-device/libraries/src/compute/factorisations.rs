//! Triangular solves, and the factorisations that lead to them. Each works a column at a time.

use scabbard_routines::{Matrix, Scalar, Triangle};

use super::dense::{Dense, Member};
use super::number::Number;
use super::vectors::magnitude;
use crate::device;

/// Takes `factor` times one part of a column from the same part of another.
fn subtract<T: Number>(from: &mut [T], factor: T, column: &[T]) {
    for (value, other) in from.iter_mut().zip(column) {
        *value = *value - factor * *other;
    }
}

pub(super) fn solve<T: Number>(member: Member, triangle: &Matrix, factor: &Scalar, sides: &Matrix) {
    if sides.is_empty() {
        return;
    }
    let mut unknowns = member.load_scaled::<T>(factor, sides);
    if !member.scalar::<T>(factor).is_zero() {
        let is_lower = triangle.structure.triangle() == Some(Triangle::Lower);
        let triangle = member.load::<T>(triangle);
        let size = triangle.rows;
        for side in unknowns.values.chunks_mut(size) {
            for turn in 0..size {
                let row = if is_lower { turn } else { size - 1 - turn };
                let rest = if is_lower { row + 1..size } else { 0..row };
                let known = side[row] / triangle[[row, row]];
                side[row] = known;
                let column = &triangle.values[row * size..][rest.clone()];
                subtract(&mut side[rest], known, column);
            }
        }
    }
    member.store(sides, &unknowns);
}

pub(super) fn permute<T: Number>(member: Member, pivots: &Matrix, matrix: &Matrix, undoes: bool) {
    let mut dense = member.load::<T>(matrix);
    let pivots = member.load::<f64>(pivots).values;
    let mut exchanges: Vec<_> = pivots.into_iter().enumerate().collect();
    if undoes {
        exchanges.reverse();
    }
    for (row, pivot) in exchanges {
        if !(1.0..=dense.rows as f64).contains(&pivot) {
            let call = member.call;
            device::stop(&format!(
                "`{call}` was given the pivot {pivot}, which is no row"
            ));
        }
        dense.swap_rows(row, pivot as usize - 1);
    }
    member.store(matrix, &dense);
}

pub(super) fn identity<T: Number>(member: Member, matrix: &Matrix) {
    let mut dense = Dense::<T>::zeros_like(matrix);
    for place in 0..dense.rows {
        dense[[place, place]] = T::one();
    }
    member.store(matrix, &dense);
}

/// From one. Zero if there is none.
fn first_zero_on_the_diagonal<T: Number>(matrix: &Dense<T>) -> f64 {
    let mut diagonal = 0..matrix.rows.min(matrix.columns);
    let place = diagonal.find(|place| matrix[[*place, *place]].is_zero());
    place.map_or(0.0, |place| place as f64 + 1.0)
}

pub(super) fn find_zero_pivot<T: Number>(member: Member, factors: &Matrix, info: &Matrix) {
    member.store_one(info, first_zero_on_the_diagonal(&member.load::<T>(factors)));
}

pub(super) fn lu<T: Number>(
    member: Member,
    matrix: &Matrix,
    pivots: Option<&Matrix>,
    info: &Matrix,
) {
    let mut dense = member.load::<T>(matrix);
    let rows = dense.rows;
    let mut chosen = pivots.map(Dense::<f64>::zeros_like);
    for turn in 0..rows.min(dense.columns) {
        if let Some(chosen) = &mut chosen {
            let mut best = turn;
            for row in turn + 1..rows {
                if magnitude(dense[[row, turn]]) > magnitude(dense[[best, turn]]) {
                    best = row;
                }
            }
            dense.swap_rows(turn, best);
            chosen.values[turn] = best as f64 + 1.0;
        }
        let pivot = dense[[turn, turn]];
        if pivot.is_zero() {
            continue;
        }
        let (done, later) = dense.values.split_at_mut((turn + 1) * rows);
        let below = &mut done[turn * rows + turn + 1..];
        for value in below.iter_mut() {
            *value = *value / pivot;
        }
        for column in later.chunks_mut(rows) {
            let factor = column[turn];
            subtract(&mut column[turn + 1..], factor, below);
        }
    }
    member.store(matrix, &dense);
    if let (Some(pivots), Some(chosen)) = (pivots, chosen) {
        member.store(pivots, &chosen);
    }
    member.store_one(info, first_zero_on_the_diagonal(&dense));
}

pub(super) fn cholesky<T: Number>(member: Member, matrix: &Matrix, info: &Matrix) {
    let mut dense = member.load::<T>(matrix);
    let size = dense.rows;
    let mut failed_at = 0;
    for turn in 0..size {
        let square = dense[[turn, turn]].widened().re;
        if square.is_nan() || square <= 0.0 {
            failed_at = turn + 1;
            break;
        }
        let root = T::of(square.sqrt());
        let (done, later) = dense.values.split_at_mut((turn + 1) * size);
        let factor = &mut done[turn * size..];
        factor[turn] = root;
        for value in &mut factor[turn + 1..] {
            *value = *value / root;
        }
        for (place, column) in (turn + 1..).zip(later.chunks_mut(size)) {
            subtract(&mut column[place..], factor[place].conj(), &factor[place..]);
        }
    }
    member.store(matrix, &dense);
    member.store_one(info, failed_at as f64);
}
