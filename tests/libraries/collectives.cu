// NCCL's operations, or as HIP RCCL's, among three ranks: devices of one thread, or with an argument, one in each process.
#include <unistd.h>

#include <initializer_list>

#include "../cases/case.h"

#ifdef __HIP__
#include <rccl/rccl.h>
#define ncclAlltoAll ncclAllToAll
#else
#include <nccl.h>
#endif

constexpr int RANKS = 3, COUNT = 4, ROOM = RANKS * COUNT;

struct Rank {
  int number, *in, *out;
  ncclComm_t comm;
  cudaStream_t stream;
};
static Rank ranks[RANKS];
static int local;

static int input(int rank, int index) { return 100 * (rank + 1) + index; }
static int sum(int index) { return input(0, index) + input(1, index) + input(2, index); }

// As `harness.h` prints one, for the first elements of the input and of the output.
static void print_footprint(int line, int read, int written) {
  if (read + written == 0) return;
  printf("footprint %d", line);
  for (int count : {read, written}) printf(count ? " | 0 %d" : " |", 4 * count);
  printf("\n");
}

// `reads` gives how many elements a rank reads, and `want` each element of its output, or -1 where nothing is written.
template <class Call, class Reads, class Want>
static void check(int line, Call call, Reads reads, Want want, bool is_two_calls = false) {
  for (Rank* r = ranks; r < ranks + local; r++)
    for (int i = 0; i < ROOM; i++) r->in[i] = input(r->number, i), r->out[i] = -1;
  ncclGroupStart();
  for (Rank* r = ranks; r < ranks + local; r++) CHECK(call(*r) == ncclSuccess);
  CHECK(ncclGroupEnd() == ncclSuccess);
  for (Rank* r = ranks; r < ranks + local; r++) {
    cudaStreamSynchronize(r->stream);
    int written = 0;
    for (int i = 0; i < ROOM; i++) {
      if (r->out[i] != want(r->number, i)) printf("line %d: rank %d has %d at %d\n", line, r->number, r->out[i], i), failures++;
      written += want(r->number, i) != -1;
    }
    if (is_two_calls) print_footprint(line, 0, written);
    print_footprint(line, reads(r->number), is_two_calls ? 0 : written);
  }
}
#define TRY(call, reads, want, ...) \
  check(__LINE__, [&](Rank& r) { return call; }, [&](int own) { return reads; }, [&](int own, int i) { return want; }, ##__VA_ARGS__)
#define FIRST(value) (i < COUNT ? value : -1)

static void operations() {
  TRY(ncclAllReduce(r.in, r.out, COUNT, ncclInt, ncclSum, r.comm, r.stream), COUNT, FIRST(sum(i)));
  TRY(ncclAllReduce(r.in, r.out, COUNT, ncclInt, ncclMin, r.comm, r.stream), COUNT, FIRST(input(0, i)));
  TRY(ncclAllReduce(r.in, r.out, COUNT, ncclUint32, ncclAvg, r.comm, r.stream), COUNT, FIRST(input(1, i)));
  TRY(ncclAllReduce(r.in, r.out, COUNT, ncclInt, ncclProd, r.comm, r.stream), COUNT, FIRST(input(0, i) * input(1, i) * input(2, i)));
  // As floats these are subnormal, so their bits add up as integers do.
  TRY(ncclAllReduce(r.in, r.out, COUNT, ncclFloat, ncclSum, r.comm, r.stream), COUNT, FIRST(sum(i)));
  TRY(ncclAllReduce(r.in, r.out, 2 * COUNT, ncclHalf, ncclSum, r.comm, r.stream), COUNT, FIRST(sum(i)));
  TRY(ncclAllReduce(r.in, r.out, COUNT / 2, ncclDouble, ncclMax, r.comm, r.stream), COUNT, FIRST(input(2, i)));
  TRY(ncclReduce(r.in, r.out, COUNT, ncclInt, ncclSum, 1, r.comm, r.stream), COUNT, own == 1 ? FIRST(sum(i)) : -1);
  TRY(ncclBroadcast(r.in, r.out, COUNT, ncclInt, 2, r.comm, r.stream), own == 2 ? COUNT : 0, FIRST(input(2, i)));
  TRY(ncclBcast(r.number == 1 ? r.in : r.out, COUNT, ncclInt, 1, r.comm, r.stream), own == 1 ? COUNT : 0, own == 1 ? -1 : FIRST(input(1, i)));
  TRY(ncclReduceScatter(r.in, r.out, COUNT, ncclInt, ncclSum, r.comm, r.stream), ROOM, FIRST(sum(own * COUNT + i)));
  TRY(ncclAllGather(r.in, r.out, COUNT, ncclInt, r.comm, r.stream), COUNT, input(i / COUNT, i % COUNT));
  TRY(ncclAlltoAll(r.in, r.out, COUNT, ncclInt, r.comm, r.stream), ROOM, input(i / COUNT, own * COUNT + i % COUNT));
  TRY(ncclGather(r.in, r.out, COUNT, ncclInt, 0, r.comm, r.stream), COUNT, own == 0 ? input(i / COUNT, i % COUNT) : -1);
  TRY(ncclScatter(r.in, r.out, COUNT, ncclInt, 1, r.comm, r.stream), own == 1 ? ROOM : 0, FIRST(input(1, own * COUNT + i)));
  // In a group, a receive may come before the send that another rank's receive waits for.
  TRY((ncclRecv(r.out, COUNT, ncclInt, (r.number + 2) % RANKS, r.comm, r.stream),
       ncclSend(r.in, COUNT, ncclInt, (r.number + 1) % RANKS, r.comm, r.stream)),
      COUNT, FIRST(input((own + 2) % RANKS, i)), true);

#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 18, 0)
  // Ranks 2 and 0, in that order, get one communicator, and rank 1 another.
  ncclComm_t parts[RANKS];
  TRY(ncclCommSplit(r.comm, r.number % 2, -r.number, &parts[r.number], nullptr), 0, -1);
  TRY(ncclBroadcast(r.in, r.out, COUNT, ncclInt, 0, parts[r.number], r.stream), own == 0 ? 0 : COUNT, FIRST(input(own == 1 ? 1 : 2, i)));
#endif

  Rank& r = ranks[0];
  CHECK(ncclBroadcast(r.in, r.out, COUNT, ncclInt, RANKS, r.comm, r.stream) == ncclInvalidArgument);
  CHECK(ncclGroupEnd() == ncclInvalidUsage);
}

int main(int argc, char** argv) {
  ncclComm_t comms[RANKS];
  int first = 0;
  if (argc == 1) {
    local = RANKS;
    ncclCommInitAll(comms, RANKS, nullptr);
  } else {
    // The first process leaves the id in a file, and each gets its rank as its argument.
    ncclUniqueId id;
    first = atoi(argv[1]);
    if (first == 0) {
      ncclGetUniqueId(&id);
      FILE* file = fopen("draft", "w");
      fwrite(&id, sizeof id, 1, file);
      fclose(file);
      rename("draft", "id");
    }
    FILE* file;
    while (!(file = fopen("id", "r"))) usleep(1000);
    CHECK(fread(&id, sizeof id, 1, file) == 1);
    local = 1;
    ncclCommInitRank(comms, RANKS, id, first);
  }
  for (int i = 0; i < local; i++) {
    cudaSetDevice(i);
    ranks[i].number = first + i;
    ranks[i].comm = comms[i];
    cudaStreamCreateWithFlags(&ranks[i].stream, cudaStreamNonBlocking);
    cudaMallocManaged(&ranks[i].in, ROOM * sizeof(int));
    cudaMallocManaged(&ranks[i].out, ROOM * sizeof(int));
  }
  operations();
  for (int i = 0; i < local; i++) ncclCommDestroy(comms[i]);
  return finish(failures, 0);
}
