// The kernels of kernels.cu in OpenCL C, with the same sizes, for timing an OpenCL implementation for CPUs beside them.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <utility>

#include "twins.h"

constexpr int ROWS = 2048, COLUMNS = 1000, SIDE = 512, BODIES = 3000, PLATE = 2050, ITEMS = 1 << 22;
constexpr int ATOMS = 100000, NEAR = 32;

// OpenCL 1.2 has no shuffles, so `normalise` sums in local memory.
const char* SOURCE = R"(
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
kernel void normalise(global const float* in, global float* out, int columns) {
  local float partial[256];
  int t = get_local_id(0);
  global const float* row = in + get_group_id(0) * columns;
  float sum = 0;
  for (int c = t; c < columns; c += get_local_size(0)) sum += row[c] * row[c];
  partial[t] = sum;
  BARRIER;
  if (t % 32 == 0)
    for (int lane = 1; lane < 32; lane++) partial[t] += partial[t + lane];
  BARRIER;
  sum = 0;
  for (int w = 0; w < get_local_size(0) / 32; w++) sum += partial[32 * w];
  float scale = rsqrt(sum / columns);
  for (int c = t; c < columns; c += get_local_size(0)) out[get_group_id(0) * columns + c] = row[c] * scale;
}

kernel void multiply(global const float* a, global const float* b, global float* c, int n) {
  local float left[64][8], right[8][64];
  float sum[4][4] = {0};
  int t = get_local_id(0), x = get_group_id(0), y = get_group_id(1), row = t / 16 * 4, column = t % 16 * 4;
  for (int base = 0; base < n; base += 8) {
    for (int i = t; i < 512; i += 256) {
      left[i / 8][i % 8] = a[(y * 64 + i / 8) * n + base + i % 8];
      right[i / 64][i % 64] = b[(base + i / 64) * n + x * 64 + i % 64];
    }
    BARRIER;
    for (int k = 0; k < 8; k++)
      for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) sum[i][j] += left[row + i][k] * right[k][column + j];
    BARRIER;
  }
  for (int i = 0; i < 4; i++)
    for (int j = 0; j < 4; j++) c[(y * 64 + row + i) * n + x * 64 + column + j] = sum[i][j];
}

kernel void attract(global const float4* bodies, global float* pull, int n) {
  local float4 tile[128];
  int i = get_global_id(0), t = get_local_id(0);
  float4 mine = bodies[min(i, n - 1)];
  float sum = 0;
  for (int base = 0; base < n; base += 128) {
    if (base + t < n) tile[t] = bodies[base + t];
    BARRIER;
    for (int k = 0; k < min(128, n - base); k++) {
      float x = tile[k].x - mine.x, y = tile[k].y - mine.y, z = tile[k].z - mine.z;
      sum += tile[k].w / (x * x + y * y + z * z + 1);
    }
    BARRIER;
  }
  if (i < n) pull[i] = sum;
}

kernel void relax(global const float* in, global float* out, int n) {
  int x = get_global_id(0), y = get_global_id(1);
  if (x < 1 || y < 1 || x >= n - 1 || y >= n - 1) return;
  out[y * n + x] = 0.25f * (in[y * n + x - 1] + in[y * n + x + 1] + in[(y - 1) * n + x] + in[(y + 1) * n + x]);
}

kernel void add_up(global const int* in, global int* sums) {
  local int partial[256];
  int t = get_local_id(0), group = get_group_id(0);
  partial[t] = in[group * 512 + t] + in[group * 512 + 256 + t];
  BARRIER;
  for (int span = get_local_size(0) / 2; span; span /= 2) {
    if (t < span) partial[t] += partial[t + span];
    BARRIER;
  }
  if (t == 0) sums[group] = partial[0];
}

kernel void forces(global const float4* atoms, global const int* near, global float* force, int n) {
  for (int i = get_global_id(0); i < n; i += get_global_size(0)) {
    float sum = 0;
    for (int k = 0; k < 32; k++) {
      float4 other = atoms[near[k * n + i]];
      float x = other.x - atoms[i].x, y = other.y - atoms[i].y;
      if (x * x + y * y < 20) sum += other.w;
    }
    force[i] = sum;
  }
})";

