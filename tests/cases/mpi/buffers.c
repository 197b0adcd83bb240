// Each function races on a buffer that a call still holds, and has another way to let go of it.
// expect: pairs
#include <mpi.h>

#include "case.h"

#define WORLD MPI_COMM_WORLD
static int rank, peer, out[64], in[64];

static void persistent(void) {
  MPI_Request requests[2];
  MPI_Recv_init(in, 4, MPI_INT, peer, 0, WORLD, &requests[0]);
  MPI_Send_init(out, 4, MPI_INT, peer, 0, WORLD, &requests[1]);
  for (int round = 0; round < 3; round++) {
    out[0] = round;
    MPI_Startall(2, requests);  //@persistent
    FIX(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    out[3] = round;  //@persistent
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  }
  MPI_Request_free(&requests[0]);
  MPI_Request_free(&requests[1]);
}

static void any_of_two(void) {
  MPI_Request requests[2];
  int index;
  MPI_Irecv(&in[0], 1, MPI_INT, peer, 1, WORLD, &requests[0]);  //@any
  MPI_Irecv(&in[1], 1, MPI_INT, MPI_ANY_SOURCE, 2, WORLD, &requests[1]);
  MPI_Send(out, 1, MPI_INT, peer, 2, WORLD);
  MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
  in[PICK(0, index)] = 1;  //@any
  MPI_Barrier(WORLD);
  MPI_Send(out, 1, MPI_INT, peer, 1, WORLD);
  for (int done = 0, which[2]; done == 0;) MPI_Testsome(2, requests, &done, which, MPI_STATUSES_IGNORE);
  in[0] = 2;
}

static void failed_test(void) {
  MPI_Request request;
  int flag;
  MPI_Irecv(in, 1, MPI_INT, peer, 3, WORLD, &request);  //@test
  MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
  in[PICK(0, 1)] = flag;  //@test
  MPI_Barrier(WORLD);
  MPI_Send(out, 1, MPI_INT, peer, 3, WORLD);
  while (!flag) MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
  in[0] = 0;
}

// Both sends are over at once, and so have one handle.
static void one_of_two_small_sends(void) {
  MPI_Request first, second, receives[2];
  for (int i = 0; i < 2; i++) MPI_Irecv(&in[i], 1, MPI_INT, peer, 4, WORLD, &receives[i]);
  MPI_Isend(&out[0], 1, MPI_INT, peer, 4, WORLD, &first);  //@small
  MPI_Isend(&out[1], 1, MPI_INT, peer, 4, WORLD, &second);
  MPI_Wait(&second, MPI_STATUS_IGNORE);
  out[PICK(0, 1)] = 1;  //@small
  MPI_Waitall(2, receives, MPI_STATUSES_IGNORE);
  MPI_Wait(&first, MPI_STATUS_IGNORE);
}

static void add(void* from, void* to, int* count, MPI_Datatype* type) {
  for (int i = 0; i < *count; i++) ((int*)to)[i] += ((int*)from)[i];
}

static void reduction_of_our_own(void) {
  MPI_Op sum;
  MPI_Request request;
  MPI_Op_create(add, 1, &sum);
  MPI_Iallreduce(out, in, 8, MPI_INT, sum, WORLD, &request);  //@reduce
  out[PICK(7, 8)] = 1;  //@reduce
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void uneven_blocks(void) {
  int counts[] = {1, 2}, offsets[] = {0, 4};
  MPI_Request request;
  MPI_Iallgatherv(out, counts[rank], MPI_INT, in, counts, offsets, MPI_INT, WORLD, &request);  //@uneven
  in[1] = in[3] = in[6] = 0;
  in[PICK(5, 2)] = 0;  //@uneven
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void freed_early(void) {
  int* block = calloc(4, sizeof(int));
  MPI_Request request;
  MPI_Isend(block, 4, MPI_INT, peer, 5, WORLD, &request);  //@free
  MPI_Recv(in, 4, MPI_INT, peer, 5, WORLD, MPI_STATUS_IGNORE);
  FIX(MPI_Wait(&request, MPI_STATUS_IGNORE));
  free(block);  //@free
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void cancelled(void) {
  MPI_Request request;
  MPI_Irecv(in, 1, MPI_INT, peer, 6, WORLD, &request);
  MPI_Cancel(&request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  in[0] = 0;
}

// It has a copy with no marks, which must not run while a call holds a buffer.
__attribute__((noinline)) static void fill(int* to, int count) {
  for (int i = 0; i < count; i++) to[i * i % count] = i;  //@loop
}

static void loop_after_an_idle_spell(void) {
  MPI_Request request;
  fill(out, 32);
  MPI_Isend(&out[PICK(4, 32)], 1, MPI_INT, peer, 7, WORLD, &request);  //@loop
  fill(out, 32);
  MPI_Recv(in, 1, MPI_INT, peer, 7, WORLD, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void receive_after_a_matched_probe(void) {
  MPI_Message message;
  MPI_Request requests[2];
  MPI_Isend(out, 1, MPI_INT, peer, 8, WORLD, &requests[0]);
  for (int any = 0; !any;) MPI_Improbe(peer, 8, WORLD, &any, &message, MPI_STATUS_IGNORE);
  MPI_Imrecv(in, 1, MPI_INT, &message, &requests[1]);  //@matched
  in[PICK(0, 1)] = 1;  //@matched
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  peer = 1 - rank;
  persistent(), any_of_two(), failed_test(), one_of_two_small_sends(), reduction_of_our_own(), uneven_blocks();
  freed_early(), cancelled(), loop_after_an_idle_spell(), receive_after_a_matched_probe();
  MPI_Finalize();
  return finish(0, 0);
}
