// The stream already orders these kernels, and the copy at the end waits for them.
// Try: scabbard run --advice examples/needless_wait.cu
#include <cstdio>

__global__ void step(float* values, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] = values[i] / 2 + 1;
}

int main() {
  const int count = 1 << 16;
  float *values, last;
  cudaMalloc(&values, count * sizeof(float));
  cudaMemset(values, 0, count * sizeof(float));
  for (int round = 0; round < 100; round++) {
    step<<<count / 256, 256>>>(values, count);
    cudaDeviceSynchronize();
  }
  cudaMemcpy(&last, values + count - 1, sizeof last, cudaMemcpyDeviceToHost);
  printf("the values tend to %g\n", last);
  cudaFree(values);
}
