// What nvcc gives every CUDA source, and clang does not.
#pragma clang system_header
#include <time.h>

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

// Clang has `min` and `max` only for device code. These take a pack so that any others, such as `std::min`, win.
#if __cplusplus >= 201103L
namespace scabbard_numbers {
template <class...>
struct Common {};
template <class A, class B, bool = __is_arithmetic(A) && __is_arithmetic(B)>
struct Sum {};
template <class A, class B>
struct Sum<A, B, true> {
  typedef decltype(A() + B()) type;
};
template <class A, class B>
struct Common<A, B> : Sum<A, B> {};

template <class T>
__host__ T extreme(bool wants_least, T a, T b) {
  return b != b || (wants_least ? a < b : a > b) ? a : b;
}
}  // namespace scabbard_numbers

template <class... T, class Result = typename scabbard_numbers::Common<T...>::type>
__host__ Result min(T... both) {
  return scabbard_numbers::extreme<Result>(true, both...);
}
template <class... T, class Result = typename scabbard_numbers::Common<T...>::type>
__host__ Result max(T... both) {
  return scabbard_numbers::extreme<Result>(false, both...);
}
#endif
