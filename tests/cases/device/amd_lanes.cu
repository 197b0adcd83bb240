// AMD's moves between lanes. Each lane gives 100 plus its number, and the host says what it must get.
// as: hip
// builds: fixed
// each: -O2 | --offload-arch=gfx1100
#include "case.h"

constexpr int OLD = 7;
static int lanes;

template <class Move>
__global__ void apply(Move move, int* got) { got[threadIdx.x] = move(100 + (int)threadIdx.x % warpSize); }

// Two wavefronts, so that a move out of one would show.
template <class Move, class Reference>
void compare(int line, Move move, Reference wanted) {
  int* got = managed<int>(2 * lanes);
  apply<<<1, 2 * lanes>>>(move, got);
  cudaDeviceSynchronize();
  for (int thread = 0; thread < 2 * lanes; thread++) {
    if (got[thread] != wanted(thread % lanes)) printf("line %d: thread %d got %d\n", line, thread, got[thread]), failures++;
  }
  cudaFree(got);
}
#define MOVE(move, wanted) compare(__LINE__, [] __device__(int x) -> int { return move; }, [](int n) -> int { return wanted; })
#define DPP(control, wanted) MOVE(__builtin_amdgcn_update_dpp(OLD, x, control, 15, 15, false), wanted)
#define SWIZZLE(pattern, source) MOVE(__builtin_amdgcn_ds_swizzle(x, pattern), 100 + (source))

#ifdef __GFX9__
#define ON_CDNA(...) __VA_ARGS__
#define ON_RDNA(...) 0
#else
#define ON_CDNA(...) 0
#define ON_RDNA(...) __VA_ARGS__
#endif

static const int QUAD[] = {3, 3, 0, 1};
static const int EIGHT[] = {7, 0, 1, 2, 6, 5, 4, 4};
static int reversed(int n) { return (n & 1) << 4 | (n & 2) << 2 | (n & 4) | (n & 8) >> 2 | (n & 16) >> 4; }

// Clang's own builtin gives an `int`, whatever it is given.
__device__ long dpp_long(long, long, int, int, int, bool) __asm("llvm.amdgcn.update.dpp.i64");
__device__ float dpp_real(float, float, int, int, int, bool) __asm("llvm.amdgcn.update.dpp.f32");

void on_every_target() {
  DPP(0x4f, 100 + n / 4 * 4 + QUAD[n % 4]);
  DPP(0x103, n % 16 < 13 ? 103 + n : OLD);
  DPP(0x112, n % 16 >= 2 ? 98 + n : OLD);
  DPP(0x125, n % 16 >= 5 ? 95 + n : 111 + n);
  DPP(0x140, 100 + n / 16 * 16 + 15 - n % 16);
  DPP(0x141, 100 + n / 8 * 8 + 7 - n % 8);
  DPP(0x159, 100 + n / 16 * 16 + 9);
  MOVE(__builtin_amdgcn_update_dpp(OLD, x, 0x111, 15, 15, true), n % 16 ? 99 + n : 0);
  MOVE(__builtin_amdgcn_update_dpp(OLD, x, 0x111, 0xa, 0x6, true), n / 16 % 2 && n % 16 >= 4 && n % 16 < 12 ? 99 + n : OLD);
  MOVE(__builtin_amdgcn_mov_dpp(x, 0x101, 15, 15, true), n % 16 < 15 ? 101 + n : 0);
  // A lane that has branched away is no source.
  MOVE(x % 3 ? __builtin_amdgcn_update_dpp(OLD, x, 0x111, 15, 15, false) : -1,
       (100 + n) % 3 == 0 ? -1 : (100 + n) % 3 == 1 || n % 16 == 0 ? OLD : 99 + n);
  MOVE(dpp_long(0, (long)x << 32, 0x140, 15, 15, false) >> 32, 100 + n / 16 * 16 + 15 - n % 16);
  MOVE(2 * dpp_real(0, x / 2.f, 0x141, 15, 15, false), 100 + n / 8 * 8 + 7 - n % 8);

  SWIZZLE(0x804f, n / 4 * 4 + QUAD[n % 4]);
  SWIZZLE(0x041f, n % 2 ? n - 1 : n + 1);
  SWIZZLE(0x01e0, n / 32 * 32 + 15);
  SWIZZLE(0x1c1f, n / 8 * 8 + 7 - n % 8);
  SWIZZLE(0xc020, n / 32 * 32 + (n + 1) % 32);
  SWIZZLE(0xc460, n / 32 * 32 + (n + 29) % 32);
  SWIZZLE(0xe000, n / 32 * 32 + reversed(n));
  MOVE(x % 2 ? __builtin_amdgcn_ds_swizzle(x, 0x041f) : -1, n % 2 ? 0 : -1);

  MOVE(__builtin_amdgcn_ds_permute(4 * (x - 100 + 3), x), 100 + (n + lanes - 3) % lanes);
  MOVE(__builtin_amdgcn_ds_permute(4 * ((x - 100) / 2), x), n < lanes / 2 ? 101 + 2 * n : 0);
  MOVE(__builtin_amdgcn_ds_bpermute(4 * (x - 100 + 3), x), 100 + (n + 3) % lanes);
  MOVE(__builtin_amdgcn_readlane(x, 21), 121);
  MOVE(x > 104 ? __builtin_amdgcn_readfirstlane(x) : 0, n > 4 ? 105 : 0);
}

