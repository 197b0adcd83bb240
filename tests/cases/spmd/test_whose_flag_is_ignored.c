// A test completes nothing unless the program looks at its answer.
// expect: race(receive, use)
#include <mpi.h>

#include "case.h"

int main(int argc, char** argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int in = 0, is_done = 0;
  MPI_Request request;
  MPI_Irecv(&in, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &request);  //@receive
  MPI_Send(&size, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
  do MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
  while (PICK(0, !is_done));
  printf("%d\n", in);  //@use
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  return MPI_Finalize();
}
