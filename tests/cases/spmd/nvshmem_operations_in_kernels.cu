// A kernel's own operations: a fetch that is read early, a put that meets its target's load, a
// load before its signal, and a kernel that the host's barrier does not wait for.
// needs: nvshmem
// expect: race(fetch, early) race(put, load) race(data, unsignalled) race(fill, late)
#include <nvshmem.h>
#include <nvshmemx.h>

#include "case.h"

__global__ void pull(long* cells, long* out) {
  nvshmem_long_get_nbi(cells + 1, cells, 1, 1 - nvshmem_my_pe());  //@fetch
  FIX(nvshmem_quiet());
  *out = cells[1];  //@early
}

__global__ void push(long* cells, long* out) {
  if (threadIdx.x == 0) nvshmem_long_p(cells + 2, 1, 1 - nvshmem_my_pe());  //@put
  FIX(nvshmemx_barrier_all_block());
  out[threadIdx.x] = cells[2 + threadIdx.x];  //@load
}

__global__ void signal(long* cells, uint64_t* flag, long* out) {
  if (nvshmem_my_pe() == 0) {
    nvshmem_long_p(cells + 4, 1, 1);  //@data
    nvshmem_fence();
    nvshmemx_signal_op(flag, 1, NVSHMEM_SIGNAL_SET, 1);
  } else {
    FIX(nvshmem_signal_wait_until(flag, NVSHMEM_CMP_EQ, 1));
    *out = cells[4];  //@unsignalled
    nvshmem_signal_wait_until(flag, NVSHMEM_CMP_EQ, 1);
  }
}

__global__ void fill(long* cells) {
  cells[5 + threadIdx.x] = 1;  //@fill
}

int main() {
  long* out;
  nvshmem_init();
  long* cells = (long*)nvshmem_calloc(8, sizeof(long));
  uint64_t* flag = (uint64_t*)nvshmem_calloc(1, sizeof(uint64_t));
  cudaMalloc(&out, 2 * sizeof(long));
  pull<<<1, 1>>>(cells, out);
  nvshmemx_barrier_all_on_stream(0);
  void* arguments[] = {&cells, &out};
  nvshmemx_collective_launch((const void*)push, 1, 2, arguments, 0, 0);
  nvshmemx_barrier_all_on_stream(0);
  signal<<<1, 1>>>(cells, flag, out);
  nvshmemx_barrier_all_on_stream(0);
  fill<<<1, 2>>>(cells);
  FIX(cudaDeviceSynchronize());
  nvshmem_barrier_all();
  printf("%ld\n", nvshmem_long_g(cells + 5, 1 - nvshmem_my_pe()));  //@late
  cudaDeviceSynchronize();
  nvshmem_finalize();
}
