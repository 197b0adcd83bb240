// The functions that nvcc declares for every CUDA source, and clang does not.
#pragma clang system_header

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

// As a parameter's type, it is not deduced, so its argument converts.
template <class T>
struct Given {
  typedef T type;
};
}  // namespace scabbard_numbers

// Clang has `min` and `max` only for device code. These take a pack so that any others, such as `std::min`, win.
template <class... T, class Result = typename scabbard_numbers::Common<T...>::type>
__host__ Result min(T... both) {
  return scabbard_numbers::extreme<Result>(true, both...);
}
template <class... T, class Result = typename scabbard_numbers::Common<T...>::type>
__host__ Result max(T... both) {
  return scabbard_numbers::extreme<Result>(false, both...);
}

// All that follow are templates so that clang's own win where it has some, and so do a program's.
#define SCABBARD_EXTREMES(prefix, T)                                                                    \
  template <class = void>                                                                               \
  __host__ T prefix##min(T a, T b) { return scabbard_numbers::extreme(true, a, b); }                    \
  template <class = void>                                                                               \
  __host__ T prefix##max(T a, T b) { return scabbard_numbers::extreme(false, a, b); }
SCABBARD_EXTREMES(u, unsigned)
SCABBARD_EXTREMES(ll, long long)
SCABBARD_EXTREMES(ull, unsigned long long)
#undef SCABBARD_EXTREMES

template <class = void>
__device__ float __tanhf(float x) {
  return tanhf(x);
}

// Loads and stores with a hint for the caches.
#ifdef SCABBARD_CPU_DEVICE
// PTX gives them the same order as plain ones.
#define SCABBARD_LOAD(name) *pointer
#define SCABBARD_STORE(name) *pointer = value
#else
// Clang defines this to keep the header out, since its own functions would clash with some.
#undef __SM_32_INTRINSICS_HPP__
namespace scabbard_hints {
#include <sm_32_intrinsics.hpp>
}
#define SCABBARD_LOAD(name) scabbard_hints::name(pointer)
#define SCABBARD_STORE(name) scabbard_hints::name(pointer, value)
#endif
#define SCABBARD_HINTED_LOAD(name) \
  template <class T>               \
  __device__ __forceinline__ T name(const T* pointer) { return SCABBARD_LOAD(name); }
#define SCABBARD_HINTED_STORE(name) \
  template <class T>                \
  __device__ __forceinline__ void name(T* pointer, typename scabbard_numbers::Given<T>::type value) { SCABBARD_STORE(name); }
SCABBARD_HINTED_LOAD(__ldca)
SCABBARD_HINTED_LOAD(__ldcg)
SCABBARD_HINTED_LOAD(__ldcs)
SCABBARD_HINTED_LOAD(__ldcv)
SCABBARD_HINTED_LOAD(__ldlu)
SCABBARD_HINTED_STORE(__stcg)
SCABBARD_HINTED_STORE(__stcs)
SCABBARD_HINTED_STORE(__stwb)
SCABBARD_HINTED_STORE(__stwt)
#undef SCABBARD_HINTED_LOAD
#undef SCABBARD_HINTED_STORE
#undef SCABBARD_LOAD
#undef SCABBARD_STORE

// Arithmetic on pairs, from sm_100 on.
#define SCABBARD_PAIRS(mode)                                                                     \
  template <class = void>                                                                        \
  __device__ float2 __fadd2_##mode(float2 a, float2 b) {                                         \
    return make_float2(__fadd_##mode(a.x, b.x), __fadd_##mode(a.y, b.y));                        \
  }                                                                                              \
  template <class = void>                                                                        \
  __device__ float2 __fmul2_##mode(float2 a, float2 b) {                                         \
    return make_float2(__fmul_##mode(a.x, b.x), __fmul_##mode(a.y, b.y));                        \
  }                                                                                              \
  template <class = void>                                                                        \
  __device__ float2 __ffma2_##mode(float2 a, float2 b, float2 c) {                               \
    return make_float2(__fmaf_##mode(a.x, b.x, c.x), __fmaf_##mode(a.y, b.y, c.y));              \
  }
SCABBARD_PAIRS(rn)
SCABBARD_PAIRS(rz)
SCABBARD_PAIRS(rd)
SCABBARD_PAIRS(ru)
#undef SCABBARD_PAIRS
#endif
