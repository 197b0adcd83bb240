// Rank 0 waits for an all-reduce that rank 1 joins only once it has heard from rank 0.
#include <mpi.h>
#include <nccl.h>

int main() {
  int rank, go = 0, *sum;
  ncclComm_t ranks;
  MPI_Init(0, 0);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  ncclCommInitRank(&ranks, 2, ncclUniqueId{}, rank);
  cudaMalloc(&sum, sizeof *sum);
  if (rank == 1) MPI_Recv(&go, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);  //@receive
  ncclAllReduce(sum, sum, 1, ncclInt, ncclSum, ranks, 0);
  cudaStreamSynchronize(0);  //@wait
  if (rank == 0) MPI_Send(&go, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
  return MPI_Finalize();
}
