// The parts of the API whose layouts and numbers change between the vendors' releases are compiled against the
// program's own headers, when a link needs them. -DSCABBARD_HIP selects HIP.
#pragma once
#include <stdbool.h>
#include <stdint.h>

#ifdef SCABBARD_HIP
#include <hip/hip_runtime_api.h>
#define API(name) hip##name
#define EITHER(cuda, hip) hip
#else
#include <cuda_runtime_api.h>
#define API(name) cuda##name
#define EITHER(cuda, hip) cuda
#endif

// The link looks for this word to learn which file has which call. A program whose objects are of two releases of CUDA
// gets a file twice.
#define DEFINE(name) __attribute__((weak)) API(name)
typedef API(Error_t) Status;
typedef EITHER(struct cudaDeviceProp, hipDeviceProp_t) Properties;

// `queries.c` defines this. `bytes_for` gives the dynamic shared memory of a block's size, unless it is null.
#define BEST_BLOCK_SIZE EITHER(scabbard_cuda_best_block_size, scabbard_hip_best_block_size)
Status BEST_BLOCK_SIZE(int* grid, int* block, const void* kernel, size_t (*bytes_for)(int), size_t shared_bytes, int limit);

// `src/exports/internals.rs` defines these.
struct Traits {
  const char* architecture;
  uint32_t warp_size, static_shared_bytes, most_threads;
};
struct Capacity {
  uint64_t multiprocessors, threads_per_multiprocessor, shared_bytes_per_block, reserved_shared_bytes;
};
enum Memory { PAGEABLE, PINNED, DEVICE, MANAGED };
bool scabbard_cpu_traits_of(const void* kernel, struct Traits* out);
struct Capacity scabbard_cpu_capacity_of(const char* architecture);
uint64_t scabbard_cpu_most_dynamic_shared_bytes(const void* kernel, bool is_hip);
uint64_t scabbard_cpu_blocks_per_multiprocessor(const void* kernel, uint64_t threads, uint64_t dynamic_shared_bytes);
enum Memory scabbard_cpu_memory_at(const void* address, int* device);
void scabbard_cpu_wait_for_all(void);
_Noreturn void scabbard_cpu_unsupported(const char* what, int number);
