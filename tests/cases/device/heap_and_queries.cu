// A kernel's own heap starts unwritten, and the queries describe the kernel that they are asked about.
// expect: unmatched-read(read)
#include "case.h"

#ifdef __HIP__
#define API(name) hip##name
#else
#define API(name) cuda##name
#endif

__global__ void make(int** blocks) {
  blocks[threadIdx.x] = (int*)malloc(2 * sizeof(int));
  blocks[threadIdx.x][PICK(0, 1)] = threadIdx.x;
}

__global__ __launch_bounds__(128) void add_up(int** blocks, int* total) {
  __shared__ int values[64];
  values[threadIdx.x] = blocks[threadIdx.x][1];  //@read
  free(blocks[threadIdx.x]);
  __syncthreads();
  atomicAdd(total, values[63 - threadIdx.x]);
}

int main() {
  int **blocks = managed<int*>(64), *total = managed<int>(), resident = 0, grid = 0, block = 0;
  *total = 0;
  make<<<1, 64>>>(blocks);
  add_up<<<1, 64>>>(blocks, total);
  cudaDeviceSynchronize();
  API(FuncAttributes) traits;
  API(FuncGetAttributes)(&traits, (const void*)add_up);
  API(OccupancyMaxActiveBlocksPerMultiprocessor)(&resident, add_up, 64, 0);
  API(OccupancyMaxPotentialBlockSize)(&grid, &block, add_up, 0, 0);
  CHECK(traits.sharedSizeBytes == 256 && traits.maxThreadsPerBlock == 128);
  CHECK(resident > 0 && grid > 0 && block > 0 && block <= 128);
  return finish(failures + *total, 63 * 32);
}
