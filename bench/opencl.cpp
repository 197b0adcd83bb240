// A matrix product, repeated, for the comparison with Oclgrind.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <cstdio>
#include <vector>

constexpr size_t SIDE = 256;
constexpr int REPEATS = 4;

const char* SOURCE = R"(
kernel void multiply(global float* out, global const float* left, global const float* right) {
  int side = get_global_size(0), column = get_global_id(0), row = get_global_id(1);
  float sum = 0;
  for (int k = 0; k < side; k++) sum += left[row * side + k] * right[k * side + column];
  out[row * side + column] = sum;
})";

int main() {
  cl_platform_id platform;
  cl_device_id device;
  clGetPlatformIDs(1, &platform, nullptr);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
  cl_program program = clCreateProgramWithSource(context, 1, &SOURCE, nullptr, nullptr);
  if (clBuildProgram(program, 1, &device, "", nullptr, nullptr) != CL_SUCCESS) return 1;
  cl_kernel multiply = clCreateKernel(program, "multiply", nullptr);

  std::vector<float> host(SIDE * SIDE, 1);
  size_t bytes = host.size() * sizeof(float), items[] = {SIDE, SIDE}, group[] = {16, 16};
  cl_mem buffers[3];
  for (int i = 0; i < 3; i++) {
    buffers[i] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, host.data(), nullptr);
    clSetKernelArg(multiply, i, sizeof(cl_mem), &buffers[i]);
  }
  for (int i = 0; i < REPEATS; i++) clEnqueueNDRangeKernel(queue, multiply, 2, nullptr, items, group, 0, nullptr, nullptr);
  clEnqueueReadBuffer(queue, buffers[0], CL_TRUE, 0, bytes, host.data(), 0, nullptr, nullptr);
  printf("%g\n", host.back());
}
