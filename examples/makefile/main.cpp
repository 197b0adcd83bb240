#include <cuda_runtime.h>

#include <cstdio>

void scale(float* values, int count);
extern "C" double seconds();

int main(int count, char**) {
  float* values;
  cudaMallocManaged(&values, 32 * sizeof(float));
  for (int i = 0; i < 32; i++) values[i] = i;
  scale(values, 32);
  if (count > 1) cudaDeviceSynchronize();
  printf("%g after %.2f s\n", values[21], seconds());
}
