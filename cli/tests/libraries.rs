//! The CPU device's math libraries and NCCL, against the plain references in `tests/libraries`.

mod support;

use std::collections::HashMap;

use scabbard_footprint::ByteSet;
use scabbard_trace::{Actor, AllocationId, Event, Reader};
use support::{Folder, findings, marked, root};

/// Builds `./app`.
fn build(name: &str, flags: &str) -> Folder {
    let folder = Folder::new();
    let source = root().join("tests/libraries").join(name);
    let source = shlex::try_quote(source.to_str().unwrap()).unwrap();
    let headers = "-isystem \"$(scabbard locate cuda)/include\" \
        -isystem \"${NCCL_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/scabbard/nccl}/include\"";
    let headers = if flags.contains("hip") { "" } else { headers };
    let compile = "scabbard instr --device cpu $CLANG -O0 -w -o app";
    folder
        .shell(&format!("{compile} {headers} {flags} {source}"))
        .exits(0);
    folder
}

/// What each piece of work read and wrote, in the order of issue, as `harness.h` prints it.
fn footprints_of_work(trace: &[u8]) -> Vec<String> {
    let mut numbers = HashMap::new();
    let mut all: Vec<[ByteSet; 2]> = Vec::new();
    for event in Reader::new(trace).unwrap() {
        match event.unwrap() {
            Event::Enqueue(work) => {
                numbers.insert(Actor::Work(work.id), all.len());
                all.push(Default::default());
            }
            Event::Stretch(stretch) if matches!(stretch.actor, Actor::Work(_)) => {
                let [read, written] = &mut all[numbers[&stretch.actor]];
                // The references cover only the device's memory.
                let mut footprints = stretch.footprints;
                footprints.retain(|it| it.allocation != AllocationId::HOST);
                for footprint in footprints {
                    if footprint.access.reads() {
                        *read = read.union(&footprint.bytes);
                    }
                    if footprint.access.writes() {
                        *written = written.union(&footprint.bytes);
                    }
                }
            }
            _ => {}
        }
    }
    // A call that failed has left work that did nothing.
    all.retain(|sets| sets.iter().any(|set| set.span().is_some()));
    let bounds = |set: &ByteSet| -> String {
        let ranges = set.ranges().map(|it| format!(" {} {}", it.start, it.end));
        ranges.collect()
    };
    let show = |[read, written]: &[ByteSet; 2]| format!("|{} |{}", bounds(read), bounds(written));
    all.iter().map(show).collect()
}

/// Returns the folder with `./app`.
fn matches_its_references(name: &str, flags: &str, least_cases: usize) -> Folder {
    let folder = build(name, flags);
    let trace = "SCABBARD_CPU_DEVICES=3 TMPDIR=$PWD scabbard trace -t out ./app";
    let printed = folder.shell(trace).stdout;
    let (expected, others): (Vec<_>, Vec<_>) = printed
        .lines()
        .partition(|line| line.starts_with("footprint "));
    assert_eq!(others, ["PASS: got 0, want 0"]);
    let traced = footprints_of_work(&folder.read("out"));
    assert!(expected.len() >= least_cases);
    assert_eq!(traced.len(), expected.len());
    for (traced, expected) in traced.iter().zip(expected) {
        let (line, expected) = expected["footprint ".len()..].split_once(' ').unwrap();
        assert_eq!(traced, expected, "for line {line} of {name}");
    }
    folder.scabbard("verif out").exits(0);
    folder
}

#[test]
fn cublas_matches_its_references() {
    matches_its_references("blas.cu", "-lcublas", 3000);
}

#[test]
fn hipblas_and_rocblas_match_their_references() {
    matches_its_references("blas.cu", "-lhipblas -lrocblas -x hip", 3000);
}

#[test]
fn the_other_libraries_match_their_references() {
    let libraries = "-lcublasLt -lcufft -lcurand -lcusparse -lcusolver";
    matches_its_references("others.cu", libraries, 200);
}

#[test]
fn hipfft_and_hiprand_match_their_references() {
    matches_its_references("others.hip", "-lhipfft -lhiprand", 80);
}

#[test]
fn rccl_matches_its_references() {
    matches_its_references("collectives.cu", "-lrccl -x hip", 40);
}

/// Its generators for the host need no GPU.
#[test]
fn the_default_generator_gives_the_numbers_of_nvidias_own() {
    let folder = build("random.c", "-lcurand -x c");
    let ours = folder.scabbard("check ./app").exits(0).stdout;
    folder.write(
        "a.c",
        std::fs::read(root().join("tests/libraries/random.c")).unwrap(),
    );
    let script = "cuda=$(scabbard locate cuda); folder=$(dirname \"$(find \"$cuda/\" -name 'libcurand.so.10' | head -1)\")
        cc -w a.c -I\"$cuda/include\" -L\"$folder\" -l:libcurand.so.10; LD_LIBRARY_PATH=$folder ./a.out";
    let nvidias = folder.shell(script).exits(0).stdout;
    assert!(nvidias.lines().count() > 100);
    assert_eq!(ours.lines().count(), nvidias.lines().count());
    for (ours, nvidias) in ours.lines().zip(nvidias.lines()) {
        let number = |line: &str| line.strip_prefix("near ")?.parse::<f64>().ok();
        match (number(ours), number(nvidias)) {
            (Some(ours), Some(nvidias)) => {
                assert!((ours - nvidias).abs() < 1e-5, "{ours} {nvidias}")
            }
            _ => assert_eq!(ours, nvidias),
        }
    }
}