cl_context context;
cl_command_queue queue;
cl_program program;

template <class T, class Init>
cl_mem buffer(long n, Init init) {
  T* host = filled<T>(n, init);
  cl_mem copy = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, n * sizeof(T), host, nullptr);
  free(host);
  return copy;
}

template <class T>
T element(cl_mem from, long index) {
  T value = 0;
  clEnqueueReadBuffer(queue, from, CL_TRUE, index * sizeof value, sizeof value, &value, 0, nullptr, nullptr);
  return value;
}

struct Shape {
  size_t x, y = 1;
};

template <class... Arguments>
void launch(const char* name, Shape grid, Shape block, Arguments... arguments) {
  cl_kernel kernel = clCreateKernel(program, name, nullptr);
  cl_uint number = 0;
  (clSetKernelArg(kernel, number++, sizeof(Arguments), &arguments), ...);
  size_t items[] = {grid.x * block.x, grid.y * block.y}, group[] = {block.x, block.y};
  if (clEnqueueNDRangeKernel(queue, kernel, 2, nullptr, items, group, 0, nullptr, nullptr) != CL_SUCCESS) exit(1);
  clReleaseKernel(kernel);
}

cl_float4 body(long i) { return {{few(i), few(i / 7), few(i / 49), 1}}; }

double rownorm(int repeats) {
  cl_mem in = buffer<float>(ROWS * COLUMNS, few), out = buffer<float>(ROWS * COLUMNS, few);
  for (int r = 0; r < 5 * repeats; r++) launch("normalise", {ROWS}, {256}, in, out, COLUMNS);
  return element<float>(out, 12);
}

double sgemm(int repeats) {
  cl_mem a = buffer<float>(SIDE * SIDE, few), b = buffer<float>(SIDE * SIDE, few), c = buffer<float>(SIDE * SIDE, few);
  for (int r = 0; r < repeats; r++) launch("multiply", {8, 8}, {256}, a, b, c, SIDE);
  return element<float>(c, 777);
}

double nbody(int repeats) {
  cl_mem bodies = buffer<cl_float4>(BODIES, body), pull = buffer<float>(BODIES, few);
  for (int r = 0; r < repeats; r++) launch("attract", {24}, {128}, bodies, pull, BODIES);
  return element<float>(pull, 12);
}

double jacobi(int repeats) {
  cl_mem in = buffer<float>(PLATE * PLATE, few), out = buffer<float>(PLATE * PLATE, few);
  for (int r = 0; r < 5 * repeats; r++) {
    launch("relax", {129, 129}, {16, 16}, in, out, PLATE);
    std::swap(in, out);
  }
  return element<float>(in, 3 * PLATE + 3);
}

double treesum(int repeats) {
  cl_mem in = buffer<int>(ITEMS, few), sums = buffer<int>(ITEMS / 512, few);
  for (int r = 0; r < 5 * repeats; r++) launch("add_up", {ITEMS / 512}, {256}, in, sums);
  return element<int>(sums, 12);
}

double neighbours(int repeats) {
  cl_mem atoms = buffer<cl_float4>(ATOMS, body), force = buffer<float>(ATOMS, few);
  cl_mem near = buffer<int>(ATOMS * NEAR, [](long i) { return int((i + scramble(i) % 2000) % ATOMS); });
  for (int r = 0; r < repeats; r++) launch("forces", {64}, {256}, atoms, near, force, ATOMS);
  return element<float>(force, 12);
}

int main(int argc, char** argv) {
  cl_platform_id platform;
  cl_device_id device;
  clGetPlatformIDs(1, &platform, nullptr);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
  context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  queue = clCreateCommandQueue(context, device, 0, nullptr);
  program = clCreateProgramWithSource(context, 1, &SOURCE, nullptr, nullptr);
  if (clBuildProgram(program, 1, &device, "", nullptr, nullptr) != CL_SUCCESS) return 1;
  return run_named(argc, argv, {{"rownorm", rownorm}, {"sgemm", sgemm}, {"nbody", nbody}, {"jacobi", jacobi},
                                {"treesum", treesum}, {"neighbours", neighbours}});
}
