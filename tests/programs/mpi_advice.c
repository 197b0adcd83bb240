// Shapes that `spmd --advice` must name, and shapes that look like them.
//
// A comment that starts with `wait:` or `transfer:` marks advice of that kind, and has what the
// line becomes once the advice is taken. One that starts with `then:` marks another line that
// changes with it.
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define ALL MPI_COMM_WORLD
#define N 100
#define CHECK(call)                      \
  do {                                   \
    int code = (call);                   \
    if (code != MPI_SUCCESS) {           \
      fprintf(stderr, "error %d", code); \
      MPI_Abort(ALL, 1);                 \
    }                                    \
  } while (0)

int rank, size, other, in, out, unknown;
double began, *a, *b;
long digest;
MPI_Comm copy;
MPI_Request requests[2];

void relax(double* cells) {
  for (int i = 0; i < N; i++) cells[i] = sqrt(cells[i] + i);
}

void barriers_on_both_sides(void) {
  MPI_Barrier(ALL);  // wait:
  MPI_Allreduce(&in, &out, 1, MPI_INT, MPI_SUM, ALL);
  if (rank == 0) relax(b);
  MPI_Barrier(ALL);  // wait:
}

void barriers_that_cover_each_other(void) {
  MPI_Barrier(ALL);
  MPI_Barrier(ALL);  // wait:
}

void checked_barrier_on_an_argument(MPI_Comm communicator) {
  CHECK(MPI_Barrier(communicator));  // wait:
  CHECK(MPI_Allgather(&in, 1, MPI_INT, a, 1, MPI_INT, communicator));
}

void barrier_and_a_collective_that_does_not_hold_all(void) {
  MPI_Barrier(ALL);
  MPI_Bcast(&out, 1, MPI_INT, 0, ALL);
}

void barrier_and_no_data(void) {
  MPI_Barrier(ALL);
  MPI_Allreduce(&in, &out, 0, MPI_INT, MPI_SUM, ALL);
}

