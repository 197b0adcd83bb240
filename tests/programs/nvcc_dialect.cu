// What nvcc takes and clang alone does not. It prints PASS. With -DRACE, the marked lines race.
#include <assert.h>
#include <stdio.h>

#define NUMBER "d"
#define LAUNCH_ONE(kernel, ...) kernel << <1, {1}>> > (__VA_ARGS__)

struct Total {
  int value = 7;
  __device__ Total() = default;
  __device__ ~Total() { value = -1; }
  __host__ __device__ int twice() const;
  __device__ void add(int amount);
};
int Total::twice() const { return 2 * value; }
void Total::add(int amount) { atomicAdd(&value, amount); }

struct Plain {
  __device__ Plain() = default;
  __device__ Plain(int) {}
};

__host__ __device__ int both_sides();
__device__ int both_sides() { return 5; }

template <int Count>
__global__ void add_up(int* out) {
  /* Neither is constructed; nor is this a __shared__ variable. */
  static __shared__ __align__(64) Total first, rest[Count];
  auto index = threadIdx;
  int thread = index.y * blockDim.x + index.x;
  if (thread == 0) first.value = rest[Count - 1].value = 0;  //@clear
#ifndef RACE
  __syncthreads();
#endif
  auto add = [] __device__(int amount) { first.add(amount); };  //@add
  add(thread);
  __syncthreads();
#pragma unroll
  if (thread == 0) out[blockIdx.x] = first.twice() + sizeof rest / sizeof first + (size_t)&first % 64;
}

__global__ void hints(long* numbers, float4* quads) {
  __stcs(numbers, 1);
  __stcg(numbers + 1, __ldca(numbers) + 1);
  __stwb(numbers + 2, __ldlu(numbers + 1) + 1);
  __stwt(numbers + 3, __ldcs(numbers + 2) + __ldcg(numbers) + __ldcv(numbers));
  __stcs(quads, make_float4(1, 2, 3, __tanhf(0)));
  __stwb(quads + 1, __ldlu(quads));
}

__global__ void lanes(int* out) {
  int lane;
  asm("mov.u32 %0, %laneid;" : "=r"(lane));
  out[threadIdx.x] = lane + both_sides();
}

int main(int count, char**) {
  register long wide = count + 1;
  int* out;
  long* numbers;
  float4* quads;
  cudaMallocManaged(&out, 32 * sizeof *out);
  cudaMallocManaged(&numbers, 4 * sizeof *numbers);
  cudaMallocManaged(&quads, 2 * sizeof *quads);

  add_up<3><<<{wide}, {32, 2, 1}>>>(out);
  LAUNCH_ONE(hints, numbers, quads);
  cudaDeviceSynchronize();
  assert(out[0] == 64 * 63 + 3 && out[1] == out[0]);
  assert(numbers[3] == 5 && quads[1].z == 3 && quads[1].w == 0);
  lanes<< < 1, 32 >> >(out);
  cudaDeviceSynchronize();
  assert(out[31] == 31 + 5);

  Plain plain;
  Total* total = new (numbers) Total;
  assert(total->twice() == 14 && both_sides() == 5);
  assert(isfinite(1.f) && !isnan(1.) && rsqrtf(4) == .5f && umin(3, 2) == 2 && llmax(-1, 1) == 1);
  static_assert(__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10 == CUDART_VERSION, "");
  printf("PASS %"NUMBER"\n", count);
}
