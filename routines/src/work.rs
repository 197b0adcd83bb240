//! The few operations of which every routine is made.

use scabbard_api::gpu::StreamName;
use scabbard_api::gpu::libraries::{Distribution, Measure};

use crate::matrix::Matrix;
use crate::plans::Transform;
use crate::scalar::Scalar;
use crate::sparse::SparseMatrix;

#[derive(Clone, Debug, PartialEq)]
pub struct Work {
    pub stream: StreamName,
    /// These are done in order on the stream, for each member of the batch.
    pub steps: Vec<Step>,
    pub batch: u64,
    /// The call does these itself, once.
    pub at_once: Vec<Step>,
    /// The call returns only when the stream has done the steps.
    pub is_awaited: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Product(Box<Product>),
    /// `to` becomes the sum of the scaled matrices, or zero if there are none.
    Sum {
        terms: Vec<(Scalar, Matrix)>,
        to: Matrix,
    },
    /// Each row of `matrix` times the element of `factors` that has its number.
    ScaleRows {
        matrix: Matrix,
        factors: Matrix,
        to: Matrix,
    },
    /// Of bytes, whatever they mean.
    Copy {
        from: Matrix,
        to: Matrix,
    },
    Swap([Matrix; 2]),
    /// Turns each pair of elements in its plane.
    Rotate {
        vectors: [Matrix; 2],
        cosine: Scalar,
        sine: Scalar,
    },
    Dot {
        vectors: [Matrix; 2],
        to: Matrix,
    },
    Measure {
        measure: Measure,
        vector: Matrix,
        to: Matrix,
    },
    /// Replaces `sides` with the X for which `triangle` times X is `factor` times `sides`.
    Solve {
        triangle: Matrix,
        factor: Scalar,
        sides: Matrix,
    },
    /// Exchanges the rows that a factorisation did, or undoes that.
    Permute {
        pivots: Matrix,
        matrix: Matrix,
        undoes: bool,
    },
    Identity(Matrix),
    /// In place. `info` gets the number of the first zero on the diagonal, from one, or else zero.
    Lu {
        matrix: Matrix,
        pivots: Option<Matrix>,
        info: Matrix,
    },
    /// Gives `info` that number for a matrix that has been factorised.
    FindZeroPivot {
        factors: Matrix,
        info: Matrix,
    },
    /// In place, in a lower triangle. `info` gets the order of the first minor that is not positive.
    Cholesky {
        matrix: Matrix,
        info: Matrix,
    },
    SparseProduct {
        alpha: Scalar,
        sparse: Box<SparseMatrix>,
        dense: Matrix,
        beta: Scalar,
        to: Matrix,
    },
    Transform(Transform),
    Generate(Generation),
    /// Uses memory in a way that computes nothing here, as with a workspace.
    Touch {
        bytes: Matrix,
        writes: bool,
    },
}

/// `to` becomes `alpha` times `left` times `right`, plus the scaled `addend`.
#[derive(Clone, Debug, PartialEq)]
pub struct Product {
    pub alpha: Scalar,
    pub left: Matrix,
    pub right: Matrix,
    pub addend: Option<(Scalar, Matrix)>,
    pub to: Matrix,
    pub epilogue: Epilogue,
}

/// What cuBLASLt does to a product before storing it, in this order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Epilogue {
    /// It is added to each column.
    pub bias: Option<Matrix>,
    pub activation: Option<Activation>,
    /// What the activation keeps for its gradient: its input, or for a ReLU a bit for each element.
    pub kept: Option<Matrix>,
    /// Each of these gets the sum of each row: of the result, of `left`, and of `right`'s transpose.
    pub sums_of_result: Option<Matrix>,
    pub sums_of_left: Option<Matrix>,
    pub sums_of_right: Option<Matrix>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    Relu,
    Gelu,
    ReluGradient,
    GeluGradient,
}

impl Activation {
    pub fn is_a_gradient(self) -> bool {
        matches!(self, Self::ReluGradient | Self::GeluGradient)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Generation {
    pub distribution: Distribution,
    pub mean: f64,
    pub deviation: f64,
    pub to: Matrix,
}

impl Step {
    pub(crate) fn product(
        alpha: Scalar,
        [left, right]: [Matrix; 2],
        addend: Option<(Scalar, Matrix)>,
        to: Matrix,
    ) -> Self {
        debug_assert!(left.columns == right.rows && to.size() == [left.rows, right.columns]);
        Self::Product(Box::new(Product {
            alpha,
            left,
            right,
            addend,
            to,
            epilogue: Epilogue::default(),
        }))
    }

    pub(crate) fn zero(to: Matrix) -> Self {
        let terms = Vec::new();
        Self::Sum { terms, to }
    }
}
