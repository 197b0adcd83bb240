// More race-free kernels, each at a small and a large size, with a plain C++ twin as its baseline.
#include <algorithm>

#include "twins.h"

constexpr int BLOCK = 256;
int blocks_for(long items) { return (items + BLOCK - 1) / BLOCK; }

constexpr int rounds_to_escape(int x, int y, int side) {
  float c = 3.f * x / side - 2, d = 3.f * y / side - 1.5f, a = 0, b = 0;
  int rounds = 0;
  for (; rounds < 100 && a * a + b * b < 4; rounds++) {
    float next = a * a - b * b + c;
    b = 2 * a * b + d, a = next;
  }
  return rounds;
}

#if defined(__CUDACC__) || defined(__HIP__)
__global__ void flip(const float* in, float* out, int width, int height) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < width * height) out[i % width * height + i / width] = in[i];
}

__global__ void diffuse(const float* in, float* out, int nx, int ny, int nz) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  int x = i % nx, y = i / nx % ny, z = i / (nx * ny);
  if (x < 1 || y < 1 || z < 1 || x >= nx - 1 || y >= ny - 1 || z >= nz - 1) return;
  int at = (z * ny + y) * nx + x;
  out[at] = (in[at - 1] + in[at + 1] + in[at - nx] + in[at + nx] + in[at - nx * ny] + in[at + nx * ny]) / 6;
}

__global__ void soften(const float* in, float* out, int columns) {
  int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  in += (long)row * columns, out += (long)row * columns;
  float greatest = -INFINITY, sum = 0;
  for (int c = lane; c < columns; c += 32) greatest = fmaxf(greatest, in[c]);
  for (int step = 16; step; step /= 2) greatest = fmaxf(greatest, __shfl_xor_sync(~0u, greatest, step));
  for (int c = lane; c < columns; c += 32) sum += out[c] = expf(in[c] - greatest);
  for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  for (int c = lane; c < columns; c += 32) out[c] /= sum;
}

__global__ void blur(const unsigned char* in, const float* weights, unsigned char* out, int width, int height) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  float sum = 0;
  for (int i = -2; i <= 2; i++)
    for (int j = -2; j <= 2; j++)
      sum += weights[5 * i + j + 12] * in[min(max(y + i, 0), height - 1) * width + min(max(x + j, 0), width - 1)];
  out[y * width + x] = sum;
}

__global__ void multiply_and_add(const double* a, const double* b, double* total, size_t count) {
  __shared__ double partial[BLOCK];
  double sum = 0;
  for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) sum += a[i] * b[i];
  partial[threadIdx.x] = sum;
  for (int half = BLOCK / 2; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0) atomicAdd(total, partial[0]);
}

__global__ void scan_blocks(const int* in, int* out) {
  __shared__ int sums[2][BLOCK];
  int t = threadIdx.x, from = 0;
  sums[0][t] = in[blockIdx.x * BLOCK + t];
  for (int step = 1; step < BLOCK; step *= 2, from ^= 1) {
    __syncthreads();
    sums[from ^ 1][t] = sums[from][t] + (t >= step ? sums[from][t - step] : 0);
  }
  out[blockIdx.x * BLOCK + t] = sums[from][t];
}

__global__ void apply_matrix(const float* matrix, const float* x, float* y, int rows, int columns) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float sum = 0;
  for (int c = 0; c < columns; c++) sum += matrix[row * columns + c] * x[c];
  y[row] = sum;
}

__global__ void count_bytes(const unsigned char* in, unsigned* bins, int count) {
  __shared__ unsigned own[256];
  own[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) atomicAdd(&own[in[i]], 1);
  __syncthreads();
  atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

__global__ void compare_and_swap(unsigned* keys, unsigned distance, unsigned length) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x, other = i ^ distance;
  if (other < i) return;
  unsigned mine = keys[i], theirs = keys[other];
  if ((mine > theirs) == !(i & length)) keys[i] = theirs, keys[other] = mine;
}

__global__ void look_up(const int* tokens, const float4* table, float4* out, int width) {
  for (int c = threadIdx.x; c < width; c += blockDim.x) {
    float4 it = table[tokens[blockIdx.x] * width + c];
    out[blockIdx.x * width + c] = {2 * it.x, 2 * it.y, 2 * it.z, 2 * it.w};
  }
}

__global__ void iterate(int* out, int side) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < side && y < side) out[y * side + x] = rounds_to_escape(x, y, side);
}
#else
__attribute__((noinline)) void flip(const float* in, float* out, int width, int height) {
  for (int y = 0; y < height; y++)
    for (int x = 0; x < width; x++) out[x * height + y] = in[y * width + x];
}

__attribute__((noinline)) void diffuse(const float* in, float* out, int nx, int ny, int nz) {
  for (int z = 1; z < nz - 1; z++)
    for (int y = 1; y < ny - 1; y++)
      for (int x = 1, at = (z * ny + y) * nx + 1; x < nx - 1; x++, at++)
        out[at] = (in[at - 1] + in[at + 1] + in[at - nx] + in[at + nx] + in[at - nx * ny] + in[at + nx * ny]) / 6;
}

