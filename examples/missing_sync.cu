// The host reads a kernel's result without waiting for it. Build with -DFIXED to add the wait.
#include <cstdio>

__global__ void square(int* values, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] = i * i;
}

int main() {
  const int count = 1000;
  int* values;
  cudaMallocManaged(&values, count * sizeof(int));

  square<<<4, 256>>>(values, count);
#ifdef FIXED
  cudaDeviceSynchronize();
#endif
  printf("12 squared is %d\n", values[12]);

  cudaFree(values);
}
