// The ranks that go on after a bad option are aborted by rank 0, so all agree on the count.
// expect: collective-mismatch(barrier)
#include <mpi.h>

#include "case.h"

static void complain(int rank, int* count) {
  if (rank == 0) {
    puts("the count must be positive");
    FIX(MPI_Abort(MPI_COMM_WORLD, 1));
  } else {
    *count = 1;
  }
}

int main(int argc, char** argv) {
  int rank, count = atoi(argv[1]);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (count <= 0) complain(rank, &count);
  for (int round = 0; round < count; round++) MPI_Barrier(MPI_COMM_WORLD);  //@barrier
  return MPI_Finalize();
}
