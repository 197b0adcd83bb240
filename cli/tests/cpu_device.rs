//! The CPU device under a cluster's limits, and at the end of a thread's stack.

mod support;

use support::Folder;

#[test]
fn eight_streams_run_in_8_gb_of_addresses() {
    // Recursion and a barrier give each of a block's threads a stack of its own.
    let source = r#"#include <stdio.h>
        __device__ int depth(int n) { return n ? 1 + depth(n - 1) % 1000 : 0; }
        __global__ void count(int* total, int n) { int own = depth(n); __syncthreads(); atomicAdd(total, own); }
        int main() {
          int* total;
          cudaMallocManaged(&total, sizeof(int));
          *total = 0;
          for (int i = 0; i < 8; i++) {
            cudaStream_t stream;
            cudaStreamCreate(&stream);
            count<<<32, 256, 0, stream>>>(total, 3);
          }
          cudaDeviceSynchronize();
          printf("total %d\n", *total);
        }"#;
    Folder::with("a.cu", source)
        .shell(
            "scabbard instr --device cpu nvcc a.cu -o app && ulimit -v 8000000 && scabbard check \
             ./app >&2",
        )
        .exits(0)
        .says(&format!("total {}", 8 * 32 * 256 * 3));
}

#[test]
fn a_thread_that_overflows_its_stack_stops_the_program() {
    // Only the last thread goes deep, so what lies below its stack is another thread's.
    let source = r#"#include <stdlib.h>
        __device__ int descend(int n) { volatile char frame[100000]; frame[n] = n; return n ? descend(n - 1) + frame[n] : 0; }
        __global__ void kernel(int* out, int n) { __syncthreads(); out[threadIdx.x] = descend(threadIdx.x == 31 ? n : 0); }
        int main(int, char** words) {
          int* out;
          cudaMalloc(&out, 32 * sizeof(int));
          kernel<<<1, 32>>>(out, atoi(words[1]));
          cudaDeviceSynchronize();
        }"#;
    let folder = Folder::with("a.cu", source);
    folder
        .scabbard("instr --device cpu nvcc a.cu -o app")
        .exits(0);
    folder.scabbard("check ./app 4").exits(0);
    folder.scabbard("check ./app 7").exits(2).says("SIGSEGV");
}

#[test]
fn matrix_instructions_and_tensor_copies_agree_with_plain_references() {
    Folder::with("a.cu", include_str!("../../tests/programs/fragments.cu"))
        .shell(
            "scabbard instr --device cpu nvcc -arch=sm_90a a.cu -o app && scabbard check ./app >&2",
        )
        .exits(0)
        .says("\n0 differ");
}

#[test]
fn a_wait_for_a_phase_that_cannot_end_stops_its_kernel() {
    let source = r#"__global__ void wait() {
          __shared__ unsigned long long barrier;
          unsigned address = __cvta_generic_to_shared(&barrier);
          asm volatile("mbarrier.init.shared.b64 [%0], 2; mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address));
          asm volatile("{ .reg .pred p; again: mbarrier.test_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }" ::"r"(address));
        }
        int main() { wait<<<1, 1>>>(); cudaDeviceSynchronize(); }"#;
    Folder::with("a.cu", source)
        .scabbard("run --device cpu a.cu")
        .says("a phase that can never end")
        .says("a.cu:5");
}
