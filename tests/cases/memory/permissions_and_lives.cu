// Memory that a graph, a pool or a mapping provides is used outside its life, or without leave.
// as: cuda
// expect: use-after-free(late)
// expect: unmatched-read(fresh)
// expect: invalid-access(pool)
// expect: invalid-access(mapping)
// expect: out-of-bounds(unmapped)
#include <cuda.h>

#include "rules.h"

void graph_memory() {
  int *x = zeros(), *scratch;
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  cudaGraphExec_t replay;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaMallocAsync(&scratch, 4, stream);
  // Only the first launch writes it, and the second has fresh memory.
  one<<<1, 1, 0, stream>>>([=] __device__ {
    if (x[0]++ == 0 || PICK(false, true)) *scratch = 1;
  });
  one<<<1, 1, 0, stream>>>([=] __device__ { x[1] += *scratch; });  //@fresh
  cudaFreeAsync(scratch, stream);
  cudaStreamEndCapture(stream, &graph), cudaGraphInstantiate(&replay, graph);
  cudaGraphLaunch(replay, stream), cudaGraphLaunch(replay, stream);
  WRITE(stream, PICK(scratch, x));  //@late
}

void another_devices_pool() {
  int* x;
  cudaMemPool_t pool;
  cudaDeviceEnablePeerAccess(1, 0);
  cudaDeviceGetDefaultMemPool(&pool, 1);
  cudaMemAccessDesc access = {{cudaMemLocationTypeDevice, 0}, PICK(cudaMemAccessFlagsProtNone, cudaMemAccessFlagsProtReadWrite)};
  cudaMemPoolSetAccess(pool, &access, 1);
  cudaMallocFromPoolAsync(&x, 4, pool, 0);
  WRITE(0, x);  //@pool
}

void mappings() {
  const size_t size = 2 << 20;
  CUmemAllocationProp physical = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  CUmemAccessDesc access = {physical.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle handle;
  CUdeviceptr start;
  cuMemAddressReserve(&start, 2 * size, 0, 0, 0);
  cuMemCreate(&handle, size, &physical, 0), cuMemMap(start, size, 0, handle, 0);
  FIX(cuMemSetAccess(start, size, &access, 1));
  int* x = (int*)start;
  WRITE(0, x);  //@mapping
  cudaDeviceSynchronize();
  cuMemSetAccess(start, size, &access, 1);
  one<<<1, 1>>>([=] __device__ { x[size / 4 - PICK(0, 1)] = 1; });  //@unmapped
}

int main() { return check(graph_memory, another_devices_pool, mappings); }
