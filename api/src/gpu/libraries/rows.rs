//! The tables of the libraries other than BLAS. Names lack their library's prefix, and `?` stands
//! for the letter of a type.

use super::Action::{self, *};
use super::Answer::{Algorithms, BareVersion, Nothing, StatusText, Version, WorkspaceSize};
use super::Distribution::*;
use super::Element::{self, *};
use super::ObjectKind::{self, *};
use super::{Blas, Library, LibraryFunction, Role, letter_in};
use crate::Vendor;

type Row = (&'static str, Action, &'static str);

const NEW_HANDLE: Action = Create(ObjectKind::Handle);
const DESTROY: Action = Destroy { waits: false };
const SIZE: Action = Answer(WorkspaceSize { bytes: 8 });
const INT_SIZE: Action = Answer(WorkspaceSize { bytes: 4 });

#[rustfmt::skip]
const LT: &[Row] = &[
    ("Create", NEW_HANDLE, "Out"),
    ("MatmulDescCreate", Create(Descriptor), "Out Compute Type"),
    ("MatrixLayoutCreate", Create(Descriptor), "Out Type M N Step"),
    ("MatmulPreferenceCreate", Create(Descriptor), "Out"),
    ("Destroy MatmulDescDestroy MatrixLayoutDestroy MatmulPreferenceDestroy", DESTROY, "Handle"),
    ("MatmulDescSetAttribute MatrixLayoutSetAttribute MatmulPreferenceSetAttribute",
        SetAttribute, "Handle Attribute Value ValueSize"),
    ("MatmulDescGetAttribute MatrixLayoutGetAttribute MatmulPreferenceGetAttribute",
        GetAttribute, "Handle Attribute Value ValueSize Written"),
    ("MatmulAlgoGetHeuristic", Answer(Algorithms), "_ _ _ _ _ _ _ Count Out Written"),
    ("GetVersion", Answer(BareVersion), ""),
    ("GetStatusName GetStatusString", Answer(StatusText), "Value"),
    // A cuBLAS handle will do as well as its own.
    ("Matmul", Matmul, "Handle Descriptor Alpha A Layout B Layout Beta C Layout D Layout _ \
        Workspace WorkspaceSize Stream"),
];

#[rustfmt::skip]
const FFT: &[Row] = &[
    ("Create", NEW_HANDLE, "Out"),
    ("Destroy", DESTROY, "Handle"),
    ("SetStream", Set, "Handle Stream"),
    ("Plan1d", Plan, "Out M Kind Batch"),
    ("Plan2d", Plan, "Out M N Kind"),
    ("Plan3d", Plan, "Out M N K Kind"),
    ("PlanMany", Plan,
        "Out Rank Lengths InLengths InStep InStride OutLengths OutStep OutStride Kind Batch"),
    ("MakePlan1d", Plan, "Handle M Kind Batch Written"),
    ("MakePlan2d", Plan, "Handle M N Kind Written"),
    ("MakePlan3d", Plan, "Handle M N K Kind Written"),
    ("MakePlanMany MakePlanMany64", Plan, "Handle Rank Lengths InLengths InStep InStride \
        OutLengths OutStep OutStride Kind Batch Written"),
    ("XtMakePlanMany", Plan, "Handle Rank Lengths InLengths InStep InStride InType \
        OutLengths OutStep OutStride OutType Batch Written _"),
    ("GetSize", SIZE, "Handle Out"),
    ("Estimate1d Estimate2d", SIZE, "_ _ _ Out"),
    ("Estimate3d GetSize1d GetSize2d", SIZE, "_ _ _ _ Out"),
    ("GetSize3d", SIZE, "_ _ _ _ _ Out"),
    ("EstimateMany", SIZE, "_ _ _ _ _ _ _ _ _ _ Out"),
    ("GetSizeMany GetSizeMany64", SIZE, "_ _ _ _ _ _ _ _ _ _ _ Out"),
    ("SetWorkArea SetAutoAllocation", Answer(Nothing), "Handle _"),
    ("GetVersion", Answer(Version), "Out"),
    ("ExecC2C", Transform(Some([C32, C32])), "Handle X Y Direction"),
    ("ExecZ2Z", Transform(Some([C64, C64])), "Handle X Y Direction"),
    ("ExecR2C", Transform(Some([F32, C32])), "Handle X Y"),
    ("ExecD2Z", Transform(Some([F64, C64])), "Handle X Y"),
    ("ExecC2R", Transform(Some([C32, F32])), "Handle X Y"),
    ("ExecZ2D", Transform(Some([C64, F64])), "Handle X Y"),
    ("XtExec", Transform(None), "Handle X Y Direction"),
];

#[rustfmt::skip]
const RAND: &[Row] = &[
    ("CreateGenerator", NEW_HANDLE, "Out Kind"),
    ("CreateGeneratorHost", Create(HostGenerator), "Out Kind"),
    ("DestroyGenerator", DESTROY, "Handle"),
    ("SetStream", Set, "Handle Stream"),
    ("SetPseudoRandomGeneratorSeed", Set, "Handle Seed"),
    ("SetGeneratorOffset", Set, "Handle Offset"),
    ("SetGeneratorOrdering", Set, "Handle Order"),
    ("GenerateSeeds", Answer(Nothing), "Handle"),
    ("GetVersion", Answer(Version), "Out"),
    ("Generate", Generate(Bits, U32), "Handle X Count"),
    ("GenerateLongLong", Generate(Bits, U64), "Handle X Count"),
    ("GenerateUniform", Generate(Uniform, F32), "Handle X Count"),
    ("GenerateUniformDouble", Generate(Uniform, F64), "Handle X Count"),
    ("GenerateNormal", Generate(Normal, F32), "Handle X Count Mean Deviation"),
    ("GenerateNormalDouble", Generate(Normal, F64), "Handle X Count Mean Deviation"),
    ("GenerateLogNormal", Generate(LogNormal, F32), "Handle X Count Mean Deviation"),
    ("GenerateLogNormalDouble", Generate(LogNormal, F64), "Handle X Count Mean Deviation"),
    ("GeneratePoisson", Generate(Poisson, U32), "Handle X Count Mean"),
];

