//! The table of cuBLAS, hipBLAS and rocBLAS, which agree on the order of their parameters.
//!
//! Names are in lower case with no underscores, so that one row fits `cublasSgemm_v2`,
//! `hipblasSgemm` and `rocblas_sgemm`. `?` stands for each of a row's letters. The batched forms
//! and those with 64-bit counts follow from the plain one.

use super::Action::{self, Create, Destroy, Get, Set, Transfer};
use super::Blas::{self, *};
use super::Measure::*;
use super::Symmetry::*;
use super::{Answer, Element, Library, LibraryFunction, ObjectKind, Role, letter_in};
use crate::Vendor;

/// Its names, its letters, what it does, and the parameters that follow its handle.
type Row = (&'static str, &'static str, Blas, &'static str);

const TWO_VECTORS: &str = "N X Step Y Step";
const MEASURE: &str = "N X Step Result";
const GEMM: &str = "TransA TransB M N K Alpha A Step B Step Beta C Step";
const SYMV: &str = "Fill N Alpha A Step X Step Beta Y Step";
const SYMM: &str = "Side Fill M N Alpha A Step B Step Beta C Step";
const SYRK: &str = "Fill TransA N K Alpha A Step Beta C Step";
const SYR2K: &str = "Fill TransA N K Alpha A Step B Step Beta C Step";
const GER: &str = "M N Alpha X Step Y Step A Step";
const TRSV: &str = "Fill TransA Diag N A Step X Step";

/// Without `_v2`, cuBLAS has these names for its first interface, which takes no handle.
#[rustfmt::skip]
const CLASSIC: &[Row] = &[
    ("?axpy", "sdcz", Axpy, "N Alpha X Step Y Step"),
    ("?scal", "sdcz", Scal, "N Alpha X Step"),
    ("?sscal ?dscal", "cz", ScalByReal, "N Alpha X Step"),
    ("?copy", "sdcz", Copy, TWO_VECTORS),
    ("?swap", "sdcz", Swap, TWO_VECTORS),
    ("?rot", "sd", Rot, "N X Step Y Step Alpha Beta"),
    ("?dot ?dotu", "hsdcz", Dot { conjugates: false }, "N X Step Y Step Result"),
    ("?dotc", "cz", Dot { conjugates: true }, "N X Step Y Step Result"),
    ("?nrm2 s?nrm2 d?nrm2", "sdcz", Measure(Norm), MEASURE),
    ("?asum s?asum d?asum", "sdcz", Measure(SumOfMagnitudes), MEASURE),
    ("i?amax", "sdcz", Measure(PlaceOfLargest), MEASURE),
    ("i?amin", "sdcz", Measure(PlaceOfSmallest), MEASURE),
    ("?gemv", "sdcz", Gemv, "TransA M N Alpha A Step X Step Beta Y Step"),
    ("?ger ?geru", "sdcz", Ger { conjugates: false }, GER),
    ("?gerc", "cz", Ger { conjugates: true }, GER),
    ("?symv", "sdcz", Symv(Symmetric), SYMV),
    ("?hemv", "cz", Symv(Hermitian), SYMV),
    ("?syr", "sdcz", Syr(Symmetric), "Fill N Alpha X Step A Step"),
    ("?her", "cz", Syr(Hermitian), "Fill N Alpha X Step A Step"),
    ("?syr2", "sdcz", Syr2(Symmetric), "Fill N Alpha X Step Y Step A Step"),
    ("?her2", "cz", Syr2(Hermitian), "Fill N Alpha X Step Y Step A Step"),
    ("?trmv", "sdcz", Trmv, TRSV),
    ("?trsv", "sdcz", Trsv, TRSV),
    ("?gemm", "sdcz", Gemm, GEMM),
    ("?symm", "sdcz", Symm(Symmetric), SYMM),
    ("?hemm", "cz", Symm(Hermitian), SYMM),
    ("?syrk", "sdcz", Syrk(Symmetric), SYRK),
    ("?herk", "cz", Syrk(Hermitian), SYRK),
    ("?syr2k", "sdcz", Syr2k(Symmetric), SYR2K),
    ("?her2k", "cz", Syr2k(Hermitian), SYR2K),
    ("?trmm", "sdcz", Trmm, "Side Fill TransA Diag M N Alpha A Step B Step C Step"),
    ("?trsm", "sdcz", Trsm, "Side Fill TransA Diag M N Alpha A Step B Step"),
];

#[rustfmt::skip]
const EXTENSIONS: &[Row] = &[
    ("?gemm", "h", Gemm, GEMM),
    ("?gemm3m", "cz", Gemm, GEMM),
    ("?geam", "sdcz", Geam, "TransA TransB M N Alpha A Step Beta B Step C Step"),
    ("?dgmm", "sdcz", Dgmm, "Side M N A Step X Step C Step"),
    ("axpyex", "", Axpy, "N Alpha Type X Type Step Y Type Step Compute"),
    ("scalex", "", Scal, "N Alpha Type X Type Step Compute"),
    ("dotex", "", Dot { conjugates: false }, "N X Type Step Y Type Step Result Type Compute"),
    ("dotcex", "", Dot { conjugates: true }, "N X Type Step Y Type Step Result Type Compute"),
    ("nrm2ex", "", Measure(Norm), "N X Type Step Result Type Compute"),
    ("?gemmex", "sc", Gemm, "TransA TransB M N K Alpha A Type Step B Type Step Beta C Type Step"),
    ("gemmex", "", Gemm,
        "TransA TransB M N K Alpha A Type Step B Type Step Beta C Type Step Compute _"),
];

/// Unlike the others', rocBLAS's has a separate result.
#[rustfmt::skip]
const ROCBLAS_GEMM_EX: Row = ("gemmex", "", Gemm,
    "TransA TransB M N K Alpha A Type Step B Type Step Beta C Type Step D Type Step Compute _ _ _");

/// These have only the form that takes tables of pointers.
#[rustfmt::skip]
const FACTORISATIONS: &[Row] = &[
    ("?getrf", "sdcz", Getrf, "N A Step Pivots Info"),
    ("?getrs", "sdcz", Getrs, "TransA N K A Step Pivots B Step HostInfo"),
    ("?getri", "sdcz", Getri, "N A Step Pivots C Step Info"),
];

#[rustfmt::skip]
const HELPERS: &[(&str, Action, &str)] = &[
    ("create createhandle", Create(ObjectKind::Handle), "Out"),
    ("destroy destroyhandle", Destroy { waits: true }, "Handle"),
    ("setstream", Set, "Handle Stream"),
    ("getstream", Get(Role::Stream), "Handle Out"),
    ("setpointermode", Set, "Handle PointerMode"),
    ("getpointermode", Get(Role::PointerMode), "Handle Out"),
    ("setmathmode", Set, "Handle MathMode"),
    ("getmathmode", Get(Role::MathMode), "Handle Out"),
    ("setatomicsmode", Set, "Handle AtomicsMode"),
    ("getatomicsmode", Get(Role::AtomicsMode), "Handle Out"),
    ("setworkspace", Action::Answer(Answer::Nothing), "Handle _ _"),
    ("setsmcounttarget", Action::Answer(Answer::Nothing), "Handle _"),
    ("initialize", Action::Answer(Answer::Nothing), ""),
    ("getversion", Action::Answer(Answer::Version), "_ Out"),
    ("getstatusname getstatusstring statustostring", Action::Answer(Answer::StatusText), "Value"),
    ("setvector getvector", Transfer, "Count ElementSize X Step Y Step"),
    ("setvectorasync getvectorasync", Transfer, "Count ElementSize X Step Y Step Stream"),
    ("setmatrix getmatrix", Transfer, "M N ElementSize A Step B Step"),
    ("setmatrixasync getmatrixasync", Transfer, "M N ElementSize A Step B Step Stream"),
];

#[derive(Clone, Copy, PartialEq)]
enum Batching {
    None,
    ByTables,
    ByStrides,
}

/// A name, taken apart.
struct Name {
    stem: String,
    batching: Batching,
    is_second_version: bool,
    has_wide_counts: bool,
}

impl Name {
    fn parse(name: &str) -> Self {
        let mut stem = name.to_ascii_lowercase();
        let has_wide_counts = remove_suffix(&mut stem, "_64");
        let is_second_version = remove_suffix(&mut stem, "_v2");
        stem.retain(|letter| letter != '_');
        let is_mixed = remove_suffix(&mut stem, "ex");
        let batching = if remove_suffix(&mut stem, "stridedbatched") {
            Batching::ByStrides
        } else if remove_suffix(&mut stem, "batched") {
            Batching::ByTables
        } else {
            Batching::None
        };
        if is_mixed {
            stem.push_str("ex");
        }
        Self {
            stem,
            batching,
            is_second_version,
            has_wide_counts,
        }
    }
}

fn remove_suffix(text: &mut String, suffix: &str) -> bool {
    let has_it = text.ends_with(suffix);
    if has_it {
        text.truncate(text.len() - suffix.len());
    }
    has_it
}

/// `name` lacks its library's prefix.
pub(super) fn find(library: Library, vendor: Vendor, name: &str) -> Option<LibraryFunction> {
    let name = Name::parse(name);
    let mut function = match find_helper(library, vendor, &name) {
        Some(helper) => helper,
        None => find_routine(library, vendor, &name)?,
    };
    function.has_wide_counts = name.has_wide_counts;
    Some(function)
}

fn find_helper(library: Library, vendor: Vendor, name: &Name) -> Option<LibraryFunction> {
    // The first interface's `cublasGetVersion` takes no handle either.
    if name.stem == "getversion" && !name.is_second_version {
        return None;
    }
    let (_, action, roles) = HELPERS
        .iter()
        .find(|(names, ..)| names.split(' ').any(|listed| listed == name.stem))?;
    Some(LibraryFunction::new(library, vendor, *action, roles))
}

fn find_routine(library: Library, vendor: Vendor, name: &Name) -> Option<LibraryFunction> {
    let mut rows = Vec::new();
    if library == Library::Rocblas {
        rows.push(ROCBLAS_GEMM_EX);
    }
    rows.extend(EXTENSIONS);
    if library != Library::Cublas || name.is_second_version || name.batching != Batching::None {
        rows.extend(CLASSIC);
    }
    if name.batching == Batching::ByTables {
        rows.extend(FACTORISATIONS);
    }
    for (patterns, letters, routine, roles) in rows {
        for pattern in patterns.split(' ') {
            let letter = letter_in(pattern, &name.stem).filter(|it| letters.contains(*it));
            if letter.is_none() && pattern != name.stem {
                continue;
            }
            let mut function = LibraryFunction::new(library, vendor, Action::Blas(routine), roles);
            function.roles = with_handle_and_batch(&function.roles, name.batching);
            function.element = letter.and_then(Element::of_letter);
            function.takes_tables = name.batching == Batching::ByTables;
            return Some(function);
        }
    }
    None
}

fn with_handle_and_batch(plain: &[Role], batching: Batching) -> Vec<Role> {
    let mut roles = vec![Role::Handle];
    for &role in plain {
        roles.push(role);
        if role == Role::Step && batching == Batching::ByStrides {
            roles.push(Role::Stride);
        }
    }
    if batching != Batching::None {
        let place = roles
            .iter()
            .position(|role| matches!(role, Role::Result | Role::Compute));
        roles.insert(place.unwrap_or(roles.len()), Role::Batch);
    }
    roles
}
