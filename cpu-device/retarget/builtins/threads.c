// All that depends on which thread is running. It is one file to the compiler, so that `running`
// can be static.
#include <time.h>

#include "amd_buffers.h"
#include "amd_lanes.h"
#include "amd_matrices.h"
#include "barriers.h"
#include "clusters.h"
#include "gangs.h"
#include "dependent_launch.h"
#include "output.h"
#include "phases.h"
#include "steps.h"
#include "tensor_cores.h"
#include "warps.h"

BUILTIN(void, run_threads)(struct Block* block, const char* arguments, void (*kernel)(const char*)) {
  running = (struct Running){.block = *block};
  uint32_t width = block->size[0], height = block->size[1], count = width * height * block->size[2];
  uint32_t x = 0, y = 0, z = 0;
  // While a thread is paused, other fibers start the next ones. Only then do the indices need a
  // division.
  for (uint32_t expected = 0, linear; (linear = block->next_thread) < count; expected = linear + 1) {
    if (linear != expected) x = linear % width, y = linear / width % height, z = linear / width / height;
    block->next_thread = linear + 1;
    running.linear = linear, running.index[0] = x, running.index[1] = y, running.index[2] = z;
    kernel(arguments);
    if (++x == width && (x = 0, ++y == height)) y = 0, z++;
  }
}

// For a kernel whose threads never pause. Plain loops are what the optimiser knows best.
BUILTIN(void, run_grid)(struct Block* block, const char* arguments, void (*kernel)(const char*)) {
  running = (struct Running){.block = *block};
  const uint32_t *grid = block->grid_size, width = block->size[0], height = block->size[1], depth = block->size[2];
  __builtin_assume(width - 1 < 1024);
  uint32_t x = block->index[0], y = block->index[1], z = block->index[2];
  for (uint64_t left = block->block_count; left > 0; left--) {
    running.block.index[0] = x, running.block.index[1] = y, running.block.index[2] = z;
    for (uint32_t slice = 0, row = 0, start = 0; slice < depth; start += width, ++row == height && (row = 0, slice++)) {
      for (uint32_t thread = 0; thread < width; thread++) {
        running.linear = start + thread, running.index[0] = thread, running.index[1] = row, running.index[2] = slice;
        kernel(arguments);
      }
    }
    if (++x == grid[0]) x = 0, y++;
    if (y == grid[1]) y = 0, z++;
  }
  block->next_thread = UINT32_MAX;
}

BUILTIN(char*, shared_memory)(void) { return running.block.shared; }

BUILTIN(uint32_t, device)(void) { return running.block.device; }
BUILTIN(char*, dynamic_shared_memory)(void) { return running.block.dynamic_shared; }

// For `grids.c`.
BUILTIN(uint32_t, __running_thread)(void) { return running.linear; }
ALIAS(__running_device, device)

// For the checks of accesses.
BUILTIN(uint32_t, thread_index)(uint32_t axis) { return running.index[axis]; }
BUILTIN(uint32_t, block_index)(uint32_t axis) { return running.block.index[axis]; }
BUILTIN(uint64_t, dynamic_shared_bytes)(void) { return running.block.dynamic_shared_bytes; }
ALIAS(llvm_nvvm_read_ptx_sreg_dynamic_smem_size, dynamic_shared_bytes)
BUILTIN(uint64_t, shadow_distance)(void) { return running.block.shadow_distance; }
BUILTIN(uint64_t, written_mark)(void) { return running.block.written_mark; }

// For the detector of races. `abi/src/watch.rs` describes a site.
void __scabbard_cpu_watch(const void* site, uint32_t thread, const void* address, uint64_t size, const void* variable);
void __scabbard_cpu_fence(uint32_t thread, uint32_t order, uint32_t reach);
BUILTIN(void, watch)(const void* site, uint32_t number, const void* address, uint64_t size, const void* variable) {
  if (running.block.doubtful[number]) __scabbard_cpu_watch(site, running.linear, address, size, variable);
}
BUILTIN(void, watch_fence)(uint32_t order, uint32_t reach) { __scabbard_cpu_fence(running.linear, order, reach); }

BUILTIN(bool, llvm_nvvm_isspacep_shared)(const void* pointer) { return __scabbard_cpu_space_of(pointer) == SHARED; }
BUILTIN(bool, llvm_nvvm_isspacep_local)(const void* pointer) { return __scabbard_cpu_space_of(pointer) == PRIVATE; }
BUILTIN(bool, llvm_nvvm_isspacep_global)(const void* pointer) { return __scabbard_cpu_space_of(pointer) == GLOBAL; }
ALIAS(llvm_nvvm_isspacep_shared_cluster, llvm_nvvm_isspacep_shared)
ALIAS(llvm_amdgcn_is_shared, llvm_nvvm_isspacep_shared)
ALIAS(llvm_amdgcn_is_private, llvm_nvvm_isspacep_local)
PTX(isspacep_shared) { return __scabbard_cpu_space_of((void*)a) == SHARED; }
PTX(isspacep_local) { return __scabbard_cpu_space_of((void*)a) == PRIVATE; }
PTX(isspacep_global) { return __scabbard_cpu_space_of((void*)a) == GLOBAL; }

// Cooperative groups find their scratch memory through these registers.
BUILTIN(char*, llvm_nvvm_read_ptx_sreg_reserved_smem_offset_1)(void) { return running.block.shared - RESERVED_SHARED_BYTES; }
BUILTIN(uint32_t, llvm_nvvm_read_ptx_sreg_envreg1)(void) { return (uint64_t)running.block.grid_workspace >> 32; }
BUILTIN(uint32_t, llvm_nvvm_read_ptx_sreg_envreg2)(void) { return (uint64_t)running.block.grid_workspace; }

