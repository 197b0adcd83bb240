// Barriers and messages, of which those with a mark get advice that starts with the mark's words.
#include <mpi.h>
#include <stdio.h>

enum { COUNT = 2048 };
static int rank, total, table[COUNT];

static void meet(void) { MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD); }

static void around_messages(void) {
  MPI_Barrier(MPI_COMM_WORLD);  //@remove
  if (rank == 0) MPI_Send(&total, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
  if (rank == 1) MPI_Recv(&total, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Barrier(MPI_COMM_WORLD);  //@remove
  meet();
}

static void before_a_clock(void) {
  MPI_Barrier(MPI_COMM_WORLD);  //@remove
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1 && MPI_Wtime() < 0) total++;
  meet();
}

static void before_a_broadcast_and_output(void) {
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Bcast(&total, 1, MPI_INT, 0, MPI_COMM_WORLD);
  if (rank == 0) puts("after");
  meet();
}

static void the_same_message_again(void) {
  for (int round = 0; round < 3; round++) {
    MPI_Bcast(table, COUNT, MPI_INT, 0, MPI_COMM_WORLD);  //@make the call the first time only
    total += table[round];
  }
  for (int round = 0; round < 3; round++) {
    if (rank == 0) table[round] = round + 1;
    MPI_Bcast(table, COUNT, MPI_INT, 0, MPI_COMM_WORLD);
    total += table[round];
  }
}

static void between_wildcards(void) {
  for (int round = 0; round < 2; round++) {
    if (rank == 0) MPI_Recv(&total, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == round + 1) MPI_Send(&total, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  meet();
}

static void around_a_window(void) {
  static int cell;
  MPI_Win window;
  MPI_Win_create(&cell, sizeof cell, sizeof cell, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  MPI_Win_lock_all(0, window);
  meet();
  if (rank == 0) MPI_Put(&total, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
  MPI_Win_flush_all(window);
  MPI_Barrier(MPI_COMM_WORLD);
  total += cell;
  meet();
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
}

int main(int count, char** words) {
  MPI_Init(&count, &words);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (count > 1) {
    between_wildcards();
    around_a_window();
  } else {
    around_messages();
    before_a_clock();
    before_a_broadcast_and_output();
    the_same_message_again();
  }
  return MPI_Finalize();
}
