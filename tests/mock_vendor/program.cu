// Each mode is one test's program. They share a file so that it is built only once.
#include <scabbard.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <initializer_list>

#include "shared.h"

#ifdef __HIP__
#include <hip/hiprtc.h>
#define RTC(name) hiprtc##name
#define PICK(cuda, hip) hip
#else
#include <cuda.h>
#include <nvrtc.h>
#define RTC(name) nvrtc##name
#define PICK(cuda, hip) cuda
#endif

#define CHECK(call) \
  if (int error = (call)) printf("line %d failed with %d\n", __LINE__, error), exit(9)

// The host registers both, but the device's code keeps the table to itself.
__device__ const double weights[3] = {.25, .5, .25};
__device__ int counter;
__host__ __device__ double weigh(double value) { return value * weights[1]; }
__global__ void update(float* data, int step) { *data = weigh(*data), counter += step; }
__global__ void crash(float* data) { data[1l << 40] = 0; }

static float* data;
static GPU(Stream_t) stream;

static void errors() {
  GPU(SetDevice)(99);
  update<<<1, 1>>>(data, 1);
  int peeked = GPU(PeekAtLastError)(), taken = GPU(GetLastError)();
  printf("after a launch: %d %d %d\n", peeked, taken, GPU(GetLastError)());
  GPU(SetDevice)(99);
  scabbard_waited(stream);
  printf("after an annotation: %d\n", GPU(GetLastError)());
  GPU(GraphLaunch)(nullptr, stream);
  printf("after a bad graph: %d\n", GPU(GetLastError)());
  GPU(GraphLaunch)(nullptr, stream);
  CHECK(GPU(DeviceSynchronize)());
  printf("and a success: %d\n", GPU(GetLastError)());
}

static void shared_template() {
  double* other;
  int blocks;
  GPU(FuncAttributes) attributes;
  CHECK(GPU(Malloc)(&other, 8));
  CHECK(GPU(FuncGetAttributes)(&attributes, (const void*)scale<float>));
  CHECK(GPU(OccupancyMaxActiveBlocksPerMultiprocessor)(&blocks, (const void*)scale<float>, 1, 0));
  scale<<<1, 1>>>(data, 4);
  library_scale(data);
  library_scale(other);
}

static void second_address(bool waits) {
  static int host[64];
  char* mapped;
  CHECK(GPU(HostRegister)(host, sizeof host, GPU(HostRegisterMapped)));
  CHECK(GPU(HostGetDevicePointer)((void**)&mapped, host + 8, 0));
  CHECK(GPU(MemsetAsync)(mapped, 0, 4, stream));  //@fill
  host[7] = host[9] = 1;
  if (waits) CHECK(GPU(StreamSynchronize)(stream));
  host[8] = 1;  //@store
  CHECK(GPU(StreamSynchronize)(stream));
  CHECK(GPU(HostUnregister)(host));
}

static void fault(bool waits) {
  update<<<1, 1>>>(data, 1);
  crash<<<1, 1>>>(data);  //@crash
  update<<<1, 1, 0, stream>>>(data + 1, 1);
  if (waits) printf("the program saw %d\n", GPU(DeviceSynchronize)());
  exit(0);
}

template <class Function> static Function* look_up(const char* hip_name, const char* cuda_name) {
  void* found;
#ifdef __HIP__
  CHECK(hipGetProcAddress(hip_name, &found, 602, 0, nullptr));
#else
  CHECK(cudaGetDriverEntryPointByVersion(cuda_name, &found, 12000, 0, nullptr));
#endif
  return (Function*)found;
}

// Only a wait through a pointer orders the fill before the store.
static void other_handles() {
  static int host[64];
  int step = 2;
  void* arguments[] = {&data, &step};
  GPU(Function_t) function;
  CHECK(GPU(GetFuncBySymbol)(&function, (const void*)update));
  using Launch = int(void*, int, int, int, int, int, int, int, void*, void**, void**);
  CHECK(look_up<Launch>("hipModuleLaunchKernel", "cuLaunchKernel")(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, 0));
  CHECK(GPU(HostRegister)(host, sizeof host, 0));
  CHECK(GPU(MemcpyAsync)(host, data, 4, GPU(MemcpyDeviceToHost), stream));
  CHECK(look_up<int(void*)>("hipStreamSynchronize", "cuStreamSynchronize")(stream));
  host[0] = 1;

  step = 3;
#ifdef __HIP__
  hipEvent_t stop;
  CHECK(hipInit(0));
  CHECK(hipExtMallocWithFlags((void**)&data, 8, hipDeviceMallocFinegrained));
  CHECK(hipEventCreate(&stop));
  CHECK(hipExtLaunchKernel((const void*)update, 1, 1, arguments, 0, stream, nullptr, stop, 0));
#else
  cudaKernel_t kernel;
  CHECK(cudaGetKernel(&kernel, (const void*)update));
  CHECK(cudaLaunchKernel((const void*)kernel, 1, 1, arguments, 0, stream));
#endif
}

