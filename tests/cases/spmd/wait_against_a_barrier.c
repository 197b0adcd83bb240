// One rank waits for a message that the other sends only after a barrier.
// expect: deadlock(wait, barrier)
#include <mpi.h>

#include "case.h"

int main(int argc, char** argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int token = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0) {
    MPI_Irecv(&token, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
    if (PICK(1, 0)) MPI_Wait(&request, MPI_STATUS_IGNORE);  //@wait
  }
  MPI_Barrier(MPI_COMM_WORLD);  //@barrier
  if (rank == 1) MPI_Send(&token, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  return MPI_Finalize();
}
