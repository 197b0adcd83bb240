// Every thread loads a shared total as an argument, and the first then overwrites it. That is a
// race only if the others use what they loaded.
// as: hip
// expect: race(read, write)
#include "case.h"

__device__ void replace(int* total, int old, int* seen) {
  if (threadIdx.x < PICK(BLOCK, 1)) seen[threadIdx.x] = old;
  if (threadIdx.x == 0) *total = 9;  //@write
}

__global__ void pass_on(int* seen) {
  __shared__ int total;
  if (threadIdx.x == 0) total = 5;
  __syncthreads();
  replace(&total, total, seen);  //@read
  __syncthreads();
  if (threadIdx.x == 0) seen[0] += total;
}

int main() {
  int* seen = managed<int>(BLOCK);
  pass_on<<<1, BLOCK>>>(seen);
  cudaDeviceSynchronize();
  return finish(seen[0], 14);
}
