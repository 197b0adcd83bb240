// Shuffles and votes, with the target's number of lanes, in diverged code and in a partial warp.
// builds: fixed
// each: | --offload-arch=gfx1100 | -DLLVM_19
#include "case.h"

#ifdef __HIP__
#define WARP(name, mask, ...) __##name(__VA_ARGS__)
#define LANES __AMDGCN_WAVEFRONT_SIZE
#else
#define WARP(name, mask, ...) __##name##_sync(mask, __VA_ARGS__)
#define LANES 32
#endif

struct Seen {
  int size, picked, up, down, crossed, any, all, diverged, rejoined, looped;
  double wide;
  unsigned long long ballot;
};

__global__ void observe(Seen* out) {
  int t = threadIdx.x, lane = t % warpSize;
  Seen& seen = out[t];
  seen.size = warpSize;
  seen.picked = WARP(shfl, ~0u, t, 3, 8);
  seen.up = WARP(shfl_up, ~0u, t, 2, 16);
  seen.crossed = WARP(shfl_xor, ~0u, t, 5);
  seen.wide = WARP(shfl, ~0u, t * 0.5, 1);
  seen.ballot = WARP(ballot, ~0u, lane % 2);
  seen.any = !!WARP(any, ~0u, t == 5);
  seen.all = !!WARP(all, ~0u, t != 5);
  seen.down = t < 2 * warpSize ? WARP(shfl_down, ~0u, t, 3) : 0;
  seen.diverged = lane < 4 ? __popcll(WARP(ballot, 0xf, 1)) : 0;
  seen.rejoined = __popcll(WARP(ballot, ~0u, 1));
  int total = 0;
  for (int round = 0; round < 3; round++) {
    total += __popcll(WARP(ballot, ~0u, 1));
    if (lane < 2) total += __popcll(WARP(ballot, 0x3, 1)) * 1000;
  }
  seen.looped = total;
}

int main() {
  const int threads = 2 * LANES + 16;
  Seen* all = managed<Seen>(threads);
  observe<<<1, threads>>>(all);
  cudaDeviceSynchronize();
  for (int t = 0; t < threads; t++) {
    const Seen& seen = all[t];
    int lane = t % LANES, present = t < 2 * LANES ? LANES : 16;
    CHECK(seen.size == LANES);
    CHECK(seen.picked == t / 8 * 8 + 3);
    CHECK(seen.up == (t % 16 < 2 ? t : t - 2));
    CHECK(seen.crossed == (t ^ 5));
    CHECK(seen.wide == (t - lane + 1) * 0.5);
    CHECK(seen.ballot == 0xaaaaaaaaaaaaaaaaull >> (64 - present));
    CHECK(seen.any == (t < LANES) && seen.all == (t >= LANES));
    CHECK(t >= 2 * LANES || seen.down == (lane + 3 < LANES ? t + 3 : t));
    CHECK(seen.diverged == (lane < 4 ? 4 : 0));
    CHECK(seen.rejoined == present);
    CHECK(seen.looped == 3 * present + (lane < 2 ? 6000 : 0));
  }
  cudaDeviceProp properties;
  int size = 0;
  cudaGetDeviceProperties(&properties, 0);
  cudaDeviceGetAttribute(&size, cudaDevAttrWarpSize, 0);
  CHECK(properties.warpSize == LANES && size == LANES && properties.maxThreadsPerBlock == 1024);
  return finish(failures, 0);
}
