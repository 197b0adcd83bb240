//! The four types that arithmetic is done in.

use matrixmultiply::CGemmOption::Standard;
use num_complex::{Complex32, Complex64, ComplexFloat};
use scabbard_api::gpu::libraries::Element;
use scabbard_routines::Matrix;

pub(super) trait Number: ComplexFloat + Default {
    const ELEMENT: Element;

    /// A real type drops the imaginary part.
    fn narrowed(value: Complex64) -> Self;

    fn widened(self) -> Complex64;

    fn of(real: f64) -> Self {
        Self::narrowed(real.into())
    }

    /// The last matrix becomes `alpha` times the product of the others, plus `beta` times itself.
    /// It is not read if `beta` is zero.
    ///
    /// # Safety
    /// Each matrix must be in memory, with elements of this type, and the last apart from the others.
    unsafe fn multiply(alpha: Self, beta: Self, matrices: [&Matrix; 3]);
}

/// `$pass` turns a factor into what `$function` takes.
macro_rules! multiply_with {
    ($function:path, $pass:expr $(, $option:expr)*) => {
        unsafe fn multiply(alpha: Self, beta: Self, [left, right, to]: [&Matrix; 3]) {
            debug_assert!([left, right, to].iter().all(|it| it.element == Self::ELEMENT));
            // SAFETY: the caller's promise.
            unsafe {
                $function(
                    $($option,)*
                    left.rows as usize, left.columns as usize, right.columns as usize,
                    $pass(alpha),
                    left.pointer as *const _, left.row_step as isize, left.column_step as isize,
                    right.pointer as *const _, right.row_step as isize, right.column_step as isize,
                    $pass(beta),
                    to.pointer as *mut _, to.row_step as isize, to.column_step as isize,
                );
            }
        }
    };
}

impl Number for f32 {
    const ELEMENT: Element = Element::F32;

    fn narrowed(value: Complex64) -> Self {
        value.re as f32
    }

    fn widened(self) -> Complex64 {
        f64::from(self).into()
    }

    multiply_with!(matrixmultiply::sgemm, std::convert::identity);
}

impl Number for f64 {
    const ELEMENT: Element = Element::F64;

    fn narrowed(value: Complex64) -> Self {
        value.re
    }

    fn widened(self) -> Complex64 {
        self.into()
    }

    multiply_with!(matrixmultiply::dgemm, std::convert::identity);
}

impl Number for Complex32 {
    const ELEMENT: Element = Element::C32;

    fn narrowed(value: Complex64) -> Self {
        Self::new(value.re as f32, value.im as f32)
    }

    fn widened(self) -> Complex64 {
        Complex64::new(self.re.into(), self.im.into())
    }

    multiply_with!(
        matrixmultiply::cgemm,
        |it: Self| [it.re, it.im],
        Standard,
        Standard
    );
}

impl Number for Complex64 {
    const ELEMENT: Element = Element::C64;

    fn narrowed(value: Complex64) -> Self {
        value
    }

    fn widened(self) -> Complex64 {
        self
    }

    multiply_with!(
        matrixmultiply::zgemm,
        |it: Self| [it.re, it.im],
        Standard,
        Standard
    );
}
