//! From a call to its work.

mod blas;
mod factorisations;
mod matmul;
mod operands;
mod sparse;

use scabbard_api::Memory;
use scabbard_api::gpu::libraries::{Action, Distribution, Element, ObjectKind, Role};

use self::operands::Operands;
use crate::call::{Call, Refusal, Result, require};
use crate::matrix::Matrix;
use crate::objects::Objects;
use crate::work::{Generation, Step, Work};

impl Objects {
    /// For a call whose action is a routine.
    pub fn work_of(&self, call: &Call) -> Result<Work> {
        let operands = Operands {
            call,
            has_scalars_on_the_stream: self.setting(call, Role::PointerMode) as u32 != 0,
        };
        let mut work = Work {
            stream: self.stream_of(call),
            steps: Vec::new(),
            batch: call.batch()?,
            at_once: Vec::new(),
            is_awaited: call.has(Role::Result) && operands.has_its_result_on_the_host(),
        };
        match call.function.action {
            Action::Blas(routine) => work.steps = blas::steps(&operands, routine)?,
            Action::Matmul => (work.steps, work.batch) = matmul::steps_and_batch(self, call)?,
            Action::SparseProduct => work.steps.push(sparse::product(self, &operands)?),
            Action::Transform(elements) => work.steps.push(self.transform(call, elements)?),
            Action::Generate(distribution, element) => {
                let step = generation(call, distribution, element)?;
                if self.generates_on_the_host(call) {
                    work.at_once.push(step);
                } else {
                    work.steps.push(step);
                }
            }
            Action::Touch { writes } => {
                let bytes = Matrix::packed(call.word(Role::X), Element::U8, call.word(Role::Count));
                work.steps.push(Step::Touch { bytes, writes });
            }
            action => unreachable!("{action:?} is no routine"),
        }
        if let Some(info) = call.find(Role::HostInfo) {
            let info = Matrix::packed(info, Element::I32, 1);
            work.at_once.push(Step::zero(info));
        }
        Ok(work)
    }

    fn generates_on_the_host(&self, call: &Call) -> bool {
        match self.get(call.handle()) {
            Some(generator) => generator.kind == ObjectKind::HostGenerator,
            // The memory tells what a generator is like if prebuilt code has made it.
            None => call.memory.kind_at(call.word(Role::X)) == Memory::Pageable,
        }
    }

    fn transform(&self, call: &Call, named: Option<[Element; 2]>) -> Result<Step> {
        let plan = self.descriptor(call.handle())?.plan.as_ref();
        let plan = plan.ok_or(Refusal::Invalid)?;
        let elements = match named {
            Some(elements) => elements,
            None => plan.elements.clone()?,
        };
        require(!plan.elements.as_ref().is_ok_and(|it| *it != elements))?;
        let is_inverse = if elements[0] == elements[1] {
            let direction = call.int(Role::Direction) as i32;
            require(direction == 1 || direction == -1)?;
            direction == 1
        } else {
            elements[0].is_complex()
        };
        let pointers = [call.word(Role::X), call.word(Role::Y)];
        require(!pointers.contains(&0))?;
        Ok(Step::Transform(
            plan.transform(pointers, elements, is_inverse),
        ))
    }
}

fn generation(call: &Call, distribution: Distribution, element: Element) -> Result<Step> {
    let real = |role| match element {
        Element::F32 => f32::from_bits(call.int(role)).into(),
        _ => f64::from_bits(call.word(role)),
    };
    Ok(Step::Generate(Generation {
        distribution,
        mean: real(Role::Mean),
        deviation: real(Role::Deviation),
        to: Matrix::packed(call.word(Role::X), element, call.word(Role::Count)),
    }))
}

/// For a call such as `cublasSetVector`: the runtime's function that does the same, less its prefix,
/// and the arguments of that.
pub fn copy_of(call: &Call) -> Result<(&'static str, [u64; 8])> {
    const INFERRED_DIRECTION: u64 = 4;
    let element = call.size(Role::ElementSize)?;
    let (from, to, length, rows) = if call.has(Role::Count) {
        (Role::X, Role::Y, 1, call.size(Role::Count)?)
    } else {
        (Role::A, Role::B, call.size(Role::M)?, call.size(Role::N)?)
    };
    let pitch = |operand| {
        require(element > 0 && call.step(operand) >= length.max(1) as i64)?;
        Ok(element.saturating_mul(call.step(operand) as u64))
    };
    let mut pitches = [pitch(to)?, pitch(from)?];
    let mut size = [element.saturating_mul(length), rows];
    // A vector with no gaps would otherwise be a row for each element.
    if pitches == [size[0]; 2] {
        size = [size[0].saturating_mul(rows), 1];
        pitches = [size[0]; 2];
    }
    let words = [
        call.word(to),
        pitches[0],
        call.word(from),
        pitches[1],
        size[0],
        size[1],
        INFERRED_DIRECTION,
        call.word(Role::Stream),
    ];
    if call.has(Role::Stream) {
        Ok(("Memcpy2DAsync", words))
    } else {
        Ok(("Memcpy2D", words))
    }
}
