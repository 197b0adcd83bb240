// Device printf.
// builds: fixed
// prints: [-7|  2.50|ff|12345678901|text|x|100%|1.000e+03|  ab|5 6 7 8 9]
// prints: thread 2 of 3
#include "case.h"

__global__ void greet(const char* word) {
  if (threadIdx.x == 0) {
    printf("[%d|%6.2f|%x|%lld|%s|%c|100%%|%.3e|%*s|%d %u %ld %hd %zu]\n", -7, 2.5f, 255, 12345678901LL, word, 'x', 1e3, 4,
           "ab", 5, 6u, 7L, (short)8, (size_t)9);
  }
  printf("thread %d of %d\n", (int)threadIdx.x, (int)blockDim.x);
}

int main() {
  char* word = managed<char>(5);
  for (int i = 0; i < 5; i++) word[i] = "text"[i];
  greet<<<1, 3>>>(word);
  return finish(cudaDeviceSynchronize(), cudaSuccess);
}
