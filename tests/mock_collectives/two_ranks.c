// The calls of NCCL that `crossed_waits.cu` makes. They move no data, and wait for nobody.
typedef struct {
  char bytes[128];
} Id;

static int own_rank, rank_count;

int ncclCommInitRank(void** comm, int ranks, Id id, int rank) {
  own_rank = rank;
  rank_count = ranks;
  *comm = &own_rank;
  return id.bytes[0];
}
int ncclCommUserRank(void* comm, int* rank) { return (*rank = own_rank) && !comm; }
int ncclCommCount(void* comm, int* count) { return (*count = rank_count) && !comm; }
int ncclAllReduce(void) { return 0; }
