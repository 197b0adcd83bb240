//! Where the elements of a Fourier transform's input and output lie.

use scabbard_api::gpu::libraries::{Element, Role};

use crate::boxes::Axis;
use crate::call::{Call, Refusal, Result, element_of, require};

/// The library takes no more.
const MOST_DIMENSIONS: u64 = 3;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TransformPlan {
    /// The slowest-changing dimension comes first.
    lengths: Vec<u64>,
    batch: u64,
    /// For the input and the output, unless they are packed.
    embeddings: Option<[Embedding; 2]>,
    /// Of the input and the output.
    pub(crate) elements: Result<[Element; 2]>,
}

/// Where the elements lie in a larger array. All is counted in elements.
#[derive(Clone, Debug, PartialEq)]
struct Embedding {
    lengths: Vec<u64>,
    stride: u64,
    between_batches: u64,
}

/// One side of a transform.
#[derive(Clone, Debug, PartialEq)]
pub struct Signal {
    pub pointer: u64,
    pub element: Element,
    /// The batch, and then the dimensions. A real signal's spectrum has only about half of the last.
    pub axes: Vec<Axis>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Transform {
    pub from: Signal,
    pub to: Signal,
    pub lengths: Vec<u64>,
    pub is_inverse: bool,
}

impl TransformPlan {
    pub(crate) fn of_call(call: &Call) -> Result<Self> {
        let mut lengths = Vec::new();
        for role in [Role::M, Role::N, Role::K] {
            if call.has(role) {
                lengths.push(call.size(role)?);
            }
        }
        let mut embeddings = None;
        if call.has(Role::Rank) {
            require((1..=MOST_DIMENSIONS).contains(&call.int(Role::Rank).into()))?;
            lengths = list(call, Role::Lengths).ok_or(Refusal::Invalid)?;
            let input = embedding(call, [Role::InLengths, Role::InStep, Role::InStride])?;
            let output = embedding(call, [Role::OutLengths, Role::OutStep, Role::OutStride])?;
            embeddings = input.zip(output).map(<[_; 2]>::from);
        }
        let batch = call.batch()?;
        require(batch > 0 && lengths.iter().all(|length| (1..1 << 31).contains(length)))?;
        Ok(Self {
            lengths,
            batch,
            embeddings,
            elements: elements_of(call),
        })
    }

    pub(crate) fn transform(
        &self,
        pointers: [u64; 2],
        elements: [Element; 2],
        is_inverse: bool,
    ) -> Transform {
        let whole = self.lengths[self.lengths.len() - 1];
        let half = whole / 2 + 1;
        let is_real = !elements[0].is_complex() || !elements[1].is_complex();
        let signal = |side: usize| {
            let (used, stored) = match elements[side].is_complex() {
                true if is_real => (half, half),
                // A real signal that is transformed in place has room in each row for its spectrum.
                false if pointers[0] == pointers[1] => (whole, 2 * half),
                _ => (whole, whole),
            };
            Signal {
                pointer: pointers[side],
                element: elements[side],
                axes: self.axes(side, used, stored),
            }
        };
        Transform {
            from: signal(0),
            to: signal(1),
            lengths: self.lengths.clone(),
            is_inverse,
        }
    }

    /// Of the last dimension, `used` elements are touched, and a packed array has room for `stored`.
    fn axes(&self, side: usize, used: u64, stored: u64) -> Vec<Axis> {
        let outer = &self.lengths[..self.lengths.len() - 1];
        let embedding = match &self.embeddings {
            Some(both) => both[side].clone(),
            None => {
                let lengths = [outer, &[stored]].concat();
                Embedding {
                    between_batches: lengths.iter().copied().fold(1, u64::saturating_mul),
                    lengths,
                    stride: 1,
                }
            }
        };
        let mut axes = Vec::new();
        let mut step = embedding.stride;
        let counts = [outer, &[used]].concat();
        for (count, room) in counts.into_iter().zip(embedding.lengths).rev() {
            axes.push(Axis { count, step });
            step = step.saturating_mul(room);
        }
        axes.push(Axis {
            count: self.batch,
            step: embedding.between_batches,
        });
        axes.reverse();
        axes
    }
}

/// An array with a number for each dimension. `None` if it is null.
fn list(call: &Call, role: Role) -> Option<Vec<u64>> {
    let pointer = call.find(role).filter(|pointer| *pointer != 0)?;
    let width = if call.function.has_wide_counts { 8 } else { 4 };
    let rank = u64::from(call.int(Role::Rank));
    let number = |index| call.memory.number(pointer + index * width, width);
    Some((0..rank).map(number).collect())
}

fn embedding(call: &Call, [lengths, step, stride]: [Role; 3]) -> Result<Option<Embedding>> {
    let Some(lengths) = list(call, lengths) else {
        return Ok(None);
    };
    Ok(Some(Embedding {
        lengths,
        stride: call.size(step)?,
        between_batches: call.size(stride)?,
    }))
}

fn elements_of(call: &Call) -> Result<[Element; 2]> {
    use Element::*;
    if call.has(Role::InType) {
        let input = element_of(call.word(Role::InType))?;
        let output = element_of(call.word(Role::OutType))?;
        require(input.real() == output.real() && (input.is_complex() || output.is_complex()))?;
        return Ok([input, output]);
    }
    // The values of `cufftType`, which hipFFT's equal.
    match call.int(Role::Kind) {
        0x29 => Ok([C32, C32]),
        0x2a => Ok([F32, C32]),
        0x2c => Ok([C32, F32]),
        0x69 => Ok([C64, C64]),
        0x6a => Ok([F64, C64]),
        0x6c => Ok([C64, F64]),
        _ => Err(Refusal::Invalid),
    }
}
