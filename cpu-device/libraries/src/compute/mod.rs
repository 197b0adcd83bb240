//! The arithmetic of each step.
//!
//! Operands are loaded into dense matrices of one type, whatever their own types, steps and
//! structures are, and results are stored back. Products are summed in single precision where a
//! GPU's are, though in another order. All else is done in double precision, and rounded once.

mod dense;
mod epilogues;
mod factorisations;
mod number;
mod products;
mod random;
mod transforms;
mod vectors;

use num_complex::{Complex32, Complex64};
use scabbard_api::gpu::libraries::Element;
use scabbard_routines::{Matrix, Step, Work};

use self::dense::Member;
use self::number::Number;
use crate::xorwow::Generator;
use crate::{device, lock};

/// What a call's steps need, beside their operands.
pub(crate) struct Context {
    pub(crate) name: &'static str,
    pub(crate) generator: Option<Generator>,
}

impl Context {
    /// Ends the run where a GPU would fault, before the tracer looks into any table.
    pub(crate) fn check_before_the_stream(&self, work: &Work) {
        let member = Member::new(self.name, 0);
        for operand in work.footprint(None).operands {
            member.check_address(operand.side.address);
        }
    }

    pub(crate) fn run(&self, steps: &[Step], batch: u64) {
        for index in 0..batch {
            let member = Member::new(self.name, index);
            for step in steps {
                self.run_step(member, step);
            }
        }
    }

    fn run_step(&self, member: Member, step: &Step) {
        match step {
            Step::Product(product) => match product.to.element {
                Element::F16 | Element::Bf16 | Element::F32 => {
                    products::run::<f32>(member, product)
                }
                Element::C32 => products::run::<Complex32>(member, product),
                Element::C64 => products::run::<Complex64>(member, product),
                _ => products::run::<f64>(member, product),
            },
            Step::Copy { from, to } => vectors::copy(member, from, to),
            Step::Swap(pair) => vectors::swap(member, pair),
            Step::Measure {
                measure,
                vector,
                to,
            } => vectors::measure(member, *measure, vector, to),
            Step::Transform(transform) => transforms::run(transform),
            Step::Generate(generation) => {
                let generator = self.generator.as_ref().expect("the call gave one");
                let mut lanes = lock(&generator.lanes);
                lanes.use_seed(generator.seed);
                random::generate(&mut lanes, generation);
            }
            Step::Touch { .. } => {}
            _ if typical_operand(step).element.is_complex() => {
                self.run_in::<Complex64>(member, step);
            }
            _ => self.run_in::<f64>(member, step),
        }
    }

    fn run_in<T: Number>(&self, member: Member, step: &Step) {
        match step {
            Step::Sum { terms, to } => vectors::sum::<T>(member, terms, to),
            Step::ScaleRows {
                matrix,
                factors,
                to,
            } => vectors::scale_rows::<T>(member, matrix, factors, to),
            Step::Rotate {
                vectors,
                cosine,
                sine,
            } => vectors::rotate::<T>(member, vectors, [cosine, sine]),
            Step::Dot { vectors, to } => vectors::dot::<T>(member, vectors, to),
            Step::Solve {
                triangle,
                factor,
                sides,
            } => factorisations::solve::<T>(member, triangle, factor, sides),
            Step::Permute {
                pivots,
                matrix,
                undoes,
            } => factorisations::permute::<T>(member, pivots, matrix, *undoes),
            Step::Identity(matrix) => factorisations::identity::<T>(member, matrix),
            Step::Lu {
                matrix,
                pivots,
                info,
            } => factorisations::lu::<T>(member, matrix, pivots.as_ref(), info),
            Step::FindZeroPivot { factors, info } => {
                factorisations::find_zero_pivot::<T>(member, factors, info);
            }
            Step::Cholesky { matrix, info } => factorisations::cholesky::<T>(member, matrix, info),
            Step::SparseProduct {
                alpha,
                sparse,
                dense,
                beta,
                to,
            } => {
                let outcome = products::sparse::<T>(member, [alpha, beta], sparse, dense, to);
                if let Err(why) = outcome {
                    let name = self.name;
                    device::stop(&format!("`{name}` was given a bad sparse matrix: {why}"));
                }
            }
            _ => unreachable!("`run_step` does the rest"),
        }
    }
}

/// One whose elements are complex if any of the step's are.
fn typical_operand(step: &Step) -> &Matrix {
    match step {
        Step::Sum { to, .. }
        | Step::ScaleRows { to, .. }
        | Step::Dot { to, .. }
        | Step::SparseProduct { to, .. } => to,
        Step::Rotate { vectors, .. } => &vectors[0],
        Step::Solve { sides, .. } => sides,
        Step::FindZeroPivot { factors, .. } => factors,
        Step::Permute { matrix, .. }
        | Step::Identity(matrix)
        | Step::Lu { matrix, .. }
        | Step::Cholesky { matrix, .. } => matrix,
        _ => unreachable!("`run_step` does the rest"),
    }
}