static void describe_capture() {
  GPU(StreamCaptureStatus) status;
  unsigned long long id;
  GPU(Graph_t) graph = nullptr;
  const GPU(GraphNode_t) * nodes = nullptr;
  size_t count = 0;
#ifdef __HIP__
  CHECK(hipStreamGetCaptureInfo_v2(stream, &status, &id, &graph, &nodes, &count));
#else
  CHECK(cudaStreamGetCaptureInfo(stream, &status, &id, &graph, &nodes, nullptr, &count));
#endif
  printf("capturing %d after %zu\n", status, count);
  GPU(GraphNode_t) added;
  if (count) CHECK(GPU(GraphAddEmptyNode)(&added, graph, nodes, count));
}

static void capture() {
  describe_capture();
  CHECK(GPU(StreamBeginCapture)(stream, GPU(StreamCaptureModeGlobal)));
  describe_capture();
  update<<<1, 1, 0, stream>>>(data, 1);
  describe_capture();
}

static PICK(CUmodule, hipModule_t) compile_and_load(const char* source, bool edits) {
  RTC(Program) program;
  const char *header = "#define STEP 5", *header_name = "step.h", *option = PICK("-arch=sm_80", "--offload-arch=gfx942");
  CHECK(RTC(CreateProgram)(&program, source, "add.cu", 1, &header, &header_name));
  CHECK(RTC(AddNameExpression)(program, "add<float>"));
  CHECK(RTC(CompileProgram)(program, 1, &option));
  size_t size;
  char code[200];
  CHECK(PICK(nvrtcGetPTXSize, hiprtcGetCodeSize)(program, &size));
  CHECK(PICK(nvrtcGetPTX, hiprtcGetCode)(program, code));
  if (edits) code[0] = ' ';
  PICK(CUmodule, hipModule_t) module;
  CHECK(PICK(cuModuleLoadData, hipModuleLoadData)(&module, code));
  return module;
}

// The module is loaded twice, and each has a variable of its own. The second launch packs its arguments.
static void compiled_at_run_time(bool is_rejected, bool edits) {
  const char* source = "#include \"step.h\"\n__device__ int total;\n"
                       "template <class T> __global__ void add(char a, T* data, char b, int2 c) { *data += total + c.x + STEP; }";
  PICK(CUdeviceptr, hipDeviceptr_t) totals[2];
  for (int copy : {0, 1}) {
    auto module = compile_and_load(is_rejected ? "#include <stdio.h>\n#error only for the vendor" : source, edits);
    PICK(CUfunction, hipFunction_t) function;
    CHECK(PICK(cuModuleGetFunction, hipModuleGetFunction)(&function, module, "_Z3addIfEvcPT_c" PICK("4int2", "15HIP_vector_typeIiLj2EE")));
    if (is_rejected || edits) return;
    size_t size;
    CHECK(PICK(cuModuleGetGlobal, hipModuleGetGlobal)(&totals[copy], &size, module, "total"));
    CHECK(GPU(MemsetAsync)((void*)totals[copy], 0, size, stream));
    struct { char a; void* data; char b; int2 c; } all = {7, data, 8, make_int2(copy + 1, 0)};
    size = sizeof all;
    void* array[] = {&all.a, &all.data, &all.b, &all.c};
    void* packed[] = {(void*)1, &all, (void*)2, &size, PICK(CU_LAUNCH_PARAM_END, HIP_LAUNCH_PARAM_END)};
    CHECK(PICK(cuLaunchKernel, hipModuleLaunchKernel)(function, 1, 1, 1, 1, 1, 1, 0, stream, copy ? nullptr : array,
                                                      copy ? packed : nullptr));
  }
  CHECK(totals[0] == totals[1]);
}

int main(int, char** words) {
  auto is = [&](const char* mode) { return !strcmp(words[1], mode); };
  CHECK(GPU(Malloc)(&data, 8));
  CHECK(GPU(StreamCreate)(&stream));
  if (is("launch")) update<<<1, 1>>>(data, 1);
  if (is("errors")) errors();
  if (is("template")) shared_template();
  if (is("mapped") || is("mapped-racy")) second_address(is("mapped"));
  if (is("fault") || is("fault-unseen")) fault(is("fault"));
  if (is("handles")) other_handles();
  if (is("rtc") || is("rtc-rejected") || is("rtc-edited")) compiled_at_run_time(is("rtc-rejected"), is("rtc-edited"));
  if (is("capture")) capture();
  if (is("unsupported")) look_up<int()>("hipArrayCreate", "cuArrayCreate")();
  CHECK(GPU(GetLastError)());
  CHECK(GPU(DeviceSynchronize)());
}
