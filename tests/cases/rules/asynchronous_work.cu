// Asynchronous copies, tensor cores and clusters, among the threads of one launch.
// as: cuda
// flags: --offload-arch=sm_90a
// expect: pairs
#include <cooperative_groups.h>

#include <cuda/barrier>
#include <cuda/pipeline>

#include "rules.h"

namespace groups = cooperative_groups;

// These are macros, so that each has the line of its use.
#define AT(pointer) "r"((unsigned)__cvta_generic_to_shared(pointer))
#define RUN(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")
#define COPY(to, from) RUN("cp.async.ca.shared.global [%0], [%1], 4;", AT(to), "l"(from))
#define INIT(barrier, count) RUN("mbarrier.init.shared.b64 [%0], %1;", AT(barrier), "r"(count))
#define ARRIVE(barrier) RUN("mbarrier.arrive.shared.b64 _, [%0];", AT(barrier))
#define EXPECT(barrier, bytes) RUN("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;", AT(barrier), "r"(bytes))
#define WAIT(barrier, parity) \
  RUN("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra again; }", AT(barrier), "r"(parity))
#define LOAD(to, from, barrier) \
  RUN("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 16, [%2];", AT(to), "l"(from), AT(barrier))
#define STORE(to, from) \
  RUN("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 16; cp.async.bulk.commit_group;", "l"(to), AT(from))

template <class Body>
void launch(int threads, Body body, unsigned blocks = 1) {
  cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {blocks, 1, 1};
  cudaLaunchConfig_t configuration = {dim3(blocks), dim3(threads), 0, nullptr, &cluster, 1};
  cudaLaunchKernelEx(&configuration, one<Body>, body);
}

void own_copy() {
  launch(1, [x = zeros()] __device__ {
    __shared__ int slot;
    COPY(&slot, x);  //@own_copy
    FIX(RUN("cp.async.wait_all;"));
    x[1] = slot;  //@own_copy
  });
}

void copy_groups() {
  launch(1, [x = zeros()] __device__ {
    __shared__ int slots[2];
    COPY(&slots[0], x);
    RUN("cp.async.commit_group;");
    COPY(&slots[1], x);  //@copy_groups
    RUN("cp.async.commit_group; cp.async.wait_group %0;", "n"(PICK(1, 0)));
    x[1] = slots[0];
    x[2] = slots[1];  //@copy_groups
  });
}

void copy_source() {
  launch(1, [x = zeros()] __device__ {
    __shared__ int slot;
    COPY(&slot, x);  //@copy_source
    RUN(PICK("cp.async.wait_group 0;", "cp.async.wait_all;"));
    x[0] = 1;  //@copy_source
  });
}

void copy_and_barrier() {
  launch(64, [x = zeros()] __device__ {
    __shared__ int slot;
    if (threadIdx.x == 0) COPY(&slot, x);  //@copy_and_barrier
    FIX(RUN("cp.async.wait_all;"));
    __syncthreads();
    RUN("cp.async.wait_all;");
    if (threadIdx.x == 40) x[1] = slot;  //@copy_and_barrier
  });
}

void pipeline_stages() {
  launch(64, [x = zeros(MANAGED, 512)] __device__ {
    typedef cuda::pipeline_shared_state<cuda::thread_scope_block, 1> State;
    __shared__ int stage[64];
    __shared__ uint64_t state[sizeof(State) / 8 + 1];
    auto pipeline = cuda::make_pipeline(groups::this_thread_block(), (State*)state);
    int sum = 0;
    for (int round = 0; round < 4; round++) {
      pipeline.producer_acquire();
      cuda::memcpy_async(stage + threadIdx.x, x + round * 64 + threadIdx.x, sizeof(int), pipeline);  //@pipeline_stages
      pipeline.producer_commit();
      pipeline.consumer_wait();
      PICK(pipeline.consumer_release(), );
      sum += stage[63 - threadIdx.x];  //@pipeline_stages
      FIX(pipeline.consumer_release());
    }
    x[256 + threadIdx.x] = sum;
  });
}

