// OpenMP's threads call MPI. With `single`, they do so beyond the level that was asked for. With
// `locked`, one waits for a message under a lock that the other needs.
#include <mpi.h>
#include <string.h>

int main(int argc, char** argv) {
  const char* how = argc > 1 ? argv[1] : "";
  int level = MPI_THREAD_SERIALIZED, value = 1;
  if (!strcmp(how, "single")) level = MPI_THREAD_SINGLE;
  if (!strcmp(how, "locked")) level = MPI_THREAD_MULTIPLE;
  MPI_Init_thread(0, 0, level, &level);  //@start
#pragma omp parallel num_threads(2) firstprivate(value)
  {
#pragma omp single
    MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);  //@single
    if (!strcmp(how, "locked")) {
#pragma omp critical
      MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);  //@locked
    }
  }
  return MPI_Finalize();
}
