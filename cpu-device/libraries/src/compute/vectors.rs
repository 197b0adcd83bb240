//! The steps that take each element by itself.

use num_complex::Complex64;
use scabbard_api::gpu::libraries::Measure;
use scabbard_routines::{Matrix, ProgramMemory, Scalar};

use super::dense::{Member, element, set_element};
use super::number::Number;
use crate::memory::{self, Program};

pub(super) fn sum<T: Number>(member: Member, terms: &[(Scalar, Matrix)], to: &Matrix) {
    if to.is_empty() {
        return;
    }
    let mut used = Vec::new();
    for (factor, matrix) in terms {
        let factor: T = member.scalar(factor);
        if !factor.is_zero() {
            used.push((factor, member.find(matrix)));
        }
    }
    let to = member.find(to);
    for column in 0..to.columns {
        for row in 0..to.rows {
            let mut sum = T::zero();
            for (factor, matrix) in &used {
                sum = sum + *factor * element(matrix, row, column);
            }
            set_element(&to, row, column, sum);
        }
    }
}

pub(super) fn scale_rows<T: Number>(
    member: Member,
    matrix: &Matrix,
    factors: &Matrix,
    to: &Matrix,
) {
    if to.is_empty() {
        return;
    }
    let [matrix, factors, to] = [matrix, factors, to].map(|it| member.find(it));
    for column in 0..to.columns {
        for row in 0..to.rows {
            let value = element::<T>(&factors, row, 0) * element(&matrix, row, column);
            set_element(&to, row, column, value);
        }
    }
}

pub(super) fn copy(member: Member, from: &Matrix, to: &Matrix) {
    let [from, to] = [from, to].map(|it| member.find(it));
    let mut bytes = vec![0; to.element.bytes() as usize];
    let mut count = to.rows;
    if from.row_step == 1 && to.row_step == 1 && count > 0 {
        bytes.resize(bytes.len() * count as usize, 0);
        count = 1;
    }
    for row in 0..count {
        Program.read(from.address(row, 0), &mut bytes);
        memory::write_bytes(to.address(row, 0), &bytes);
    }
}

pub(super) fn swap(member: Member, vectors: &[Matrix; 2]) {
    let [x, y] = vectors.map(|it| member.find(&it));
    let mut from_x = vec![0; x.element.bytes() as usize];
    let mut from_y = from_x.clone();
    for row in 0..x.rows {
        Program.read(x.address(row, 0), &mut from_x);
        Program.read(y.address(row, 0), &mut from_y);
        memory::write_bytes(x.address(row, 0), &from_y);
        memory::write_bytes(y.address(row, 0), &from_x);
    }
}

pub(super) fn rotate<T: Number>(member: Member, vectors: &[Matrix; 2], angle: [&Scalar; 2]) {
    let [cosine, sine] = angle.map(|it| member.scalar::<T>(it));
    let [xs, ys] = vectors.map(|it| member.find(&it));
    for row in 0..xs.rows {
        let x: T = element(&xs, row, 0);
        let y: T = element(&ys, row, 0);
        set_element(&xs, row, 0, cosine * x + sine * y);
        set_element(&ys, row, 0, cosine * y - sine * x);
    }
}

pub(super) fn dot<T: Number>(member: Member, vectors: &[Matrix; 2], to: &Matrix) {
    let [x, y] = vectors.map(|it| member.find(&it));
    let mut sum = T::zero();
    for row in 0..x.rows {
        sum = sum + element::<T>(&x, row, 0) * element(&y, row, 0);
    }
    member.store_one(to, sum);
}

/// BLAS's measure of a complex number, which needs no square root.
pub(super) fn magnitude(value: impl Number) -> f64 {
    value.widened().l1_norm()
}

pub(super) fn measure(member: Member, measure: Measure, vector: &Matrix, to: &Matrix) {
    let vector = member.find(vector);
    let values = || (0..vector.rows).map(|row| element::<Complex64>(&vector, row, 0));
    // Places count from one, and the first of equals wins.
    let place_of_best = |is_better: fn(&f64, &f64) -> bool| {
        let mut best: Option<(usize, f64)> = None;
        for (place, size) in values().map(magnitude).enumerate() {
            if best.is_none_or(|(_, so_far)| is_better(&size, &so_far)) {
                best = Some((place, size));
            }
        }
        best.map_or(0.0, |(place, _)| place as f64 + 1.0)
    };
    let result = match measure {
        Measure::Norm => {
            // Scaled, so that the squares neither overflow nor vanish.
            let largest = values().map(|it| it.re.abs().max(it.im.abs()));
            let scale = largest.fold(f64::MIN_POSITIVE, f64::max).min(f64::MAX);
            let squares = values().map(|it| it.unscale(scale).norm_sqr());
            scale * squares.fold(0.0, |sum, it| sum + it).sqrt()
        }
        Measure::SumOfMagnitudes => values().map(magnitude).fold(0.0, |sum, it| sum + it),
        Measure::PlaceOfLargest => place_of_best(f64::gt),
        Measure::PlaceOfSmallest => place_of_best(f64::lt),
    };
    member.store_one(to, result);
}
