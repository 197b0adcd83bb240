// Messages of another type, that are too long, and that nobody receives.
// expect: message-mismatch(floats, integers) message-mismatch(long, short) message-mismatch(lost)
#include <mpi.h>

#include "case.h"

int main(int argc, char** argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int data[8] = {0};
  MPI_Request request;
  if (rank == 0) {
    MPI_Send(data, 2, PICK(MPI_FLOAT, MPI_INT), 1, 0, MPI_COMM_WORLD);  //@floats
    MPI_Send_init(data, PICK(8, 3), MPI_INT, 1, 1, MPI_COMM_WORLD, &request);
    MPI_Start(&request);  //@long
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    MPI_Send(data, 1, MPI_INT, PICK(1, MPI_PROC_NULL), 2, MPI_COMM_WORLD);  //@lost
  } else {
    MPI_Recv(data, 2, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);  //@integers
    MPI_Recv(data, 4, MPI_INT, 0, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);     //@short
  }
  return MPI_Finalize();
}
