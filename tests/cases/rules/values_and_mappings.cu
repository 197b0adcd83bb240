// Stream memory operations, virtual memory and pools.
// expect: pairs
#include "rules.h"

#ifdef __HIP__
#define DRIVER(name) hip##name
#define RUNTIME(name) hip##name
typedef void* Address;
typedef hipMemAllocationProp Physical;
typedef hipMemGenericAllocationHandle_t Handle;
typedef hipMemAccessDesc Access;
#else
#include <cuda.h>
#define DRIVER(name) cu##name
#define RUNTIME(name) cuda##name
typedef CUdeviceptr Address;
typedef CUmemAllocationProp Physical;
typedef CUmemGenericAllocationHandle Handle;
typedef CUmemAccessDesc Access;
#endif

// The vendors number these alike.
enum { AT_LEAST = 0, EQUAL = 1, NO_BARRIER = 1 };
template <class Location>
void on_device(Location& location, int device) {
  location.type = (decltype(location.type))1, location.id = device;
}

void stream_values() {
  int *x = zeros(), *flag = zeros(DEVICE);
  cudaStream_t producer = new_stream(), consumer = new_stream();
  CHECK(DRIVER(StreamWaitValue32)(consumer, (Address)flag, 3, AT_LEAST) == 0);
  one<<<1, 1, 0, consumer>>>([=] __device__ { x[1] = x[0]; });  //@stream_values
  WRITE(producer, x);                                           //@stream_values
  CHECK(DRIVER(StreamWriteValue32)(producer, (Address)flag, 4, PICK(NO_BARRIER, 0)) == 0);
  cudaDeviceSynchronize();
  CHECK(x[1] == 1);
}

void value_for_the_host() {
  int *x = zeros(), *flag = zeros(PINNED_HOST);
  cudaStream_t stream = new_stream();
  FIX(WRITE(stream, x));
  DRIVER(StreamWriteValue64)(stream, (Address)flag, 1, 0);
  if (PICK(true, false)) WRITE(stream, x);  //@value_for_the_host
  while (__atomic_load_n((long*)flag, __ATOMIC_ACQUIRE) == 0) {}
  PEEK(x);  //@value_for_the_host
}

void value_from_the_host() {
  int *x = zeros(), *flag = zeros(PINNED_HOST);
  cudaStream_t stream = new_stream();
  DRIVER(StreamWaitValue32)(stream, (Address)flag, 1, EQUAL);
  READ(stream, x);  //@value_from_the_host
  *x = 1;           //@value_from_the_host
  __atomic_store_n(flag, 1, PICK(__ATOMIC_RELAXED, __ATOMIC_RELEASE));
}

// A write passes on what a wait before it has learnt, in a batch and in a graph.
void batches() {
#ifndef __HIP__
  int *x = zeros(), *flags = zeros(DEVICE);
  cudaStream_t first = new_stream(), relay = new_stream(), last = new_stream();
  CUstreamBatchMemOpParams batch[2] = {};
  batch[0].waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_32, (Address)flags, {1}};
  batch[1].writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, (Address)(flags + 1), {1}};
  CHECK(cuStreamBatchMemOp(relay, 2, batch, 0) == 0);
  cudaGraph_t graph;
  cudaGraphExec_t replay;
  cudaStreamBeginCapture(last, cudaStreamCaptureModeGlobal);
  cuStreamWaitValue32(last, (Address)(flags + 1), 1, EQUAL);
  one<<<1, 1, 0, last>>>([=] __device__ { x[1] = x[0]; });
  cudaStreamEndCapture(last, &graph), cudaGraphInstantiate(&replay, graph), cudaGraphLaunch(replay, last);
  WRITE(first, x);
  cuStreamWriteValue32(first, (Address)flags, 1, 0);
  cudaDeviceSynchronize();
  CHECK(x[1] == 1);
#endif
}

