// A request that is begun under a condition is still pending after another branch on it, unless that one waits.
// expect: missing-wait(send)
#include <mpi.h>

#include "case.h"

int main(int argc, char** argv) {
  MPI_Request request;
  MPI_Init(&argc, &argv);
  int count = argc;
  if (count > 1) MPI_Isend(&argc, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);  //@send
  if (count > 1) puts("sent");
  FIX(if (count > 1) MPI_Wait(&request, MPI_STATUS_IGNORE));
  return MPI_Finalize();
}
