//! `wgmma`, in which four warps multiply matrices that are in shared memory.
//!
//! Each thread gives its registers and waits, and the last to come does the work for all. A warp
//! has sixteen rows of the first factor and of the sum, and reads all of the second factor.

use scabbard_abi::Frame;
use scabbard_abi::matrix::{Element, Fragment, LANES, Product, Role};
use scabbard_races::{AsyncWork, WARPGROUP_THREADS};

use super::numbers::Number;
use super::products::Matrices;
use super::shared::{CHUNK_BYTES, swizzled};
use super::{Caller, Units, with_units};
use crate::kernel::watch;

const WARP_ROWS: usize = 16;

/// For each warpgroup, how many threads have come to products so far.
pub(super) type Meetings = [u64; 1024 / WARPGROUP_THREADS];

/// What one factor's operands say. `builtins/units.h` mirrors it.
#[repr(C)]
#[derive(Clone, Copy)]
struct Factor {
    /// Where it is in shared memory, unless it is in registers.
    descriptor: u64,
    is_in_registers: bool,
    is_negated: bool,
    /// Neighbours in memory have the same `k`.
    is_transposed: bool,
}

/// The fields of a descriptor, in bytes.
struct Layout {
    start: u32,
    leading_offset: u32,
    stride_offset: u32,
    /// Of the swizzle's rows.
    width: u32,
}

impl Layout {
    /// A descriptor has only so many bits of an address.
    const ADDRESS_MASK: u32 = (1 << 18) - 1;

    fn of(descriptor: u64, memory_start: u32) -> Self {
        let field = |shift: u32| ((descriptor >> shift) as u32) << 4 & Self::ADDRESS_MASK;
        let offset = field(0).wrapping_sub(memory_start) & Self::ADDRESS_MASK;
        Self {
            start: memory_start.wrapping_add(offset),
            leading_offset: field(16),
            stride_offset: field(32),
            width: [16, 128, 64, 32][(descriptor >> 62) as usize],
        }
    }

    /// Of the chunk with this number in a row, where neighbours in memory are in one row.
    fn along_k(&self, row: u32, chunk: u32) -> u32 {
        let step = if self.width == 16 {
            self.leading_offset
        } else {
            16
        };
        self.at(row % 8 * self.width + row / 8 * self.stride_offset + chunk * step)
    }

    /// Of the chunk that has eight rows from `8 * chunk` on, for one `k`.
    fn across_k(&self, chunk: u32, k: u32) -> u32 {
        let (between_rows, between_ks) = if self.width == 16 {
            (self.stride_offset, self.leading_offset)
        } else {
            (self.leading_offset, self.stride_offset)
        };
        let chunks = self.width / 16;
        let row = chunk % chunks * 16 + chunk / chunks * between_rows;
        self.at(row + k % 8 * self.width + k / 8 * between_ks)
    }

    fn at(&self, offset: u32) -> u32 {
        swizzled(self.start.wrapping_add(offset), self.width)
    }
}

/// One warp's share of a product.
#[derive(Clone, Copy)]
struct Share {
    /// As the warp's first thread.
    caller: Caller,
    work: Option<AsyncWork>,
    product: Product,
}

impl Units {
    /// `first_row` is the row in memory that the fragment starts with.
    fn read_factor<Sum: Number>(
        &self,
        share: Share,
        factor: Factor,
        fragment: Fragment,
        first_row: usize,
        dense: &mut [Sum],
    ) {
        let memory_start = self.cluster.memories()[self.rank].start as u32;
        let layout = Layout::of(factor.descriptor, memory_start);
        let element_bytes = fragment.element.bits() / 8;
        let length = CHUNK_BYTES / element_bytes;
        let (row_step, k_step) = match fragment.role {
            Role::B => (1, fragment.rows),
            _ => (fragment.columns, 1),
        };
        let mut read_chunk = |address: u32, first_index: usize, step: usize| {
            let mut bytes = [0; CHUNK_BYTES];
            if let Some(span) = self.locate(share.caller, address, CHUNK_BYTES, 1) {
                span.read(share.caller, &mut bytes, share.work);
            }
            let bits = u128::from_le_bytes(bytes);
            for place in 0..length {
                let element = (bits >> (place * element_bytes * 8)) as u64;
                dense[first_index + place * step] = Sum::decode(fragment.element, element);
            }
        };
        if factor.is_transposed {
            for k in 0..fragment.columns {
                for row in (0..fragment.rows).step_by(length) {
                    let address = layout.across_k(((first_row + row) / length) as u32, k as u32);
                    read_chunk(address, row * row_step + k * k_step, row_step);
                }
            }
        } else {
            for row in 0..fragment.rows {
                for k in (0..fragment.columns).step_by(length) {
                    let address = layout.along_k((first_row + row) as u32, (k / length) as u32);
                    read_chunk(address, row * row_step + k * k_step, k_step);
                }
            }
        }
    }

