// A solver on a mesh of hexahedra, which gathers each element's corners and adds forces to its nodes:
// `mesh NAME REPEATS`. It is one rank, whose halo goes to itself.
#include <mpi.h>
#include <omp.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

constexpr int SIDE = 40, ROW = SIDE + 1, ELEMENTS = SIDE * SIDE * SIDE, NODES = ROW * ROW * ROW;

struct Mesh {
  std::vector<int> corners;
  std::vector<double> place[3], force[3], pressure, halo_out, halo_in;

  Mesh() : pressure(ELEMENTS, 1), halo_out(ROW * ROW), halo_in(ROW * ROW) {
    for (int element = 0; element < ELEMENTS; element++) {
      int first = element % SIDE + element / SIDE % SIDE * ROW + element / SIDE / SIDE * ROW * ROW;
      for (int corner = 0; corner < 8; corner++)
        corners.push_back(first + (corner & 1) + (corner >> 1 & 1) * ROW + (corner >> 2) * ROW * ROW);
    }
    for (int axis = 0, step = 1; axis < 3; axis++, step *= ROW) {
      force[axis].resize(NODES);
      for (int node = 0; node < NODES; node++) place[axis].push_back(node / step % ROW);
    }
  }
};

__attribute__((noinline)) static double volume_and_normals(const double at[3][8], double normals[3][8]) {
  double edges[3][3] = {};
  for (int axis = 0; axis < 3; axis++)
    for (int along = 0; along < 3; along++)
      for (int corner = 0; corner < 8; corner++) edges[axis][along] += (corner >> along & 1 ? .25 : -.25) * at[axis][corner];
  double volume = 0;
  for (int axis = 0; axis < 3; axis++) {
    const double *next = edges[(axis + 1) % 3], *last = edges[(axis + 2) % 3];
    double face[] = {next[1] * last[2] - next[2] * last[1], next[2] * last[0] - next[0] * last[2],
                     next[0] * last[1] - next[1] * last[0]};
    for (int corner = 0; corner < 8; corner++)
      normals[axis][corner] = (corner & 1 ? face[0] : -face[0]) + (corner & 2 ? face[1] : -face[1]) + (corner & 4 ? face[2] : -face[2]);
    volume += edges[axis][0] * face[0];
  }
  return volume;
}

static void push_corners(Mesh& mesh, int element) {
  const int* corners = &mesh.corners[8 * element];
  double at[3][8], normals[3][8];
  for (int axis = 0; axis < 3; axis++)
    for (int corner = 0; corner < 8; corner++) at[axis][corner] = mesh.place[axis][corners[corner]];
  double pressure = mesh.pressure[element] = 1 / std::sqrt(std::fabs(volume_and_normals(at, normals)));
  for (int axis = 0; axis < 3; axis++)
    for (int corner = 0; corner < 8; corner++) mesh.force[axis][corners[corner]] += pressure * normals[axis][corner];
}

// Layers that are two apart share no node. A team that `may_call` might do anything, for all that its code shows.
void (*volatile unknown)();
template <bool may_call> static void step(Mesh& mesh) {
  for (int parity = 0; parity < 2; parity++) {
#pragma omp parallel for
    for (int layer = parity; layer < SIDE; layer += 2) {
      for (int i = 0; i < SIDE * SIDE; i++) push_corners(mesh, layer * SIDE * SIDE + i);
      if constexpr (may_call)
        if (unknown) unknown();
    }
  }
#pragma omp parallel for
  for (int node = 0; node < NODES; node++)
    for (int axis = 0; axis < 3; axis++) mesh.place[axis][node] += 1e-4 * mesh.force[axis][node], mesh.force[axis][node] = 0;
}

int main(int argc, char** argv) {
  struct {
    const char* name;
    int threads;
    bool overlaps, may_call;
  } all[] = {{"alone", 1, false, false}, {"pending", 1, true, false}, {"team", 2, false, false},
             {"team_pending", 2, true, false}, {"team_that_may_call", 2, true, true}};
  for (auto& mode : all) {
    if (argc != 3 || strcmp(argv[1], mode.name)) continue;
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    omp_set_num_threads(mode.threads);
    Mesh mesh;
    for (int repeat = atoi(argv[2]); repeat > 0; repeat--) {
      MPI_Request requests[2];
      memcpy(mesh.halo_out.data(), mesh.place[2].data(), ROW * ROW * sizeof(double));
      MPI_Irecv(mesh.halo_in.data(), ROW * ROW, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, requests);
      MPI_Isend(mesh.halo_out.data(), ROW * ROW, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, requests + 1);
      if (!mode.overlaps) MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
      mode.may_call ? step<true>(mesh) : step<false>(mesh);
      MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    printf("%.6g\n", mesh.halo_in[0] + mesh.pressure[0]);
    return MPI_Finalize();
  }
  fprintf(stderr, "usage: mesh NAME REPEATS, where NAME is one of:\n");
  for (auto& mode : all) puts(mode.name);
  return 2;
}
