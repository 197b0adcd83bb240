//! What a report tells the user to do, and the names that it does so with.

mod support;

use support::Folder;

fn fixes(folder: &Folder, command: &str) -> Vec<String> {
    let report = folder.scabbard(command).exits(1).json();
    let findings = report["findings"].as_array().unwrap();
    findings
        .iter()
        .map(|finding| finding["fix"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn streams_go_by_their_variables_and_threads_are_ordered_before_their_streams() {
    let source = r#"#include <thread>
#include <fcntl.h>
#include <unistd.h>
#define CHECK(call) if (call) return 1
int main() {
  int *a, *b, *c;
  cudaStream_t pool[2], upload, download;
  for (int i = 0; i < 2; i++) CHECK(cudaStreamCreate(&pool[i]));
  cudaStreamCreate(&upload), cudaStreamCreate(&download);
  cudaMalloc(&a, 4), cudaMalloc(&b, 4), cudaMalloc(&c, 4);
  cudaMemsetAsync(a, 0, 4, pool[0]);
  cudaMemsetAsync(a, 0, 4, pool[1]);
  cudaMemsetAsync(b, 0, 4, upload);
  std::thread other([&] {
    cudaMemsetAsync(b, 0, 4, download);
    while (access("issued", F_OK)) usleep(1000);
    cudaMemsetAsync(c, 0, 4, download);
  });
  cudaMemsetAsync(c, 0, 4, upload);
  cudaStreamSynchronize(upload);
  close(creat("issued", 0600));
  other.join();
  cudaDeviceSynchronize();
}"#;
    let expected = [
        "call `cudaEventRecord` on stream `pool[i]` (the 1st created at a.cu:8) after a.cu:11, \
         and `cudaStreamWaitEvent` on stream `pool[i]` (the 2nd created at a.cu:8) before a.cu:12",
        "call `cudaEventRecord` on stream `upload` (created at a.cu:9) after a.cu:13, and \
         `cudaStreamWaitEvent` on stream `download` (created at a.cu:9) before a.cu:15",
        "order the host threads, as with a join, a barrier or a condition variable: make host \
         thread 1 wait before a.cu:17 until the main thread has issued the work at a.cu:19 and \
         waited for stream `upload` (created at a.cu:9)",
    ];
    assert_eq!(
        fixes(
            &Folder::with("a.cu", source),
            "run --device cpu --format json a.cu"
        ),
        expected
    );
}

#[test]
fn a_deferred_target_task_is_blamed_unless_it_was_made_while_the_receive_was_open() {
    let source = r#"#include <mpi.h>
#include <unistd.h>
int main(int argc, char** argv) {
  int early[4] = {0}, late[4] = {0}, sent[4] = {0}, token = 0, level;
  MPI_Request request;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
#pragma omp target data map(alloc : early, late)
  {
#pragma omp target depend(inout : token) nowait
    usleep(50000);
#pragma omp target update to(early) depend(inout : token) nowait
    MPI_Irecv(early, 4, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
#pragma omp taskwait
    MPI_Send(sent, 4, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Irecv(late, 4, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
#pragma omp target update to(late)
    MPI_Send(sent, 4, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  MPI_Finalize();
}"#;
    let expected = [
        "wait for the target construct at a.c:11 before a.c:12, with a `taskwait` or a `depend` \
         clause, or drop its `nowait`",
        "complete the `MPI_Irecv` at a.c:16, with its wait, flush or quiet, before a.c:17",
    ];
    let command = "run --device cpu --ranks 1 --format json a.c -fopenmp --offload-arch=sm_80";
    assert_eq!(fixes(&Folder::with("a.c", source), command), expected);
}

#[test]
fn a_free_is_called_a_free() {
    let source = r#"#include <cstdlib>
__global__ void fill(int* data) { *data = 1; }
int main() {
  int *on_the_heap = (int*)malloc(64), *ordered;
  cudaStream_t first, second;
  cudaStreamCreate(&first), cudaStreamCreate(&second);
  cudaMallocAsync(&ordered, 4, first);
  fill<<<1, 1, 0, first>>>(ordered);
  cudaFreeAsync(ordered, second);
  cudaLaunchHostFunc(first, [](void* data) { ((volatile int*)data)[8] = 1; }, on_the_heap);
  free(on_the_heap);
  cudaDeviceSynchronize();
}"#;
    let report = Folder::with("a.cu", source)
        .scabbard("run --device cpu --format json a.cu")
        .exits(1)
        .json();
    let mut frees = Vec::new();
    for finding in report["findings"].as_array().unwrap() {
        for location in finding["locations"].as_array().unwrap() {
            if location["access"] == "free" {
                frees.push(location["line"].as_u64().unwrap());
            }
        }
    }
    frees.sort();
    frees.dedup();
    assert_eq!(frees, [9, 11]);
}