void barrier_and_another_communicator(void) {
  MPI_Barrier(ALL);
  MPI_Allreduce(&in, &out, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
}

void barrier_and_a_collective_that_may_not_run(void) {
  MPI_Barrier(ALL);
  if (unknown) MPI_Allreduce(&in, &out, 1, MPI_INT, MPI_SUM, ALL);
}

void barrier_in_a_loop_before_a_collective(void) {
  do {
    MPI_Barrier(ALL);
  } while (unknown-- > 0);
  MPI_Allreduce(&in, &out, 1, MPI_INT, MPI_SUM, ALL);
}

void barrier_that_others_call_elsewhere(void) {
  if (rank == 0) {
    MPI_Barrier(ALL);
    MPI_Allreduce(&in, &out, 1, MPI_INT, MPI_SUM, ALL);
  } else {
    MPI_Barrier(ALL);
    MPI_Comm_set_name(copy, "copy");
    MPI_Allreduce(&in, &out, 1, MPI_INT, MPI_SUM, ALL);
  }
}

void barrier_before_a_ready_send(void) {
  MPI_Irecv(&out, 1, MPI_INT, other, 0, ALL, requests);
  MPI_Barrier(ALL);
  MPI_Rsend(&in, 1, MPI_INT, other, 0, ALL);
  MPI_Wait(requests, MPI_STATUS_IGNORE);
  MPI_Allreduce(&in, &out, 1, MPI_INT, MPI_SUM, ALL);
}

void line_up(void) {
  MPI_Allreduce(&in, &out, 1, MPI_INT, MPI_SUM, ALL);
  MPI_Barrier(ALL);
}

void barrier_before_its_callers_clock(void) {
  line_up();
  began = MPI_Wtime();
}

void barrier_after_a_file(void) {
  fclose(fopen("scratch", "w"));
  MPI_Barrier(ALL);
  MPI_Allreduce(&in, &out, 1, MPI_INT, MPI_SUM, ALL);
}

void barrier_after_a_wildcard(void) {
  MPI_Sendrecv(&in, 1, MPI_INT, other, 0, &out, 1, MPI_INT, other, MPI_ANY_TAG, ALL,
               MPI_STATUS_IGNORE);
  MPI_Barrier(ALL);
  MPI_Allreduce(&in, &out, 1, MPI_INT, MPI_SUM, ALL);
}

int sum(int own) {
  int all;
  MPI_Reduce(&own, &all, 1, MPI_INT, MPI_SUM, 0, ALL);  // then: MPI_Allreduce(&own, &all, 1, MPI_INT, MPI_SUM, ALL);
  MPI_Bcast(&all, 1, MPI_INT, 0, ALL);                  // transfer:
  return all;
}

void result_that_the_root_changes(void) {
  MPI_Reduce(&in, &out, 1, MPI_INT, MPI_SUM, 0, ALL);
  if (rank == 0) out /= size;
  MPI_Bcast(&out, 1, MPI_INT, 0, ALL);
}

void broadcasts_of_something_else(void) {
  MPI_Reduce(&in, &out, 1, MPI_INT, MPI_SUM, 0, ALL);
  MPI_Bcast(&out, 1, MPI_INT, 1, ALL);
  MPI_Reduce(&in, &out, 1, MPI_INT, MPI_SUM, 0, ALL);
  MPI_Bcast(&in, 1, MPI_INT, 0, ALL);
  MPI_Reduce(a, b, 2, MPI_DOUBLE, MPI_MAX, 0, ALL);
  MPI_Bcast(b, 1, MPI_DOUBLE, 0, ALL);
}

void reduce_in_place(void) {
  MPI_Reduce(rank == 0 ? MPI_IN_PLACE : &out, &out, 1, MPI_INT, MPI_SUM, 0, ALL);
  MPI_Bcast(&out, 1, MPI_INT, 0, ALL);
}

void work_on_another_array(double* sent, double* own) {
  MPI_Bcast(sent, N, MPI_DOUBLE, 0, ALL);  // wait: MPI_Ibcast(sent, N, MPI_DOUBLE, 0, ALL, requests);
  for (int i = 0; i < N; i++) {
    own[i] += i;
  }  // then: } MPI_Wait(requests, MPI_STATUS_IGNORE);
  own[0] += sent[1];
}

void work_in_a_function(void) {
  MPI_Allreduce(&in, &out, 1, MPI_INT, MPI_SUM, ALL);  // wait: MPI_Iallreduce(&in, &out, 1, MPI_INT, MPI_SUM, ALL, requests);
  relax(a);  // then: relax(a); MPI_Wait(requests, MPI_STATUS_IGNORE);
}

void work_on_what_is_sometimes_the_buffer(double* sent, double* own) {
  MPI_Bcast(sent, N, MPI_DOUBLE, 0, ALL);
  relax(own);
}

void work_through_an_unknown_pointer(void) {
  double* either = unknown ? a : b;
  double total = 0;
  MPI_Bcast(a, N, MPI_DOUBLE, 0, ALL);
  for (int i = 0; i < N; i++) total += either[i];
  digest += (long)total;
}

void work_on_a_way_that_was_not_taken(void) {
  MPI_Bcast(a, N, MPI_DOUBLE, 0, ALL);
  for (int i = 0; i < N; i++) b[i] = size * size > 10000 ? a[i] : 1;
}

void work_that_reads_the_status(void) {
  MPI_Status status;
  MPI_Sendrecv(&in, 1, MPI_INT, other, 0, &out, 1, MPI_INT, other, 0, ALL, &status);
  for (int i = 0; i < N; i++) b[i] += status.MPI_SOURCE;
}

void work_that_is_timed(void) {
  began = MPI_Wtime();
  MPI_Bcast(a, N, MPI_DOUBLE, 0, ALL);
  relax(b);
}

void too_little_work(void) {
  MPI_Bcast(a, N, MPI_DOUBLE, 0, ALL);
  for (int i = 0; i < 3; i++) b[i] += 1;
}

// The broadcast keeps each shape from being near the next.
#define TRY(call)                                                 \
  call;                                                           \
  digest = (digest * 31 + out + (long)(a[1] + b[0])) % 1000003; \
  MPI_Bcast(&in, 0, MPI_INT, 0, ALL)

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(ALL, &rank);
  MPI_Comm_size(ALL, &size);
  MPI_Comm_dup(ALL, &copy);
  other = rank ^ 1;
  in = rank + 1;
  unknown = argc;
  a = calloc(N, sizeof *a);
  b = calloc(N, sizeof *b);

  TRY(barriers_on_both_sides());
  TRY(barriers_that_cover_each_other());
  TRY(checked_barrier_on_an_argument(ALL));
  TRY(checked_barrier_on_an_argument(copy));
  TRY(barrier_and_a_collective_that_does_not_hold_all());
  TRY(barrier_and_no_data());
  TRY(barrier_and_another_communicator());
  TRY(barrier_and_a_collective_that_may_not_run());
  TRY(barrier_that_others_call_elsewhere());
  TRY(barrier_before_a_ready_send());
  TRY(barrier_before_its_callers_clock());
  TRY(barrier_after_a_file());
  TRY(barrier_after_a_wildcard());
  TRY(out = sum(in) + sum(2));
  TRY(result_that_the_root_changes());
  TRY(broadcasts_of_something_else());
  TRY(reduce_in_place());
  TRY(work_in_a_function());
  TRY(work_on_another_array(a, b));
  TRY(work_on_what_is_sometimes_the_buffer(a, b));
  TRY(work_on_what_is_sometimes_the_buffer(a, a));
  TRY(work_through_an_unknown_pointer());
  TRY(work_on_a_way_that_was_not_taken());
  TRY(work_that_reads_the_status());
  TRY(work_that_is_timed());
  TRY(too_little_work());
  TRY(barrier_in_a_loop_before_a_collective());

  MPI_Comm_free(&copy);
  MPI_Finalize();
  if (rank == 1) printf("%ld\n", digest);
}
