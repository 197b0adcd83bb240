// The source of version-2-job.trace and its second rank's.
#include <mpi.h>

int main() {
  int rank, *cell, value = 1;
  MPI_Win window;
  MPI_Request request;
  MPI_Init(0, 0);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &window);
  MPI_Win_fence(0, window);
  if (rank == 0) MPI_Put(&value, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
  if (rank == 1) *cell = 2;
  MPI_Win_fence(0, window);
  if (rank == 0) MPI_Isend(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
  if (rank == 1) MPI_Irecv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
  if (rank == 1) value = 3;
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Win_free(&window);
  MPI_Finalize();
}
