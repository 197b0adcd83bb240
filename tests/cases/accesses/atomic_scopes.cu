// A device-scope atomic does not cover the host. A system-scope one does.
// expect: race(device, host)
#include "case.h"

__global__ void count(int* total) {
  PICK(atomicAdd, atomicAdd_system)(total, 1);  //@device
}

int main() {
  int* total = managed<int>();
  *total = 0;
  count<<<2, BLOCK>>>(total);
  __atomic_fetch_add(total, 1, __ATOMIC_RELAXED);  //@host
  cudaDeviceSynchronize();
  return finish(*total, 2 * BLOCK + 1);
}
