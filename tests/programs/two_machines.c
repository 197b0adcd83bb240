// Two ranks hand data over under a lock and with a flag, on what look like two machines.
//
// The first argument is the rank whose clock is an hour ahead. With a second, the flag is set too
// early.
#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { LOCKED, FLAG, DATA };

static int is_ahead;

// The runtime finds these two before the C library's.
int clock_gettime(clockid_t clock, struct timespec* time) {
  int result = syscall(SYS_clock_gettime, clock, time);
  if (is_ahead && clock == CLOCK_BOOTTIME) time->tv_sec += 3600;
  return result;
}

ssize_t readlink(const char* path, char* target, size_t room) {
  if (is_ahead && !strcmp(path, "/proc/self/ns/time")) return snprintf(target, room, "elsewhere");
  return syscall(SYS_readlinkat, AT_FDCWD, path, target, room);
}

int main(int argc, char** argv) {
  int rank, one = 1, seen = 0, *exposed;
  MPI_Win window;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  is_ahead = rank == atoi(argv[1]);
  MPI_Win_allocate(4 * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window);
  exposed[FLAG] = 0;

  if (rank == 0) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) {
    MPI_Put(&one, 1, MPI_INT, 1, LOCKED, 1, MPI_INT, window);
    MPI_Win_unlock(1, window);
  } else {
    // On a busy machine, barriers align the clocks only to some milliseconds.
    usleep(700000);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
    MPI_Win_unlock(1, window);
    if (exposed[LOCKED] != 1) abort();
  }
  MPI_Barrier(MPI_COMM_WORLD);

  MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
  if (rank == 0) {
    MPI_Put(&one, 1, MPI_INT, 1, DATA, 1, MPI_INT, window);  //@put
    if (argc < 3) MPI_Win_flush(1, window);
    MPI_Accumulate(&one, 1, MPI_INT, 1, FLAG, 1, MPI_INT, MPI_REPLACE, window);
  } else {
    while (!seen) {
      MPI_Fetch_and_op(NULL, &seen, MPI_INT, 1, FLAG, MPI_NO_OP, window);
      MPI_Win_flush(1, window);
      usleep(1000);
    }
    printf("%d\n", exposed[DATA]);  //@load
  }
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
  return MPI_Finalize();
}
