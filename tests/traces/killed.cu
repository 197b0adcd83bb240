// The source of version-2-killed.trace, whose run was ended by SIGKILL.
#include <unistd.h>

__global__ void fill(int* out) { *out = 1; }

int main() {
  int* out;
  cudaMallocManaged(&out, sizeof(int));
  fill<<<1, 1>>>(out);
  *out = 2;
  pause();
}
