// Clang ignores CUDA's `__managed__`, which would leave the host and the device with a copy each.
#undef __managed__
#ifdef SCABBARD_CPU_DEVICE
// The section tells the plugin to make them one.
#define __managed__ __attribute__((device, section("scabbard_managed")))
#else
#define __managed__ _Pragma("GCC error \"clang cannot build __managed__ variables for an NVIDIA GPU; use --device cpu\"")
#endif
