#include <nccl.h>
#include <nvshmem_host.h>

__global__ void fill(int* out) { out[threadIdx.x] = 1; }

int main(int argc, char**) {
  int *in, *out, seen = 0;
  ncclComm_t comm;
  cudaStream_t stream;
  bool waits = argc > 1;
  ncclCommInitRank(&comm, 1, ncclUniqueId{}, 0);
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaMallocManaged(&in, 256), cudaMallocManaged(&out, 256);

  fill<<<1, 32, 0, waits ? stream : 0>>>(in);
  ncclAllReduce(in, out, 32, ncclInt, ncclSum, comm, stream);
  cudaDeviceSynchronize();
  ncclRecv(out, 4, ncclDouble, 0, comm, stream);
  seen += out[waits ? 8 : 7];
  nvshmemx_putmem_on_stream(out, in, 16, 0, stream);
  in[waits ? 4 : 3] = seen;
  cudaDeviceSynchronize();
  nvshmem_int_get_nbi(in, out, 2, 0);
  if (waits) nvshmem_quiet();
  in[1] = 0;
}
