// For each kind of datatype, every byte that MPI itself leaves alone is written, and then the last that it does not.
// expect: pairs
#include <mpi.h>
#include <string.h>

#include "case.h"

enum { BYTES = 1024, START = 256 };
static char grid[BYTES], owned[BYTES], ones[BYTES];
static MPI_Request request;
static int last;

static MPI_Datatype learn(MPI_Datatype type) {
  int position = 0;
  if (type != MPI_SHORT_INT) MPI_Type_commit(&type);
  memset(owned, 0, BYTES);
  memset(ones, 1, BYTES);
  MPI_Unpack(ones, BYTES, &position, owned + START, 2, type, MPI_COMM_SELF);
  return type;
}

static void write_the_gaps(void) {
  for (int i = 0; i < BYTES; i++) {
    if (owned[i]) last = i;
    else grid[i] = 0;
  }
}

static void end(void) {
  MPI_Cancel(&request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

#define HOLD(make) (make, MPI_Irecv(grid + START, 2, learn(type), 0, 0, MPI_COMM_SELF, &request), write_the_gaps())
#define TOUCH (grid[last + PICK(0, 1)] = 1, end())

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Datatype type, inner, fields[] = {MPI_CHAR, MPI_DOUBLE};
  int lengths[] = {2, 1}, places[] = {5, 1}, sizes[] = {4, 6}, parts[] = {2, 3}, starts[] = {1, 2};
  int ways[] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_BLOCK}, blocks[] = {1, 3}, ranks[] = {2, 2};
  MPI_Aint bytes[] = {-16, 8};
  MPI_Type_vector(2, 1, 3, MPI_SHORT, &inner);
  HOLD(MPI_Type_contiguous(3, inner, &type));  //@contiguous
  TOUCH;  //@contiguous
  HOLD(MPI_Type_vector(3, 2, -4, MPI_INT, &type));  //@backwards
  TOUCH;  //@backwards
  HOLD(MPI_Type_create_hvector(3, 2, 21, inner, &type));  //@hvector
  TOUCH;  //@hvector
  HOLD(MPI_Type_indexed(2, lengths, places, inner, &type));  //@indexed
  TOUCH;  //@indexed
  HOLD(MPI_Type_create_hindexed(2, lengths, bytes, MPI_INT, &type));  //@hindexed
  TOUCH;  //@hindexed
  HOLD(MPI_Type_create_indexed_block(2, 2, places, MPI_INT, &type));  //@blocks
  TOUCH;  //@blocks
  HOLD(MPI_Type_create_hindexed_block(2, 3, bytes, MPI_SHORT, &type));  //@hblocks
  TOUCH;  //@hblocks
  HOLD(MPI_Type_create_struct(2, lengths, bytes, fields, &type));  //@struct
  TOUCH;  //@struct
  HOLD(MPI_Type_create_subarray(2, sizes, parts, starts, MPI_ORDER_C, MPI_INT, &type));  //@rows
  TOUCH;  //@rows
  HOLD(MPI_Type_create_subarray(2, sizes, parts, starts, MPI_ORDER_FORTRAN, inner, &type));  //@columns
  TOUCH;  //@columns
  HOLD(MPI_Type_create_darray(4, 3, 2, sizes, ways, blocks, ranks, MPI_ORDER_C, MPI_INT, &type));  //@darray
  TOUCH;  //@darray
  MPI_Type_free(&type);
  HOLD(MPI_Type_create_resized(inner, 0, 2, &type));  //@resized
  TOUCH;  //@resized
  HOLD(type = MPI_SHORT_INT);  //@pair
  TOUCH;  //@pair
  MPI_Finalize();
  return finish(0, 0);
}
