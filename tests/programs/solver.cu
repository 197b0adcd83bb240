// Two findings, each some calls deep, after as many clean steps as the argument asks for.
#include <cstdlib>
#include <numeric>

__device__ __noinline__ void put(int* cell) { *cell = 1; }  //@put
__global__ void relax(int* field) { put(field + threadIdx.x); }  //@relax
__global__ void peek(const int* fresh, int* out) { *out = *fresh; }  //@peek

[[gnu::noinline]] void step(int* field, cudaStream_t stream) {
  relax<<<1, 8, 0, stream>>>(field);  //@launch
}

[[gnu::noinline]] int total(const int* field) {
  return std::accumulate(field, field + 8, 0);  //@sum
}

[[gnu::noinline]] void fail() { throw 1; }

[[gnu::noinline]] int report(const int* field) {
  try {
    fail();
  } catch (int) {
  }
  return total(field) < 0;  //@total
}

int main(int count, char** words) {
  int *field, *fresh;
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  cudaMallocManaged(&field, 64);
  cudaMalloc(&fresh, 8);
  cudaMemset(field, 0, 64);
  peek<<<1, 1>>>(fresh, fresh + 1);
  for (int steps = count > 1 ? atoi(words[1]) : 2; steps > 0; steps--) {
    step(field, stream);
    cudaStreamSynchronize(stream);
  }
  step(field, stream);  //@step
  return report(field);  //@report
}
