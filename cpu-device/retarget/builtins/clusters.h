// A block's place in its cluster, the cluster's barrier, and the other blocks' shared memory.
#pragma once
#include "scheduler.h"
#include "units.h"

static uint32_t cluster_size(int axis) { return running.block.cluster_size[axis] ? running.block.cluster_size[axis] : 1; }
static uint32_t index_in_cluster(int axis) { return running.block.index[axis] % cluster_size(axis); }

#define CLUSTER_AXIS(axis, number)                                                                                        \
  BUILTIN(uint32_t, llvm_nvvm_read_ptx_sreg_cluster_ctaid_##axis)(void) { return index_in_cluster(number); }              \
  BUILTIN(uint32_t, llvm_nvvm_read_ptx_sreg_cluster_nctaid_##axis)(void) { return cluster_size(number); }                 \
  BUILTIN(uint32_t, llvm_nvvm_read_ptx_sreg_clusterid_##axis)(void) { return running.block.index[number] / cluster_size(number); } \
  BUILTIN(uint32_t, llvm_nvvm_read_ptx_sreg_nclusterid_##axis)(void) { return running.block.grid_size[number] / cluster_size(number); }
CLUSTER_AXIS(x, 0) CLUSTER_AXIS(y, 1) CLUSTER_AXIS(z, 2)

BUILTIN(uint32_t, llvm_nvvm_read_ptx_sreg_cluster_ctarank)(void) {
  return index_in_cluster(0) + cluster_size(0) * (index_in_cluster(1) + cluster_size(1) * index_in_cluster(2));
}
BUILTIN(uint32_t, llvm_nvvm_read_ptx_sreg_cluster_nctarank)(void) { return cluster_size(0) * cluster_size(1) * cluster_size(2); }
BUILTIN(bool, llvm_nvvm_is_explicit_cluster)(void) { return running.block.cluster_size[0] != 0; }
ALIAS(llvm_nvvm_read_ptx_sreg_is_explicit_cluster, llvm_nvvm_is_explicit_cluster)

BUILTIN(int, llvm_nvvm_barrier_cluster_arrive)(void) {
  __scabbard_cpu_unit_cluster_arrive(nullptr, running.linear, RELEASE);
  return 0;
}

BUILTIN(int, llvm_nvvm_barrier_cluster_arrive_relaxed)(void) {
  __scabbard_cpu_unit_cluster_arrive(nullptr, running.linear, RELAXED);
  return 0;
}

BUILTIN(int, llvm_nvvm_barrier_cluster_wait)(void) {
  while (!__scabbard_cpu_unit_cluster_test(nullptr, running.linear)) give_way(POLL, FOR_ITS_CLUSTER, 0);
  return 0;
}

BUILTIN(void*, llvm_nvvm_mapa)(uint32_t address, uint32_t rank) {
  return (void*)__scabbard_cpu_unit_cluster_map(nullptr, address, rank);
}
ALIAS(llvm_nvvm_mapa_shared_cluster, llvm_nvvm_mapa)

BUILTIN(uint32_t, llvm_nvvm_getctarank)(uint32_t address) { return __scabbard_cpu_rank_of(address); }
ALIAS(llvm_nvvm_getctarank_shared_cluster, llvm_nvvm_getctarank)

BUILTIN(int, store_and_signal)(uint32_t to, uint32_t size, uint32_t barrier, uint64_t low, uint64_t high) {
  uint64_t bytes[] = {low, high};
  __scabbard_cpu_unit_cluster_store(nullptr, running.linear, to, size, barrier, bytes);
  return 0;
}
