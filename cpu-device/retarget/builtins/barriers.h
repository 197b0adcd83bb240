// Barriers and fences.
#pragma once
#include "scheduler.h"

// All the block's threads must come to the same `__syncthreads`. They may come to a PTX barrier at different places.
static uint64_t barrier(bool vote) { return give_way_here(BARRIER, 0, vote); }
static uint64_t barrier_anywhere(void) { return give_way(BARRIER, 0, false); }

BUILTIN(void, llvm_amdgcn_s_barrier)(void) { barrier(false); }
BUILTIN(uint32_t, __ockl_wgred_add_i32)(uint32_t vote) { return (uint32_t)barrier(vote != 0); }
BUILTIN(bool, __ockl_wgred_or_i32)(uint32_t vote) { return (uint32_t)barrier(vote) != 0; }
BUILTIN(bool, __ockl_wgred_and_i32)(uint32_t vote) { return (uint32_t)barrier(!vote) == 0; }
BUILTIN(void, llvm_nvvm_barrier_cta_sync_aligned_all)(uint32_t name [[maybe_unused]]) { barrier(false); }
BUILTIN(void, llvm_nvvm_barrier_cta_sync_all)(uint32_t name [[maybe_unused]]) { barrier_anywhere(); }

#define VOTING_BARRIER(nv, amd)                                                                                  \
  BUILTIN(uint32_t, llvm_nvvm_barrier_cta_red_##nv##_aligned_all)(uint32_t name [[maybe_unused]], bool vote) {   \
    return scabbard___ockl_wgred_##amd##_i32(vote);                                                              \
  }
VOTING_BARRIER(popc, add) VOTING_BARRIER(or, or) VOTING_BARRIER(and, and)

// LLVM 19's names.
ALIAS(llvm_nvvm_barrier0, llvm_amdgcn_s_barrier)
ALIAS(llvm_nvvm_barrier0_popc, __ockl_wgred_add_i32)
ALIAS(llvm_nvvm_barrier0_or, __ockl_wgred_or_i32)
ALIAS(llvm_nvvm_barrier0_and, __ockl_wgred_and_i32)
ALIAS(llvm_nvvm_bar_sync, llvm_nvvm_barrier_cta_sync_aligned_all)
ALIAS(llvm_nvvm_barrier_sync, llvm_nvvm_barrier_cta_sync_all)

BUILTIN(void, llvm_nvvm_membar_sys)(void) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
BUILTIN(void, llvm_nvvm_membar_cta)(void) { __atomic_signal_fence(__ATOMIC_SEQ_CST); }
ALIAS(llvm_nvvm_membar_gl, llvm_nvvm_membar_sys)
ALIAS(llvm_nvvm_fence_sc_cluster, llvm_nvvm_membar_sys)

// The rest wait by polling. A kernel has one host thread, so plain counters will do.

// Arrivals are counted below `PHASE`, and rounds above. Returns whether this arrival is the last.
enum { PHASE = 1 << 16 };
static bool arrive(uint32_t* counter, uint32_t expected) {
  __scabbard_cpu_arrive(running.linear, counter);
  bool is_last = ++*counter % PHASE >= expected;
  if (is_last) *counter += PHASE - *counter % PHASE;
  return is_last;
}

static void arrive_and_wait(uint32_t* counter, uint32_t expected, uint32_t detail) {
  uint32_t round = *counter / PHASE;
  arrive(counter, expected);
  while (*counter / PHASE == round) give_way_here(POLL, detail, 0);
  __scabbard_cpu_depart(running.linear, counter);
}

static uint32_t at_most_the_block(uint32_t threads) {
  uint32_t all = running.block.size[0] * running.block.size[1] * running.block.size[2];
  return threads < all ? threads : all;
}

static bool arrive_at_named(uint32_t name, uint32_t threads) {
  return arrive(&running.block.named_barriers[name % 16], at_most_the_block(threads));
}

BUILTIN(void, llvm_nvvm_barrier_cta_arrive_count)(uint32_t name, uint32_t threads) { arrive_at_named(name, threads); }
BUILTIN(void, llvm_nvvm_barrier_cta_sync_count)(uint32_t name, uint32_t threads) {
  arrive_and_wait(&running.block.named_barriers[name % 16], at_most_the_block(threads), AT_A_COUNTING_BARRIER);
}
ALIAS(llvm_nvvm_barrier_cta_arrive_aligned_count, llvm_nvvm_barrier_cta_arrive_count)
ALIAS(llvm_nvvm_barrier_cta_sync_aligned_count, llvm_nvvm_barrier_cta_sync_count)
ALIAS(llvm_nvvm_barrier_sync_cnt, llvm_nvvm_barrier_cta_sync_count)
PTX(bar_arrive) { return arrive_at_named(a, b); }
PTX(bar_sync) { return count > 1 ? scabbard_llvm_nvvm_barrier_cta_sync_count(a, b), 0 : barrier_anywhere(); }
ALIAS(ptx_barrier_arrive, ptx_bar_arrive)
ALIAS(ptx_barrier_sync, ptx_bar_sync)

BUILTIN(uint32_t, __ockl_grid_is_valid)(void) { return running.block.grid_workspace != nullptr; }
BUILTIN(void, __ockl_grid_sync)(void) {
  uint32_t *counter = running.block.grid_workspace, *size = running.block.grid_size;
  if (!counter) scabbard_unsupported("a barrier across a grid of more than 16,384 threads");
  barrier_anywhere();
  if (running.linear == 0) arrive_and_wait(counter, size[0] * size[1] * size[2], 0);
  barrier_anywhere();
}
