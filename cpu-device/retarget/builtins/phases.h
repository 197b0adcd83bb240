// The waits for asynchronous work: its groups, and PTX's `mbarrier`.
#pragma once
#include "scheduler.h"
#include "units.h"

BUILTIN(uint32_t, thread_number)(void) { return running.linear; }

BUILTIN(int, commit_group)(enum WorkKind kind) {
  __scabbard_cpu_commit(running.linear, kind);
  return 0;
}

BUILTIN(int, wait_for_groups)(enum WorkKind kind, uint32_t pending) {
  __scabbard_cpu_wait(running.linear, kind, pending);
  return 0;
}

BUILTIN(int, fence_proxies)(void) {
  __scabbard_cpu_fence_proxies(running.linear);
  return 0;
}

BUILTIN(int, mbarrier_init)(uint32_t address, uint32_t count) {
  __scabbard_cpu_unit_mbarrier_init(nullptr, running.linear, address, count);
  return 0;
}

// Returns a token, which has the pending count in its lowest twenty bits and the parity in its highest.
BUILTIN(uint64_t, mbarrier_change)(uint32_t address, uint32_t arrivals, bool drops_out, int32_t expected_bytes,
                                   enum MemoryOrder order) {
  return __scabbard_cpu_unit_mbarrier_change(nullptr, running.linear, address, arrivals, drops_out, expected_bytes, order);
}

BUILTIN(int, mbarrier_track_copies)(uint32_t address, bool counts) {
  __scabbard_cpu_unit_mbarrier_track_copies(nullptr, running.linear, address, counts);
  return 0;
}

// A loop is probably waiting on this, so the other threads run if it fails.
BUILTIN(bool, mbarrier_test_parity)(uint32_t address, bool is_odd, enum MemoryOrder order) {
  bool is_over = __scabbard_cpu_unit_mbarrier_test(nullptr, running.linear, address, is_odd, order);
  if (!is_over) give_way(POLL, FOR_ITS_CLUSTER, 0);
  return is_over;
}

BUILTIN(bool, mbarrier_test_token)(uint32_t address, uint64_t token, enum MemoryOrder order) {
  return scabbard_mbarrier_test_parity(address, token >> 63, order);
}

// The same as intrinsics.

BUILTIN(void, llvm_nvvm_cp_async_commit_group)(void) { scabbard_commit_group(COPIES); }
BUILTIN(void, llvm_nvvm_cp_async_wait_group)(uint32_t pending) { scabbard_wait_for_groups(COPIES, pending); }
BUILTIN(int, llvm_nvvm_cp_async_wait_all)(void) {
  scabbard_commit_group(COPIES);
  return scabbard_wait_for_groups(COPIES, 0);
}
BUILTIN(uint32_t, llvm_nvvm_mbarrier_pending_count)(uint64_t token) { return token & 0xfffff; }

#define ON_A_BARRIER(name, result, ...)                               \
  BUILTIN(uint64_t, llvm_nvvm_##name)(uint32_t address __VA_OPT__(, ) __VA_ARGS__) { return result; } \
  ALIAS(llvm_nvvm_##name##_shared, llvm_nvvm_##name)
ON_A_BARRIER(mbarrier_init, scabbard_mbarrier_init(address, count), uint32_t count)
ON_A_BARRIER(mbarrier_inval, address)
ON_A_BARRIER(mbarrier_arrive, scabbard_mbarrier_change(address, 1, false, 0, RELEASE))
ON_A_BARRIER(mbarrier_arrive_drop, scabbard_mbarrier_change(address, 1, true, 0, RELEASE))
ON_A_BARRIER(mbarrier_arrive_noComplete, scabbard_mbarrier_change(address, count, false, 0, RELEASE), uint32_t count)
ON_A_BARRIER(mbarrier_arrive_drop_noComplete, scabbard_mbarrier_change(address, count, true, 0, RELEASE), uint32_t count)
ON_A_BARRIER(mbarrier_test_wait, scabbard_mbarrier_test_token(address, token, ACQUIRE), uint64_t token)
ON_A_BARRIER(cp_async_mbarrier_arrive, scabbard_mbarrier_track_copies(address, false))
ON_A_BARRIER(cp_async_mbarrier_arrive_noinc, scabbard_mbarrier_track_copies(address, true))
