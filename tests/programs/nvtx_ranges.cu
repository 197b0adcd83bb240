// A race whose sides are in NVTX's ranges, on a stream and a thread that have names.
#include <nvToolsExtCudaRt.h>
#include <unistd.h>

#include <nvtx3/nvtx3.hpp>

struct Solver {
  static constexpr char const* name = "solver";
};

__global__ void fill(int* values) { values[threadIdx.x] = 1; }  //@write

int main() {
  int* values;
  cudaStream_t stream;
  cudaMallocManaged(&values, 32 * sizeof(int));
  cudaStreamCreate(&stream);
  nvtxNameCudaStreamA(stream, "compute");
  nvtxNameOsThreadW(gettid(), L"driver");

  nvtxRangeId_t run = nvtxRangeStartA("run");
  if (nvtxRangePushA("step") != 0) return 1;
  {
    nvtx3::scoped_range_in<Solver> range{nvtx3::registered_string_in<Solver>{"fill <all>"}};
    fill<<<1, 32, 0, stream>>>(values);
  }
  nvtxRangePushW(L"output");
  int first = values[0];  //@read
  if (nvtxRangePop() != 1) return 1;
  nvtxRangePop();
  nvtxRangeEnd(run);

  nvtxRangePushA("too late");
  cudaDeviceSynchronize();
  nvtxRangePop();
  return first > 1;
}
