//! The matrices, vectors and factors among the arguments of a routine in the style of BLAS.

use scabbard_api::Memory;
use scabbard_api::gpu::libraries::{Element, Library, Role, Symmetry};

use crate::call::{Call, Refusal, Result, element_of, require};
use crate::matrix::{Matrix, Structure, Triangle};
use crate::scalar::Scalar;

pub(super) struct Operands<'a> {
    pub(super) call: &'a Call<'a>,
    /// The handle's device pointer mode.
    pub(super) has_scalars_on_the_stream: bool,
}

/// What BLAS calls an operation: how a stored matrix is to be taken.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Turn {
    None,
    Transpose,
    ConjugateTranspose,
}

impl Turn {
    pub(super) fn of(code: u32) -> Result<Self> {
        match code {
            0 | 111 => Ok(Self::None),
            1 | 112 => Ok(Self::Transpose),
            2 | 113 => Ok(Self::ConjugateTranspose),
            _ => Err(Refusal::Invalid),
        }
    }

    pub(super) fn apply(self, matrix: Matrix) -> Matrix {
        match self {
            Self::None => matrix,
            Self::Transpose => matrix.transposed(),
            Self::ConjugateTranspose => matrix.transposed().conjugated_if(true),
        }
    }
}

impl Operands<'_> {
    pub(super) fn turn(&self, role: Role) -> Result<Turn> {
        Turn::of(self.call.int(role))
    }

    pub(super) fn triangle(&self) -> Result<Triangle> {
        if self.call.is_second_choice(Role::Fill, [122, 121])? {
            Ok(Triangle::Upper)
        } else {
            Ok(Triangle::Lower)
        }
    }

    pub(super) fn is_on_the_right(&self) -> Result<bool> {
        self.call.is_second_choice(Role::Side, [141, 142])
    }

    fn stored(&self, role: Role, size: [u64; 2]) -> Result<Matrix> {
        let call = self.call;
        let element = call.element(role)?;
        Ok(Matrix {
            is_a_table: call.function.takes_tables,
            batch_step: call.detail(role, Role::Stride).unwrap_or(0) as i64,
            ..Matrix::by_columns(call.word(role), element, size, call.step(role))
        })
    }

    pub(super) fn matrix(&self, role: Role, size: [u64; 2]) -> Result<Matrix> {
        let matrix = self.stored(role, size)?;
        require(matrix.column_step >= size[0].max(1) as i64)?;
        Ok(matrix)
    }

    /// It has this size once it has been turned as the argument `turn` says.
    pub(super) fn turned(&self, role: Role, turn: Role, mut size: [u64; 2]) -> Result<Matrix> {
        let turn = self.turn(turn)?;
        if turn != Turn::None {
            size.reverse();
        }
        Ok(turn.apply(self.matrix(role, size)?))
    }

    pub(super) fn symmetric(&self, role: Role, side: u64, symmetry: Symmetry) -> Result<Matrix> {
        let structure = match symmetry {
            Symmetry::Symmetric => Structure::Symmetric(self.triangle()?),
            Symmetry::Hermitian => Structure::Hermitian(self.triangle()?),
        };
        Ok(self.matrix(role, [side; 2])?.with(structure))
    }

    /// The operand A, turned.
    pub(super) fn triangular(&self, side: u64) -> Result<Matrix> {
        let structure = if self.call.is_second_choice(Role::Diag, [131, 132])? {
            Structure::UnitTriangular(self.triangle()?)
        } else {
            Structure::Triangular(self.triangle()?)
        };
        let stored = self.matrix(Role::A, [side; 2])?.with(structure);
        Ok(self.turn(Role::TransA)?.apply(stored))
    }

    pub(super) fn vector(&self, role: Role, length: u64) -> Result<Matrix> {
        let step = self.call.step(role);
        let last = length.saturating_sub(1) as i64;
        Ok(Matrix {
            row_step: step,
            column_step: 0,
            offset: last.wrapping_mul(step.min(0)).wrapping_neg(),
            ..self.stored(role, [length, 1])?
        })
    }

    /// Beside a matrix, a vector's step may not be zero.
    pub(super) fn moving_vector(&self, role: Role, length: u64) -> Result<Matrix> {
        require(self.call.step(role) != 0)?;
        self.vector(role, length)
    }

    pub(super) fn scalar_of(&self, role: Role, element: Element) -> Result<Scalar> {
        let address = self.call.word(role);
        let memory = self.call.memory;
        Scalar::at(address, element, self.has_scalars_on_the_stream, memory)
    }

    pub(super) fn scalar(&self, role: Role) -> Result<Scalar> {
        self.scalar_of(role, self.scalar_type(role)?)
    }

    /// For a factor that has no imaginary part, whatever its matrices have.
    pub(super) fn real_scalar(&self, role: Role) -> Result<Scalar> {
        self.scalar_of(role, self.scalar_type(role)?.real())
    }

    fn scalar_type(&self, role: Role) -> Result<Element> {
        let call = self.call;
        if call.detail(role, Role::Type).is_some() || !call.has(Role::Compute) {
            return call.element(role);
        }
        // cuBLAS's and hipBLAS's compute types, or else a data type, as their older versions took.
        let code = call.int(Role::Compute);
        let element = match (call.function.library, code) {
            (Library::Cublas, 64 | 65) | (Library::Hipblas, 0 | 1) => Element::F16,
            (Library::Cublas, 68 | 69 | 74..=78) | (Library::Hipblas, 2..=6) => Element::F32,
            (Library::Cublas, 70 | 71 | 79) | (Library::Hipblas, 7 | 8) => Element::F64,
            (Library::Cublas, 72 | 73) | (Library::Hipblas, 9 | 10) => Element::I32,
            _ => element_of(code.into())?,
        };
        Ok(match element {
            Element::F32 if call.element(Role::C)?.is_complex() => Element::C32,
            Element::F64 if call.element(Role::C)?.is_complex() => Element::C64,
            _ => element,
        })
    }

    pub(super) fn has_its_result_on_the_host(&self) -> bool {
        let memory = self.call.memory.kind_at(self.call.word(Role::Result));
        // The memory tells what a handle is like if prebuilt code has set it up.
        !self.has_scalars_on_the_stream && memory != Memory::Device
    }

    pub(super) fn result(&self, element: Element) -> Result<Matrix> {
        let address = self.call.word(Role::Result);
        require(address != 0)?;
        Ok(Matrix {
            is_on_the_host: self.has_its_result_on_the_host(),
            ..Matrix::packed(address, element, 1)
        })
    }
}
