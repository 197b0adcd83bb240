// The main thread's MPI barrier does not hold the other threads back.
// flags: -fopenmp
// expect: race(put, load)
#include <mpi.h>

#include "case.h"

int main(int argc, char** argv) {
  int rank, size;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &size);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int *cells, one = 1, token = 0;
  MPI_Win window;
  MPI_Win_allocate(4 * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &cells, &window);
  cells[0] = cells[1] = 0;
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) {
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
    MPI_Put(&one, 1, MPI_INT, 1, 0, 1, MPI_INT, window);  //@put
    MPI_Win_unlock(1, window);
  }
#pragma omp parallel
  {
#pragma omp master
    MPI_Barrier(MPI_COMM_WORLD);
#ifdef FIXED
#pragma omp barrier
#endif
    printf("%d\n", cells[0]);  //@load
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Win_free(&window);
  return MPI_Finalize();
}
