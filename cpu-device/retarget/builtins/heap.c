// `malloc` and `free` in device code.
#include "builtin.h"

void* __scabbard_cpu_malloc(uint64_t size);
uint64_t __scabbard_cpu_size_of(void* block);
void __scabbard_cpu_free(void* block);

BUILTIN(void*, malloc)(uint64_t size) { return __scabbard_cpu_malloc(size); }

// The write is instrumented, so a free races with any other work that is still using the block.
BUILTIN(void, free)(void* block) {
  __builtin_memset(block, 0, __scabbard_cpu_size_of(block));
  __scabbard_cpu_free(block);
}
ALIAS(__ockl_dm_alloc, malloc)
ALIAS(__ockl_dm_dealloc, free)
