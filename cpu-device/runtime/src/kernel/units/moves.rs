//! `ldmatrix`, `stmatrix` and `movmatrix`, which move matrices of 8 by 8 elements of 16 bits.
//!
//! One lane calls each, once all have given their registers. The first register has the address of
//! a row: lane `8 * i + r` gives row `r` of matrix `i`. The next ones have the matrices.

use scabbard_abi::Frame;
use scabbard_abi::matrix::LANES;
use scabbard_races::Meeting;

use super::registers::Row;
use super::shared::CHUNK_BYTES;
use super::{Caller, with_units};
use crate::kernel::watch;

const SIDE: usize = 8;

fn transposed(matrix: &Row) -> Row {
    let element = |row: usize, column: usize| {
        matrix[row * SIDE / 2 + column / 2] >> (column % 2 * 16) & 0xffff
    };
    std::array::from_fn(|lane| {
        let row = lane / 4;
        let column = lane % 4 * 2;
        element(column, row) | element(column + 1, row) << 16
    })
}

/// No lane can go on before all rows have been moved.
fn meet_again(thread: usize) {
    watch::with_detector(|_, block| block.meet(thread / LANES, u64::MAX, Meeting::Exchange));
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_unit_load_matrices(
    place: *const Frame,
    thread: u32,
    count: u32,
    is_transposed: bool,
) {
    let first = thread as usize / LANES * LANES;
    with_units(|units| {
        let addresses = units.registers.of(first)[0];
        for number in 0..count as usize {
            let mut matrix = [0; LANES];
            for (row, words) in matrix.chunks_exact_mut(4).enumerate() {
                let lane = number * SIDE + row;
                let caller = Caller::new(place, thread).as_thread(first + lane);
                let address = addresses[lane];
                if let Some(span) = units.locate(caller, address, CHUNK_BYTES, CHUNK_BYTES as u64) {
                    span.read(caller, bytemuck::cast_slice_mut(words), None);
                }
            }
            if is_transposed {
                matrix = transposed(&matrix);
            }
            units.registers.of(first)[1 + number] = matrix;
        }
    });
    meet_again(first);
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_unit_store_matrices(
    place: *const Frame,
    thread: u32,
    count: u32,
    is_transposed: bool,
) {
    let first = thread as usize / LANES * LANES;
    with_units(|units| {
        let addresses = units.registers.of(first)[0];
        for number in 0..count as usize {
            let mut matrix = units.registers.of(first)[1 + number];
            if is_transposed {
                matrix = transposed(&matrix);
            }
            for (row, words) in matrix.chunks_exact(4).enumerate() {
                let lane = number * SIDE + row;
                let caller = Caller::new(place, thread).as_thread(first + lane);
                let address = addresses[lane];
                if let Some(span) = units.locate(caller, address, CHUNK_BYTES, CHUNK_BYTES as u64) {
                    span.write(caller, bytemuck::cast_slice(words), None);
                }
            }
        }
    });
    meet_again(first);
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_transpose(thread: u32) {
    with_units(|units| {
        let registers = units.registers.of(thread as usize);
        registers[1] = transposed(&registers[1]);
    });
}
