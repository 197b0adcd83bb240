// What the CPU device says of itself.
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "internals.h"

typedef EITHER(enum cudaDeviceAttr, hipDeviceAttribute_t) Attribute;
enum { REGISTERS = 64 << 10, MOST_BLOCKS = 32, LONGEST_TEXTURE = 1 << 14, KILOHERTZ = 1000000 };

// What the program was compiled for.
static struct Traits compiled_target(void) {
  struct Traits target = {.architecture = EITHER("sm_80", "gfx942"), .warp_size = EITHER(32, 64)};
  scabbard_cpu_traits_of(NULL, &target);
  return target;
}

Status DEFINE(GetDeviceProperties)(Properties* out, int device) {
  int count = 0;
  size_t available = 0;
  if (!out) return API(ErrorInvalidValue);
  if (API(GetDeviceCount)(&count) || device < 0 || device >= count) return API(ErrorInvalidDevice);
  struct Traits target = compiled_target();
  struct Capacity capacity = scabbard_cpu_capacity_of(target.architecture);
  // The name is `sm_`, a major and one digit; or `gfx`, a major and two.
  long version = strtol(target.architecture + 3, NULL, EITHER(10, 16)) >> EITHER(0, 4);
  *out = (Properties){
      .name = "Scabbard CPU device",
      .major = (int)EITHER(version / 10, version / 256 * 10 + version / 16 % 16),
      .minor = (int)(version % EITHER(10, 16)),
      .warpSize = (int)target.warp_size,
      .multiProcessorCount = (int)capacity.multiprocessors,
      .maxThreadsPerMultiProcessor = (int)capacity.threads_per_multiprocessor,
      .maxThreadsPerBlock = 1024,
      .maxThreadsDim = {1024, 1024, 64},
      .maxGridSize = {INT_MAX, 65535, 65535},
      .sharedMemPerBlock = EITHER(48 << 10, capacity.shared_bytes_per_block),
      .totalConstMem = 64 << 10,
      .regsPerBlock = REGISTERS,
      .maxTexture1D = LONGEST_TEXTURE,
      .maxTexture2D = {LONGEST_TEXTURE, LONGEST_TEXTURE},
      .maxTexture3D = {LONGEST_TEXTURE, LONGEST_TEXTURE, LONGEST_TEXTURE},
      .textureAlignment = 512,
      .texturePitchAlignment = 32,
      .memPitch = INT_MAX,
      .memoryBusWidth = 64,
      .l2CacheSize = 1 << 20,
      .pciBusID = device,
      .canMapHostMemory = 1,
      .concurrentKernels = 1,
      .managedMemory = 1,
      .cooperativeLaunch = 1,
      .concurrentManagedAccess = 1,
      .pageableMemoryAccess = 1,
#if defined(SCABBARD_HIP) || CUDART_VERSION < 13000
      .clockRate = KILOHERTZ,
      .memoryClockRate = KILOHERTZ,
#endif
#ifdef SCABBARD_HIP
      .maxSharedMemoryPerMultiProcessor = capacity.shared_bytes_per_block,
#endif
#if !defined(SCABBARD_HIP) || HIP_VERSION_MAJOR >= 6
      .unifiedAddressing = 1,
      .asyncEngineCount = 2,
      .hostNativeAtomicSupported = 1,
      .sharedMemPerBlockOptin = capacity.shared_bytes_per_block,
      .sharedMemPerMultiprocessor = capacity.shared_bytes_per_block + capacity.reserved_shared_bytes,
      .reservedSharedMemPerBlock = capacity.reserved_shared_bytes,
      .regsPerMultiprocessor = REGISTERS,
      .maxBlocksPerMultiProcessor = MOST_BLOCKS,
      .memoryPoolsSupported = 1,
      .hostRegisterSupported = 1,
      .canUseHostPointerForRegisteredMem = 1,
      .streamPrioritiesSupported = 1,
      .persistingL2CacheMaxSize = 1 << 19,
      .accessPolicyMaxWindowSize = 1 << 27,
#endif
#ifndef SCABBARD_HIP
      .clusterLaunch = version >= 90,
#endif
#if !defined(SCABBARD_HIP) && CUDART_VERSION < 13000
      .deviceOverlap = 1,
#endif
  };
#ifdef SCABBARD_HIP
  strncpy(out->gcnArchName, target.architecture, sizeof out->gcnArchName - 1);
#endif
  return API(MemGetInfo)(&available, &out->totalGlobalMem);
}

Status DEFINE(DeviceGetPCIBusId)(char* out, int length, int device) {
  Properties it;
  if (!out || length <= 0) return API(ErrorInvalidValue);
  Status status = API(GetDeviceProperties)(&it, device);
  if (status) return status;
  int needed = snprintf(out, length, "%04x:%02x:%02x.0", it.pciDomainID, it.pciBusID, it.pciDeviceID);
  return needed < length ? API(Success) : API(ErrorInvalidValue);
}