    fn multiply_share<Sum: Number>(
        &mut self,
        share: Share,
        [a, b]: [Factor; 2],
        keeps_sums: bool,
        matrices: &mut Matrices<Sum>,
    ) {
        let product = share.product;
        let thread = share.caller.thread;
        let fragment = |role, element| Fragment::of(role, element, product.shape);
        matrices.resize(product.shape);
        if a.is_in_registers {
            matrices.gather(fragment(Role::A, product.a), self.registers.of(thread));
        } else {
            let first_row = thread % WARPGROUP_THREADS / LANES * WARP_ROWS;
            let rows = fragment(Role::A, product.a);
            self.read_factor(share, a, rows, first_row, &mut matrices.a);
        }
        self.read_factor(share, b, fragment(Role::B, product.b), 0, &mut matrices.b);
        if a.is_negated != b.is_negated {
            for element in &mut matrices.a {
                *element = -*element;
            }
        }
        if keeps_sums {
            matrices.gather(fragment(Role::Sum, product.c), self.registers.of(thread));
        } else {
            matrices.sums.fill(Sum::default());
        }
        matrices.accumulate(product.shape, Number::plus_product);
        matrices.scatter(product, self.registers.of(thread));
    }

    fn multiply(
        &mut self,
        caller: Caller,
        product: Product,
        factors: [Factor; 2],
        keeps_sums: bool,
    ) {
        const BASE_OFFSET: u64 = 7 << 49;
        if factors.iter().any(|it| it.descriptor & BASE_OFFSET != 0) {
            self.refuse("a descriptor of `wgmma` with a base offset");
            return;
        }
        let first = caller.thread - caller.thread % WARPGROUP_THREADS;
        let work = watch::with_detector(|_, block| block.start_product(first));
        let mut scratch = std::mem::take(&mut self.scratch);
        for thread in (first..first + WARPGROUP_THREADS).step_by(LANES) {
            let share = Share {
                caller: caller.as_thread(thread),
                work,
                product,
            };
            if product.d == Element::S32 {
                self.multiply_share(share, factors, keeps_sums, &mut scratch.integers);
            } else {
                self.multiply_share(share, factors, keeps_sums, &mut scratch.floats);
            }
        }
        self.scratch = scratch;
    }
}

/// Returns the number of this product among its warpgroup's.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_unit_warpgroup_arrive(
    place: *const Frame,
    thread: u32,
    code: u64,
    a: Factor,
    b: Factor,
    keeps_sums: bool,
) -> u64 {
    let caller = Caller::new(place, thread);
    with_units(|units| {
        let arrivals = &mut units.warpgroups[caller.thread / WARPGROUP_THREADS];
        let number = *arrivals / WARPGROUP_THREADS as u64;
        *arrivals += 1;
        if arrivals.is_multiple_of(WARPGROUP_THREADS as u64) {
            units.cluster.note_progress();
            units.multiply(caller, Product::from_code(code), [a, b], keeps_sums);
        }
        number
    })
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_unit_warpgroup_is_done(
    place: *const Frame,
    thread: u32,
    number: u64,
) -> bool {
    let caller = Caller::new(place, thread);
    with_units(|units| {
        let arrivals = units.warpgroups[caller.thread / WARPGROUP_THREADS];
        units.note_wait(caller, arrivals / WARPGROUP_THREADS as u64 > number)
    })
}
