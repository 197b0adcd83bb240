// Most accesses of such code are never recorded. These are the few that must be.
// expect: pairs
// flags: -fopenmp
// ranks: 1
#include <mpi.h>
#include <omp.h>
#include <pthread.h>

#include "case.h"

#define SELF MPI_COMM_SELF
#define APART __attribute__((noinline))
#define RECEIVE(buffer, bytes) MPI_Irecv(buffer, bytes, MPI_BYTE, 0, 0, SELF, &request)
#define FILL(buffer) MPI_Sendrecv(&one, 1, MPI_INT, 0, 1, buffer, 1, MPI_INT, 0, 1, SELF, MPI_STATUS_IGNORE)
static MPI_Request request;
static int one = 1;
int cells[2048];

static void deliver(void) {
  MPI_Send(&one, 1, MPI_BYTE, 0, 0, SELF);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// Their addresses are tested together, and the last has only its last byte in the buffer.
struct __attribute__((packed)) Fields { int first; char gap[247]; long last; };
APART void set_fields(struct Fields* fields) {
  fields->first = 1;
  fields->last = 2;  //@edge
}

static void far_edge_of_a_struct(void) {
  char* page = aligned_alloc(4096, 3 * 4096);
  RECEIVE(page + 4096, 1);  //@edge
  set_fields((struct Fields*)(page + 4096 - sizeof(struct Fields) + PICK(1, 0)));
  deliver();
  free(page);
}

APART void set_two(int* row, int* index) {
  row[0] = 1;
  row[*index] = 2;  //@long
}

static void very_long_buffer(void) {
  int *row = malloc(100 << 20), index = PICK(20 << 20, 1);
  RECEIVE(row + 1024, 90 << 20);  //@long
  set_two(row, &index);
  deliver();
  free(row);
}

static void team_that_only_computes(void) {
  FILL(cells);
  RECEIVE(cells + 2000, 4);  //@computes
#pragma omp parallel for num_threads(2) schedule(static)
  for (int i = 0; i < PICK(2048, 2000); i++) cells[i] = i;  //@computes
  deliver();
}

APART static void fill_first(void) { FILL(cells); }  //@team

static void team_that_calls(void) {
#pragma omp parallel num_threads(2)
  {
    if (omp_get_thread_num() == 1) fill_first();
    FIX(_Pragma("omp barrier"))
    if (omp_get_thread_num() == 0) cells[0] = 2;  //@team
  }
}

static void fill_second(void) { FILL(cells + 1); }  //@pointer
void (*volatile hidden)(void) = fill_second;

static void team_that_calls_through_a_pointer(void) {
#pragma omp parallel num_threads(2)
  {
    if (omp_get_thread_num() == 1) cells[1] = 2;  //@pointer
    FIX(_Pragma("omp barrier"))
    if (omp_get_thread_num() == 0) hidden();
  }
}

static void* fill_third(void* unused) {
  FILL(cells + 2);  //@thread
  return unused;
}

static void* do_nothing(void* unused) { return unused; }

static void thread_that_is_not_joined_yet(void) {
  pthread_t caller, idler;
  pthread_create(&caller, 0, fill_third, 0);
  pthread_create(&idler, 0, do_nothing, 0);
  pthread_join(idler, 0);
  FIX(pthread_join(caller, 0));
#pragma omp parallel for num_threads(2)
  for (int i = 2; i < 100; i++) cells[i] = i;  //@thread
  PICK(pthread_join(caller, 0), );
}

int main(int argc, char** argv) {
  int level;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  far_edge_of_a_struct(), very_long_buffer(), team_that_only_computes();
  team_that_calls(), team_that_calls_through_a_pointer(), thread_that_is_not_joined_yet();
  MPI_Finalize();
  return finish(cells[1999], 1999);
}
