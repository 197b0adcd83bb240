// Forward, backward, strided and restarting sweeps cover their own bytes and not one more.
// each: -O0 | -O2
// as: cuda
// expect: race(sweep, last) race(sweep, inner) race(back, first)
#include "case.h"

__global__ void sweep(short* data) {
  for (int row = 0; row < 50; row++) {
    for (int i = 0; i < 40; i++) data[row * 1000 + 3 * i] = 1;  //@sweep
  }
  for (int i = 60000; i > 55000; i--) data[i] = 2;  //@back
}

int main() {
  short* data = managed<short>(70000);
  sweep<<<1, 1>>>(data);
  for (int i = 0; i < 70000; i++) {
    bool swept = (i < 50000 && i % 1000 < 120 && i % 1000 % 3 == 0) || (i > 55000 && i <= 60000);
    if (!swept) data[i] = 0;
  }
  char* bytes = reinterpret_cast<char*>(data);
  bytes[2 * 49117 + PICK(1, 2)] = 0;  //@last
  bytes[2 * 20060 - PICK(0, 1)] = 0;  //@inner
  bytes[2 * 55001 - PICK(0, 1)] = 0;  //@first
  cudaDeviceSynchronize();
  return finish(data[49117] + data[55001], 3);
}
