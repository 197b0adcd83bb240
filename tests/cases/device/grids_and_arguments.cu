// Three-dimensional grids, and every shape of kernel argument.
// builds: fixed
#include "case.h"

struct Empty {};
struct Mixed {
  char tag;
  double scale;
  short offsets[3];
};
struct alignas(32) Aligned {
  int value;
};
struct Shape {
  __device__ virtual int sides() const = 0;
};
struct Square : Shape {
  __device__ int sides() const override { return 4; }
};

__global__ void number(int* out) {
  int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  int index = block * blockDim.x * blockDim.y * blockDim.z + thread;
  out[index] = index;
  if (thread % 7 == 3) __threadfence();
  __syncthreads();
  out[index] += threadIdx.z * 1000 + threadIdx.y * 100000;
}

__global__ void take(Empty, bool flag, Mixed mixed, char small, Aligned aligned, float real, double* out) {
  mixed.offsets[threadIdx.x % 3] += 1;  // Each thread has a copy of its own.
  out[threadIdx.x] = flag + mixed.tag + mixed.scale * (mixed.offsets[0] + mixed.offsets[1] + mixed.offsets[2]) + small +
                     aligned.value + real + (size_t)&aligned % 32;
}

template <class Body>
__global__ void each(Body body) {
  body(THREAD_INDEX);
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

int main() {
  int* numbers = managed<int>(24 * 60);
  number<<<dim3(2, 3, 4), dim3(5, 4, 3)>>>(numbers);
  cudaDeviceSynchronize();
  for (int i = 0; i < 24 * 60; i++) CHECK(numbers[i] == i + i % 60 / 20 * 1000 + i % 20 / 5 * 100000);

  double* sums = managed<double>(8);
  take<<<1, 8>>>({}, true, {2, 0.5, {1, 2, 4}}, -3, {100}, 0.25f, sums);
  cudaDeviceSynchronize();
  for (int i = 0; i < 8; i++) CHECK(sums[i] == 104.25);

  int base = 7;
  each<<<2, 5>>>([=] __device__(int i) {
    Square square;
    const Shape* volatile shape = &square;
    numbers[i] = base + fibonacci(i) + shape->sides();
  });
  cudaDeviceSynchronize();
  CHECK(numbers[9] == 45);

  number<<<1, 1025>>>(numbers);
  CHECK(cudaGetLastError() == cudaErrorInvalidConfiguration);
  CHECK(cudaGetLastError() == cudaSuccess);
  return finish(failures, 0);
}
