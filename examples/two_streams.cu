// Each step scales a field on one stream, and copies it out on another. Odd steps forget to wait.
#include <cstdio>

__global__ void scale(float* field) { field[threadIdx.x] *= 2; }

void step(int number, float* field, float* saved, cudaStream_t compute, cudaStream_t copy, cudaEvent_t done) {
  scale<<<1, 256, 0, compute>>>(field);
  cudaEventRecord(done, compute);
  if (number % 2 == 0) cudaStreamWaitEvent(copy, done);
  cudaMemcpyAsync(saved, field, 256 * sizeof(float), cudaMemcpyDeviceToHost, copy);
  cudaDeviceSynchronize();
}

int main() {
  float *field, *saved;
  cudaStream_t compute, copy;
  cudaEvent_t done;
  cudaStreamCreate(&compute);
  cudaStreamCreate(&copy);
  cudaEventCreate(&done);
  cudaMalloc(&field, 256 * sizeof(float));
  cudaMallocHost(&saved, 256 * sizeof(float));
  cudaMemset(field, 0, 256 * sizeof(float));
  for (int number = 0; number < 3; number++) step(number, field, saved, compute, copy, done);
  printf("%g\n", saved[0]);
}
