// Device, constant and managed variables. The host reads the managed one too soon.
// expect: race(count, read)
#include "case.h"

__constant__ int weights[4] = {1, 2, 3, 4};
__device__ int total = 100;
__device__ int* where = &total;
__managed__ int launches = 5;

__global__ void weigh() {
  atomicAdd(where, weights[threadIdx.x]);
  if (threadIdx.x == 0) launches++;  //@count
}

int main() {
  int heavier[2] = {30, 40}, result = 0;
  launches += 10;
  weigh<<<1, 4>>>();
  cudaMemcpyToSymbol(weights, heavier, sizeof heavier, 2 * sizeof(int));
  weigh<<<1, 4>>>();
  FIX(cudaDeviceSynchronize());
  int seen = launches;  //@read
  cudaMemcpyFromSymbol(&result, total, sizeof result);
  return finish(result + seen, 183 + 17);
}