const COMPRESSED: &str = "Out M N Count Starts Indices Values StartType IndexType Base Type";

#[rustfmt::skip]
const SPARSE: &[Row] = &[
    ("Create", NEW_HANDLE, "Out"),
    ("Destroy DestroySpMat DestroyDnVec DestroyDnMat DestroyMatDescr", DESTROY, "Handle"),
    ("SetStream", Set, "Handle Stream"),
    ("GetStream", Get(Role::Stream), "Handle Out"),
    ("SetPointerMode", Set, "Handle PointerMode"),
    ("GetPointerMode", Get(Role::PointerMode), "Handle Out"),
    ("CreateCsr CreateConstCsr", Create(CompressedRows), COMPRESSED),
    ("CreateCsc CreateConstCsc", Create(CompressedColumns), COMPRESSED),
    ("CreateCoo CreateConstCoo", Create(Coordinates),
        "Out M N Count Starts Indices Values IndexType Base Type"),
    ("CreateDnVec CreateConstDnVec", Create(Descriptor), "Out M Values Type"),
    ("CreateDnMat CreateConstDnMat", Create(Descriptor), "Out M N Step Values Type Order"),
    ("CsrSetPointers CscSetPointers CooSetPointers", Set, "Handle Starts Indices Values"),
    ("SpMatSetValues DnVecSetValues DnMatSetValues", Set, "Handle Values"),
    ("SpMatGetValues DnVecGetValues DnMatGetValues", Get(Role::Values), "Handle Out"),
    ("DnMatSetStridedBatch CooSetStridedBatch", Set, "Handle Batch _"),
    ("CsrSetStridedBatch", Set, "Handle Batch _ _"),
    // Programs make these even where the generic routines take none.
    ("CreateMatDescr", Create(Descriptor), "Out"),
    ("SetMatType SetMatIndexBase SetMatFillMode SetMatDiagType", Answer(Nothing), "Handle _"),
    ("GetVersion", Answer(Version), "_ Out"),
    ("GetErrorName GetErrorString", Answer(StatusText), "Value"),
    ("SpMV_bufferSize", SIZE, "Handle _ _ _ _ _ _ _ _ Out"),
    ("SpMM_bufferSize", SIZE, "Handle _ _ _ _ _ _ _ _ _ Out"),
    ("SpMV_preprocess", Answer(Nothing), "Handle _ _ _ _ _ _ _ _ _"),
    ("SpMM_preprocess", Answer(Nothing), "Handle _ _ _ _ _ _ _ _ _ _"),
    ("SpMV", SparseProduct, "Handle TransA Alpha A B Beta C Compute _ _"),
    ("SpMM", SparseProduct, "Handle TransA TransB Alpha A B Beta C Compute _ _"),
];

#[rustfmt::skip]
const SOLVER: &[Row] = &[
    ("Create", NEW_HANDLE, "Out"),
    ("Destroy", DESTROY, "Handle"),
    ("SetStream", Set, "Handle Stream"),
    ("GetStream", Get(Role::Stream), "Handle Out"),
    ("?getrf_bufferSize ?potrf_bufferSize", INT_SIZE, "Handle _ _ _ _ Out"),
    ("?getrf", Action::Blas(Blas::Getrf), "Handle M N A Step _ Pivots Info"),
    ("?getrs", Action::Blas(Blas::Getrs), "Handle TransA N K A Step Pivots B Step Info"),
    ("?potrf", Action::Blas(Blas::Potrf), "Handle Fill N A Step Workspace WorkspaceSize Info"),
    ("?potrs", Action::Blas(Blas::Potrs), "Handle Fill N K A Step B Step Info"),
];

const ANNOTATIONS: &[Row] = &[
    ("read", Touch { writes: false }, "Stream X Count"),
    ("write", Touch { writes: true }, "Stream X Count"),
];

const OTHERS: &[Row] = &[("Create create_handle setup create_generator", Start, "")];

pub(super) fn find(library: Library, vendor: Vendor, name: &str) -> Option<LibraryFunction> {
    let rows = match library {
        Library::CublasLt => LT,
        Library::Fft => FFT,
        Library::Rand => RAND,
        Library::Sparse => SPARSE,
        Library::Solver => SOLVER,
        Library::Annotations => ANNOTATIONS,
        _ => OTHERS,
    };
    for &(patterns, action, roles) in rows {
        for pattern in patterns.split_whitespace() {
            let element = letter_in(pattern, name).and_then(Element::of_letter);
            if element.is_none() && pattern != name {
                continue;
            }
            let mut function = LibraryFunction::new(library, vendor, action, roles);
            function.element = element;
            function.has_wide_counts = name.ends_with("64") || name.starts_with("Xt");
            return Some(function);
        }
    }
    None
}
