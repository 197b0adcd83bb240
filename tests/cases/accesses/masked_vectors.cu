// Only the active lanes of masked, packed and gathered accesses count. The kernel owns the odd elements.
// each: -O0 | -O2
// as: cuda
// expect: race(odd, load) race(odd, store) race(odd, gather) race(odd, scatter) race(odd, expand) race(odd, compress)
#include "case.h"

typedef int Ints __attribute__((ext_vector_type(4)));
typedef bool Mask __attribute__((ext_vector_type(4)));

__global__ void fill_odd(int* out) {
  out[2 * THREAD_INDEX + 1] = 1;  //@odd
}

int main() {
  int* data = managed<int>(2 * BLOCK);
  for (int i = 0; i < 2 * BLOCK; i++) data[i] = i;
  fill_odd<<<1, BLOCK>>>(data);
  Mask lanes = {true, false, true, PICK(true, false)}, one_lane = {false, PICK(true, false), true, false};
  Ints indices = {8, 9, 20, 31}, zero = {};
  Ints sum = __builtin_masked_load(lanes, data + 4, zero);        //@load
  sum += __builtin_masked_gather(lanes, indices, data, zero);     //@gather
  sum += __builtin_masked_expand_load(one_lane, data + 40, zero);  //@expand
  __builtin_masked_store(lanes, sum, data + 60);                  //@store
  __builtin_masked_scatter(lanes, indices, sum, data + 100);      //@scatter
  __builtin_masked_compress_store(one_lane, sum, data + 200);     //@compress
  cudaDeviceSynchronize();
  return finish(data[60] + data[120] + data[200], 12 + 66 + 66);
}
