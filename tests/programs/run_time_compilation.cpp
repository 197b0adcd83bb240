// Uses NVRTC and the driver API, or with -DHIP hipRTC and HIP's modules. Its argument chooses what it does.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <string>
#include <vector>

#ifdef HIP
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
#define EITHER(cuda, hip) hip
#define RTC(name) hiprtc##name
#define API(name) hip##name
#else
#include <cuda.h>
#include <nvrtc.h>
#define EITHER(cuda, hip) cuda
#define RTC(name) nvrtc##name
#define API(name) cu##name
#endif
#define CHECK(...) ((__VA_ARGS__) || (printf("line %d: %s\n", __LINE__, #__VA_ARGS__), exit(9), 0))
#define OK(...) CHECK((__VA_ARGS__) == 0)

using Module = EITHER(CUmodule, hipModule_t);
using Function = EITHER(CUfunction, hipFunction_t);
using Address = EITHER(CUdeviceptr, hipDeviceptr_t);

const std::string SOURCE = "#line " + std::to_string(__LINE__) + " \"" __FILE__ "\"\n" R"(
#include "given/twice.h"
#include <on_disk.h>
__device__ int launches = 10;
__managed__ int latest;
namespace space {
template <class T>
__global__ void fill(char tag, T* out, T base) {
  out[threadIdx.x] = twice(base) + tag + FROM_DISK + FROM_OPTION;  //@write
  if (threadIdx.x == 0) latest = ++launches;
}
}
)";
const char* const KERNEL = "space::fill<long>";

int compile(RTC(Program) program, std::vector<const char*> options) {
  return RTC(CompileProgram)(program, options.size(), options.data());
}

std::string log_of(RTC(Program) program) {
  size_t size;
  OK(RTC(GetProgramLogSize)(program, &size));
  std::string log(size, 0);
  OK(RTC(GetProgramLog)(program, log.data()));
  return log;
}

struct Compiled {
  std::string code, kernel;
};

Compiled compile_source() {
  const char *header = "__device__ long twice(long x) { return 2 * x; }", *header_name = "given/twice.h", *lowered;
  RTC(Program) program;
  size_t size;
  OK(RTC(CreateProgram)(&program, SOURCE.c_str(), "fill.cu", 1, &header, &header_name));
  OK(RTC(AddNameExpression)(program, KERNEL));
  OK(RTC(AddNameExpression)(program, "&launches"));
  CHECK(RTC(GetLoweredName)(program, KERNEL, &lowered) == 9);
  const char* architecture = EITHER("--gpu-architecture=sm_80", "--gpu-architecture=gfx90a");
  if (compile(program, {architecture, "-DFROM_OPTION=1000", "-I headers", EITHER("--restrict", "-O3")})) puts(log_of(program).c_str());
  CHECK(RTC(AddNameExpression)(program, "space::fill<int>") == 8);
  CHECK(RTC(GetLoweredName)(program, "space::fill<int>", &lowered) == 10);
  OK(RTC(GetLoweredName)(program, "&launches", &lowered));
  CHECK(strcmp(lowered, "launches") == 0);
  OK(RTC(GetLoweredName)(program, KERNEL, &lowered));
  OK(EITHER(nvrtcGetCUBINSize, hiprtcGetCodeSize)(program, &size));
  Compiled compiled = {std::string(size, 0), lowered};
  OK(EITHER(nvrtcGetCUBIN, hiprtcGetCode)(program, compiled.code.data()));
  OK(RTC(DestroyProgram)(&program));
  return compiled;
}

int launch(Function kernel, unsigned threads, void** arguments, void** extra = nullptr) {
  return EITHER(cuLaunchKernel, hipModuleLaunchKernel)(kernel, 1, 1, 1, threads, 1, 1, 0, nullptr, arguments, extra);
}

int variable(Module module, const char* name) {
  Address address;
  int value;
  OK(API(ModuleGetGlobal)(&address, nullptr, module, name));
  OK(API(MemcpyDtoH)(&value, address, sizeof value));
  return value;
}

void run(bool is_buggy) {
  Compiled compiled = compile_source();
  CHECK(compiled.kernel == "_ZN5space4fillIlEEvcPT_S1_");
  FILE* file = fopen("kept.code", "wb");
  fwrite(compiled.code.data(), 1, compiled.code.size(), file);
  fclose(file);

  Module first, second;
  Function kernel;
  OK(API(ModuleLoadData)(&first, compiled.code.data()));
  OK(API(ModuleLoad)(&second, "kept.code"));
  CHECK(API(ModuleLoad)(&second, "absent.code") == 301);
  CHECK(API(ModuleGetFunction)(&kernel, first, "absent") == 500);
  OK(API(ModuleGetFunction)(&kernel, first, compiled.kernel.c_str()));
  int most_threads;
  OK(API(FuncGetAttribute)(&most_threads, EITHER(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK), kernel));
  CHECK(most_threads == 1024);

  struct {
    char tag;
    long *out, base;
  } packed = {1, nullptr, 5};
  OK(EITHER(cuMemAllocManaged((CUdeviceptr*)&packed.out, 512, CU_MEM_ATTACH_GLOBAL), hipMallocManaged(&packed.out, 512)));
  void* arguments[] = {&packed.tag, &packed.out, &packed.base};
  CHECK(launch(kernel, 2048, arguments) == EITHER(1, 9));
  CHECK(launch(kernel, 64, nullptr) == 1);
  OK(launch(kernel, 64, arguments));
  if (!is_buggy) OK(EITHER(cuCtxSynchronize, hipDeviceSynchronize)());
  printf("first %ld\n", packed.out[63]);  //@read

  packed.base = 6;
  size_t size = sizeof packed;
  void* extra[] = {(void*)1, &packed, (void*)2, &size, EITHER(CU_LAUNCH_PARAM_END, HIP_LAUNCH_PARAM_END)};
  OK(launch(kernel, 64, nullptr, extra));
  CHECK(variable(first, "launches") == 12 && variable(first, "latest") == 12 && variable(second, "launches") == 10);
  printf("second %ld\n", packed.out[63]);
  OK(API(ModuleUnload)(first));
  CHECK(API(ModuleUnload)(first) == 400);
  OK(EITHER(cuMemFree((CUdeviceptr)packed.out), hipFree(packed.out)));
}

void reject() {
  RTC(Program) program;
  CHECK(RTC(CreateProgram)(&program, nullptr, "a.cu", 0, nullptr, nullptr) == 3);
  OK(RTC(CreateProgram)(&program, "\n__global__ void f() { undeclared(); }", "broken.cu", 0, nullptr, nullptr));
  CHECK(compile(program, {EITHER("--no-such-option", "stray")}) == 5);
  CHECK(compile(program, {}) == 6);
  printf("%s: %s", RTC(GetErrorString)((RTC(Result))6), log_of(program).c_str());
}

int main(int, char** words) {
  std::string mode = words[1];
  OK(API(Init)(0));
#ifndef HIP
  CUcontext context;
  OK(cuDevicePrimaryCtxRetain(&context, 0));
  OK(cuCtxSetCurrent(context));
#endif
  Module module;
  if (mode == "fixed" || mode == "buggy") run(mode == "buggy");
  if (mode == "reject") reject();
  if (mode == "kept") OK(API(ModuleLoad)(&module, "kept.code"));
  if (mode == "foreign") (void)API(ModuleLoadData)(&module, ".version 8.0\n.target sm_80\n");
}
