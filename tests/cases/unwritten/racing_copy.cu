// A copy runs ahead of the kernel that it races with. That is the race alone, not an unmatched read later on.
// expect: race(fill, copy)
#include "case.h"

__global__ void fill_when_told(int* out, int* go) {
  while (__atomic_load_n(go, __ATOMIC_RELAXED) == 0) {}
  out[threadIdx.x] = 6;  //@fill
}

int main() {
  int *data, *pinned, *last = managed<int>(BLOCK), *go = managed<int>();
  cudaStream_t stream;
  cudaMalloc(&data, BYTES);
  cudaMallocHost(&pinned, BYTES);
  cudaStreamCreateWithFlags(&stream, PICK(cudaStreamNonBlocking, cudaStreamDefault));
  *go = PICK(0, 1);
  fill_when_told<<<1, BLOCK, 0, stream>>>(data, go);
  cudaMemcpy(pinned, data, BLOCK * sizeof(int), cudaMemcpyDeviceToHost);  //@copy
  cudaMemcpy(last, pinned, BLOCK * sizeof(int), cudaMemcpyDefault);
  __atomic_store_n(go, 1, __ATOMIC_RELAXED);
  cudaDeviceSynchronize();
  return finish(last[3], 6);
}
