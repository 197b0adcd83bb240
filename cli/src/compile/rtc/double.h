// Follows a module's source in its double for a GPU.
#ifdef __HIP__
#define SCABBARD_API(name) hip##name
#define SCABBARD_PREFIX "hip"
#else
#define SCABBARD_API(name) cuda##name
#define SCABBARD_PREFIX "cuda"
#endif

static int scabbard_find_function(SCABBARD_API(Function_t) * out, const void* kernel) {
  return SCABBARD_API(GetFuncBySymbol)(out, kernel);
}

static int scabbard_find_kernel(void** out, const void* kernel) {
#ifdef __HIP__
  return hipErrorNotSupported;
#else
  return cudaGetKernel((cudaKernel_t*)out, kernel);
#endif
}

// The function's own address. In C++ it would be that of the plugin's wrapper.
extern "C" __attribute__((visibility("hidden"))) void* const scabbard_get_device;
asm(".pushsection .data.rel.ro, \"aw\"\n.balign 8\n"
    "scabbard_get_device: .quad " SCABBARD_PREFIX "GetDevice\n.popsection");

// `runtime-host/src/cuda/modules/doubles.rs` mirrors this.
struct ScabbardDouble {
  void* const* get_device;
  decltype(&scabbard_find_function) find_function;
  decltype(&scabbard_find_kernel) find_kernel;
};
extern "C" {
ScabbardDouble scabbard_double = {&scabbard_get_device, scabbard_find_function, scabbard_find_kernel};
}