void on_cdna() {
  MOVE(ON_CDNA(__builtin_amdgcn_update_dpp(OLD, x, 0x130, 15, 15, false)), n < 63 ? 101 + n : OLD);
  MOVE(ON_CDNA(__builtin_amdgcn_update_dpp(OLD, x, 0x134, 15, 15, false)), n < 63 ? 101 + n : 100);
  MOVE(ON_CDNA(__builtin_amdgcn_update_dpp(OLD, x, 0x138, 15, 15, false)), n > 0 ? 99 + n : OLD);
  MOVE(ON_CDNA(__builtin_amdgcn_update_dpp(OLD, x, 0x13c, 15, 15, false)), n > 0 ? 99 + n : 163);
  MOVE(ON_CDNA(__builtin_amdgcn_update_dpp(OLD, x, 0x142, 0xa, 15, false)), n / 16 == 1 ? 115 : n / 16 == 3 ? 147 : OLD);
  MOVE(ON_CDNA(__builtin_amdgcn_update_dpp(OLD, x, 0x143, 0xc, 15, false)), n >= 32 ? 131 : OLD);
}

__device__ int write_lane(int, int, int) __asm("llvm.amdgcn.writelane.i32");

void on_rdna() {
  DPP(0x163, 100 + n / 4 * 4 + 3 - n % 4);
  MOVE(ON_RDNA(__builtin_amdgcn_mov_dpp8(x, 044562107)), 100 + n / 8 * 8 + EIGHT[n % 8]);
  MOVE(ON_RDNA(__builtin_amdgcn_permlane16(OLD, x, 0x87654321, 0x0fedcba9, false, false)), 100 + n / 16 * 16 + (n + 1) % 16);
  MOVE(ON_RDNA(__builtin_amdgcn_permlanex16(OLD, x, 0x76543210, 0xfedcba98, false, false)), n < 16 ? 116 + n : 84 + n);
  MOVE(ON_RDNA(__builtin_amdgcn_permlane64(x)), 100 + n);
  MOVE(write_lane(OLD, 5, x), n == 5 ? OLD : 100 + n);
}

int main() {
  cudaDeviceGetAttribute(&lanes, cudaDevAttrWarpSize, 0);
  on_every_target();
  lanes == 64 ? on_cdna() : on_rdna();
  return finish(failures, 0);
}
