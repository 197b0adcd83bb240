// When NCCL's calls take effect, with the CPU device's own NCCL.
// as: cuda
// flags: -lnccl
// expect: pairs
#include <nccl.h>

#include "rules.h"

ncclComm_t alone(bool is_in_a_group = false) {
  ncclUniqueId id;
  ncclComm_t comm;
  ncclGetUniqueId(&id);
  if (is_in_a_group) ncclGroupStart();
  ncclCommInitRank(&comm, 1, id, 0);
  if (is_in_a_group) ncclGroupEnd();
  return comm;
}

void made_in_a_group() {
  int *in = zeros(), *out = zeros();
  cudaStream_t stream = new_stream();
  ncclAllReduce(in, out, 4, ncclInt, ncclSum, alone(true), stream);  //@made_in_a_group
  FIX(cudaStreamSynchronize(stream));
  PEEK(out);  //@made_in_a_group
}

void enqueued_at_the_outermost_end() {
  int *in = zeros(), *out = zeros();
  ncclComm_t comm = alone();
  cudaStream_t stream = new_stream();
  ncclGroupStart();
  ncclGroupStart();
  ncclAllReduce(in, out, 4, ncclInt, ncclSum, comm, stream);  //@enqueued_at_the_outermost_end
  ncclGroupEnd();
  // Nothing has been enqueued yet, so this is safe, and the wait covers nothing.
  in[0] = 1;
  cudaStreamSynchronize(stream);
  ncclGroupEnd();
  FIX(cudaStreamSynchronize(stream));
  PEEK(out);  //@enqueued_at_the_outermost_end
}

void a_group_joins_its_streams() {
  int *in = zeros(), *first = zeros(), *second = zeros();
  ncclComm_t comm = alone();
  cudaStream_t one = new_stream(), other = new_stream();
  FIX(ncclGroupStart());
  ncclAllReduce(in, first, 4, ncclInt, ncclSum, comm, one);
  ncclAllReduce(in, second, 4, ncclInt, ncclSum, comm, other);  //@a_group_joins_its_streams
  FIX(ncclGroupEnd());
  cudaStreamSynchronize(one);
  PEEK(second);  //@a_group_joins_its_streams
}

void the_communicators_default_stream() {
  int *in = zeros(), *out = zeros();
  cudaSetDevice(1);
  ncclComm_t comm = alone();
  cudaSetDevice(0);
  ncclAllReduce(in, out, 4, ncclInt, ncclSum, comm, 0);  //@the_communicators_default_stream
  cudaSetDevice(PICK(0, 1));
  cudaDeviceSynchronize();
  PEEK(out);  //@the_communicators_default_stream
  cudaSetDevice(0);
}

int main() {
  return check(made_in_a_group, enqueued_at_the_outermost_end, a_group_joins_its_streams, the_communicators_default_stream);
}
