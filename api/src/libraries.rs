//! The buffers of common cuBLAS, cuFFT and cuRAND calls, of their HIP twins, and of `scabbard.h`'s annotations.

use crate::Operation::{BindStream, CreateHandle, PlanTransform, Routine};
use crate::{Arg, Effect, GpuCall, Operation, Vendor};

/// Memory that a library's call uses on a stream.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub pointer: Arg,
    pub writes: bool,
    /// In bytes.
    pub element: u64,
    pub layout: Layout,
}

#[derive(Clone, Copy, Debug)]
pub enum Layout {
    One,
    Count(Arg),
    /// Its length is `length[1]` if the argument `transposed` says so.
    Vector {
        length: [Arg; 2],
        transposed: Option<Arg>,
        step: Arg,
    },
    /// By columns. Rows and columns change places if the argument `transposed` says so.
    Matrix {
        rows: Arg,
        columns: Arg,
        transposed: Option<Arg>,
        leading: Arg,
    },
    /// As many elements as the plan transforms.
    Signal,
    /// A real signal's spectrum, whose last dimension is about half as long.
    HalfSpectrum,
}

/// Whether a `cublasOperation_t`, `hipblasOperation_t` or `rocblas_operation` transposes.
pub fn transposes(operation: u64) -> bool {
    ![0, 111].contains(&(operation as u32))
}

/// Where a call's work goes.
#[derive(Clone, Copy, Debug)]
pub enum Queueing {
    /// The stream bound to the handle in the first argument.
    Handle,
    /// The stream in the first argument.
    Stream,
}

fn routine(operands: impl Into<Box<[Operand]>>) -> Operation {
    Routine { queueing: Queueing::Handle, operands: Box::leak(operands.into()) }
}

/// The vendors agree on the order of the arguments.
fn blas(element: u64, real: u64) -> [(&'static str, Operation); 9] {
    let operand = |writes, pointer, layout| Operand { pointer: Arg(pointer), writes, element, layout };
    let sized = |writes, pointer, length: [usize; 2], transposed| {
        operand(writes, pointer, Layout::Vector { length: length.map(Arg), transposed, step: Arg(pointer + 1) })
    };
    let vector = |writes, pointer| sized(writes, pointer, [1, 1], None);
    let matrix = |writes, pointer, rows, columns, transposed| {
        operand(
            writes,
            pointer,
            Layout::Matrix { rows: Arg(rows), columns: Arg(columns), transposed, leading: Arg(pointer + 1) },
        )
    };
    let magnitude = Operand { element: real, ..operand(true, 4, Layout::One) };
    [
        ("axpy", routine([vector(false, 3), vector(false, 5), vector(true, 5)])),
        ("scal", routine([vector(false, 3), vector(true, 3)])),
        ("copy", routine([vector(false, 2), vector(true, 4)])),
        ("swap", routine([vector(true, 2), vector(true, 4)])),
        ("dot", routine([vector(false, 2), vector(false, 4), operand(true, 6, Layout::One)])),
        ("nrm2", routine([vector(false, 2), magnitude])),
        ("asum", routine([vector(false, 2), magnitude])),
        (
            "gemv",
            routine([
                matrix(false, 5, 2, 3, None),
                sized(false, 7, [3, 2], Some(Arg(1))),
                sized(true, 10, [2, 3], Some(Arg(1))),
            ]),
        ),
        (
            "gemm",
            routine([
                matrix(false, 7, 3, 5, Some(Arg(1))),
                matrix(false, 9, 5, 4, Some(Arg(2))),
                matrix(true, 12, 3, 4, None),
            ]),
        ),
    ]
}

fn fft(precision: u64, [from, to]: [char; 2]) -> Operation {
    let is_real = |kind| kind == 'R' || kind == 'D';
    let operand = |writes, pointer, kind| {
        let layout =
            if !is_real(kind) && (is_real(from) || is_real(to)) { Layout::HalfSpectrum } else { Layout::Signal };
        Operand {
            pointer: Arg(pointer),
            writes,
            element: if is_real(kind) { precision } else { 2 * precision },
            layout,
        }
    };
    routine([operand(false, 1, from), operand(true, 2, to)])
}

/// In a name, `*` stands for `cu` and for `hip`.
fn rows() -> Vec<(String, Operation)> {
    let plan = |dimensions, batch| PlanTransform { dimensions, batch };
    let mut rows: Vec<_> = [
        ("cublasCreate_v2 hipblasCreate rocblas_create_handle *randCreateGenerator *fftCreate", CreateHandle),
        ("*randCreateGeneratorHost *fftPlanMany", CreateHandle),
        ("cublasSetStream_v2 hipblasSetStream rocblas_set_stream *fftSetStream *randSetStream", BindStream),
        ("*fftPlan1d", plan(1, Some(Arg(3)))),
        ("*fftPlan2d", plan(2, None)),
        ("*fftPlan3d", plan(3, None)),
    ]
    .map(|(names, operation)| (names.to_owned(), operation))
    .into();
    for (letter, element, real) in [('S', 4, 4), ('D', 8, 8), ('C', 8, 4), ('Z', 16, 8)] {
        let names = |name| {
            format!("cublas{letter}{name}_v2 hipblas{letter}{name} rocblas_{}{name}", letter.to_ascii_lowercase())
        };
        rows.extend(blas(element, real).map(|(name, operation)| (names(name), operation)));
    }
    for (precision, complex, real) in [(4, 'C', 'R'), (8, 'Z', 'D')] {
        let kinds = [[complex, complex], [real, complex], [complex, real]];
        rows.extend(kinds.map(|kinds| (format!("*fftExec{}2{}", kinds[0], kinds[1]), fft(precision, kinds))));
    }
    let distributions =
        [(4, " Uniform Normal LogNormal Poisson"), (8, "LongLong UniformDouble NormalDouble LogNormalDouble")];
    for (element, names) in distributions {
        let output = routine([Operand { pointer: Arg(1), writes: true, element, layout: Layout::Count(Arg(2)) }]);
        rows.extend(names.split(' ').map(|name| (format!("*randGenerate{name}"), output)));
    }
    for (name, writes) in [("read", false), ("write", true)] {
        let operands =
            Box::leak([Operand { pointer: Arg(1), writes, element: 1, layout: Layout::Count(Arg(2)) }].into());
        let names = format!("scabbard_cuda_stream_{name} scabbard_hip_stream_{name}");
        rows.push((names, Routine { queueing: Queueing::Stream, operands }));
    }
    rows.push(("scabbard_cuda_waited scabbard_hip_waited".into(), Operation::Wait(crate::Awaited::Claim(Arg(0)))));
    rows
}

pub(crate) fn all() -> impl Iterator<Item = (String, Effect)> {
    rows().into_iter().flat_map(|(patterns, operation)| {
        let names: Vec<_> =
            patterns.split(' ').flat_map(|it| ["cu", "hip"].map(|prefix| it.replace('*', prefix))).collect();
        names.into_iter().map(move |name| {
            let vendor = if name.contains("hip") || name.starts_with("roc") { Vendor::Hip } else { Vendor::Cuda };
            (name, Effect::Gpu(GpuCall { vendor, per_thread: false, operation }))
        })
    })
}
