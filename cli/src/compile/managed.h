// Clang ignores CUDA's `__managed__`, which would leave the host and the device with a copy each.
// The section tells the plugin to make them one.
#undef __managed__
#define __managed__ __attribute__((device, section("scabbard_managed")))
