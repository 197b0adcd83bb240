// What nvcc gives every CUDA source, and clang does not.
#pragma clang system_header
#include <math.h>
#include <time.h>

#include <new>

// Libraries choose their features by these. `__NVCC__` is left out, since they take it for a promise of nvcc's own pragmas.
#ifndef __CUDACC_VER_MAJOR__
#define __CUDACC_VER_MAJOR__ (CUDA_VERSION / 1000)
#endif
#ifndef __CUDACC_VER_MINOR__
#define __CUDACC_VER_MINOR__ (CUDA_VERSION % 1000 / 10)
#endif
#ifndef __CUDACC_VER_BUILD__
#define __CUDACC_VER_BUILD__ 0
#endif

// Code asks these to avoid looking into a lambda that nvcc has replaced on the host. Clang replaces none.
#define __nv_is_extended_device_lambda_closure_type(...) false
#define __nv_is_extended_host_device_lambda_closure_type(...) false
#define __nv_is_extended_device_lambda_with_preserved_return_type(...) false

// Clang ignores CUDA's `__managed__`, which would leave the host and the device with a copy each.
#undef __managed__
#ifdef SCABBARD_CPU_DEVICE
// The section tells the plugin to make them one.
#define __managed__ __attribute__((device, section("scabbard_managed")))
#else
#define __managed__ _Pragma("GCC error \"clang cannot build __managed__ variables for an NVIDIA GPU; use --device cpu\"")
#endif

// Clang drops `__cluster_dims__` without a word.
#undef __cluster_dims__
#ifndef __CUDA_ARCH__
#define __cluster_dims__(...)
#elif defined(SCABBARD_CPU_DEVICE)
#define __cluster_dims__(...) __attribute__((annotate("scabbard.cluster", ##__VA_ARGS__)))
#else
#define __cluster_dims__(...) _Pragma("GCC warning \"clang ignores __cluster_dims__ for an NVIDIA GPU; use --device cpu\"")
#endif

// Clang has the intrinsics that `cooperative_groups::this_cluster` needs.
#define _CG_CLUSTER_INTRINSICS_AVAILABLE

#if __cplusplus >= 201103L
// What a `__shared__` variable becomes if its type has a constructor or a destructor, neither of which nvcc runs.
template <class T>
union ScabbardUnconstructed {
  __device__ ScabbardUnconstructed() {}
  __device__ ~ScabbardUnconstructed() {}
  T value;
};
#define SCABBARD_UNCONSTRUCTED(T, name, storage)                                          \
  __shared__ __attribute__((aligned(__alignof__(T)))) ScabbardUnconstructed<T> storage; \
  constexpr T& name = storage.value
#endif
