// CUDA's runtime API in device code. `runtime-host/src/entry/grids.rs` defines the hooks, whose
// first argument the plugin fills in.
#include "builtin.h"

enum { SUCCESS, INVALID_VALUE, OUT_OF_MEMORY };

// These two mirror `abi/src/cpu.rs`.
struct Dim3 {
  uint32_t sizes[3];
};
struct NestedLaunch {
  const char* kernel;
  const void* arguments;
  struct Dim3 grid, block;
  uint32_t shared_bytes;
};

uint32_t __scabbard_grid_launch(const void* slot, uint32_t thread, const struct NestedLaunch* launch, uint64_t stream);
uint32_t __scabbard_grid_transfer(const void* slot, uint32_t thread, void* to, const void* from, uint32_t value,
                                  uint64_t bytes, uint64_t stream);
uint64_t __scabbard_grid_new_handle(const void* slot);
uint32_t __scabbard_grid_record_event(const void* slot, uint32_t thread, uint64_t event, uint64_t stream);
uint32_t __scabbard_grid_wait_for_event(const void* slot, uint32_t thread, uint64_t stream, uint64_t event);
uint32_t __scabbard_grid_last_error(const void* slot, uint32_t thread, uint32_t clears);

// Other builtins.
uint32_t __running_thread(void);
uint32_t __running_device(void);
void* __ockl_dm_alloc(uint64_t size);
void __ockl_dm_dealloc(void* block);

// A conditional node's handle is the address of its value.
BUILTIN(void, cudaGraphSetConditional)(uint64_t handle, uint32_t value) { *(uint32_t*)handle = value; }

BUILTIN(uint32_t, __cudaCDP2LaunchDevice)(const char* kernel, const void* arguments, const struct Dim3* grid,
                                          const struct Dim3* block, uint32_t shared_bytes, uint64_t stream) {
  struct NestedLaunch launch = {kernel, arguments, *grid, *block, shared_bytes};
  return __scabbard_grid_launch(nullptr, __running_thread(), &launch, stream);
}

enum { PER_THREAD_STREAM = 2 };
BUILTIN(uint32_t, __cudaCDP2LaunchDevice_ptsz)(const char* kernel, const void* arguments, const struct Dim3* grid,
                                               const struct Dim3* block, uint32_t shared_bytes, uint64_t stream) {
  return scabbard___cudaCDP2LaunchDevice(kernel, arguments, grid, block, shared_bytes, stream ?: PER_THREAD_STREAM);
}

BUILTIN(uint32_t, __cudaCDP2MemcpyAsync)(void* to, const void* from, uint64_t bytes, uint32_t direction [[maybe_unused]],
                                         uint64_t stream) {
  if (!from) return INVALID_VALUE;
  return __scabbard_grid_transfer(nullptr, __running_thread(), to, from, 0, bytes, stream);
}

BUILTIN(uint32_t, __cudaCDP2MemsetAsync)(void* to, uint32_t value, uint64_t bytes, uint64_t stream) {
  return __scabbard_grid_transfer(nullptr, __running_thread(), to, nullptr, value, bytes, stream);
}

// A grid's streams and events are only numbers until they are used, and end with it.
BUILTIN(uint32_t, __cudaCDP2StreamCreateWithFlags)(uint64_t* out, uint32_t flags [[maybe_unused]]) {
  *out = __scabbard_grid_new_handle(nullptr);
  return SUCCESS;
}
ALIAS(__cudaCDP2EventCreateWithFlags, __cudaCDP2StreamCreateWithFlags)
BUILTIN(uint32_t, __cudaCDP2StreamDestroy)(uint64_t handle [[maybe_unused]]) { return SUCCESS; }
ALIAS(__cudaCDP2EventDestroy, __cudaCDP2StreamDestroy)

BUILTIN(uint32_t, __cudaCDP2EventRecord)(uint64_t event, uint64_t stream) {
  return __scabbard_grid_record_event(nullptr, __running_thread(), event, stream);
}
BUILTIN(uint32_t, __cudaCDP2StreamWaitEvent)(uint64_t stream, uint64_t event, uint32_t flags [[maybe_unused]]) {
  return __scabbard_grid_wait_for_event(nullptr, __running_thread(), stream, event);
}

BUILTIN(uint32_t, __cudaCDP2GetLastError)(void) { return __scabbard_grid_last_error(nullptr, __running_thread(), true); }
BUILTIN(uint32_t, __cudaCDP2PeekAtLastError)(void) { return __scabbard_grid_last_error(nullptr, __running_thread(), false); }

const char* __scabbard_cpu_error_text(uint32_t code);
const char* __scabbard_cpu_error_name(uint32_t code);
BUILTIN(const char*, __cudaCDP2GetErrorString)(uint32_t code) { return __scabbard_cpu_error_text(code); }
BUILTIN(const char*, __cudaCDP2GetErrorName)(uint32_t code) { return __scabbard_cpu_error_name(code); }

BUILTIN(uint32_t, __cudaCDP2GetDevice)(uint32_t* out) {
  *out = __running_device();
  return SUCCESS;
}

BUILTIN(uint32_t, __cudaCDP2Malloc)(void** out, uint64_t size) {
  void* block = __ockl_dm_alloc(size);
  *out = block;
  return block || size == 0 ? SUCCESS : OUT_OF_MEMORY;
}
BUILTIN(uint32_t, __cudaCDP2Free)(void* block) {
  __ockl_dm_dealloc(block);
  return SUCCESS;
}
