//! Holds kernels' wide versions, and their plans, to the versions that run one thread at a time.

mod random_kernels;
#[path = "../support/mod.rs"]
mod support;

use scabbard_abi::cpu::WIDE_VARIABLE;
use serde_json::Value;
use support::footprints::{Footprints, assert_same, build, footprints};
use support::{Folder, Outcome, findings};

const KERNELS: usize = 16;

struct Run {
    printed: String,
    footprints: Footprints,
    /// Each finding's kind and lines, with its count.
    findings: Vec<((String, Vec<u64>), Value)>,
    /// A line for each launch that has run wide.
    listed: Vec<String>,
}

fn run(folder: &Folder, setting: &str) -> Run {
    let mut command = folder.scabbard_command();
    command.args(["trace", "-t", "out", "./cpu"]);
    let outcome = Outcome::of(command.env(WIDE_VARIABLE, setting));
    let report = folder.scabbard("verif --format json out").json();
    let counts = (report["findings"].as_array().unwrap().iter()).map(|it| it["count"].clone());
    let mut findings: Vec<_> = findings(&report).into_iter().zip(counts).collect();
    findings.sort_by(|one, other| one.0.cmp(&other.0));
    let mut listed: Vec<_> = outcome.stderr.lines().map(String::from).collect();
    listed.retain(|line| line.contains(" lanes"));
    Run {
        printed: outcome.stdout,
        footprints: footprints(folder),
        findings,
        listed,
    }
}

/// Gives the wide run.
fn compare(source: &str, flags: &[&str]) -> Run {
    let folder = Folder::with("a.cu", source);
    build(&folder, "cpu", &[flags, &["a.cu"]].concat());
    let plain = run(&folder, "off");
    let wide = run(&folder, "list");
    assert!(plain.listed.is_empty());
    assert_eq!(wide.printed, plain.printed);
    assert_eq!(wide.findings, plain.findings);
    assert_same(&plain.footprints, &wide.footprints);
    wide
}

fn compare_random_kernels(first_seed: u64, flags: &[&str]) {
    let seeds = std::env::var("SCABBARD_TEST_SEEDS").map_or(1, |count| count.parse().unwrap());
    for seed in first_seed..first_seed + seeds {
        println!("seed {seed}");
        let wide = compare(&random_kernels::program(seed, KERNELS), flags);
        assert_eq!(wide.printed.lines().count(), KERNELS);
        assert!(!wide.findings.is_empty());
        assert!(wide.listed.len() > KERNELS, "{:?}", wide.listed);
        let planned = wide.listed.iter().filter(|it| it.ends_with("its plan"));
        assert!((1..wide.listed.len()).contains(&planned.count()));
    }
}

#[test]
fn random_cuda_kernels_give_the_same_results_footprints_and_findings() {
    compare_random_kernels(0, &[]);
}

#[test]
fn so_do_hip_kernels() {
    let names = ["MallocManaged", "DeviceSynchronize"].map(|it| format!("-Dcuda{it}=hip{it}"));
    let flags = [
        "-x",
        "hip",
        "-include",
        "hip/hip_runtime.h",
        &names[0],
        &names[1],
    ];
    compare_random_kernels(1000, &flags);
}

#[test]
fn gangs_that_end_early_or_wait_at_different_barriers_are_seen_as_threads_are() {
    let source = "#include <cstdio>
        __global__ void leave(int* out, int count) {
          __shared__ int s[128];
          int t = threadIdx.x;
          if (t >= count) return;
          s[t] = t;
          int votes = __syncthreads_count(t & 1);
          out[t] = s[count - 1 - t] + votes + __shfl_down_sync(~0u, t, 3);
        }
        __global__ void part(int* out) {
          if (threadIdx.x < 32) { out[threadIdx.x] = 1;
            __syncthreads();
          } else {
            __syncthreads();
          }
        }
        int main() {
          int* out;
          cudaMallocManaged(&out, 512);
          leave<<<1, 128>>>(out, 70);
          cudaDeviceSynchronize();
          for (int i = 0; i < 70; i++) printf(\"%d \", out[i]);
          part<<<1, 64>>>(out);
          cudaDeviceSynchronize();
          cudaFree(out);
        }";
    let wide = compare(source, &[]);
    assert_eq!(wide.listed.len(), 2);
    assert!(wide.printed.starts_with("107 107 "));
    let found: Vec<_> = wide.findings.into_iter().map(|(it, _)| it).collect();
    assert_eq!(found, [("barrier-divergence".to_string(), vec![12, 14])]);
}

#[test]
fn each_block_finds_shared_memory_unwritten_though_there_is_no_barrier() {
    let source = "__global__ void keep(int* out) {
          __shared__ int s[64];
          if (blockIdx.x == 0) s[threadIdx.x] = 1;
          out[64 * blockIdx.x + threadIdx.x] = s[threadIdx.x];
        }
        int main() {
          int* out;
          cudaMalloc(&out, 512);
          keep<<<2, 64>>>(out);
          cudaFree(out);
        }";
    let wide = compare(source, &[]);
    assert_eq!(wide.listed.len(), 1);
    assert_eq!(
        wide.findings,
        [(("unmatched-read".to_string(), vec![4]), 64.into())]
    );
}

#[test]
fn a_failed_assertion_stops_a_gang_before_its_next_access() {
    let source = "#include <cassert>
        __global__ void fill(int* out, int count) {
          for (int i = threadIdx.x; i < 200; i += blockDim.x) {
            assert(i < count);
            out[i] = i;
          }
        }
        int main() {
          int* out;
          cudaMalloc(&out, 100 * sizeof *out);
          fill<<<1, 64>>>(out, 100);
          cudaDeviceSynchronize();
        }";
    let folder = Folder::with("a.cu", source);
    build(&folder, "cpu", &["a.cu"]);
    let mut command = folder.scabbard_command();
    command.args(["check", "--format", "json", "./cpu"]);
    let outcome = Outcome::of(command.env(WIDE_VARIABLE, "list")).exits(2);
    assert_eq!(
        outcome
            .stderr
            .matches("Assertion `i < count` failed")
            .count(),
        1
    );
    assert!(
        findings(&outcome.json())
            .iter()
            .all(|(kind, _)| kind != "out-of-bounds")
    );
    outcome.says(" lanes");
}
