// Questions about kernels and pointers.
#include "internals.h"

// So few that registers never limit occupancy.
enum { REGISTERS = 32 };

static Status current_properties(Properties* out) {
  int device = 0;
  return API(GetDevice)(&device) ?: API(GetDeviceProperties)(out, device);
}

Status DEFINE(FuncGetAttributes)(struct API(FuncAttributes)* out, const void* kernel) {
  struct Traits traits;
  Properties device;
  if (!kernel || !scabbard_cpu_traits_of(kernel, &traits)) return API(ErrorInvalidDeviceFunction);
  if (!out || current_properties(&device)) return API(ErrorInvalidValue);
  *out = (struct API(FuncAttributes)){
      .sharedSizeBytes = traits.static_shared_bytes,
      .maxThreadsPerBlock = (int)traits.most_threads,
      .maxDynamicSharedSizeBytes = (int)scabbard_cpu_most_dynamic_shared_bytes(kernel, EITHER(false, true)),
      .numRegs = REGISTERS,
      .ptxVersion = 10 * device.major + device.minor,
      .binaryVersion = 10 * device.major + device.minor,
      .preferredShmemCarveout = -1,
  };
  return API(Success);
}

Status DEFINE(OccupancyMaxActiveBlocksPerMultiprocessor)(int* out, const void* kernel, int threads, size_t shared_bytes) {
  struct Traits traits;
  if (!out || threads <= 0) return API(ErrorInvalidValue);
  if (!kernel || !scabbard_cpu_traits_of(kernel, &traits)) return API(ErrorInvalidDeviceFunction);
  *out = (int)scabbard_cpu_blocks_per_multiprocessor(kernel, threads, shared_bytes);
  return API(Success);
}

Status DEFINE(OccupancyMaxActiveBlocksPerMultiprocessorWithFlags)(int* out, const void* kernel, int threads, size_t shared_bytes, unsigned flags) {
  (void)flags;
  return API(OccupancyMaxActiveBlocksPerMultiprocessor)(out, kernel, threads, shared_bytes);
}

#ifndef SCABBARD_HIP
enum { PORTABLE_CLUSTER_BLOCKS = 8 };

static Status resident_blocks(int* out, const void* kernel, const cudaLaunchConfig_t* launch) {
  Properties device;
  if (!launch || current_properties(&device)) return cudaErrorInvalidValue;
  int threads = (int)(launch->blockDim.x * launch->blockDim.y * launch->blockDim.z);
  Status status = cudaOccupancyMaxActiveBlocksPerMultiprocessor(out, kernel, threads, launch->dynamicSmemBytes);
  if (!status) *out *= device.multiProcessorCount;
  return status;
}

Status DEFINE(OccupancyMaxPotentialClusterSize)(int* out, const void* kernel, const cudaLaunchConfig_t* launch) {
  Status status = resident_blocks(out, kernel, launch);
  if (!status && *out > PORTABLE_CLUSTER_BLOCKS) *out = PORTABLE_CLUSTER_BLOCKS;
  return status;
}

Status DEFINE(OccupancyMaxActiveClusters)(int* out, const void* kernel, const cudaLaunchConfig_t* launch) {
  Status status = resident_blocks(out, kernel, launch);
  if (status) return status;
  for (unsigned i = 0; i < launch->numAttrs; i++) {
    if (launch->attrs[i].id != cudaLaunchAttributeClusterDimension) continue;
    const cudaLaunchAttributeValue* value = &launch->attrs[i].val;
    int blocks = (int)(value->clusterDim.x * value->clusterDim.y * value->clusterDim.z);
    if (blocks <= 0) return cudaErrorInvalidClusterSize;
    *out /= blocks;
    return cudaSuccess;
  }
  scabbard_cpu_unsupported("`cudaOccupancyMaxActiveClusters` without the launch attribute", cudaLaunchAttributeClusterDimension);
}
#endif

Status BEST_BLOCK_SIZE(int* grid, int* block, const void* kernel, size_t (*bytes_for)(int), size_t shared_bytes, int limit) {
  Properties device;
  if (!grid || !block || current_properties(&device)) return API(ErrorInvalidValue);
  *grid = *block = 0;
  for (int threads = limit ?: device.maxThreadsPerBlock, blocks; threads > 0; threads = (threads - 1) / device.warpSize * device.warpSize) {
    Status status = API(OccupancyMaxActiveBlocksPerMultiprocessor)(&blocks, kernel, threads, bytes_for ? bytes_for(threads) : shared_bytes);
    if (status) return status;
    blocks *= device.multiProcessorCount;
    if (blocks * threads > *grid * *block) *grid = blocks, *block = threads;
  }
  return API(Success);
}

// CUDA's is a template in its headers.
#ifdef SCABBARD_HIP
Status DEFINE(OccupancyMaxPotentialBlockSize)(int* grid, int* block, const void* kernel, size_t shared_bytes, int limit) {
  return BEST_BLOCK_SIZE(grid, block, kernel, NULL, shared_bytes, limit);
}
#endif

Status DEFINE(PointerGetAttributes)(EITHER(struct cudaPointerAttributes, hipPointerAttribute_t)* out, const void* pointer) {
  if (!out) return API(ErrorInvalidValue);
  enum Memory memory = scabbard_cpu_memory_at(pointer, &out->device);
  out->devicePointer = memory == PAGEABLE ? NULL : (void*)pointer;
  out->hostPointer = memory == DEVICE ? NULL : (void*)pointer;
#ifdef SCABBARD_HIP
  out->isManaged = memory == MANAGED;
  out->allocationFlags = 0;
#endif
#if defined(SCABBARD_HIP) && HIP_VERSION_MAJOR < 6
  out->memoryType = memory == DEVICE ? hipMemoryTypeDevice : hipMemoryTypeHost;
  return memory == PAGEABLE ? hipErrorInvalidValue : hipSuccess;
#else
  out->type = (enum API(MemoryType))memory;
  return API(Success);
#endif
}
