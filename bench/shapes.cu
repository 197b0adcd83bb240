// More race-free kernels, each at a small and a large size, with a plain C++ twin as its baseline.
#include "twins.h"

constexpr int BLOCK = 256;
int blocks_for(long items) { return (items + BLOCK - 1) / BLOCK; }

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

int main(int argc, char** argv) {
  return run_named(argc, argv,
                   {{"transpose", transpose<2000, 1500, 3>}, {"transpose_small", transpose<300, 200, 200>},
                    {"stencil3d", stencil3d<150, 4>}, {"stencil3d_small", stencil3d<40, 200>}});
}
