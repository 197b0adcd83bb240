//! `--stop-after`, and the progress of a long run.

mod support;

use support::{Folder, lines_of};

/// It never ends by itself, frees nothing, and forgets a wait in its 20th step.
const ENDLESS: &str = r#"#include <cstdio>
#ifdef JOB
#include <mpi.h>
#endif
__global__ void step(int* x) { x[threadIdx.x] += 1; }
int main(int count, char** words) {
  int *x, sum = 0, rank = 0;
#ifdef JOB
  MPI_Init(&count, &words);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#endif
  cudaMallocManaged(&x, 128);
  cudaMemset(x, 0, 128);
  for (long done = 1;; done++) {
    for (int extra = 0; extra <= 2 * rank; extra++) step<<<1, 32>>>(x);
    if (done != 20 || count > 1) cudaDeviceSynchronize();
    sum = x[0];
    if (done <= 20) printf("step %ld\n", done);
#ifdef JOB
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
#endif
  }
}"#;

fn built(source: &str) -> Folder {
    let folder = Folder::with("a.cu", source);
    folder
        .scabbard("instr --device cpu clang -O2 a.cu")
        .exits(0);
    folder
}

#[test]
fn a_run_ends_after_so_many_launches_with_a_whole_report() {
    let folder = built(ENDLESS);
    let early = folder.scabbard("check --stop-after 10 ./a.out").exits(0);
    assert!(early.stdout.ends_with("step 9\n"), "{}", early.stdout);
    early
        .says("the rest of the run, which `--stop-after 10` ended")
        .says("clean; checked 10 kernel launches");

    let late = folder.scabbard("check --stop-after 20 --format json ./a.out");
    let report = late.exits(1).json();
    assert_eq!(report["complete"], true);
    assert_eq!(lines_of(&report), [[5, 17]]);
}

#[test]
fn a_run_ends_in_time_though_its_kernel_never_would() {
    let folder = built(
        "__global__ void count(volatile int* x, bool for_ever) { do *x += 1; while (for_ever); }
        int main(int words, char**) {
          int* x;
          cudaMalloc(&x, 4);
          cudaMemset(x, 0, 4);
          for (int launch = words; launch < 10; launch++) count<<<1, 1>>>(x, launch == 3);
          cudaDeviceSynchronize();
        }",
    );
    folder
        .scabbard("check --stop-after 1s ./a.out")
        .exits(0)
        .says("clean; checked 2 kernel launches");
    folder
        .scabbard("check --stop-after 1s ./a.out stuck at-once")
        .exits(2)
        .says("stopped before any kernel was known to have got far");
    // This one ends by itself.
    let whole = folder.scabbard("check --stop-after 1h ./a.out one two three");
    assert!(!whole.exits(0).stderr.contains("stop-after"));
}

#[test]
fn a_launch_that_is_stopped_is_judged_by_the_blocks_that_have_ended() {
    let folder = built(
        "__global__ void shift(int* out, volatile int* go_on, bool waits) {
          __shared__ int tile[64];
          while (blockIdx.x >= 3 && !*go_on) {}
          tile[threadIdx.x] = blockIdx.x;
          if (waits) __syncthreads();
          out[blockIdx.x * 64 + threadIdx.x] = tile[63 - threadIdx.x];
        }
        int main(int words, char**) {
          int* out;
          cudaMalloc(&out, 6 * 256);
          cudaMemset(out, 0, 6 * 256);
          shift<<<5, 64>>>(out, out + 5 * 64, words == 1);
          cudaDeviceSynchronize();
        }",
    );
    folder
        .scabbard("check --stop-after 1s ./a.out")
        .exits(0)
        .says("stopped with 3 of 5 blocks known to have ended")
        .says("clean; checked 1 kernel launch (1 only in part)")
        .says("races and barriers inside kernels");

    let racy = folder.scabbard("check --stop-after 1s --format json ./a.out hasty");
    let report = racy.exits(1).json();
    assert_eq!(report["complete"], true);
    assert_eq!(report["checked"]["partial_kernels"], 1);
    assert_eq!(lines_of(&report), [[4, 6]]);
}

#[test]
fn a_launch_whose_blocks_never_end_is_judged_by_their_rounds() {
    // 60 threads do not fill whole vectors, so the scheduler sees each barrier.
    let folder = built(
        "__global__ void shift(int* out, bool waits) {
          __shared__ int tile[64];
          for (unsigned round = 0; out; round++) {
            tile[threadIdx.x] = round;
            __syncthreads();
            out[blockIdx.x * 64 + threadIdx.x] = tile[59 - threadIdx.x];
            if (waits) __syncthreads();
          }
        }
        int main(int words, char**) {
          int* out;
          cudaMalloc(&out, 2 * 256);
          shift<<<2, 60>>>(out, words == 1);
          cudaDeviceSynchronize();
        }",
    );
    folder
        .scabbard("check --stop-after 1s ./a.out")
        .exits(0)
        .says("stopped with 0 of 2 blocks known to have ended, and at least")
        .says("clean; checked 1 kernel launch (1 only in part)");
    let racy = folder.scabbard("check --stop-after 1s --format json ./a.out hasty");
    assert_eq!(lines_of(&racy.exits(1).json()), [[4, 6]]);
}

#[test]
fn all_ranks_stop_when_one_reaches_the_limit() {
    let folder = Folder::with("a.cu", ENDLESS);
    let line = "run --device cpu --ranks 2 --stop-after 30 --format json a.cu -DJOB";
    let report = folder.scabbard(line).exits(0).json();
    assert_eq!(report["checked"]["ranks"], 2);
    // The second rank launches three kernels in each of ten steps. The first launches one in each,
    // and may be stopped before its last.
    let kernels = report["checked"]["kernels"].as_u64().unwrap();
    assert!((30 + 9..=30 + 10).contains(&kernels), "{kernels}");
}

#[test]
fn a_bad_limit_is_named() {
    let folder = built(ENDLESS);
    for limit in ["0", "1.5s", "10d", "s", "99999999999"] {
        folder
            .scabbard(&format!("check --stop-after {limit} ./a.out"))
            .exits(2)
            .says("expected a number of launches");
    }
    folder
        .shell("SCABBARD_STOP_AFTER=soon ./a.out")
        .exits(2)
        .says("SCABBARD_STOP_AFTER is `soon`");
}

#[test]
fn a_long_run_shows_its_progress_on_a_terminal() {
    built(ENDLESS)
        .shell("script -qec 'scabbard check --stop-after 6s ./a.out fixed' /dev/null")
        .exits(0)
        .says(" launches done");
}