__attribute__((noinline)) void soften(const float* in, float* out, int columns, int rows) {
  for (; rows > 0; rows--, in += columns, out += columns) {
    float greatest = -INFINITY, sum = 0;
    for (int c = 0; c < columns; c++) greatest = fmaxf(greatest, in[c]);
    for (int c = 0; c < columns; c++) sum += out[c] = expf(in[c] - greatest);
    for (int c = 0; c < columns; c++) out[c] /= sum;
  }
}

__attribute__((noinline)) void blur(const unsigned char* in, const float* weights, unsigned char* out, int width, int height) {
  for (int y = 0; y < height; y++)
    for (int x = 0; x < width; x++) {
      float sum = 0;
      for (int i = -2; i <= 2; i++)
        for (int j = -2; j <= 2; j++)
          sum += weights[5 * i + j + 12] * in[std::clamp(y + i, 0, height - 1) * width + std::clamp(x + j, 0, width - 1)];
      out[y * width + x] = sum;
    }
}

__attribute__((noinline)) void multiply_and_add(const double* a, const double* b, double* total, size_t count) {
  double sum = 0;
  for (size_t i = 0; i < count; i++) sum += a[i] * b[i];
  *total += sum;
}

__attribute__((noinline)) void scan_blocks(const int* in, int* out, int count) {
  for (int start = 0; start < count; start += BLOCK)
    for (int i = start, sum = 0; i < start + BLOCK; i++) out[i] = sum += in[i];
}

__attribute__((noinline)) void apply_matrix(const float* matrix, const float* x, float* y, int rows, int columns) {
  for (int row = 0; row < rows; row++) {
    float sum = 0;
    for (int c = 0; c < columns; c++) sum += matrix[row * columns + c] * x[c];
    y[row] = sum;
  }
}

__attribute__((noinline)) void count_bytes(const unsigned char* in, unsigned* bins, int count) {
  for (int i = 0; i < count; i++) bins[in[i]]++;
}

__attribute__((noinline)) void compare_and_swap(unsigned* keys, unsigned distance, unsigned length, unsigned count) {
  for (unsigned start = 0; start < count; start += 2 * distance)
    for (unsigned i = start; i < start + distance; i++)
      if ((keys[i] > keys[i + distance]) == !(i & length)) std::swap(keys[i], keys[i + distance]);
}

struct alignas(16) float4 {
  float x, y, z, w;
};

__attribute__((noinline)) void look_up(const int* tokens, const float4* table, float4* out, int width, int count) {
  for (int token = 0; token < count; token++)
    for (int c = 0; c < width; c++) {
      float4 it = table[tokens[token] * width + c];
      out[token * width + c] = {2 * it.x, 2 * it.y, 2 * it.z, 2 * it.w};
    }
}

__attribute__((noinline)) void iterate(int* out, int side) {
  for (int y = 0; y < side; y++)
    for (int x = 0; x < side; x++) out[y * side + x] = rounds_to_escape(x, y, side);
}
#endif

template <int WIDTH, int HEIGHT, int LAUNCHES>
double transpose(int repeats) {
  float *in = filled<float>(WIDTH * HEIGHT, few), *out = filled<float>(WIDTH * HEIGHT, few);
  for (int r = 0; r < LAUNCHES * repeats; r++)
    RUN(LAUNCH(flip, blocks_for(WIDTH * HEIGHT), BLOCK, in, out, WIDTH, HEIGHT), flip(in, out, WIDTH, HEIGHT));
  return fetch(out + 12);
}

template <int SIDE, int LAUNCHES>
double stencil3d(int repeats) {
  constexpr int CELLS = SIDE * SIDE * SIDE;
  float *in = filled<float>(CELLS, few), *out = filled<float>(CELLS, few);
  for (int r = 0; r < LAUNCHES * repeats; r++) {
    RUN(LAUNCH(diffuse, blocks_for(CELLS), BLOCK, in, out, SIDE, SIDE, SIDE), diffuse(in, out, SIDE, SIDE, SIDE));
    float* swap = in;
    in = out, out = swap;
  }
  return fetch(in + SIDE * SIDE + SIDE + 1);
}

template <int ROWS, int COLUMNS, int LAUNCHES>
double softmax(int repeats) {
  float *in = filled<float>(ROWS * COLUMNS, few), *out = filled<float>(ROWS * COLUMNS, few);
  for (int r = 0; r < LAUNCHES * repeats; r++) RUN(LAUNCH(soften, ROWS / 8, BLOCK, in, out, COLUMNS), soften(in, out, COLUMNS, ROWS));
  return fetch(out + 12);
}

template <int WIDTH, int HEIGHT, int LAUNCHES>
double convolution(int repeats) {
  unsigned char *in = filled<unsigned char>(WIDTH * HEIGHT, few), *out = filled<unsigned char>(WIDTH * HEIGHT, few);
  float* weights = filled<float>(25, few);
  for (int r = 0; r < LAUNCHES * repeats; r++)
    RUN(LAUNCH(blur, dim3((WIDTH + 31) / 32, (HEIGHT + 7) / 8), dim3(32, 8), in, weights, out, WIDTH, HEIGHT),
        blur(in, weights, out, WIDTH, HEIGHT));
  return fetch(out + 12);
}

