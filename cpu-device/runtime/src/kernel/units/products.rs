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

/// Where the elements that all lanes hold at one place of their registers lie in the dense matrix.
struct Spread {
    /// Of the place, in each lane's registers.
    bit: usize,
    /// The index of the first lane's element.
    start: usize,
    /// To the element of the lane that is four further, and to that of the next lane.
    row_step: usize,
    lane_step: usize,
}

impl Spread {
    #[inline(always)]
    fn of(fragment: Fragment, tile: usize, (top, left): (usize, usize), place: usize) -> Self {
        let run = fragment.run();
        let (row_step, column_step) = match fragment.role {
            Role::B => (1, fragment.rows),
            Role::A | Role::Sum => (fragment.columns, 1),
        };
        Self {
            bit: (tile * run + place) * fragment.element.bits(),
            start: top * row_step + (left + place) * column_step,
            row_step,
            lane_step: run * column_step,
        }
    }

    #[inline(always)]
    fn index(&self, lane: usize) -> usize {
        self.start + lane / 4 * self.row_step + lane % 4 * self.lane_step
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
        for tile in 0..fragment.tiles() {
            let corner = fragment.corner(tile);
            for place in 0..fragment.run() {
                let spread = Spread::of(fragment, tile, corner, place);
                let register = spread.bit / 32;
                // Decoding all the lanes' elements first lets the compiler use vectors.
                let mut numbers = [Sum::default(); LANES];
                for (lane, number) in numbers.iter_mut().enumerate() {
                    let mut bits = u64::from(registers[register][lane] >> (spread.bit % 32));
                    if fragment.element == Element::F64 {
                        bits |= u64::from(registers[register + 1][lane]) << 32;
                    }
                    *number = Sum::decode(fragment.element, bits);
                }
                for (lane, number) in numbers.into_iter().enumerate() {
                    dense[spread.index(lane)] = number;
                }
            }
        }
    }

    pub(super) fn scatter(&self, product: Product, registers: &mut WarpRegisters) {
        let fragment = Fragment::of(Role::Sum, product.d, product.shape);
        let registers = &mut registers[Role::Sum.first_register()..];
        for tile in 0..fragment.tiles() {
            let corner = fragment.corner(tile);
            for place in 0..fragment.run() {
                let spread = Spread::of(fragment, tile, corner, place);
                let register = spread.bit / 32;
                let shift = spread.bit % 32;
                let sums: [Sum; LANES] = std::array::from_fn(|lane| self.sums[spread.index(lane)]);
                for (lane, sum) in sums.into_iter().enumerate() {
                    let bits = sum.encode(product);
                    if shift == 0 {
                        registers[register][lane] = bits as u32;
                    } else {
                        registers[register][lane] |= (bits as u32) << shift;
                    }
                    if product.d == Element::F64 {
                        registers[register + 1][lane] = (bits >> 32) as u32;
                    }
                }
            }
        }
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
