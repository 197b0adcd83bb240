//! What cuBLASLt does to a product before it stores it.

use std::f64::consts::{FRAC_2_SQRT_PI, SQRT_2};

use scabbard_routines::{Activation, Matrix, Product};

use super::dense::{Dense, Member};
use super::number::Number;

pub(super) fn apply<T: Number>(member: Member, product: &Product, result: &mut Dense<T>) {
    let epilogue = &product.epilogue;
    if let Some(bias) = &epilogue.bias {
        let bias = member.load::<T>(bias).values;
        for column in result.values.chunks_mut(result.rows) {
            for (value, added) in column.iter_mut().zip(&bias) {
                *value = *value + *added;
            }
        }
    }
    if let Some(activation) = epilogue.activation {
        activate(member, activation, epilogue.kept.as_ref(), result);
    }
    if let Some(to) = &epilogue.sums_of_result {
        store_sums_of_rows(member, result, to);
    }
    if let Some(to) = &epilogue.sums_of_left {
        store_sums_of_rows(member, &member.load::<T>(&product.left), to);
    }
    if let Some(to) = &epilogue.sums_of_right {
        store_sums_of_rows(member, &member.load::<T>(&product.right.transposed()), to);
    }
}

fn store_sums_of_rows<T: Number>(member: Member, matrix: &Dense<T>, to: &Matrix) {
    let mut sums = Dense::<T>::zeros_like(to);
    for column in matrix.values.chunks(matrix.rows) {
        for (sum, value) in sums.values.iter_mut().zip(column) {
            *sum = *sum + *value;
        }
    }
    member.store(to, &sums);
}

/// The approximation by a hyperbolic tangent that cuBLASLt is documented to use, and its slope.
fn gelu(x: f64) -> [f64; 2] {
    const SCALE: f64 = FRAC_2_SQRT_PI / SQRT_2;
    const CUBIC: f64 = 0.044715;
    let tangent = (SCALE * (x + CUBIC * x * x * x)).tanh();
    let tangents_slope = (1.0 - tangent * tangent) * SCALE * (1.0 + 3.0 * CUBIC * x * x);
    [
        0.5 * x * (1.0 + tangent),
        0.5 * (1.0 + tangent + x * tangents_slope),
    ]
}

/// A ReLU keeps eight rows' bits in each byte, the first in the lowest.
fn activate<T: Number>(
    member: Member,
    activation: Activation,
    kept_in: Option<&Matrix>,
    result: &mut Dense<T>,
) {
    let mut kept: Option<Dense<f64>> = kept_in.map(|matrix| match activation.is_a_gradient() {
        true => member.load(matrix),
        false => Dense::zeros_like(matrix),
    });
    for column in 0..result.columns {
        for row in 0..result.rows {
            let x = result[[row, column]].widened().re;
            let byte = [row / 8, column];
            let bit = 1u8 << (row % 8);
            match (activation, &mut kept) {
                (Activation::Relu, Some(kept)) if x > 0.0 => kept[byte] += f64::from(bit),
                (Activation::Gelu, Some(kept)) => kept[[row, column]] = x,
                _ => {}
            }
            result[[row, column]] = T::of(match (activation, &kept) {
                (Activation::Relu, _) => x.max(0.0),
                (Activation::Gelu, _) => gelu(x)[0],
                (Activation::ReluGradient, Some(kept)) if kept[byte] as u8 & bit == 0 => 0.0,
                (Activation::ReluGradient, _) => x,
                (Activation::GeluGradient, Some(kept)) => x * gelu(kept[[row, column]])[1],
                (Activation::GeluGradient, None) => unreachable!("it is refused with no input"),
            });
        }
    }
    if let (Some(matrix), Some(kept)) = (kept_in, kept)
        && !activation.is_a_gradient()
    {
        member.store(matrix, &kept);
    }
}