__global__ void count_up(int* x, size_t first, size_t count) {
  for (size_t index = first + threadIdx.x; index < first + count; index += blockDim.x) x[index] = index;  //@unmapping
}

void unmapping() {
  Physical physical = {};
  physical.type = (decltype(physical.type))1;
  on_device(physical.location, 0);
  Access access = {};
  on_device(access.location, 0), access.flags = (decltype(access.flags))3;
  size_t size;
  Address start;
  Handle handles[2];
  DRIVER(MemGetAllocationGranularity)(&size, &physical, {});
  CHECK(DRIVER(MemAddressReserve)(&start, 4 * size, 0, 0, 0) == 0);
  char* bytes = (char*)start;
  for (int i = 0; i < 2; i++) {
    CHECK(DRIVER(MemCreate)(&handles[i], size, &physical, 0) == 0);
    CHECK(DRIVER(MemMap)((Address)(bytes + i * size), size, 0, handles[i], 0) == 0);
  }
  CHECK(DRIVER(MemSetAccess)(start, 2 * size, &access, 1) == 0);

  // Kernels and copies may cross from one mapping into the next.
  int *x = (int*)start, around[2], seam = size / 4;
  count_up<<<1, 32>>>(x, seam - 100, 200);
  cudaMemcpy(around, x + seam - 1, 8, cudaMemcpyDefault);
  CHECK(around[0] == seam - 1 && around[1] == seam);
  count_up<<<1, 32>>>(x, seam, 100);
  FIX(cudaDeviceSynchronize());
  CHECK(DRIVER(MemUnmap)(start, 2 * size) == 0);  //@unmapping

  // The bytes belong to the handle, and not to the address.
  Address moved = (Address)(bytes + 3 * size);
  CHECK(DRIVER(MemMap)(moved, size, 0, handles[1], 0) == 0 && DRIVER(MemSetAccess)(moved, size, &access, 1) == 0);
  cudaMemcpy(around, (void*)moved, 8, cudaMemcpyDefault);
  CHECK(around[1] == seam + 1);
  CHECK(DRIVER(MemUnmap)(moved, size) == 0 && DRIVER(MemAddressFree)(start, 4 * size) == 0);
  CHECK(DRIVER(MemRelease)(handles[0]) == 0 && DRIVER(MemRelease)(handles[1]) == 0);
}

void pools() {
  RUNTIME(MemPoolProps) properties = {RUNTIME(MemAllocationTypePinned)};
  on_device(properties.location, 1);
  RUNTIME(MemAccessDesc) access = {{}, RUNTIME(MemAccessFlagsProtReadWrite)};
  on_device(access.location, 0);
  RUNTIME(MemPool_t) pool;
  CHECK(RUNTIME(MemPoolCreate)(&pool, &properties) == cudaSuccess);
  cudaStream_t stream = new_stream();
  int* x;
  CHECK(RUNTIME(MallocFromPoolAsync)((void**)&x, 256, pool, stream) == cudaSuccess);
  CHECK(RUNTIME(MemPoolSetAccess)(pool, &access, 1) == cudaSuccess);
  WRITE(stream, x);
  auto bytes = [&](RUNTIME(MemPoolAttr) attribute) {
    unsigned long long value;
    return RUNTIME(MemPoolGetAttribute)(pool, attribute, &value), value;
  };
  CHECK(bytes(RUNTIME(MemPoolAttrUsedMemCurrent)) == 256);
  cudaFreeAsync(x, stream), cudaStreamSynchronize(stream);
  CHECK(bytes(RUNTIME(MemPoolAttrUsedMemCurrent)) == 0 && bytes(RUNTIME(MemPoolAttrUsedMemHigh)) == 256);
  CHECK(RUNTIME(MemPoolDestroy)(pool) == cudaSuccess);
}

int main() { return check(stream_values, value_for_the_host, value_from_the_host, batches, unmapping, pools); }
