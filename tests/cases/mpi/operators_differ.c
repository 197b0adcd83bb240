// The run ends well, though the ranks reduce with different operators, and one request is forgotten.
// expect: collective-mismatch(reduce) missing-wait(send)
// evidence: both
#include <mpi.h>

#include "case.h"

int main(int argc, char** argv) {
  int rank, all, theirs;
  MPI_Request request;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Allreduce(&rank, &all, 1, MPI_INT, PICK(rank, 0) ? MPI_MAX : MPI_SUM, MPI_COMM_WORLD);  //@reduce
  MPI_Isend(&rank, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &request);  //@send
  MPI_Recv(&theirs, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  FIX(MPI_Wait(&request, MPI_STATUS_IGNORE));
  MPI_Finalize();
  return finish(all, 1);
}
