//! NCCL's operators on each of its types. Every rank combines the ranks' values in their order, so
//! all get the same bits.

use half::{bf16, f16};

use super::{Error, Result};
use crate::{device, memory};

/// In the order of `ncclRedOp_t`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operator {
    Sum,
    Product,
    Largest,
    Smallest,
    Average,
}

#[derive(Clone, Copy)]
pub(super) struct Reduction {
    pub(super) operator: Operator,
    on_its_type: fn(Operator, &[Vec<u8>]) -> Vec<u8>,
}

impl Reduction {
    /// `ty` is an `ncclDataType_t`.
    pub(super) fn new(name: &str, ty: u32, operator: u32) -> Result<Self> {
        use Operator::*;
        let operators = [Sum, Product, Largest, Smallest, Average];
        let operator = operators.get(operator as usize);
        Ok(Self {
            operator: *operator.ok_or(Error::InvalidArgument)?,
            on_its_type: match ty {
                0 => reduce::<i8>,
                1 => reduce::<u8>,
                2 => reduce::<i32>,
                3 => reduce::<u32>,
                4 => reduce::<i64>,
                5 => reduce::<u64>,
                6 => reduce::<f16>,
                7 => reduce::<f32>,
                8 => reduce::<f64>,
                9 => reduce::<bf16>,
                _ => device::refuse(&format!("`{name}` with 8-bit floats")),
            },
        })
    }

    /// The blocks all have one length.
    pub(super) fn apply(self, blocks: &[Vec<u8>]) -> Vec<u8> {
        (self.on_its_type)(self.operator, blocks)
    }
}

trait Reducible: Copy + PartialOrd {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn shared_among(self, ranks: usize) -> Self;
}

macro_rules! integers {
    ($($ty:ty)*) => {$(
        impl Reducible for $ty {
            fn plus(self, other: Self) -> Self { self.wrapping_add(other) }
            fn times(self, other: Self) -> Self { self.wrapping_mul(other) }
            fn shared_among(self, ranks: usize) -> Self { (i128::from(self) / ranks as i128) as Self }
        }
    )*};
}
integers!(i8 u8 i32 u32 i64 u64);

macro_rules! reals {
    ($($ty:ty: $from_single:path),*) => {$(
        impl Reducible for $ty {
            fn plus(self, other: Self) -> Self { self + other }
            fn times(self, other: Self) -> Self { self * other }
            fn shared_among(self, ranks: usize) -> Self { self / $from_single(ranks as f32) }
        }
    )*};
}
reals!(f16: f16::from_f32, bf16: bf16::from_f32, f32: f32::from, f64: f64::from);

fn reduce<T: Reducible>(operator: Operator, blocks: &[Vec<u8>]) -> Vec<u8> {
    let mut result = blocks[0].clone();
    for offset in (0..result.len()).step_by(size_of::<T>()) {
        let value_in = |block: &[u8]| memory::read::<T>(block[offset..].as_ptr() as u64);
        let mut total = value_in(&blocks[0]);
        for block in &blocks[1..] {
            let value = value_in(block);
            total = match operator {
                Operator::Sum | Operator::Average => total.plus(value),
                Operator::Product => total.times(value),
                Operator::Largest if value > total => value,
                Operator::Smallest if value < total => value,
                Operator::Largest | Operator::Smallest => total,
            };
        }
        if operator == Operator::Average {
            total = total.shared_among(blocks.len());
        }
        memory::write(result[offset..].as_mut_ptr() as u64, total);
    }
    result
}