BUILTIN(void, llvm_nvvm_exit)(void) { give_way(EXIT, 0, 0); }
ALIAS(llvm_amdgcn_endpgm, llvm_nvvm_exit)
PTX(exit) { return scabbard_llvm_nvvm_exit(), 0; }
PTX(trap) { return scabbard_llvm_trap(), 0; }

#define AXIS(axis, number)                                                                            \
  BUILTIN(uint32_t, llvm_nvvm_read_ptx_sreg_tid_##axis)(void) { return running.index[number]; }        \
  BUILTIN(uint32_t, llvm_nvvm_read_ptx_sreg_ntid_##axis)(void) { return running.block.size[number]; }  \
  BUILTIN(uint32_t, llvm_nvvm_read_ptx_sreg_ctaid_##axis)(void) { return running.block.index[number]; } \
  BUILTIN(uint32_t, llvm_nvvm_read_ptx_sreg_nctaid_##axis)(void) { return running.block.grid_size[number]; } \
  ALIAS(llvm_amdgcn_workitem_id_##axis, llvm_nvvm_read_ptx_sreg_tid_##axis)                           \
  ALIAS(llvm_amdgcn_workgroup_id_##axis, llvm_nvvm_read_ptx_sreg_ctaid_##axis)
AXIS(x, 0) AXIS(y, 1) AXIS(z, 2)

BUILTIN(uint64_t, __ockl_get_local_id)(uint32_t axis) { return running.index[axis]; }
BUILTIN(uint64_t, __ockl_get_local_size)(uint32_t axis) { return running.block.size[axis]; }
BUILTIN(uint64_t, __ockl_get_group_id)(uint32_t axis) { return running.block.index[axis]; }
BUILTIN(uint64_t, __ockl_get_num_groups)(uint32_t axis) { return running.block.grid_size[axis]; }
BUILTIN(uint64_t, __ockl_get_global_size)(uint32_t axis) {
  return (uint64_t)running.block.grid_size[axis] * running.block.size[axis];
}
BUILTIN(uint64_t, __ockl_get_global_id)(uint32_t axis) {
  return (uint64_t)running.block.index[axis] * running.block.size[axis] + running.index[axis];
}

static uint64_t lanes_below(void) { return (1ULL << lane()) - 1; }

BUILTIN(uint32_t, llvm_nvvm_read_ptx_sreg_laneid)(void) { return lane(); }
BUILTIN(uint32_t, llvm_nvvm_read_ptx_sreg_warpsize)(void) { return running.block.warp_size; }
BUILTIN(uint32_t, llvm_nvvm_read_ptx_sreg_warpid)(void) { return running.linear / running.block.warp_size; }
BUILTIN(uint32_t, llvm_nvvm_read_ptx_sreg_smid)(void) { return 0; }
BUILTIN(uint32_t, llvm_nvvm_read_ptx_sreg_lanemask_lt)(void) { return lanes_below(); }
BUILTIN(uint32_t, llvm_nvvm_read_ptx_sreg_lanemask_le)(void) { return lanes_below() * 2 + 1; }
BUILTIN(uint32_t, llvm_nvvm_read_ptx_sreg_lanemask_eq)(void) { return lanes_below() + 1; }
BUILTIN(uint32_t, llvm_nvvm_read_ptx_sreg_lanemask_ge)(void) { return ~lanes_below(); }
BUILTIN(uint32_t, llvm_nvvm_read_ptx_sreg_lanemask_gt)(void) { return ~lanes_below() << 1; }
BUILTIN(uint32_t, llvm_amdgcn_mbcnt_lo)(uint32_t mask, uint32_t base) {
  return base + __builtin_popcountll(mask & lanes_below());
}
BUILTIN(uint32_t, llvm_amdgcn_mbcnt_hi)(uint32_t mask, uint32_t base) {
  return base + __builtin_popcountll((uint64_t)mask << 32 & lanes_below());
}
ALIAS(__ockl_lane_u32, llvm_nvvm_read_ptx_sreg_laneid)
ALIAS(llvm_amdgcn_wavefrontsize, llvm_nvvm_read_ptx_sreg_warpsize)

// Time, in nanoseconds: the CPU device reports a clock of 1 GHz.

BUILTIN(uint64_t, llvm_nvvm_read_ptx_sreg_clock64)(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000ULL + now.tv_nsec;
}
ALIAS(llvm_nvvm_read_ptx_sreg_clock, llvm_nvvm_read_ptx_sreg_clock64)
ALIAS(llvm_nvvm_read_ptx_sreg_globaltimer, llvm_nvvm_read_ptx_sreg_clock64)
ALIAS(llvm_amdgcn_s_memtime, llvm_nvvm_read_ptx_sreg_clock64)
ALIAS(llvm_amdgcn_s_memrealtime, llvm_nvvm_read_ptx_sreg_clock64)
ALIAS(llvm_readcyclecounter, llvm_nvvm_read_ptx_sreg_clock64)
ALIAS(llvm_readsteadycounter, llvm_nvvm_read_ptx_sreg_clock64)
ALIAS(__ockl_steadyctr_u64, llvm_nvvm_read_ptx_sreg_clock64)

// A sleep promises no least length.
BUILTIN(void, llvm_nvvm_nanosleep)(uint32_t length [[maybe_unused]]) { scabbard_poll(); }
ALIAS(llvm_amdgcn_s_sleep, llvm_nvvm_nanosleep)
PTX(nanosleep) { return scabbard_poll(), 0; }
