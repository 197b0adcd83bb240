// Buffered sends, and messages in loops of which only some rounds are followed, are no faults.
// ranks: 3
// builds: fixed
#include <mpi.h>

#include "case.h"

int main(int argc, char** argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int data[4] = {0};
  char space[1000];
  MPI_Buffer_attach(space, sizeof space);
  MPI_Bsend(data, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD);
  MPI_Recv(data, 1, MPI_INT, (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (rank == 1)
    for (int i = 0; i < 25; i++) MPI_Send(data, 1, MPI_INT, 2, 1, MPI_COMM_WORLD);
  if (rank == 2)
    for (int i = 0; i < 1; i++)
      for (int j = 0; j < 25; j++) MPI_Recv(data, 1, MPI_INT, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return MPI_Finalize();
}
