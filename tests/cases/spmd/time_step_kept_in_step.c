// Each rank works out the first time step, and the later ones are reduced. Unless they are not.
// expect: collective-mismatch(reduce)
#include <mpi.h>

#include "case.h"

double first_step(int rank), stable_step(int rank, double time);

int main(int argc, char** argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  double time = 0, step = first_step(rank);
  for (int cycle = 0; time < 1; cycle++) {
    double wanted = stable_step(rank, time), least;
    MPI_Allreduce(&wanted, &least, 1, MPI_DOUBLE, MPI_MIN, MPI_COMM_WORLD);  //@reduce
    double next = least;
    if (next > 1.1 * step) next = 1.1 * PICK(wanted, step);
    if (cycle > 0) step = next;
    time += step;
  }
  return MPI_Finalize();
}
