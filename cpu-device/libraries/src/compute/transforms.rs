//! Fourier transforms, none of which is normalised.
//!
//! The whole batch is loaded before any is stored, so a transform may be in place. The last
//! dimension, which is halved in a real signal's spectrum, is done while it is whole.

use std::sync::{LazyLock, Mutex};

use num_complex::Complex64;
use rustfft::{FftDirection, FftPlannerScalar};
use scabbard_routines::{Signal, Transform};

use crate::{lock, memory};

/// It remembers the transforms that it has planned.
static PLANNER: LazyLock<Mutex<FftPlannerScalar<f64>>> =
    LazyLock::new(|| Mutex::new(FftPlannerScalar::new()));

/// Of each element, with the last dimension changing fastest.
fn addresses(signal: &Signal) -> Vec<u64> {
    let mut addresses = vec![signal.pointer];
    for axis in &signal.axes {
        let step = axis.step * signal.element.bytes();
        let along = |start: u64| (0..axis.count).map(move |index| start + index * step);
        addresses = addresses.into_iter().flat_map(along).collect();
    }
    addresses
}

/// Along a dimension of this length, whose elements are `step` apart.
fn transform_along(values: &mut [Complex64], length: usize, step: usize, direction: FftDirection) {
    let fft = lock(&PLANNER).plan_fft(length, direction);
    if step == 1 {
        fft.process(values);
        return;
    }
    let mut lines = vec![Complex64::ZERO; length * step];
    for block in values.chunks_mut(length * step) {
        for (place, value) in block.iter().enumerate() {
            lines[place % step * length + place / step] = *value;
        }
        fft.process(&mut lines);
        for (place, value) in block.iter_mut().enumerate() {
            *value = lines[place % step * length + place / step];
        }
    }
}

pub(super) fn run(transform: &Transform) {
    let Transform { from, to, .. } = transform;
    let direction = match transform.is_inverse {
        true => FftDirection::Inverse,
        false => FftDirection::Forward,
    };
    let (&whole, outer) = transform.lengths.split_last().expect("a plan has one");
    let whole = whole as usize;
    let half = whole / 2 + 1;
    let transform_outer = |values: &mut [Complex64], mut step: usize| {
        for &length in outer.iter().rev() {
            transform_along(values, length as usize, step, direction);
            step *= length as usize;
        }
    };

    let load = |address| memory::load(address, from.element);
    let mut values: Vec<_> = addresses(from).into_iter().map(load).collect();
    if !to.element.is_complex() {
        transform_outer(&mut values, half);
        values = with_the_other_halves(&values, half, whole);
        transform_along(&mut values, whole, 1, direction);
    } else if !from.element.is_complex() {
        transform_along(&mut values, whole, 1, direction);
        let halves = values.chunks(whole).flat_map(|row| &row[..half]);
        values = halves.copied().collect();
        transform_outer(&mut values, half);
    } else {
        transform_along(&mut values, whole, 1, direction);
        transform_outer(&mut values, whole);
    }
    for (address, value) in addresses(to).into_iter().zip(values) {
        memory::store(address, to.element, value);
    }
}

/// The spectrum of a real signal is its own conjugate, backwards.
fn with_the_other_halves(halves: &[Complex64], half: usize, whole: usize) -> Vec<Complex64> {
    let mut rows = Vec::new();
    for row in halves.chunks(half) {
        rows.extend(row);
        rows.extend((half..whole).map(|place| row[whole - place].conj()));
    }
    rows
}
