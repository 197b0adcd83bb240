// Host and device code are analysed together: the PE's number reaches the kernel as an argument.
// as: cuda
// expect: collective-mismatch(barrier)
#include <nvshmem.h>
#include <nvshmemx.h>

#include "case.h"

__global__ void step(int pe) {
  if (pe > 0 && threadIdx.x == 0) nvshmem_barrier_all();  //@barrier
}

int main() {
  nvshmem_init();
  step<<<1, 32>>>(PICK(nvshmem_my_pe(), nvshmem_n_pes()));
  cudaDeviceSynchronize();
  nvshmem_finalize();
}
