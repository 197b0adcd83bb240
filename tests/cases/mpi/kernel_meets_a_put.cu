// A fence knows nothing of streams: the kernel may still be reading the window when the next put lands.
// as: cuda
// expect: race(load, put)
#include <mpi.h>

#include "case.h"

__global__ void copy(const int* in, int* out) {
  int value = in[THREAD_INDEX];  //@load
  out[THREAD_INDEX] = value;
}

int main(int argc, char** argv) {
  int rank, value = 1, *exposed, *out;
  MPI_Win window;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  cudaMalloc(&exposed, BYTES);
  cudaMalloc(&out, BYTES);
  MPI_Win_create(exposed, BYTES, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  copy<<<N / BLOCK, BLOCK>>>(exposed, out);
  FIX(cudaDeviceSynchronize());
  MPI_Win_fence(0, window);
  MPI_Put(&value, 1, MPI_INT, 1 - rank, 77, 1, MPI_INT, window);  //@put
  MPI_Win_fence(0, window);
  cudaDeviceSynchronize();
  MPI_Win_free(&window);
  MPI_Finalize();
  return finish(0, 0);
}
