// A product of two 1,024-square matrices, by cuBLAS or, with -DOPENBLAS, by OpenBLAS. The argument is how many times.
#include <stdio.h>
#include <stdlib.h>

constexpr int SIDE = 1024;
constexpr size_t BYTES = sizeof(float) * SIDE * SIDE;
static const float ONE = 1, ZERO = 0;

#ifdef OPENBLAS
extern "C" void sgemm_(const char*, const char*, const int*, const int*, const int*, const float*, const float*, const int*,
                       const float*, const int*, const float*, float*, const int*);

static float* matrix() { return (float*)malloc(BYTES); }
static void multiply(float* a, float* b, float* c) { sgemm_("N", "N", &SIDE, &SIDE, &SIDE, &ONE, a, &SIDE, b, &SIDE, &ZERO, c, &SIDE); }
#else
#include <cublas_v2.h>
#include <cuda_runtime.h>

static float* matrix() {
  void* made;
  cudaMallocManaged(&made, BYTES);
  return (float*)made;
}

static void multiply(float* a, float* b, float* c) {
  static cublasHandle_t handle;
  if (!handle) cublasCreate(&handle);
  cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, SIDE, SIDE, SIDE, &ONE, a, SIDE, b, SIDE, &ZERO, c, SIDE);
  cudaDeviceSynchronize();
}
#endif

int main(int, char** argv) {
  float *a = matrix(), *b = matrix(), *c = matrix();
  for (int i = 0; i < SIDE * SIDE; i++) a[i] = i % 7, b[i] = i % 5;
  for (int round = 0; round < atoi(argv[1]); round++) multiply(a, b, c);
  printf("%.0f %.0f\n", c[1], c[SIDE * SIDE - 1]);
}
