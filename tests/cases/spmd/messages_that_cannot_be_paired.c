// Two spellings of one condition, and a wildcard that either of two messages fits, are no faults.
// ranks: 5
// builds: fixed
#include <mpi.h>

#include "case.h"

int main(int argc, char** argv) {
  int rank, data[4] = {0}, mode = atoi(argv[1]);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) {
    MPI_Recv(data, 4, MPI_INT, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(data, 4, MPI_INT, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  } else if (rank < 3) {
    MPI_Send(data, rank, MPI_INT, 0, 1, MPI_COMM_WORLD);
  }
  if (mode > 0 && rank == 3) MPI_Send(data, 1, MPI_INT, 4, 2, MPI_COMM_WORLD);
  if (rank == 4 && mode >= 1) MPI_Recv(data, 1, MPI_INT, 3, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return MPI_Finalize();
}
