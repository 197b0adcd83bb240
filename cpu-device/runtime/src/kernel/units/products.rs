//! Multiplies the matrices that a warp's lanes hold.

use scabbard_abi::matrix::{Element, Fragment, LANES, Product, Role};

use super::numbers::Number;
use super::registers::WarpRegisters;
use super::with_units;

/// The sums are worked out in patches of this size, which fit the host's registers.
const PATCH_ROWS: usize = 4;
const PATCH_COLUMNS: usize = 8;

/// Each is dense, row by row. `b` has `k` rows here.
#[derive(Default)]
pub(super) struct Matrices<Sum> {
    pub(super) a: Vec<Sum>,
    pub(super) b: Vec<Sum>,
    pub(super) sums: Vec<Sum>,
}

#[derive(Default)]
pub(super) struct Scratch {
    pub(super) floats: Matrices<f32>,
    pub(super) integers: Matrices<i64>,
    doubles: Matrices<f64>,
}

/// Calls `visit` with each element's lane, its first bit in that lane's registers, and its index in
/// the dense matrix.
#[inline(always)]
fn for_each_element(fragment: Fragment, mut visit: impl FnMut(usize, usize, usize)) {
    let run = fragment.run();
    let (row_step, column_step) = match fragment.role {
        Role::B => (1, fragment.rows),
        Role::A | Role::Sum => (fragment.columns, 1),
    };
    for tile in 0..fragment.tiles() {
        let (top, left) = fragment.corner(tile);
        for place in 0..run {
            let bit = (tile * run + place) * fragment.element.bits();
            for row in 0..LANES / 4 {
                let start = (top + row) * row_step + (left + place) * column_step;
                for quarter in 0..4 {
                    visit(row * 4 + quarter, bit, start + quarter * run * column_step);
                }
            }
        }
    }
}

impl<Sum: Number> Matrices<Sum> {
    pub(super) fn resize(&mut self, [m, n, k]: [usize; 3]) {
        self.a.resize(m * k, Sum::default());
        self.b.resize(k * n, Sum::default());
        self.sums.resize(m * n, Sum::default());
    }

    pub(super) fn gather(&mut self, fragment: Fragment, registers: &WarpRegisters) {
        // The usual formats get loops of their own, with no choice left inside.
        let with = |element| Fragment {
            element,
            ..fragment
        };
        match fragment.element {
            Element::F16 => self.gather_any(with(Element::F16), registers),
            Element::Bf16 => self.gather_any(with(Element::Bf16), registers),
            Element::F32 => self.gather_any(with(Element::F32), registers),
            _ => self.gather_any(fragment, registers),
        }
    }

    #[inline(always)]
    fn gather_any(&mut self, fragment: Fragment, registers: &WarpRegisters) {
        let dense = match fragment.role {
            Role::A => &mut self.a[..],
            Role::B => &mut self.b[..],
            Role::Sum => &mut self.sums[..],
        };
        let registers = &registers[fragment.role.first_register()..];
        for_each_element(fragment, |lane, bit, index| {
            let mut bits = u64::from(registers[bit / 32][lane] >> (bit % 32));
            if fragment.element == Element::F64 {
                bits |= u64::from(registers[bit / 32 + 1][lane]) << 32;
            }
            dense[index] = Sum::decode(fragment.element, bits);
        });
    }

    pub(super) fn scatter(&self, product: Product, registers: &mut WarpRegisters) {
        let fragment = Fragment::of(Role::Sum, product.d, product.shape);
        let registers = &mut registers[Role::Sum.first_register()..];
        for_each_element(fragment, |lane, bit, index| {
            let bits = self.sums[index].encode(product);
            let word = &mut registers[bit / 32][lane];
            if bit % 32 == 0 {
                *word = bits as u32;
            } else {
                *word |= (bits as u32) << (bit % 32);
            }
            if product.d == Element::F64 {
                registers[bit / 32 + 1][lane] = (bits >> 32) as u32;
            }
        });
    }

    /// `add` gives a sum with one more pair of elements in it.
    #[inline(always)]
    pub(super) fn accumulate(&mut self, [m, n, k]: [usize; 3], add: impl Fn(Sum, Sum, Sum) -> Sum) {
        for top in (0..m).step_by(PATCH_ROWS) {
            let rows: [_; PATCH_ROWS] = std::array::from_fn(|row| &self.a[(top + row) * k..][..k]);
            for left in (0..n).step_by(PATCH_COLUMNS) {
                let mut patch = [[Sum::default(); PATCH_COLUMNS]; PATCH_ROWS];
                for (row, sums) in patch.iter_mut().enumerate() {
                    sums.copy_from_slice(&self.sums[(top + row) * n + left..][..PATCH_COLUMNS]);
                }
                for step in 0..k {
                    let b = &self.b[step * n + left..][..PATCH_COLUMNS];
                    for (sums, a) in patch.iter_mut().zip(rows) {
                        for (sum, b) in sums.iter_mut().zip(b) {
                            *sum = add(*sum, a[step], *b);
                        }
                    }
                }
                for (row, sums) in patch.iter().enumerate() {
                    self.sums[(top + row) * n + left..][..PATCH_COLUMNS].copy_from_slice(sums);
                }
            }
        }
    }

    fn multiply(
        &mut self,
        product: Product,
        registers: &mut WarpRegisters,
        add: impl Fn(Sum, Sum, Sum) -> Sum,
    ) {
        self.resize(product.shape);
        for (role, element) in [
            (Role::A, product.a),
            (Role::B, product.b),
            (Role::Sum, product.c),
        ] {
            self.gather(Fragment::of(role, element, product.shape), registers);
        }
        self.accumulate(product.shape, add);
        self.scatter(product, registers);
    }
}

/// One lane calls this, once all have given their registers.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_multiply(thread: u32, code: u64) {
    let product = Product::from_code(code);
    with_units(|units| {
        let registers = units.registers.of(thread as usize);
        let Scratch {
            floats,
            integers,
            doubles,
        } = &mut units.scratch;
        match product.d {
            Element::S32 if product.counts_differences => {
                integers.multiply(product, registers, |sum, a, b| sum + (a ^ b))
            }
            Element::S32 => integers.multiply(product, registers, Number::plus_product),
            Element::F64 => doubles.multiply(product, registers, Number::plus_product),
            _ => floats.multiply(product, registers, Number::plus_product),
        }
    });
}
