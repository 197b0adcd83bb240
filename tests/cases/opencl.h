// What the OpenCL cases share: one device, its program, and short forms of the long calls.
#pragma once
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <unistd.h>

#include <vector>

#include "case.h"

// Comes before a raw string of kernels, on its first line, so that its lines are numbered as the file's.
#define TEXT(x) #x
#define FROM_LINE(line) "#line " TEXT(line) " \"" __FILE__ "\"\n"
#define FROM_THIS_LINE FROM_LINE(__LINE__)

constexpr size_t N = 1024;
constexpr size_t BYTES = N * sizeof(int);

inline cl_platform_id platform;
inline cl_device_id device;
inline cl_context context;
inline cl_program program;

inline void start() {
  CHECK(clGetPlatformIDs(1, &platform, nullptr) == CL_SUCCESS);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
  context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
}

inline void build(const char* source) {
  start();
  program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
  CHECK(clBuildProgram(program, 1, &device, "-cl-std=CL3.0", nullptr, nullptr) == CL_SUCCESS);
}

inline cl_command_queue new_queue(cl_command_queue_properties properties = 0) {
  cl_queue_properties list[] = {CL_QUEUE_PROPERTIES, properties, 0};
  return clCreateCommandQueueWithProperties(context, device, list, nullptr);
}

inline cl_mem new_buffer(cl_mem_flags flags = 0, void* host = nullptr) {
  return clCreateBuffer(context, CL_MEM_READ_WRITE | flags, BYTES, host, nullptr);
}

template <class T = int>
T* shared(size_t count = N) {
  return (T*)clSVMAlloc(context, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, count * sizeof(T), 0);
}

inline int* zeros() {
  int* data = shared();
  for (size_t i = 0; i < N; i++) data[i] = 0;
  return data;
}

inline cl_int set(cl_kernel kernel, int at, cl_mem buffer) { return clSetKernelArg(kernel, at, sizeof buffer, &buffer); }
inline cl_int set(cl_kernel kernel, int at, int number) { return clSetKernelArg(kernel, at, sizeof number, &number); }
inline cl_int set(cl_kernel kernel, int at, void* pointer) { return clSetKernelArgSVMPointer(kernel, at, pointer); }

struct Launch {
  cl_command_queue queue;
  const char* name;
  std::vector<cl_event> after = {};
  size_t items = N;

  template <class... Arguments>
  cl_event operator()(Arguments... arguments) {
    cl_kernel kernel = clCreateKernel(program, name, nullptr);
    int at = 0;
    (CHECK(set(kernel, at++, arguments) == CL_SUCCESS), ...);
    cl_event event;
    size_t group = 64;
    cl_event* list = after.empty() ? nullptr : after.data();
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &items, &group, after.size(), list, &event) == CL_SUCCESS);
    clReleaseKernel(kernel);
    return event;
  }
};
