// A helper of the user's is blamed at its own line, and one from a header at its caller's.
// each: -O0 | -O2
// expect: race(helper, read) race(fetch, write)
#include "case.h"

__device__ void put(int* to, int value) {
  *to = value;  //@helper
}

__global__ void forward(const int* in, int* out) {
  int value = __ldg(in + THREAD_INDEX);  //@fetch
  put(out + THREAD_INDEX, value);
}

int main() {
  int *in = managed<int>(N), *out = managed<int>(N);
  for (int i = 0; i < N; i++) in[i] = i;
  forward<<<N / BLOCK, BLOCK>>>(in, out);
  FIX(cudaDeviceSynchronize());
  in[3] = 0;          //@write
  int seen = out[8];  //@read
  cudaDeviceSynchronize();
  return finish(seen, 8);
}
