//! What the libraries' functions do.

use super::Role;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Starts a library of which nothing else is known.
    Start,
    Create(ObjectKind),
    /// BLAS's handles wait for their device first.
    Destroy {
        waits: bool,
    },
    /// Leaves its arguments in the object.
    Set,
    /// Gives back what was left under this role.
    Get(Role),
    SetAttribute,
    GetAttribute,
    /// Gives a new or an existing handle the sizes of its transforms.
    Plan,
    /// A question or a hint, which changes nothing.
    Answer(Answer),
    /// Copies a vector or a matrix to or from the device.
    Transfer,

    Blas(Blas),
    /// cuBLASLt's product.
    Matmul,
    /// From and to these types. With none, the plan gives them.
    Transform(Option<[Element; 2]>),
    Generate(Distribution, Element),
    /// A sparse matrix times a dense vector or matrix.
    SparseProduct,
    /// An annotation of work that the checker cannot see.
    Touch {
        writes: bool,
    },
}

impl Action {
    /// Whether it is work on a stream, other than a transfer.
    pub fn is_a_routine(self) -> bool {
        matches!(
            self,
            Self::Blas(_)
                | Self::Matmul
                | Self::Transform(_)
                | Self::Generate(..)
                | Self::SparseProduct
                | Self::Touch { .. }
        )
    }

    /// Whether the tracer need not hear of it. It then sees any wait that the library makes.
    pub(crate) fn is_inert(self) -> bool {
        matches!(
            self,
            Self::Destroy { .. } | Self::Get(_) | Self::GetAttribute | Self::Answer(_)
        )
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ObjectKind {
    /// It has a stream, and the program can do nothing with the library without it.
    #[default]
    Handle,
    /// A generator of random numbers that uses no GPU.
    HostGenerator,
    CompressedRows,
    CompressedColumns,
    Coordinates,
    /// Any other set of settings.
    Descriptor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Nothing,
    Version,
    /// It returns the version, and no status.
    BareVersion,
    StatusText,
    /// In `Out`, which has so many bytes.
    WorkspaceSize {
        bytes: u64,
    },
    /// cuBLASLt's list of ways to do a product.
    Algorithms,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blas {
    Axpy,
    Scal,
    ScalByReal,
    Copy,
    Swap,
    Rot,
    Dot { conjugates: bool },
    Measure(Measure),
    Gemv,
    Ger { conjugates: bool },
    Symv(Symmetry),
    Syr(Symmetry),
    Syr2(Symmetry),
    Trmv,
    Trsv,
    Gemm,
    Symm(Symmetry),
    Syrk(Symmetry),
    Syr2k(Symmetry),
    Trmm,
    Trsm,
    Geam,
    Dgmm,
    Getrf,
    Getrs,
    Getri,
    Potrf,
    Potrs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symmetry {
    Symmetric,
    Hermitian,
}

/// One number that is worked out from a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Norm,
    SumOfMagnitudes,
    PlaceOfLargest,
    PlaceOfSmallest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    Bits,
    Uniform,
    Normal,
    LogNormal,
    Poisson,
}

/// The type of an operand's elements. A complex type is named for the size of each of its parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    I8,
    U8,
    I32,
    U32,
    I64,
    U64,
    F16,
    Bf16,
    F32,
    F64,
    C32,
    C64,
}

impl Element {
    #[inline]
    pub fn bytes(self) -> u64 {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::C32 => 8,
            Self::C64 => 16,
        }
    }

    pub fn is_complex(self) -> bool {
        matches!(self, Self::C32 | Self::C64)
    }

    /// The type of its real part.
    pub fn real(self) -> Self {
        match self {
            Self::C32 => Self::F32,
            Self::C64 => Self::F64,
            _ => self,
        }
    }

    pub(super) fn of_letter(letter: char) -> Option<Self> {
        match letter.to_ascii_lowercase() {
            'h' => Some(Self::F16),
            's' => Some(Self::F32),
            'd' => Some(Self::F64),
            'c' => Some(Self::C32),
            'z' => Some(Self::C64),
            _ => None,
        }
    }
}
