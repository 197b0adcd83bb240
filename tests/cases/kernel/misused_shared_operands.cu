// Copies, barriers and clusters are given shared memory that they cannot use.
// as: cuda
// flags: --offload-arch=sm_90
// expect: use-after-free(ended) out-of-bounds(outside) invalid-access(misaligned) barrier-divergence(surplus)
#include <cooperative_groups.h>

#include "case.h"

__global__ void __cluster_dims__(2, 1, 1) swap_ranks(int* out) {
  __shared__ int rank;
  auto cluster = cooperative_groups::this_cluster();
  rank = blockIdx.x;
  cluster.sync();
  out[blockIdx.x] = *cluster.map_shared_rank(&rank, 1 - cluster.block_rank());  //@ended
  FIX(cluster.sync());
}

__global__ void copy(const int* in) {
  extern __shared__ int slots[];
  unsigned start = __cvta_generic_to_shared(slots);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(start + PICK(64, 48)), "l"(in));  //@outside
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(start), "l"(in + PICK(1, 4)));  //@misaligned
  asm volatile("cp.async.wait_all;");
}

__global__ void arrive() {
  __shared__ unsigned long long barrier;
  unsigned address = __cvta_generic_to_shared(&barrier);
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address), "r"(PICK(1, 2)));
  asm volatile("mbarrier.arrive.shared.b64 _, [%0], 2;" ::"r"(address));  //@surplus
}

int main() {
  int* out = managed<int>(8);
  cudaMemset(out, 0, 8 * sizeof(int));
  swap_ranks<<<3, 1>>>(out);
  CHECK(cudaGetLastError() == cudaErrorInvalidClusterSize);
  swap_ranks<<<4, 1>>>(out);
  copy<<<1, 1, 64>>>(out);
  arrive<<<1, 1>>>();
  cudaDeviceSynchronize();
  for (int block = 0; block < 4; block++) CHECK(out[block] == (block ^ 1));
  cudaFree(out);
  return finish(failures, 0);
}
