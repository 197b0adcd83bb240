// The calls of NCCL and NVSHMEM that the test makes, for a job of one. They move no data.
typedef struct {
  char bytes[128];
} Id;

int ncclCommInitRank(void** comm, int ranks, Id id, int rank) {
  static int only;
  *comm = &only;
  return ranks - 1 + rank + id.bytes[0];
}
int ncclCommUserRank(void* comm, int* rank) { return *rank = !comm; }
int ncclCommCount(void* comm, int* count) { return (*count = 1) && !comm; }
int ncclAllReduce(void) { return 0; }
int ncclRecv(void) { return 0; }
void nvshmemx_putmem_on_stream(void) {}
void nvshmem_int_get_nbi(void) {}
void nvshmem_quiet(void) {}
