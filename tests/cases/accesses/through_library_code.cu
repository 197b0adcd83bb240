// Two bugs pass through one line of the standard library, and stay two findings at the user's lines.
// each: -O0 | -O2
// expect: race(fill, first) race(fill, second) race(fill, visit) race(fill, after)
#include <algorithm>
#include <numeric>

#include "case.h"

__global__ void fill(int* out) {
  out[THREAD_INDEX] = 1;  //@fill
}

int main() {
  int *data = managed<int>(N), last[4];
  long sum = 0;
  fill<<<N / BLOCK, BLOCK>>>(data);
  FIX(cudaDeviceSynchronize());
  sum += std::accumulate(data, data + 10, 0L);       //@first
  sum += std::accumulate(data + 10, data + 20, 0L);  //@second
  std::for_each(data, data + 5, [&](const int& value) {
    sum += value;  //@visit
  });
  std::transform(data, data + 4, last, [](int value) {  //@after
    return std::max(value, 0);
  });
  cudaDeviceSynchronize();
  return finish(sum + last[3], 26);
}
