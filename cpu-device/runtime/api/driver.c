// The driver API's questions, answered by the runtime API's. The two number their attributes and
// these errors alike, and take the same handle for a kernel.
#include <stdio.h>

#include "internals.h"
#ifndef SCABBARD_HIP
#include <cuda.h>
#endif

// The link looks for this word to learn which calls are here.
#define NAMED(cuda, hip) EITHER(cuda, hip)
typedef EITHER(CUresult, hipError_t) Result;
typedef EITHER(CUfunction, hipFunction_t) Function;
typedef EITHER(CUfunction_attribute, hipFunction_attribute) FunctionAttribute;
#define FUNCTION_ATTRIBUTE(name) EITHER(CU_FUNC_ATTRIBUTE_##name, HIP_FUNC_ATTRIBUTE_##name)
enum { SUCCESS, INVALID_VALUE, RTC_INVALID_INPUT = 3 };

int NAMED(nvrtcVersion, hiprtcVersion)(int* major, int* minor) {
  if (!major || !minor) return RTC_INVALID_INPUT;
  *major = EITHER(CUDA_VERSION / 1000, HIP_VERSION_MAJOR);
  *minor = EITHER(CUDA_VERSION % 1000 / 10, HIP_VERSION_MINOR);
  return SUCCESS;
}

Result NAMED(cuDeviceGetName, hipDeviceGetName)(char* name, int length, int device) {
  Properties it;
  if (!name || length <= 0) return (Result)INVALID_VALUE;
  Status status = API(GetDeviceProperties)(&it, device);
  if (!status) (void)snprintf(name, length, "%s", it.name);
  return (Result)status;
}

Result NAMED(cuDeviceTotalMem, hipDeviceTotalMem)(size_t* bytes, int device) {
  Properties it;
  if (!bytes) return (Result)INVALID_VALUE;
  Status status = API(GetDeviceProperties)(&it, device);
  if (!status) *bytes = it.totalGlobalMem;
  return (Result)status;
}

Result NAMED(cuDeviceComputeCapability, hipDeviceComputeCapability)(int* major, int* minor, int device) {
  Properties it;
  if (!major || !minor) return (Result)INVALID_VALUE;
  Status status = API(GetDeviceProperties)(&it, device);
  if (!status) *major = it.major, *minor = it.minor;
  return (Result)status;
}

Result NAMED(cuFuncGetAttribute, hipFuncGetAttribute)(int* out, FunctionAttribute attribute, Function kernel) {
  struct API(FuncAttributes) it;
  if (!out) return (Result)INVALID_VALUE;
  if (API(FuncGetAttributes)(&it, kernel)) return EITHER(CUDA_ERROR_INVALID_HANDLE, hipErrorInvalidHandle);
  switch (attribute) {
    case FUNCTION_ATTRIBUTE(MAX_THREADS_PER_BLOCK): *out = it.maxThreadsPerBlock; break;
    case FUNCTION_ATTRIBUTE(SHARED_SIZE_BYTES): *out = (int)it.sharedSizeBytes; break;
    case FUNCTION_ATTRIBUTE(CONST_SIZE_BYTES): *out = (int)it.constSizeBytes; break;
    case FUNCTION_ATTRIBUTE(LOCAL_SIZE_BYTES): *out = (int)it.localSizeBytes; break;
    case FUNCTION_ATTRIBUTE(NUM_REGS): *out = it.numRegs; break;
    case FUNCTION_ATTRIBUTE(PTX_VERSION): *out = it.ptxVersion; break;
    case FUNCTION_ATTRIBUTE(BINARY_VERSION): *out = it.binaryVersion; break;
    case FUNCTION_ATTRIBUTE(CACHE_MODE_CA): *out = it.cacheModeCA; break;
    case FUNCTION_ATTRIBUTE(MAX_DYNAMIC_SHARED_SIZE_BYTES): *out = it.maxDynamicSharedSizeBytes; break;
    case FUNCTION_ATTRIBUTE(PREFERRED_SHARED_MEMORY_CARVEOUT): *out = it.preferredShmemCarveout; break;
    default: scabbard_cpu_unsupported("function attribute", attribute);
  }
  return (Result)SUCCESS;
}

Result NAMED(cuOccupancyMaxActiveBlocksPerMultiprocessor, hipModuleOccupancyMaxActiveBlocksPerMultiprocessor)(
    int* out, Function kernel, int threads, size_t shared_bytes) {
  return (Result)API(OccupancyMaxActiveBlocksPerMultiprocessor)(out, kernel, threads, shared_bytes);
}

#ifdef SCABBARD_HIP
Result NAMED(, hipModuleOccupancyMaxPotentialBlockSize)(int* grid, int* block, Function kernel, size_t shared_bytes, int limit) {
  return BEST_BLOCK_SIZE(grid, block, kernel, NULL, shared_bytes, limit);
}
#else
Result NAMED(cuOccupancyMaxPotentialBlockSize, )(int* grid, int* block, Function kernel, CUoccupancyB2DSize bytes_for,
                                                 size_t shared_bytes, int limit) {
  return (Result)BEST_BLOCK_SIZE(grid, block, kernel, bytes_for, shared_bytes, limit);
}

Result NAMED(cuKernelGetAttribute, )(int* out, FunctionAttribute attribute, CUkernel kernel, CUdevice device) {
  (void)device;
  return cuFuncGetAttribute(out, attribute, (Function)kernel);
}

Result NAMED(cuDeviceGetAttribute, )(int* out, CUdevice_attribute attribute, CUdevice device) {
  return (Result)cudaDeviceGetAttribute(out, (enum cudaDeviceAttr)attribute, device);
}

Result NAMED(cuDeviceGetPCIBusId, )(char* out, int length, CUdevice device) {
  return (Result)cudaDeviceGetPCIBusId(out, length, device);
}

Result NAMED(cuDriverGetVersion, )(int* out) { return (Result)cudaDriverGetVersion(out); }
#endif
