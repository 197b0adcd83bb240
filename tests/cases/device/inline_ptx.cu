// Inline PTX, as CUDA's own headers write it. Its loads and stores are checked like any others.
// as: cuda
// recorders: both
// expect: race(store, read)
#include "case.h"

#define ASM1(text, ...) [&] { unsigned r; asm(text : "=r"(r) : __VA_ARGS__); return r; }()

__global__ void compute(unsigned* out, const unsigned* in) {
  __shared__ unsigned cell;
  unsigned x = in[0], lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  unsigned next = ASM1("{ .reg .pred p; .reg .u32 t; shfl.sync.down.b32 t|p, %1, 1, 31, -1; mov.u32 %0, 7; @p add.u32 %0, t, 100; }", "r"(lane));
  if (lane == 31) out[0] = next;
  if (lane != 3) return;
  out[1] = next + (x << (29 + lane));
  out[2] = ASM1("bfe.u32 %0, %1, 8, 12;", "r"(x));
  out[3] = ASM1("prmt.b32 %0, %1, %1, 0x0123;", "r"(x));
  out[4] = ASM1("lop3.b32 %0, %1, %2, %3, 0x96;", "r"(x), "r"(0xffu), "r"(1u));
  out[5] = ASM1("cvt.rni.s32.f32 %0, %1;", "f"(2.5f));
  out[6] = ASM1("ld.global.nc.u32 %0, [%1 + 4];", "l"(in));
  asm volatile("st.shared.u32 [%0], %1;" ::"r"((unsigned)__cvta_generic_to_shared(&cell)), "r"(9) : "memory");
  out[7] = *(volatile unsigned*)&cell;
  asm volatile("st.global.v2.u32 [%0], {%1, %2};" ::"l"(out + 8), "r"(5), "r"(6) : "memory");  //@store
}

int main() {
  unsigned *in = managed<unsigned>(2), *out = managed<unsigned>(10);
  in[0] = 0x12345678, in[1] = 42;
  compute<<<1, 32>>>(out, in);
  FIX(cudaDeviceSynchronize());
  unsigned last = out[9];  //@read
  cudaDeviceSynchronize();
  const unsigned expected[] = {7, 104, 0x456, 0x78563412, 0x12345686, 2, 42, 9, 5, 6};
  for (int i = 0; i < 10; i++) CHECK(out[i] == expected[i]);
  return finish(failures + (last != 6), 0);
}