void next_phase() {
  launch(64, [x = zeros()] __device__ {
    __shared__ uint64_t barrier;
    if (threadIdx.x == 0) INIT(&barrier, PICK(2, 3));
    __syncthreads();
    if (threadIdx.x == 2) x[0] = 1;  //@next_phase
    if (threadIdx.x < 3) ARRIVE(&barrier);
    if (threadIdx.x == 40) WAIT(&barrier, 0);
    if (threadIdx.x == 40) x[1] = x[0];  //@next_phase
  });
}

void barrier_init() {
  launch(64, [] __device__ {
    __shared__ uint64_t barrier;
    if (threadIdx.x == 0) INIT(&barrier, 1);  //@barrier_init
    FIX(__syncthreads());
    if (threadIdx.x == 40) ARRIVE(&barrier);  //@barrier_init
  });
}

void bulk_load() {
  launch(1, [x = zeros()] __device__ {
    __shared__ __align__(16) int slots[8];
    __shared__ uint64_t barrier;
    INIT(&barrier, 1);
    EXPECT(&barrier, PICK(16, 32));
    LOAD(slots, x, &barrier);
    LOAD(slots + 4, x + 4, &barrier);  //@bulk_load
    WAIT(&barrier, 0);
    x[8] = slots[0];
    x[9] = slots[4];  //@bulk_load
  });
}

void bulk_store() {
  launch(1, [x = zeros()] __device__ {
    __shared__ __align__(16) int slots[4];
    for (int i = 0; i < 4; i++) slots[i] = i;
    RUN("fence.proxy.async;");
    STORE(x, slots);  //@bulk_store
    RUN(PICK("cp.async.bulk.wait_group.read 0;", "cp.async.bulk.wait_group 0;"));
    slots[0] = 9;
    x[8] = x[1];  //@bulk_store
  });
}

void proxy_fence() {
  launch(64, [x = zeros()] __device__ {
    __shared__ __align__(16) int slots[64];
    slots[threadIdx.x] = 1;  //@proxy_fence
    if (threadIdx.x < PICK(32, 64)) RUN("fence.proxy.async.shared::cta;");
    __syncthreads();
    if (threadIdx.x == 0) STORE(x, slots + 40);  //@proxy_fence
    RUN("cp.async.bulk.wait_group 0;");
  });
}

void matrix_load() {
  launch(64, [x = zeros()] __device__ {
    __shared__ __align__(16) int rows[32];
    if (threadIdx.x >= 32) rows[threadIdx.x - 32] = 1;  //@matrix_load
    FIX(__syncthreads());
    if (threadIdx.x >= 32) return;
    int* row = rows + threadIdx.x % 8 * 4;
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(x[threadIdx.x]) : AT(row));  //@matrix_load
  });
}

#define PRODUCT(descriptor) \
  RUN("{ .reg .b32 d<2>; wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {d0, d1}, %0, %0, 0, 1, 1, 0, 0; }", "l"(descriptor))

void warpgroup_product() {
  launch(128, [] __device__ {
    __shared__ __align__(128) int factor[32];
    if (threadIdx.x < 32) factor[threadIdx.x] = 0;
    RUN("fence.proxy.async;");
    __syncthreads();
    PRODUCT((__cvta_generic_to_shared(factor) & 0x3ffff) >> 4);  //@warpgroup_product
    RUN("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned %0;", "n"(PICK(1, 0)));
    if (threadIdx.x == 0) factor[0] = 1;  //@warpgroup_product
  });
}

void cluster_barrier() {
  auto body = [x = zeros()] __device__ {
    __shared__ int slot;
    auto cluster = groups::this_cluster();
    int* other = cluster.map_shared_rank(&slot, 1 - cluster.block_rank());
    cluster.sync();
    if (threadIdx.x == 40) *other = 1;  //@cluster_barrier
    PICK(__syncthreads(), cluster.sync());
    if (threadIdx.x == 0) x[blockIdx.x] = slot;  //@cluster_barrier
    cluster.sync();
  };
  launch(64, body, 2);
}

int main() {
  return check(own_copy, copy_groups, copy_source, copy_and_barrier, pipeline_stages, next_phase, barrier_init, bulk_load,
               bulk_store, proxy_fence, matrix_load, warpgroup_product, cluster_barrier);
}
