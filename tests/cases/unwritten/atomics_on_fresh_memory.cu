// Whichever of two streams adds first, it reads a counter that nothing wrote. An exchange can be a plain store.
// expect: unmatched-read(add)
#include "case.h"

__global__ void count(int* total, int* flag) {
  atomicAdd(total, 1);  //@add
  atomicExch(flag, 1);
}

int main() {
  int *total = managed<int>(), *flag = managed<int>();
  FIX(*total = 0);
  for (int side = 0; side < 2; side++) {
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    count<<<1, BLOCK, 0, stream>>>(total, flag);
  }
  cudaDeviceSynchronize();
  return finish(*total + *flag, 2 * BLOCK + 1);
}
