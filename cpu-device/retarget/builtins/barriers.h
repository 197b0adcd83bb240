// Barriers and fences.
#pragma once
#include "scheduler.h"

static uint64_t barrier(bool vote) { return scabbard_pause(BARRIER, 0, 0, vote); }

BUILTIN(void, llvm_amdgcn_s_barrier)(void) { barrier(false); }
BUILTIN(uint32_t, __ockl_wgred_add_i32)(uint32_t vote) { return (uint32_t)barrier(vote != 0); }
BUILTIN(bool, __ockl_wgred_or_i32)(uint32_t vote) { return (uint32_t)barrier(vote) != 0; }
BUILTIN(bool, __ockl_wgred_and_i32)(uint32_t vote) { return (uint32_t)barrier(!vote) == 0; }
BUILTIN(void, llvm_nvvm_barrier_cta_sync_aligned_all)(uint32_t name [[maybe_unused]]) { barrier(false); }
ALIAS(llvm_nvvm_barrier_cta_sync_all, llvm_nvvm_barrier_cta_sync_aligned_all)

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
ALIAS(llvm_nvvm_barrier_sync, llvm_nvvm_barrier_cta_sync_aligned_all)

BUILTIN(void, llvm_nvvm_membar_sys)(void) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
BUILTIN(void, llvm_nvvm_membar_cta)(void) { __atomic_signal_fence(__ATOMIC_SEQ_CST); }
ALIAS(llvm_nvvm_membar_gl, llvm_nvvm_membar_sys)
ALIAS(llvm_nvvm_fence_sc_cluster, llvm_nvvm_membar_cta)

// The rest wait by polling. A kernel has one host thread, so plain counters will do.

static void wait_for_change(const volatile uint32_t* word, uint32_t mask) {
  for (uint32_t before = *word; ((*word ^ before) & mask) == 0;) scabbard_pause(POLL, 0, 0, 0);
}

// Arrivals are counted below `PHASE`, and rounds above. Returns whether this arrival is the last.
enum { PHASE = 1 << 16 };
static bool arrive(uint32_t* counter, uint32_t expected) {
  bool is_last = ++*counter % PHASE >= expected;
  if (is_last) *counter += PHASE - *counter % PHASE;
  return is_last;
}

static bool arrive_at_named(uint32_t name, uint32_t threads) {
  uint32_t all = running.block.size[0] * running.block.size[1] * running.block.size[2];
  return arrive(&running.block.named_barriers[name % 16], threads < all ? threads : all);
}

BUILTIN(void, llvm_nvvm_barrier_cta_arrive_count)(uint32_t name, uint32_t threads) { arrive_at_named(name, threads); }
BUILTIN(void, llvm_nvvm_barrier_cta_sync_count)(uint32_t name, uint32_t threads) {
  if (!arrive_at_named(name, threads)) wait_for_change(&running.block.named_barriers[name % 16], -PHASE);
}
ALIAS(llvm_nvvm_barrier_cta_arrive_aligned_count, llvm_nvvm_barrier_cta_arrive_count)
ALIAS(llvm_nvvm_barrier_cta_sync_aligned_count, llvm_nvvm_barrier_cta_sync_count)
ALIAS(llvm_nvvm_barrier_sync_cnt, llvm_nvvm_barrier_cta_sync_count)
PTX(bar_arrive) { return arrive_at_named(a, b); }
PTX(bar_sync) { return count > 1 ? scabbard_llvm_nvvm_barrier_cta_sync_count(a, b), 0 : barrier(false); }
ALIAS(ptx_barrier_arrive, ptx_bar_arrive)
ALIAS(ptx_barrier_sync, ptx_bar_sync)

BUILTIN(uint32_t, __ockl_grid_is_valid)(void) { return running.block.grid_workspace != nullptr; }
BUILTIN(void, __ockl_grid_sync)(void) {
  uint32_t *counter = running.block.grid_workspace, *size = running.block.grid_size;
  if (!counter) scabbard_unsupported("a barrier across a grid of more than 16,384 threads");
  barrier(false);
  if (running.linear == 0 && !arrive(counter, size[0] * size[1] * size[2])) wait_for_change(counter, -PHASE);
  barrier(false);
}

// PTX's `mbarrier`, in shared memory. A token is a copy of it, from before an arrival.
typedef union {
  struct {
    uint64_t pending : 20, expected : 20, phase : 1;
  };
  uint64_t token;
} Arrivals;

static volatile Arrivals* arrivals_at(uint32_t address) { return (Arrivals*)scabbard_shared_address(address); }

PTX(mbarrier_init) { return arrivals_at(a)->token = (Arrivals){.pending = b, .expected = b}.token; }
PTX(mbarrier_inval) { return 0; }
PTX(mbarrier_arrive) {
  volatile Arrivals* it = arrivals_at(a);
  uint64_t token = it->token;
  if ((it->pending -= count > 1 ? b : 1) == 0) it->pending = it->expected, it->phase ^= 1;
  return token;
}
PTX(mbarrier_arrive_drop) {
  arrivals_at(a)->expected -= count > 1 ? b : 1;
  return scabbard_ptx_mbarrier_arrive(to, from, flags, count, a, b, c, d);
}
PTX(mbarrier_test_wait) { return arrivals_at(a)->phase != (Arrivals){.token = b}.phase; }
PTX(mbarrier_test_wait_parity) { return arrivals_at(a)->phase != (b & 1); }
PTX(mbarrier_pending_count) { return (Arrivals){.token = a}.pending; }
ALIAS(ptx_mbarrier_arrive_noComplete, ptx_mbarrier_arrive)
ALIAS(ptx_mbarrier_arrive_drop_noComplete, ptx_mbarrier_arrive_drop)
ALIAS(ptx_mbarrier_try_wait, ptx_mbarrier_test_wait)
ALIAS(ptx_mbarrier_try_wait_parity, ptx_mbarrier_test_wait_parity)
