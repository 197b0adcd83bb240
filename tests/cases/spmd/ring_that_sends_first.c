// In a loop whose count is not known, every rank sends before it receives.
// ranks: 4
// expect: deadlock(send)
#include <mpi.h>

#include "case.h"

int main(int argc, char** argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int out = rank, in, rounds = atoi(argv[1]);
  int next = (rank + 1) % size, previous = (rank + size - 1) % size;
  for (int round = 0; round < rounds; round++) {
    int sends_first = PICK(1, rank % 2);
    if (sends_first) MPI_Send(&out, 1, MPI_INT, next, round, MPI_COMM_WORLD);  //@send
    MPI_Recv(&in, 1, MPI_INT, previous, round, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (!sends_first) MPI_Send(&out, 1, MPI_INT, next, round, MPI_COMM_WORLD);
  }
  return MPI_Finalize();
}
