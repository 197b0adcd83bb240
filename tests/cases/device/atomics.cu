// Atomics from two streams at once. At device scope they do not race with each other.
// builds: fixed
#include "case.h"

struct Totals {
  int sum, least, most, bits, swapped, wide;
  unsigned wrapped;
  unsigned long long big;
  float single;
  double precise;
};

__global__ void count(Totals* totals) {
  __shared__ int local;
  int i = THREAD_INDEX;
  if (threadIdx.x == 0) local = 0;
  __syncthreads();
  atomicAdd(&local, 1);
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(&totals->sum, local);
  atomicMin(&totals->least, -i);
  atomicMax(&totals->most, i);
  atomicOr(&totals->bits, 1 << i % 20);
  atomicInc(&totals->wrapped, 999);
  atomicAdd(&totals->big, 1ull << 32);
  atomicAdd(&totals->single, 0.5f);
  atomicAdd(&totals->precise, 0.25);
  atomicAdd_system(&totals->wide, 1);
  for (int seen = 0, assumed = -1; assumed != seen;) {
    assumed = seen;
    seen = atomicCAS(&totals->swapped, assumed, assumed + 1);
  }
}

int main() {
  Totals* totals = managed<Totals>();
  *totals = {};
  for (int side = 0; side < 2; side++) {
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    count<<<N / BLOCK, BLOCK, 0, stream>>>(totals);
  }
  __atomic_fetch_add(&totals->wide, 1, __ATOMIC_RELAXED);
  cudaDeviceSynchronize();
  CHECK(totals->sum == 2 * N && totals->swapped == 2 * N && totals->wide == 2 * N + 1);
  CHECK(totals->least == 1 - N && totals->most == N - 1 && totals->bits == 0xfffff && totals->wrapped == 2 * N % 1000);
  CHECK(totals->big == 2ull * N << 32 && totals->single == N && totals->precise == N / 2);
  return finish(failures, 0);
}
