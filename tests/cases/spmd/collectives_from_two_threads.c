// Even at the highest level, two threads may not make collective calls on one communicator at once.
// flags: -fopenmp
// expect: thread-safety(barrier)
#include <mpi.h>

#include "case.h"

int main(int argc, char** argv) {
  int provided;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
#pragma omp parallel
  {
    FIX(_Pragma("omp single"))
    MPI_Barrier(MPI_COMM_WORLD);  //@barrier
  }
  return MPI_Finalize();
}
