// An address that comes round again is a new allocation: it races with nothing old, and starts unwritten.
// expect: unmatched-read(read)
#include "case.h"

__global__ void fill(int* out) { out[THREAD_INDEX] = 1; }

int main() {
  long sum = 0;
  for (int round = 0; round < 20; round++) {
    int* data = managed<int>(N);
    if (PICK(round != 19, true)) fill<<<N / BLOCK, BLOCK>>>(data);
    cudaDeviceSynchronize();
    sum += data[round];  //@read
    fill<<<N / BLOCK, BLOCK>>>(data);
    cudaFree(data);
  }
  return finish(sum, 20);
}
