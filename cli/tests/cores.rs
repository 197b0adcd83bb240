//! A launch, and the verifier, give the same on several cores as on one.

mod support;

use serde_json::Value;
use support::footprints::{assert_same, build, footprints};
use support::{Folder, Outcome};

const PROGRAM: &str = r#"#include <cstdio>
#include <filesystem>
constexpr int N = 1 << 20, SIDE = 1024;
struct Point { float x, y, z; };
__device__ int place() { return blockIdx.x * blockDim.x + threadIdx.x; }
__global__ void fill(int* a, Point* p) { int i = place(); if (i % 5000) a[i] = i % 7; p[i].y = i; }
__global__ void gather(const int* a, int* b) { b[place()] = a[place() * 2654435761u % N]; }
__global__ void overrun(const int* b, int* c) { c[place() + 100] = b[place()]; }
__global__ void transpose(const int* b, int* c) {
  __shared__ int tile[16][16];
  int x = blockIdx.x * 16, y = (blockIdx.z * gridDim.y + blockIdx.y) * 16;
  tile[threadIdx.y][threadIdx.x] = b[(y + threadIdx.y) * SIDE + x + threadIdx.x];
  __syncthreads();
  c[(x + threadIdx.y) * SIDE + y + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}
__global__ void churn(int* b) {
  int z = blockIdx.z * gridDim.y + blockIdx.y, i = z * gridDim.x * blockDim.x + place();
  unsigned value = b[i];
  for (int round = 0; round < 200; round++) value = value * value / (round + 1) + i;
  b[i] = value;
}
int threads() {
  using Tasks = std::filesystem::directory_iterator;
  return std::distance(Tasks("/proc/self/task"), Tasks());
}
int main() {
  int *a, *b, *c, most_threads = 0;
  Point* p;
  for (int** each : {&a, &b, &c}) cudaMallocManaged(each, N * sizeof(int));
  cudaMallocManaged(&p, N * sizeof(Point));
  fill<<<N / 256, 256>>>(a, p);
  gather<<<N / 256, 256>>>(a, b);
  churn<<<dim3(16, 32, 8), 256>>>(b);
  overrun<<<N / 256, 256>>>(b, c);
  transpose<<<dim3(SIDE / 16, SIDE / 64, 4), dim3(16, 16)>>>(b, c);
  volatile float early = p[N - 9].y;
  while (cudaStreamQuery(0) != cudaSuccess) most_threads = std::max(most_threads, threads());
  unsigned sum = 0;
  for (int i = 0; i < N; i++) sum = 3 * sum + c[i];
  printf("%u\n", sum);
  fprintf(stderr, "%d", most_threads);
}"#;

fn run_on(folder: &Folder, cores: &str) -> Outcome {
    let mut command = folder.scabbard_command();
    command.args(["trace", "-t", "out", "./cpu"]);
    Outcome::of(command.env("SCABBARD_CORES", cores))
}

/// Timing may choose between the two kinds of race, and which instance is described.
fn verdicts(folder: &Folder) -> Vec<(Vec<u64>, Value)> {
    let report = folder.scabbard("verif --format json out").exits(1).json();
    assert_eq!(report["complete"], true);
    let findings = report["findings"].as_array().unwrap().iter();
    let failing = findings.filter(|finding| finding["level"] != "note");
    let counts = failing.map(|finding| finding["count"].clone());
    support::lines_of(&report).into_iter().zip(counts).collect()
}

#[test]
fn results_footprints_and_findings_do_not_depend_on_the_cores() {
    let folder = Folder::with("a.cu", PROGRAM);
    build(&folder, "cpu", &["a.cu", "-std=c++17"]);
    let alone = run_on(&folder, "1").exits(0);
    let expected_footprints = footprints(&folder);
    let expected_verdicts = verdicts(&folder);
    // The race with the host, the read of what `fill` skips, and the overrun.
    let lines: Vec<_> = expected_verdicts.iter().map(|(lines, _)| lines).collect();
    assert_eq!(lines, [&vec![6, 36], &vec![7], &vec![8]]);

    for cores in ["2", "7"] {
        let shared = run_on(&folder, cores).exits(0);
        let most_threads = |run: &Outcome| run.stderr.parse::<u32>().unwrap();
        assert!(most_threads(&shared) > most_threads(&alone));
        assert_eq!(shared.stdout, alone.stdout);
        assert_same(&expected_footprints, &footprints(&folder));
        assert_eq!(verdicts(&folder), expected_verdicts);
    }
    run_on(&folder, "many")
        .exits(2)
        .says("SCABBARD_CORES is `many`");
}

#[test]
fn a_run_that_is_killed_keeps_what_every_core_has_touched() {
    // The stream's own thread never gets past the second block.
    let source = "#include <csignal>
        #include <unistd.h>
        __global__ void churn(unsigned* cells, long rounds) {
          unsigned value = cells[blockIdx.x] = blockIdx.x;
          for (long round = 0; round < (blockIdx.x ? rounds : 1000000); round++) value = value * value + 1;
          cells[64 + blockIdx.x] = value;
        }
        int main() {
          unsigned *cells, sum = 0;
          cudaMallocManaged(&cells, 128 * sizeof *cells);
          cudaMemset(cells, 0, 128 * sizeof *cells);
          churn<<<64, 1>>>(cells, 1L << 60);
          for (int waited = 0; sum == 0 && waited < 6000; waited++) {
            usleep(10000);
            for (int block = 2; block < 64; block++) sum += cells[block];
          }
          raise(SIGTERM);
        }";
    let folder = Folder::with("a.cu", source);
    build(&folder, "cpu", &["a.cu"]);
    run_on(&folder, "2").exits(128 + 15);
    let report = folder.scabbard("verif --format json out").json();
    assert_eq!(support::lines_of(&report), [[4, 15]]);
}

#[test]
fn a_report_does_not_depend_on_the_verifiers_cores() {
    // Each launch is unordered with all the other stream's, and only the last meets any of them.
    let source = "constexpr int N = 1 << 21;
        __global__ void scatter(int* cells, unsigned seed, int side) {
          unsigned place = (blockIdx.x * blockDim.x + threadIdx.x) * (seed * 81006 + 40503);
          cells[place % (N / 2) * 2 + side] = 1;
        }
        int main() {
          int* cells;
          cudaMalloc(&cells, N * sizeof *cells);
          cudaStream_t pair[2];
          for (cudaStream_t& stream : pair) cudaStreamCreate(&stream);
          for (int i = 0; i < 40; i++) scatter<<<256, 256, 0, pair[i % 2]>>>(cells, i, i % 2);
          scatter<<<256, 256, 0, pair[0]>>>(cells, 99, 1);
          return cudaDeviceSynchronize();
        }";
    let folder = Folder::with("a.cu", source);
    build(&folder, "cpu", &["a.cu"]);
    run_on(&folder, "1").exits(0);
    let whole = folder.read("out");
    folder.write("cut", &whole[..whole.len() / 2]);
    let verify = |trace: &str, cores: &str| {
        let mut command = folder.scabbard_command();
        command.args(["verif", "--format", "json", trace]);
        Outcome::of(command.env("SCABBARD_CORES", cores))
    };

    let alone = verify("out", "1").exits(1).json();
    assert_eq!(support::lines_of(&alone), [[4, 4]]);
    assert_eq!(alone["findings"][0]["count"], 20);
    let cut_alone = verify("cut", "1").exits(2).json();
    for cores in ["2", "7"] {
        assert_eq!(verify("out", cores).exits(1).json(), alone);
        assert_eq!(verify("cut", cores).exits(2).json(), cut_alone);
    }
    verify("out", "0").exits(2).says("SCABBARD_CORES is `0`");
}
