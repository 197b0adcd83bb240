// Rank 2 has no window, and still carries the order between the two that do.
// ranks: 3
// expect: race(put, load)
#include <mpi.h>

#include "case.h"

int main(int argc, char** argv) {
  int rank, value = 5, seen = 5, *exposed;
  MPI_Comm pair;
  MPI_Win window;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_split(MPI_COMM_WORLD, rank == 2, 0, &pair);
  if (rank < 2) MPI_Win_allocate(16, sizeof(int), MPI_INFO_NULL, pair, &exposed, &window);
  if (rank == 0) {
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
    MPI_Put(&value, 1, MPI_INT, 1, 0, 1, MPI_INT, window);  //@put
    MPI_Win_unlock(1, window);
  }
  FIX(if (rank != 0) MPI_Recv(NULL, 0, MPI_INT, rank == 1 ? 2 : 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
  FIX(if (rank != 1) MPI_Send(NULL, 0, MPI_INT, rank == 0 ? 2 : 1, 0, MPI_COMM_WORLD));
  if (rank == 1) seen = *exposed;  //@load
  if (rank < 2) MPI_Win_free(&window);
  MPI_Finalize();
  return finish(seen, 5);
}
