// The source of version-N.trace. Each was written by the release that introduced its format version.
__global__ void scatter(int* out, const int* in) {
  unsigned at = threadIdx.x * 2654435761u >> 20;
  out[at] = in[2 * threadIdx.x];
}

int main() {
  int *in, *out;
  cudaMallocManaged(&out, 4096 * sizeof(int));
  cudaMalloc(&in, 2048 * sizeof(int));
  cudaMemset(in, 0, 2000 * sizeof(int));
  for (int round = 0; round < 2; round++) scatter<<<1, 1024>>>(out, in);
  out[2531] = 1;
}
