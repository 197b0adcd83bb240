// AMD's buffer instructions and its libraries' assembly. An access beyond a descriptor's range does
// nothing, and one within it is checked like any other.
// as: hip
// expect: out-of-bounds(overrun)
// expect: race(write, read)
#include "case.h"

using Words = unsigned __attribute__((ext_vector_type(4)));
using Descriptor = int __attribute__((ext_vector_type(4)));
constexpr int RAW = 0x00020000;

// As Composable Kernel declares them.
__device__ float load_raw(Descriptor, int, int, int) __asm("llvm.amdgcn.raw.buffer.load.f32");
__device__ int load_indexed(Descriptor, int, int, int, int) __asm("llvm.amdgcn.struct.buffer.load.i32");
__device__ void store_indexed(int, Descriptor, int, int, int, int) __asm("llvm.amdgcn.struct.buffer.store.i32");
__device__ int add_raw(int, Descriptor, int, int, int) __asm("llvm.amdgcn.raw.buffer.atomic.add.i32");
__device__ int least_raw(int, Descriptor, int, int, int) __asm("llvm.amdgcn.raw.buffer.atomic.smin.i32");
__device__ float add_real_raw(float, Descriptor, int, int, int) __asm("llvm.amdgcn.raw.buffer.atomic.fadd.f32");
__device__ int swap_if_raw(int, int, Descriptor, int, int, int) __asm("llvm.amdgcn.raw.buffer.atomic.cmpswap.i32");

__device__ Descriptor describe(void* base, int stride, int records) {
  return {(int)(long)base, (int)((long)base >> 32) | stride << 16, records, RAW};
}

__device__ __amdgpu_buffer_rsrc_t buffer(void* base, int bytes) { return __builtin_amdgcn_make_buffer_rsrc(base, 0, bytes, RAW); }

// The range ends in the middle of the third thread's four words.
__global__ void copy_edge(int* from, int* to) {
  Words words = __builtin_amdgcn_raw_buffer_load_b128(buffer(from, 40), 16 * threadIdx.x, 0, 0);
  __builtin_amdgcn_raw_buffer_store_b128(words + 1, buffer(to, 60), 16 * threadIdx.x, 0, 0);
}

__global__ void mixed(int* table, float* real, int* got) {
  got[0] = __builtin_amdgcn_raw_buffer_load_b8(buffer(table, 8), 4, 8, 0);
  got[1] = load_indexed(describe(table, 8, 5), 4, 4, 0, 0);
  got[2] = load_indexed(describe(table, 8, 5), 5, 0, 0, 0);
  got[3] = (int)load_raw(describe(real, 0, 4), 0, 0, 0);
  got[4] = (int)load_raw(describe(real, 0, 4), -4, 0, 0);
  got[5] = swap_if_raw(70, 11, describe(table, 0, 8), 4, 0, 0);
  store_indexed(80, describe(table, 8, 5), 1, 0, 0, 0);
  __builtin_amdgcn_raw_buffer_store_b16(90, buffer(table, 16), 12, 0, 0);
}

__global__ void update(int* totals, float* real) {
  add_raw(2, describe(totals, 0, 8), threadIdx.x < 10 ? 0 : 8, 0, 0);
  least_raw(-(int)threadIdx.x, describe(totals, 0, 8), 4, 0, 0);
  add_real_raw(0.5f, describe(real, 0, 4), 0, 0, 0);
}

__global__ void fill(int* ten, int bytes) {
  __builtin_amdgcn_raw_buffer_store_b32(1, buffer(ten, bytes), 4 * threadIdx.x, 0, 0);  //@overrun
}

__global__ void reverse(int* words, int* got) {
  __builtin_amdgcn_raw_buffer_store_b32(threadIdx.x, buffer(words, 512), 4 * threadIdx.x, 0, 0);  //@write
  __builtin_amdgcn_s_waitcnt(0);
  FIX(asm volatile("s_waitcnt lgkmcnt(0) \n s_barrier" ::);)
  got[threadIdx.x] = __builtin_amdgcn_raw_buffer_load_b32(buffer(words, 512), 508 - 4 * threadIdx.x, 0, 0);  //@read
}

// As rocPRIM passes a flag and a value from block to block.
__global__ void pass_on(__uint128_t* message, signed char* byte, int* got) {
  if (blockIdx.x == 1) {
    __uint128_t sent = (__uint128_t)42 << 64 | 1;
    asm volatile("global_store_dwordx4 %0, %1 off sc1\t\ns_waitcnt vmcnt(0)" ::"v"(message), "v"(sent) : "memory");
    return;
  }
  __uint128_t seen = 0;
  while (!seen) asm volatile("flat_load_dwordx4 %0, %1 sc1\t\ns_waitcnt vmcnt(0)" : "=v"(seen) : "v"(message) : "memory");
  got[0] = seen >> 64;
  asm volatile("flat_load_sbyte %0, %1 sc0 nt\n\ts_waitcnt(%2)" : "=v"(got[1]) : "v"(byte), "I"(0));
}

int main() {
  int *table = managed<int>(10), *got = managed<int>(128), *totals = managed<int>(2), *words = managed<int>(128);
  float* real = managed<float>();
  for (int i = 0; i < 10; i++) table[i] = 10 + i;
  got[15] = -1, totals[0] = totals[1] = 0, *real = 3;

  copy_edge<<<1, 64>>>(table, got);
  cudaDeviceSynchronize();
  for (int i = 0; i < 16; i++) CHECK(got[i] == (i < 10 ? 11 + i : i < 15 ? 1 : -1));

  mixed<<<1, 1>>>(table, real, got);
  update<<<1, 64>>>(totals, real);
  cudaDeviceSynchronize();
  CHECK(got[0] == 13 && got[1] == 19 && got[2] == 0 && got[3] == 3 && got[4] == 0 && got[5] == 11);
  CHECK(table[1] == 70 && table[2] == 80 && table[3] == 90);
  CHECK(totals[0] == 20 && totals[1] == -63 && *real == 35);

  fill<<<1, 64>>>(table, PICK(44, 40));
  for (int i = 0; i < 128; i++) words[i] = 0;
  reverse<<<1, 128>>>(words, got);
  cudaDeviceSynchronize();
  CHECK(table[9] == 1 && got[0] == 127 && got[127] == 0);

  __uint128_t* message = managed<__uint128_t>();
  signed char* byte = managed<signed char>();
  *message = 0, *byte = -5;
  pass_on<<<2, 1>>>(message, byte, got);
  cudaDeviceSynchronize();
  CHECK(got[0] == 42 && got[1] == -5);
  return finish(failures, 0);
}
