// A block of a vector collective is read early, and another has two counts. A gap is free to use.
// ranks: 3
// expect: race(gather, use) collective-mismatch(counts)
#include <mpi.h>

#include "case.h"

int main(int argc, char** argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int counts[3] = {1, 1, 1}, offsets[3] = {0, 2, 4};
  long mine[2] = {9, 9}, all[6] = {0};
  MPI_Request request;
  MPI_Iallgatherv(mine, 1, MPI_LONG, all, counts, offsets, MPI_LONG, MPI_COMM_WORLD, &request);  //@gather
  printf("%ld\n", all[PICK(2, 3)]);                                                              //@use
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  int count = rank == 2 ? PICK(2, 1) : 1;
  MPI_Gatherv(mine, count, MPI_LONG, all, counts, offsets, MPI_LONG, 1, MPI_COMM_WORLD);  //@counts
  return MPI_Finalize();
}