template <int COUNT, int LAUNCHES>
double dot(int repeats) {
  double *a = filled<double>(COUNT, few), *b = filled<double>(COUNT, few), *total = filled<double>(1, few);
  for (int r = 0; r < LAUNCHES * repeats; r++)
    RUN(LAUNCH(multiply_and_add, 64, BLOCK, a, b, total, COUNT), multiply_and_add(a, b, total, COUNT));
  return fetch(total);
}

template <int COUNT, int LAUNCHES>
double scan(int repeats) {
  int *in = filled<int>(COUNT, few), *out = filled<int>(COUNT, few);
  for (int r = 0; r < LAUNCHES * repeats; r++) RUN(LAUNCH(scan_blocks, COUNT / BLOCK, BLOCK, in, out), scan_blocks(in, out, COUNT));
  return fetch(out + 200);
}

template <int SIDE, int LAUNCHES>
double gemv(int repeats) {
  float *matrix = filled<float>(SIDE * SIDE, few), *x = filled<float>(SIDE, few), *y = filled<float>(SIDE, few);
  for (int r = 0; r < LAUNCHES * repeats; r++)
    RUN(LAUNCH(apply_matrix, blocks_for(SIDE), BLOCK, matrix, x, y, SIDE, SIDE), apply_matrix(matrix, x, y, SIDE, SIDE));
  return fetch(y + 12);
}

template <int COUNT, int LAUNCHES>
double bytes(int repeats) {
  unsigned char* in = filled<unsigned char>(COUNT, scramble);
  unsigned* bins = filled<unsigned>(256, few);
  for (int r = 0; r < LAUNCHES * repeats; r++) RUN(LAUNCH(count_bytes, 32, BLOCK, in, bins, COUNT), count_bytes(in, bins, COUNT));
  return fetch(bins + 12);
}

template <unsigned COUNT, int SORTS>
double bitonic(int repeats) {
  unsigned* keys = filled<unsigned>(COUNT, scramble);
  for (int r = 0; r < SORTS * repeats; r++)
    for (unsigned length = 2; length <= COUNT; length *= 2)
      for (unsigned distance = length / 2; distance; distance /= 2)
        RUN(LAUNCH(compare_and_swap, COUNT / BLOCK, BLOCK, keys, distance, length), compare_and_swap(keys, distance, length, COUNT));
  return fetch(keys + 12);
}

template <int TOKENS, int WIDTH, int LAUNCHES>
double embedding(int repeats) {
  constexpr int WORDS = 5000;
  auto four = [](long i) { return float4{few(i), 1, 2, 3}; };
  int* tokens = filled<int>(TOKENS, [](long i) { return scramble(i) % WORDS; });
  float4 *table = filled<float4>(WORDS * WIDTH, four), *out = filled<float4>(TOKENS * WIDTH, four);
  for (int r = 0; r < LAUNCHES * repeats; r++)
    RUN(LAUNCH(look_up, TOKENS, 64, tokens, table, out, WIDTH), look_up(tokens, table, out, WIDTH, TOKENS));
  return fetch(out + 200).x;
}

template <int SIDE, int LAUNCHES>
double mandelbrot(int repeats) {
  int* out = filled<int>(SIDE * SIDE, few);
  for (int r = 0; r < LAUNCHES * repeats; r++)
    RUN(LAUNCH(iterate, dim3((SIDE + 15) / 16, (SIDE + 15) / 16), dim3(16, 16), out, SIDE), iterate(out, SIDE));
  return fetch(out + SIDE * SIDE / 2 + SIDE / 2);
}

int main(int argc, char** argv) {
  return run_named(argc, argv,
                   {{"transpose", transpose<2000, 1500, 3>}, {"transpose_small", transpose<300, 200, 200>},
                    {"stencil3d", stencil3d<150, 4>}, {"stencil3d_small", stencil3d<40, 200>},
                    {"softmax", softmax<2048, 1000, 1>}, {"softmax_small", softmax<256, 100, 80>},
                    {"convolution", convolution<1280, 720, 1>}, {"convolution_small", convolution<200, 150, 30>},
                    {"dot", dot<4000000, 4>}, {"dot_small", dot<100000, 160>},
                    {"scan", scan<1 << 22, 4>}, {"scan_small", scan<1 << 16, 256>},
                    {"gemv", gemv<2000, 4>}, {"gemv_small", gemv<300, 180>},
                    {"bytes", bytes<1 << 23, 3>}, {"bytes_small", bytes<1 << 18, 100>},
                    {"bitonic", bitonic<1 << 18, 1>}, {"bitonic_small", bitonic<1 << 14, 20>},
                    {"embedding", embedding<8192, 192, 8>}, {"embedding_small", embedding<512, 64, 400>},
                    {"mandelbrot", mandelbrot<500, 1>}, {"mandelbrot_small", mandelbrot<100, 25>}});
}
