// A running thread's view of the CPU device's scheduler.
#pragma once
#include <stdbool.h>

#include "ptx.h"

// These mirror `abi/src/cpu.rs`, as `abi/tests/mirrors.rs` checks.
enum { THREAD_SLOTS = 1024 + 16 };
struct Threads {
  uint64_t stops[THREAD_SLOTS], given[THREAD_SLOTS], exchanged[THREAD_SLOTS];
};
struct Row {
  uint64_t first, count, answer;
  uint32_t index[3], from;
};
struct Block {
  uint32_t grid_size[3], size[3], index[3], warp_size;
  char *shared, *dynamic_shared;
  uint64_t dynamic_shared_bytes, shadow_distance, written_mark;
  const uint64_t* exchanged;
  uint32_t *named_barriers, *grid_workspace;
  char* locals;
  const bool* doubtful;
  uint64_t block_count, is_planned;
  uint32_t* fragments;
  uint32_t cluster_size[3], next_thread, device;
  struct Row row;
};
enum { RESERVED_SHARED_BYTES = 1024 };
enum Pause {
  BARRIER, MASKED_EXCHANGE, LOCKSTEP_EXCHANGE, CONVERGE, POLL, EXIT, TRAP, ASSERTION, WARP_BARRIER, WAVEFRONT_FENCE, UNSUPPORTED
};
enum { AT_A_COUNTING_BARRIER = 1, FOR_ITS_CLUSTER };
enum Space { GLOBAL, SHARED, PRIVATE };

enum Space __scabbard_cpu_space_of(const void* pointer);
uint64_t __scabbard_cpu_pause(enum Pause why, uint32_t point, uint32_t thread, uint64_t mask, uint64_t value, const void* place);
// A barrier that is not the whole block's is known by the address of its counter.
void __scabbard_cpu_arrive(uint32_t thread, const volatile void* counter);
void __scabbard_cpu_depart(uint32_t thread, const volatile void* counter);

// The block is held by value, and no pointer to this escapes, so the optimiser keeps the indices in
// registers.
static _Thread_local struct Running {
  struct Block block;
  uint32_t index[3], linear, polls;
} running;

// Other threads run meanwhile. The retargeting numbers each call's `point` in source order.
__attribute__((noinline)) BUILTIN(uint64_t, pause)(enum Pause why, uint32_t point, uint64_t mask, uint64_t value,
                                                  const void* place) {
  struct Running saved = running;
  uint64_t result = __scabbard_cpu_pause(why, point, saved.linear, mask, value, place);
  running = saved;
  return result;
}

// The same, where each thread has a `running` of its own.
BUILTIN(uint64_t, pause_alone)(enum Pause why, uint32_t point, uint64_t mask, uint64_t value, const void* place) {
  return __scabbard_cpu_pause(why, point, running.linear, mask, value, place);
}

static uint64_t give_way(enum Pause why, uint64_t mask, uint64_t value) { return scabbard_pause(why, 0, mask, value, nullptr); }

// For a pause that a report may name. The checks replace a place that is not null with the call's position.
static uint64_t give_way_here(enum Pause why, uint64_t mask, uint64_t value) { return scabbard_pause(why, 0, mask, value, ""); }

// Most such loops soon end by themselves, and then need no fiber of their own.
BUILTIN(void, poll)(void) {
  if (++running.polls % 64 == 0) give_way(POLL, 0, 0);
}

BUILTIN(void, unsupported)(const char* what) { give_way(UNSUPPORTED, 0, (uint64_t)what); }
BUILTIN(void, llvm_trap)(void) { give_way(TRAP, 0, (uint64_t) "a kernel trapped or failed an assertion"); }
ALIAS(llvm_debugtrap, llvm_trap)

static uint32_t lane(void) { return running.linear & (running.block.warp_size - 1); }

// PTX's addresses in shared memory have 32 bits: here, the lower half of the host's.
BUILTIN(char*, shared_address)(uint32_t address) {
  return running.block.shared + (int32_t)(address - (uint32_t)(uint64_t)running.block.shared);
}
