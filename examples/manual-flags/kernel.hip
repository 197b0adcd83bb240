#include <hip/hip_runtime.h>

__global__ void square(int* values) { values[threadIdx.x] *= values[threadIdx.x]; }

void compute(int* values, int count) { square<<<1, count>>>(values); }
