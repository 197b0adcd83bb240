// Ranks and requests are followed through virtual calls, pointers to members and the standard containers.
// ranks: 4
// expect: collective-mismatch(barrier) race(receive, use)
#include <mpi.h>

#include <memory>
#include <vector>

#include "case.h"

struct Grid {
  int rank, size;
  std::vector<double> halo = std::vector<double>(8);
  std::vector<MPI_Request> requests;
  virtual ~Grid() = default;
  virtual bool is_inner() const { return rank > 0 && rank + 1 < size; }
  int& own() { return rank; }
  int& all() { return size; }
};

static int pick(Grid& grid, int& (Grid::*field)()) { return (grid.*field)(); }

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  auto grid = std::make_unique<Grid>();
  MPI_Comm_rank(MPI_COMM_WORLD, &grid->rank);
  MPI_Comm_size(MPI_COMM_WORLD, &grid->size);
  if (pick(*grid, PICK(&Grid::own, &Grid::all)) > 1) MPI_Barrier(MPI_COMM_WORLD);  //@barrier
  if (grid->is_inner()) {
    MPI_Request request;
    MPI_Irecv(grid->halo.data(), 4, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &request);  //@receive
    grid->requests.push_back(request);
  }
  if (grid->rank == 0)
    for (int inner = 1; inner + 1 < grid->size; inner++)
      MPI_Send(grid->halo.data(), 4, MPI_DOUBLE, inner, 0, MPI_COMM_WORLD);
  grid->halo[PICK(3, 4)] = 1;  //@use
  MPI_Waitall(grid->requests.size(), grid->requests.data(), MPI_STATUSES_IGNORE);
  grid->halo[0] = 1;
  return MPI_Finalize();
}
