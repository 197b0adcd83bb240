// An NCCL collective is only queued on its stream; MPI then sends the result from the host side.
// as: cuda
// expect: race(reduce, send)
#include <mpi.h>
#include <nccl.h>

#include "case.h"

int main(int argc, char** argv) {
  int rank, size, *in, *out;
  ncclUniqueId id;
  ncclComm_t comm;
  cudaStream_t stream;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (rank == 0) ncclGetUniqueId(&id);
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  ncclCommInitRank(&comm, size, id, rank);
  cudaStreamCreate(&stream);
  cudaMalloc(&in, BYTES);
  cudaMalloc(&out, BYTES);
  cudaMemsetAsync(in, 0, BYTES, stream);
  ncclAllReduce(in, out, N, ncclInt, ncclSum, comm, stream);  //@reduce
  FIX(cudaStreamSynchronize(stream));
  MPI_Bcast(out, N, MPI_INT, 0, MPI_COMM_WORLD);  //@send
  ncclCommDestroy(comm);
  return MPI_Finalize();
}
