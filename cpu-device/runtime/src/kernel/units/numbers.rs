//! The formats of a matrix's elements, and the types in which their products are summed.
//!
//! Products of narrow reals are exact, and are summed as `float`s in order. A GPU's order and
//! rounding are not specified, so its last bits may differ.

use std::sync::LazyLock;

use half::f16;
use scabbard_abi::matrix::{Element, Product};

pub(super) trait Number: Copy + Default + std::ops::Neg<Output = Self> {
    /// `bits` may have more bits above the element's own.
    fn decode(element: Element, bits: u64) -> Self;
    /// As an element of the product's result.
    fn encode(self, product: Product) -> u64;
    fn plus_product(self, a: Self, b: Self) -> Self;
}

static HALVES: LazyLock<Box<[f32; 1 << 16]>> = LazyLock::new(|| {
    let all: Vec<_> = (0..=u16::MAX).map(|it| f16::from_bits(it).into()).collect();
    all.try_into().expect("there is one for each pattern")
});

#[inline]
fn widen(half: u16) -> f32 {
    HALVES[usize::from(half)]
}

impl Number for f32 {
    #[inline(always)]
    fn decode(element: Element, bits: u64) -> Self {
        const UNUSED_IN_TF32: u32 = (1 << 13) - 1;
        let byte = u16::from(bits as u8);
        match element {
            Element::F16 => widen(bits as u16),
            Element::Bf16 => f32::from_bits((bits as u32) << 16),
            Element::Tf32 => f32::from_bits(bits as u32 & !UNUSED_IN_TF32),
            Element::E5m2 => widen(byte << 8),
            // It has no infinities, and its exponent's bias is 8 less than a half's.
            Element::E4m3 if byte & 0x7f == 0x7f => f32::NAN,
            Element::E4m3 => widen((byte & 0x80) << 8 | (byte & 0x7f) << 7) * 256.0,
            _ => f32::from_bits(bits as u32),
        }
    }

    #[inline(always)]
    fn encode(self, product: Product) -> u64 {
        if product.d == Element::F16 {
            f16::from_f32(self).to_bits().into()
        } else {
            self.to_bits().into()
        }
    }

    #[inline(always)]
    fn plus_product(self, a: Self, b: Self) -> Self {
        self + a * b
    }
}

impl Number for f64 {
    fn decode(_: Element, bits: u64) -> Self {
        f64::from_bits(bits)
    }

    fn encode(self, _: Product) -> u64 {
        self.to_bits()
    }

    fn plus_product(self, a: Self, b: Self) -> Self {
        a.mul_add(b, self)
    }
}

impl Number for i64 {
    #[inline(always)]
    fn decode(element: Element, bits: u64) -> Self {
        let spare = u64::BITS as usize - element.bits();
        match element {
            Element::U8 | Element::U4 | Element::B1 => (bits << spare >> spare) as i64,
            _ => (bits << spare) as i64 >> spare,
        }
    }

    fn encode(self, product: Product) -> u64 {
        let mut sum = self;
        if product.saturates {
            sum = sum.clamp(i32::MIN.into(), i32::MAX.into());
        }
        (sum as u32).into()
    }

    #[inline(always)]
    fn plus_product(self, a: Self, b: Self) -> Self {
        self + a * b
    }
}