#define ANSWER(cuda, hip, value) \
  case EITHER(cudaDevAttr##cuda, hipDeviceAttribute##hip): \
    *out = (int)(value);         \
    break;
#define SAME(name, value) ANSWER(name, name, value)

// The numbers of attributes that only the driver API has a name for, or only its later versions.
enum {
  VIRTUAL_MEMORY = 102,
  HANDLES_AS_FILE_DESCRIPTORS = 103,
  GENERIC_COMPRESSION = 107,
  REMOTE_DMA_WITH_VIRTUAL_MEMORY = 110,
  WIDE_STREAM_MEMORY_OPERATIONS = 122,
  WAITS_FOR_NOR = 123,
  TENSOR_MAPS = 127,
  FABRIC_HANDLES = 128,
  MULTICAST = 132,
};

Status DEFINE(DeviceGetAttribute)(int* out, Attribute attribute, int device) {
  Properties it;
  Status status = out ? API(GetDeviceProperties)(&it, device) : API(ErrorInvalidValue);
  if (status) return status;
  struct Capacity capacity = scabbard_cpu_capacity_of(compiled_target().architecture);
  switch ((int)attribute) {
    SAME(ComputeCapabilityMajor, it.major)
    SAME(ComputeCapabilityMinor, it.minor)
    SAME(WarpSize, it.warpSize)
    ANSWER(MultiProcessorCount, MultiprocessorCount, it.multiProcessorCount)
    SAME(MaxThreadsPerMultiProcessor, it.maxThreadsPerMultiProcessor)
    SAME(MaxThreadsPerBlock, it.maxThreadsPerBlock)
    SAME(MaxBlockDimX, it.maxThreadsDim[0])
    SAME(MaxBlockDimY, it.maxThreadsDim[1])
    SAME(MaxBlockDimZ, it.maxThreadsDim[2])
    SAME(MaxGridDimX, it.maxGridSize[0])
    SAME(MaxGridDimY, it.maxGridSize[1])
    SAME(MaxGridDimZ, it.maxGridSize[2])
    SAME(MaxSharedMemoryPerBlock, it.sharedMemPerBlock)
    SAME(MaxSharedMemoryPerMultiprocessor, capacity.shared_bytes_per_block + capacity.reserved_shared_bytes)
    ANSWER(MaxSharedMemoryPerBlockOptin, SharedMemPerBlockOptin, capacity.shared_bytes_per_block)
    ANSWER(ReservedSharedMemoryPerBlock, ReservedSharedMemPerBlock, capacity.reserved_shared_bytes)
    ANSWER(MaxBlocksPerMultiprocessor, MaxBlocksPerMultiProcessor, MOST_BLOCKS)
    SAME(MaxRegistersPerMultiprocessor, REGISTERS)
    SAME(MaxPitch, it.memPitch)
    SAME(TextureAlignment, it.textureAlignment)
    SAME(TexturePitchAlignment, it.texturePitchAlignment)
    SAME(PciDeviceId, 0)
    SAME(EccEnabled, 0)
    SAME(IsMultiGpuBoard, 0)
    SAME(DirectManagedMemAccessFromHost, 1)
    SAME(PageableMemoryAccessUsesHostPageTables, 1)
    SAME(CanUseHostPointerForRegisteredMem, 1)
    SAME(StreamPrioritiesSupported, 1)
    SAME(TotalConstantMemory, it.totalConstMem)
    SAME(MaxRegistersPerBlock, it.regsPerBlock)
    SAME(ClockRate, KILOHERTZ)
    SAME(MemoryClockRate, KILOHERTZ)
    ANSWER(GlobalMemoryBusWidth, MemoryBusWidth, it.memoryBusWidth)
    SAME(L2CacheSize, it.l2CacheSize)
    SAME(PciBusId, it.pciBusID)
    SAME(AsyncEngineCount, 2)
    SAME(CanMapHostMemory, 1)
    SAME(ConcurrentKernels, 1)
    SAME(ManagedMemory, 1)
    SAME(ConcurrentManagedAccess, 1)
    SAME(PageableMemoryAccess, 1)
    SAME(UnifiedAddressing, 1)
    SAME(HostNativeAtomicSupported, 1)
    SAME(ComputeMode, 0)
    SAME(Integrated, 0)
    SAME(KernelExecTimeout, 0)
    SAME(CooperativeLaunch, 1)
    SAME(MemoryPoolsSupported, 1)
#ifdef SCABBARD_HIP
    SAME(ImageSupport, 1)
#if HIP_VERSION_MAJOR >= 6
    SAME(VirtualMemoryManagementSupported, 1)
#endif
#else
    SAME(GpuOverlap, 1)
    SAME(ClusterLaunch, it.clusterLaunch)
    SAME(HostRegisterSupported, 1)
    SAME(TccDriver, 0)
    SAME(IpcEventSupport, 1)
    SAME(MemoryPoolSupportedHandleTypes, cudaMemHandleTypePosixFileDescriptor)
    SAME(PciDomainId, 0)
    SAME(MaxPersistingL2CacheSize, it.persistingL2CacheMaxSize)
    SAME(MaxAccessPolicyWindowSize, it.accessPolicyMaxWindowSize)
    SAME(GPUDirectRDMASupported, 0)
    SAME(SparseCudaArraySupported, 0)
    case VIRTUAL_MEMORY:
    case HANDLES_AS_FILE_DESCRIPTORS:
    case WIDE_STREAM_MEMORY_OPERATIONS:
    case WAITS_FOR_NOR:
      *out = 1;
      break;
    case GENERIC_COMPRESSION:
    case REMOTE_DMA_WITH_VIRTUAL_MEMORY:
    case FABRIC_HANDLES:
    case MULTICAST:
      *out = 0;
      break;
    case TENSOR_MAPS:
      *out = it.major >= 9;
      break;
#endif
    default:
      scabbard_cpu_unsupported("device attribute", attribute);
  }
  return API(Success);
}

Status DEFINE(RuntimeGetVersion)(int* out) {
  if (!out) return API(ErrorInvalidValue);
  *out = EITHER(CUDART_VERSION, HIP_VERSION);
  return API(Success);
}

Status DEFINE(DriverGetVersion)(int* out) { return API(RuntimeGetVersion)(out); }
