// Programmatic dependent launch.
// as: cuda
// flags: --offload-arch=sm_90
// expect: pairs
#include "rules.h"

template <class Body>
void early(cudaStream_t stream, int blocks, int threads, Body body) {
  cudaLaunchAttribute overlap = {};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t launch = {dim3(blocks), dim3(threads), 0, stream, &overlap, 1};
  CHECK(cudaLaunchKernelEx(&launch, one<Body>, body) == cudaSuccess);
}

void early_start() {
  int *x = zeros(), *y = zeros(MANAGED, 4096);
  cudaStream_t stream = new_stream();
  WRITE(stream, x);  //@early_start
  early(stream, 64, 64, [=] __device__ {
    FIX(cudaGridDependencySynchronize());
    int value = blockIdx.x == 63 && threadIdx.x == 40 ? *x : 0;  //@early_start
    cudaGridDependencySynchronize();
    y[blockIdx.x * 64 + threadIdx.x] = value + *x;
  });
  cudaStreamSynchronize(stream);
  CHECK(y[0] == 1 && y[63 * 64 + 40] == 2);
}

void early_to_its_end() {
  int* x = zeros();
  cudaStream_t stream = new_stream();
  WRITE(stream, x);  //@early_to_its_end
  FIX(cudaEventRecord(new_event(), stream));
  early(stream, 1, 1, [=] __device__ { x[1] = *x; });  //@early_to_its_end
}

void early_chain() {
  int* x = zeros();
  cudaStream_t stream = new_stream();
  WRITE(stream, x);  //@early_chain
  early(stream, 1, 1, [=] __device__ {
    FIX(cudaGridDependencySynchronize());
    cudaTriggerProgrammaticLaunchCompletion();
    cudaGridDependencySynchronize();
  });
  early(stream, 1, 1, [=] __device__ {
    x[1] = *x;  //@early_chain
    cudaGridDependencySynchronize();
  });
}

void fenced_trigger() {
  int* x = zeros();
  cudaStream_t stream = new_stream();
  one<<<1, 1, 0, stream>>>([=] __device__ {
    *x = 1;  //@fenced_trigger
    FIX(__threadfence());
    cudaTriggerProgrammaticLaunchCompletion();
  });
  early(stream, 1, 1, [=] __device__ { x[1] = *x; });  //@fenced_trigger
}

void early_in_a_graph() {
  int* x = zeros();
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  cudaGraphExec_t replay;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  WRITE(stream, x);  //@early_in_a_graph
  early(stream, 1, 1, [=] __device__ {
    FIX(cudaGridDependencySynchronize());
    x[1] = *x;  //@early_in_a_graph
  });
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&replay, graph);
  cudaGraphLaunch(replay, stream), cudaGraphLaunch(replay, stream);
}

// One thread's wait serves its block after a barrier, and what came before the kernel before needs none.
void correct_overlaps() {
  int *weights = zeros(), *x = zeros();
  cudaStream_t stream = new_stream();
  WRITE(stream, weights);
  one<<<1, 64, 0, stream>>>([=] __device__ { x[threadIdx.x] = 1; });
  for (int round = 0; round < 40; round++) {
    early(stream, 2, 32, [=] __device__ {
      int weight = *weights;
      if (threadIdx.x == 31) cudaGridDependencySynchronize();
      __syncthreads();
      cudaTriggerProgrammaticLaunchCompletion();
      x[blockIdx.x * 32 + threadIdx.x] += weight;
    });
  }
  cudaStreamSynchronize(stream);
  CHECK(x[0] == 41 && x[63] == 41);
}

int main() { return check(early_start, early_to_its_end, early_chain, fenced_trigger, early_in_a_graph, correct_overlaps); }