#[test]
fn nccl_works_among_devices_and_among_processes() {
    let folder = matches_its_references("collectives.cu", "-lnccl", 40);
    let script = "mkdir mail; export TMPDIR=$PWD/mail
        scabbard check ./app 1 & one=$!; scabbard check ./app 2 & two=$!
        scabbard check ./app 0; wait $one; wait $two; rmdir mail";
    let printed = folder.shell(script).exits(0).stdout;
    assert_eq!(printed.matches("PASS").count(), 3, "{printed}");
}

const MISUSES: &str = r#"#include <cublas_v2.h>
#include <cusparse.h>
#include <nccl.h>
extern "C" void ncclOwnFunction(void (*)());
int main(int, char** argv) {
  float *a, *unwritten, *small, **table, one = 1, zero = 0;
  cublasHandle_t h;
  cublasCreate(&h);
  cudaMalloc(&a, 64);
  cudaMemset(a, 0, 64);
  cudaMalloc(&unwritten, 64);
  cudaMalloc(&small, 60);
  cudaMallocManaged(&table, 16);
  table[0] = a;
  table[1] = small;
  auto n = CUBLAS_OP_N;
  char mode = *argv[1];
  if (mode == 'f') {
    cublasSgemm(h, n, n, 4, 4, 4, &one, a, 4, a, 4, &one, unwritten, 4); //@addend
    cublasSgemmBatched(h, n, n, 4, 4, 4, &one, table, 4, table, 4, &zero, table + 1, 4, 1); //@member
    ncclMemAlloc((void**)&unwritten, 4);
    cublasSetPointerMode(h, CUBLAS_POINTER_MODE_DEVICE);
    cublasSscal(h, 4, unwritten, a, 1); //@factor
    ncclMemFree(unwritten);
    cublasSscal(h, 1, a, unwritten, 1); //@freed
    ncclOwnFunction([] { cudaSetDevice(99); }); //@own
  }
  if (mode == 'u') cublasSrotg(h, a, a, a, a);
  if (mode == 'n') cublasSscal(h, 4, &one, nullptr, 1);
  if (mode == 'p') cublasSscal(h, 4, a, a, 1);
  if (mode == 's') {
    cusparseHandle_t sparse;
    cusparseSpMatDescr_t matrix;
    cusparseDnVecDescr_t x;
    cusparseCreate(&sparse);
    cusparseCreateCoo(&matrix, 2, 2, 1, a, a, a, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ONE, CUDA_R_32F);
    cusparseCreateDnVec(&x, 2, a, CUDA_R_32F);
    cusparseSpMV(sparse, CUSPARSE_OPERATION_TRANSPOSE, &one, matrix, x, &one, x, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, 0);
  }
  if (mode == 'd') {
    ncclComm_t comms[2];
    ncclCommInitAll(comms, 2, nullptr);
    ncclGroupStart();
    for (int i : {0, 1}) ncclAllReduce(a, a, 2 + i, ncclFloat, ncclSum, comms[i], 0);
    ncclGroupEnd();
  }
  if (mode == 'r') ncclCommRevoke(nullptr, 0);
  cublasDestroy(h);
  // Destroying the handle has waited for its work.
  table[0] = nullptr;
}
"#;

#[test]
fn misuses_are_named() {
    let folder = Folder::with("a.cu", MISUSES);
    let nccl = "${NCCL_HOME:-${XDG_CACHE_HOME:-$HOME/.cache}/scabbard/nccl}/include";
    let compile =
        format!("scabbard instr --device cpu $CLANG a.cu own.cpp -I\"{nccl}\" -lcublas -o app");
    folder.write(
        "own.cpp",
        r#"extern "C" void ncclOwnFunction(void (*call)()) { call(); }"#,
    );
    folder.shell(&compile).exits(0);
    let report = folder.scabbard("check --format json ./app f").exits(1);
    let mut found = findings(&report.json());
    found.retain(|(kind, _)| kind != "leak");
    found.sort_by_key(|(_, lines)| lines.clone());
    let at = |kind: &str, mark| (kind.to_owned(), vec![marked(MISUSES, mark)]);
    let expected = [
        at("unmatched-read", "addend"),
        at("out-of-bounds", "member"),
        at("unmatched-read", "factor"),
        at("use-after-free", "freed"),
        at("api-error", "own"),
    ];
    assert_eq!(found, expected);

    for (mode, message) in [
        ("u", "the CPU device does not support `cublasSrotg_v2`"),
        ("r", "the CPU device does not support `ncclCommRevoke`"),
        ("n", "`cublasSscal_v2` was given a null pointer"),
        ("p", "was given a factor in device memory"),
        ("s", "its entry number 0 lies outside it"),
        ("d", "NCCL's ranks disagree"),
    ] {
        let check = format!("TMPDIR=$PWD scabbard check ./app {mode}");
        let outcome = folder.shell(&check).exits(2).says(message);
        outcome.says("incomplete: the rest of the run, since");
    }
}
