// What the CPU device says of itself. The layouts and numbers change between the vendors' releases, so this is
// compiled against the program's own headers, when a link needs it. -DSCABBARD_HIP selects HIP.
#include <limits.h>
#include <stdint.h>

#ifdef SCABBARD_HIP
#include <hip/hip_runtime_api.h>
#define API(name) hip##name
#define ATTRIBUTE(cuda, hip) hipDeviceAttribute##hip
#define VERSION HIP_VERSION
typedef hipDeviceProp_t Properties;
typedef hipDeviceAttribute_t Attribute;
enum { MAJOR = 9, MINOR = 4, DEFAULT_WARP_SIZE = 64, SHARED_BYTES = 64 << 10 };
#else
#include <cuda_runtime_api.h>
#define API(name) cuda##name
#define ATTRIBUTE(cuda, hip) cudaDevAttr##cuda
#define VERSION CUDART_VERSION
typedef struct cudaDeviceProp Properties;
typedef enum cudaDeviceAttr Attribute;
enum { MAJOR = 8, MINOR = 0, DEFAULT_WARP_SIZE = 32, SHARED_BYTES = 48 << 10 };
#endif

uint32_t scabbard_cpu_warp_size(void);
void scabbard_cpu_unsupported_attribute(int attribute);

// Programs size their grids by the first two, and a CPU is served best by small ones.
enum { MULTIPROCESSORS = 2, THREADS_PER_MULTIPROCESSOR = 2048, KILOHERTZ = 1000000 };

API(Error_t) API(GetDeviceProperties)(Properties* out, int device) {
  int count = 0;
  size_t available = 0;
  if (!out) return API(ErrorInvalidValue);
  if (API(GetDeviceCount)(&count) || device < 0 || device >= count) return API(ErrorInvalidDevice);
  *out = (Properties){
      .name = "Scabbard CPU device",
      .major = MAJOR,
      .minor = MINOR,
      .warpSize = scabbard_cpu_warp_size() ? (int)scabbard_cpu_warp_size() : DEFAULT_WARP_SIZE,
      .multiProcessorCount = MULTIPROCESSORS,
      .maxThreadsPerMultiProcessor = THREADS_PER_MULTIPROCESSOR,
      .maxThreadsPerBlock = 1024,
      .maxThreadsDim = {1024, 1024, 64},
      .maxGridSize = {INT_MAX, 65535, 65535},
      .sharedMemPerBlock = SHARED_BYTES,
      .totalConstMem = 64 << 10,
      .regsPerBlock = 64 << 10,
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
      .gcnArchName = "gfx942",
      .maxSharedMemoryPerMultiProcessor = SHARED_BYTES,
#endif
#if !defined(SCABBARD_HIP) || HIP_VERSION_MAJOR >= 6
      .unifiedAddressing = 1,
      .asyncEngineCount = 2,
      .hostNativeAtomicSupported = 1,
      .sharedMemPerBlockOptin = SHARED_BYTES,
      .sharedMemPerMultiprocessor = SHARED_BYTES,
#endif
  };
  return API(MemGetInfo)(&available, &out->totalGlobalMem);
}

#define ANSWER(cuda, hip, value) \
  case ATTRIBUTE(cuda, hip):     \
    *out = (int)(value);         \
    break;
#define SAME(name, value) ANSWER(name, name, value)

API(Error_t) API(DeviceGetAttribute)(int* out, Attribute attribute, int device) {
  Properties it;
  API(Error_t) status = out ? API(GetDeviceProperties)(&it, device) : API(ErrorInvalidValue);
  if (status) return status;
  switch (attribute) {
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
    SAME(MaxSharedMemoryPerBlock, SHARED_BYTES)
    SAME(MaxSharedMemoryPerMultiprocessor, SHARED_BYTES)
    ANSWER(MaxSharedMemoryPerBlockOptin, SharedMemPerBlockOptin, SHARED_BYTES)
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
    default:
      scabbard_cpu_unsupported_attribute(attribute);
  }
  return API(Success);
}

API(Error_t) API(RuntimeGetVersion)(int* out) {
  if (!out) return API(ErrorInvalidValue);
  *out = VERSION;
  return API(Success);
}

API(Error_t) API(DriverGetVersion)(int* out) { return API(RuntimeGetVersion)(out); }
