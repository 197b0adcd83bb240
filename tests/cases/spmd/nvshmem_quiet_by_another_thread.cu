// The last thread completes the first one's fetch, which is not followed, and so is not reported.
// needs: nvshmem
// builds: fixed
#include <nvshmem.h>

#include "case.h"

__global__ void pull(long* cells, long* out) {
  if (threadIdx.x == 0) nvshmem_long_get_nbi(cells + 1, cells, 1, 1 - nvshmem_my_pe());
  __syncthreads();
  if (threadIdx.x == 31) nvshmem_quiet();
  __syncthreads();
  out[threadIdx.x] = cells[1];
}

int main() {
  long* out;
  nvshmem_init();
  long* cells = (long*)nvshmem_calloc(2, sizeof(long));
  cudaMalloc(&out, 32 * sizeof(long));
  pull<<<1, 32>>>(cells, out);
  cudaDeviceSynchronize();
  nvshmem_finalize();
}
