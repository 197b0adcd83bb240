// Either rank may get the lock first. A flag that is read under it says which did.
// expect: race(put, load)
#include <mpi.h>

#include "case.h"

int main(int argc, char** argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int *cells, one = 1, token = 0;
  MPI_Win window;
  MPI_Win_allocate(4 * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &cells, &window);
  cells[0] = cells[1] = 0;
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
    MPI_Put(&one, 1, MPI_INT, 1, 0, 1, MPI_INT, window);  //@put
    MPI_Put(&one, 1, MPI_INT, 1, 1, 1, MPI_INT, window);
    MPI_Win_unlock(1, window);
  } else {
    while (!token) {
      MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
      token = PICK(1, cells[1]);
      MPI_Win_unlock(1, window);
    }
    printf("%d\n", cells[0]);  //@load
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Win_free(&window);
  return MPI_Finalize();
}
