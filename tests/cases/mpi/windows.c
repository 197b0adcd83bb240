// Each function is one way to order an access to rank 1's window, and races without it.
// ranks: 3
// expect: pairs
#include <mpi.h>

#include "case.h"

#define WORLD MPI_COMM_WORLD
#define PUT(place) MPI_Put(&one, 1, MPI_INT, 1, place, 1, MPI_INT, window)
#define TELL(to, tag) MPI_Send(NULL, 0, MPI_INT, to, tag, WORLD)
#define HEAR(from, tag) MPI_Recv(NULL, 0, MPI_INT, from, tag, WORLD, MPI_STATUS_IGNORE)
static int rank, one = 1, *own;
volatile int seen;
static MPI_Win window;

static void fence(void) {
  MPI_Win_fence(0, window);
  if (rank == 0) PUT(0);  //@fence
  PICK(MPI_Barrier(WORLD), MPI_Win_fence(0, window));
  if (rank == 1) seen = own[0];  //@fence
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
}

static void locks(void) {
  MPI_Win_lock(PICK(MPI_LOCK_SHARED, rank ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE), 1, 0, window);
  if (rank == 0) PUT(1);  //@lock
  if (rank == 1) seen = own[1];  //@lock
  MPI_Win_unlock(1, window);
}

static void epochs_of_groups(void) {
  MPI_Group all, other;
  MPI_Comm_group(WORLD, &all);
  MPI_Group_incl(all, 1, (int[]){rank == 0}, &other);
  if (rank == 0) {
    MPI_Win_start(other, 0, window);
    PUT(2);  //@complete
    MPI_Win_complete(window);
    TELL(1, 0);
  } else if (rank == 1) {
    MPI_Win_post(other, 0, window);
    HEAR(0, 0);
    FIX(MPI_Win_wait(window));
    seen = own[2];  //@complete
    PICK(MPI_Win_wait(window), 0);
  }
}

static void local_flush(void) {
  if (rank == 0) PUT(3);  //@flush
  PICK(MPI_Win_flush_local, MPI_Win_flush)(1, window);
  MPI_Barrier(WORLD);
  if (rank == 1) seen = own[3];  //@flush
}

static void relayed_message(void) {
  if (rank == 0) {
    PICK(TELL(2, 1), 0);
    PUT(4);  //@relay
    MPI_Win_flush(1, window);
    TELL(2, 1);
  } else if (rank == 2) {
    HEAR(MPI_ANY_SOURCE, MPI_ANY_TAG);
    TELL(1, 1);
    PICK(HEAR(0, 1), 0);
  } else {
    HEAR(2, 1);
    seen = own[4];  //@relay
  }
}

// The probe finds the second message, and leaves it for the receive.
static void probed_message(void) {
  if (rank == 0) {
    TELL(1, 2);
    PICK(TELL(1, 2), 0);
    PUT(10);  //@probe
    MPI_Win_flush(1, window);
    FIX(TELL(1, 2));
    TELL(1, 2);
  } else if (rank == 1) {
    HEAR(0, 2);
    MPI_Probe(0, 2, WORLD, MPI_STATUS_IGNORE);
    for (int any = 0; !any;) MPI_Iprobe(0, MPI_ANY_TAG, WORLD, &any, MPI_STATUS_IGNORE);
    seen = own[10];  //@probe
    HEAR(0, 2), HEAR(0, 2);
  }
}

// The probe takes the first message, so the receive gets the second.
static void matched_probe(void) {
  MPI_Message message;
  if (rank == 0) {
    TELL(1, 3);
    PICK(TELL(1, 3), 0);
    PUT(11);  //@matched_probe
    MPI_Win_flush(1, window);
    FIX(TELL(1, 3));
  } else if (rank == 1) {
    MPI_Mprobe(0, 3, WORLD, &message, MPI_STATUS_IGNORE);
    HEAR(0, 3);
    seen = own[11];  //@matched_probe
    MPI_Mrecv(NULL, 0, MPI_INT, &message, MPI_STATUS_IGNORE);
  }
}

// The receive began before the second load, so only the first is ordered before the put.
static void synchronous_send(void) {
  MPI_Request request;
  if (rank == 0) {
    TELL(1, 4);
    PICK(MPI_Isend, MPI_Issend)(NULL, 0, MPI_INT, 1, 4, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    PUT(12);  //@synchronous
    PUT(13);  //@after_the_receive_began
    MPI_Win_flush(1, window);
  } else if (rank == 1) {
    HEAR(0, 4);
    seen = own[12];  //@synchronous
    MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 4, WORLD, &request);
    seen = own[PICK(13, 14)];  //@after_the_receive_began
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
}

// Rank 1 hears from rank 0, or only from rank 2.
static void neighbours(void) {
  MPI_Comm line;
  int from = PICK(2, 0), token = 0, got;
  MPI_Dist_graph_create_adjacent(WORLD, rank == 1, &from, &one, rank == from, &one, &one, MPI_INFO_NULL, 0, &line);
  if (rank == 0) PUT(15);  //@neighbours
  MPI_Win_flush_all(window);
  MPI_Neighbor_allgather(&token, 1, MPI_INT, &got, 1, MPI_INT, line);
  if (rank == 1) seen = own[15];  //@neighbours
}

static void direction_of_a_broadcast(void) {
  int token = 0;
  if (rank == 0) PUT(5);  //@broadcast
  MPI_Win_flush_all(window);
  MPI_Bcast(&token, 1, MPI_INT, PICK(2, 0), WORLD);
  if (rank == 1) seen = own[5];  //@broadcast
}

static void barrier_of_some(void) {
  MPI_Comm some;
  MPI_Request request;
  MPI_Comm_split(WORLD, rank == PICK(0, 2), 0, &some);
  if (rank == 0) PUT(6);  //@split
  MPI_Win_flush_all(window);
  MPI_Ibarrier(some, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (rank == 1) seen = own[6];  //@split
}

static void accumulates(void) {
  MPI_Datatype theirs = PICK(MPI_FLOAT, MPI_INT);
  static PICK(float, int) amount = 1;
  if (rank == 0) MPI_Accumulate(&one, 1, MPI_INT, 1, 7, 1, MPI_INT, MPI_SUM, window);  //@types
  if (rank == 2) MPI_Accumulate(&amount, 1, theirs, 1, 7, 1, theirs, MPI_SUM, window);  //@types
}

static void atomic_flag(void) {
  if (rank == 0) {
    PUT(8);  //@flag
    FIX(MPI_Win_flush(1, window));
    MPI_Accumulate(&one, 1, MPI_INT, 1, 9, 1, MPI_INT, MPI_REPLACE, window);
    MPI_Win_flush(1, window);
  } else if (rank == 1) {
    for (int flag = 0, any; !flag; MPI_Win_flush(1, window)) {
      MPI_Iprobe(0, 9, WORLD, &any, MPI_STATUS_IGNORE);
      MPI_Fetch_and_op(NULL, &flag, MPI_INT, 1, 9, MPI_NO_OP, window);
    }
    seen = own[8];  //@flag
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Win_allocate(16 * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &own, &window);
  own[9] = 0;
  fence(), locks(), MPI_Barrier(WORLD), epochs_of_groups(), MPI_Barrier(WORLD);
  MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
  local_flush(), relayed_message(), direction_of_a_broadcast(), barrier_of_some(), accumulates(), atomic_flag();
  probed_message(), matched_probe(), synchronous_send(), neighbours();
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
  MPI_Finalize();
  return finish(0, 0);
}
