// A stand-in for libcuda.so.1, on top of the CPU device. A "kernel" is a host function that runs at once.
#include <stddef.h>
#include <string.h>

typedef struct {
  void (*run)(void** arguments);
  size_t sizes[4];
} Kernel;

int cudaStreamSynchronize(void* stream);

static int launch(Kernel* kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void* stream,
                  void** arguments, void**) {
  cudaStreamSynchronize(stream);  // The driver's internals, which order nothing.
  kernel->run(arguments);
  return 0;
}

static int synchronize(void* stream) { return cudaStreamSynchronize(stream); }

int cuFuncGetParamInfo(Kernel* kernel, size_t index, size_t* offset, size_t* size) {
  *offset = 0;
  return index >= 4 || !(*size = kernel->sizes[index]);
}

int cuGetProcAddress_v2(const char* name, void** out, int, unsigned long long, int*) {
  *out = !strcmp(name, "cuLaunchKernel")        ? (void*)launch
         : !strcmp(name, "cuStreamSynchronize") ? (void*)synchronize
         : !strcmp(name, "cuGetProcAddress")    ? (void*)cuGetProcAddress_v2
                                                : NULL;
  return *out ? 0 : 500;
}
