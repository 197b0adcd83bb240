// Half and bfloat16, <cuda/atomic>, cooperative groups with a grid barrier, and what nvcc gives the host.
// as: cuda
// builds: fixed
#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cuda/atomic>

#include "case.h"

namespace groups = cooperative_groups;

struct Results {
  float half_sum, half_pair, brain;
  int counter, parts[6], seen[6], tile_sum;
};

__global__ void compute(Results* out, float x) {
  groups::grid_group grid = groups::this_grid();
  auto tile = groups::tiled_partition<8>(groups::this_thread_block());
  cuda::atomic_ref<int, cuda::thread_scope_device>(out->counter).fetch_add(2, cuda::memory_order_acq_rel);
  int sum = tile.thread_rank();
  for (int distance = 4; distance > 0; distance /= 2) sum += tile.shfl_down(sum, distance);
  if (threadIdx.x == 0) out->parts[blockIdx.x] = blockIdx.x + 1;
  grid.sync();
  if (threadIdx.x == 0) out->seen[blockIdx.x] = out->parts[5 - blockIdx.x];
  if (grid.thread_rank() != 8) return;
  out->tile_sum = sum;
  out->half_sum = __hadd(__float2half(2048), __float2half(x));
  out->half_pair = __high2float(__hfma2(__floats2half2_rn(1, x), __float2half2_rn(2), __float2half2_rn(0.5)));
  out->brain = __hmul(__float2bfloat16(257), __float2bfloat16(x));
}

int main() {
  Results* out = managed<Results>();
  *out = {};
  float x = 3;
  void* arguments[] = {&out, &x};
  CHECK(cudaLaunchCooperativeKernel((void*)compute, 6, 64, arguments) == cudaSuccess);
  cudaDeviceSynchronize();
  CHECK(out->counter == 2 * 6 * 64 && out->tile_sum == 28);
  for (int block = 0; block < 6; block++) CHECK(out->seen[block] == 6 - block);
  CHECK(out->half_sum == 2052 && out->half_pair == 6.5 && out->brain == 768);
  CHECK(min(3, 2u) == 2 && max(1.5f, 1) == 1.5f);
  return finish(failures, 0);
}
