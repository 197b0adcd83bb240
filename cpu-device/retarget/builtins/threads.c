// Thread indices, barriers, warp operations and output, over the CPU device's scheduler.
#include <stdbool.h>
#include <stdio.h>
#include <time.h>

#include "builtin.h"

// These three mirror `abi/src/cpu.rs`.
struct Block {
  uint32_t grid_size[3], size[3], index[3], warp_size;
  char *shared, *dynamic_shared;
  const uint64_t* exchanged;
  uint32_t next_thread, device;
};
enum Pause { BARRIER, MASKED_EXCHANGE, LOCKSTEP_EXCHANGE, CONVERGE, POLL, TRAP, UNSUPPORTED };
enum Space { GLOBAL, SHARED, PRIVATE };

enum Space __scabbard_cpu_space_of(const void* pointer);
uint64_t __scabbard_cpu_pause(enum Pause why, uint32_t point, uint32_t thread, uint64_t mask, uint64_t value);
int __scabbard_cpu_print_packed(const char* format, const void* arguments);
uint64_t __scabbard_cpu_print_begin(bool to_stderr);
uint64_t __scabbard_cpu_print_word(uint64_t message, uint64_t word, bool last);
uint64_t __scabbard_cpu_print_text(uint64_t message, const char* text, bool last);

// The block is held by value, and no pointer to this escapes, so the optimiser keeps the indices in registers.
static _Thread_local struct Running {
  struct Block block;
  uint32_t index[3], linear, polls;
} running;

// Other threads run meanwhile. The retargeting numbers each call's `point` in source order.
__attribute__((noinline)) BUILTIN(uint64_t, pause)(enum Pause why, uint32_t point, uint64_t mask, uint64_t value) {
  struct Running saved = running;
  uint64_t result = __scabbard_cpu_pause(why, point, saved.linear, mask, value);
  running = saved;
  return result;
}

BUILTIN(void, run_threads)(struct Block* block, const char* arguments, void (*kernel)(const char*)) {
  running.block = *block;
  uint32_t width = block->size[0], height = block->size[1], count = width * height * block->size[2];
  uint32_t x = 0, y = 0, z = 0;
  // While a thread is paused, other fibers start the next ones. Only then do the indices need a division.
  for (uint32_t expected = 0, linear; (linear = block->next_thread) < count; expected = linear + 1) {
    if (linear != expected) x = linear % width, y = linear / width % height, z = linear / width / height;
    block->next_thread = linear + 1;
    running.linear = linear, running.index[0] = x, running.index[1] = y, running.index[2] = z;
    kernel(arguments);
    if (++x == width && (x = 0, ++y == height)) y = 0, z++;
  }
}

BUILTIN(char*, shared_memory)(void) { return running.block.shared; }

BUILTIN(uint32_t, device)(void) { return running.block.device; }
BUILTIN(char*, dynamic_shared_memory)(void) { return running.block.dynamic_shared; }
BUILTIN(bool, llvm_nvvm_isspacep_shared)(const void* pointer) { return __scabbard_cpu_space_of(pointer) == SHARED; }
BUILTIN(bool, llvm_nvvm_isspacep_local)(const void* pointer) { return __scabbard_cpu_space_of(pointer) == PRIVATE; }
BUILTIN(bool, llvm_nvvm_isspacep_global)(const void* pointer) { return __scabbard_cpu_space_of(pointer) == GLOBAL; }
ALIAS(llvm_amdgcn_is_shared, llvm_nvvm_isspacep_shared)
ALIAS(llvm_amdgcn_is_private, llvm_nvvm_isspacep_local)

// Most such loops soon end by themselves, and then need no fiber of their own.
BUILTIN(void, poll)(void) {
  if (++running.polls % 64 == 0) scabbard_pause(POLL, 0, 0, 0);
}

BUILTIN(void, unsupported)(const char* what) { scabbard_pause(UNSUPPORTED, 0, 0, (uint64_t)what); }
BUILTIN(void, llvm_trap)(void) { scabbard_pause(TRAP, 0, 0, (uint64_t) "a kernel trapped or failed an assertion"); }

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

static uint32_t lane(void) { return running.linear & (running.block.warp_size - 1); }
static uint64_t lanes_below(void) { return (1ULL << lane()) - 1; }

BUILTIN(uint32_t, llvm_nvvm_read_ptx_sreg_laneid)(void) { return lane(); }
BUILTIN(uint32_t, llvm_nvvm_read_ptx_sreg_warpsize)(void) { return running.block.warp_size; }
BUILTIN(uint32_t, llvm_amdgcn_mbcnt_lo)(uint32_t mask, uint32_t base) {
  return base + __builtin_popcountll(mask & lanes_below());
}
BUILTIN(uint32_t, llvm_amdgcn_mbcnt_hi)(uint32_t mask, uint32_t base) {
  return base + __builtin_popcountll((uint64_t)mask << 32 & lanes_below());
}
ALIAS(__ockl_lane_u32, llvm_nvvm_read_ptx_sreg_laneid)
ALIAS(llvm_amdgcn_wavefrontsize, llvm_nvvm_read_ptx_sreg_warpsize)

// Barriers and fences

static uint64_t barrier(bool vote) { return scabbard_pause(BARRIER, 0, 0, vote); }

BUILTIN(void, llvm_amdgcn_s_barrier)(void) { barrier(false); }
BUILTIN(uint32_t, __ockl_wgred_add_i32)(uint32_t vote) { return (uint32_t)barrier(vote); }
BUILTIN(bool, __ockl_wgred_or_i32)(uint32_t vote) { return (uint32_t)barrier(vote) != 0; }
BUILTIN(bool, __ockl_wgred_and_i32)(uint32_t vote) { return (uint32_t)barrier(!vote) == 0; }
BUILTIN(void, llvm_nvvm_barrier_cta_sync_aligned_all)(uint32_t name [[maybe_unused]]) { barrier(false); }
ALIAS(llvm_nvvm_barrier_cta_sync_all, llvm_nvvm_barrier_cta_sync_aligned_all)

#define VOTING_BARRIER(nv, amd)                                                                                  \
  BUILTIN(uint32_t, llvm_nvvm_barrier_cta_red_##nv##_aligned_all)(uint32_t name [[maybe_unused]], bool vote) {   \
    return scabbard___ockl_wgred_##amd##_i32(vote);                                                              \
  }
VOTING_BARRIER(popc, add) VOTING_BARRIER(or, or) VOTING_BARRIER(and, and)

BUILTIN(void, llvm_nvvm_membar_sys)(void) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
BUILTIN(void, llvm_nvvm_membar_cta)(void) { __atomic_signal_fence(__ATOMIC_SEQ_CST); }
ALIAS(llvm_nvvm_membar_gl, llvm_nvvm_membar_sys)

// Warp operations. Each lane gives a value, and then reads those of the lanes that took part.

static uint64_t exchange(uint32_t mask, uint64_t value) { return scabbard_pause(MASKED_EXCHANGE, 0, mask, value); }
static uint64_t exchange_in_lockstep(uint64_t value) { return scabbard_pause(LOCKSTEP_EXCHANGE, 0, 0, value); }
static uint64_t given_by(uint32_t other) { return running.block.exchanged[running.linear - lane() + other]; }

#define FOR_EACH_LANE(other, lanes) \
  for (uint64_t rest = (lanes), other; rest && (other = __builtin_ctzll(rest), true); rest &= rest - 1)

static uint64_t lanes_that_gave(uint64_t value, uint64_t lanes) {
  uint64_t found = 0;
  FOR_EACH_LANE(other, lanes) found |= (uint64_t)(given_by(other) == value) << other;
  return found;
}

static bool all_gave(uint64_t value, uint64_t lanes) { return lanes_that_gave(value, lanes) == lanes; }

// PTX's `shfl.sync`: `control` holds the last lane of a segment, and above it the mask that selects the segment.
#define SHUFFLE(mode, source, in_range)                                                                          \
  BUILTIN(uint32_t, llvm_nvvm_shfl_sync_##mode##_i32)(uint32_t mask, uint32_t value, int32_t operand, int32_t control) { \
    uint64_t lanes = exchange(mask, value);                                                                      \
    int32_t own = (int32_t)lane(), amount = operand & 31, segment = control >> 8 & 31;                           \
    int32_t bound = (own & segment) | (control & 31 & ~segment), from = (source);                                \
    return (in_range) && (lanes >> from & 1) ? (uint32_t)given_by(from) : value;                                 \
  }                                                                                                              \
  ALIAS(llvm_nvvm_shfl_sync_##mode##_f32, llvm_nvvm_shfl_sync_##mode##_i32)
SHUFFLE(up, own - amount, from >= bound)
SHUFFLE(down, own + amount, from <= bound)
SHUFFLE(bfly, own ^ amount, from <= bound)
SHUFFLE(idx, (own & segment) | (amount & ~segment), from <= bound)

BUILTIN(void, llvm_nvvm_bar_warp_sync)(uint32_t mask) { exchange(mask, 0); }
BUILTIN(uint64_t, llvm_nvvm_activemask)(void) { return scabbard_pause(CONVERGE, 0, 0, 0); }
BUILTIN(uint64_t, llvm_nvvm_vote_ballot_sync)(uint32_t mask, bool vote) { return lanes_that_gave(1, exchange(mask, vote)); }
BUILTIN(bool, llvm_nvvm_vote_any_sync)(uint32_t mask, bool vote) { return !all_gave(0, exchange(mask, vote)); }
BUILTIN(bool, llvm_nvvm_vote_all_sync)(uint32_t mask, bool vote) { return all_gave(1, exchange(mask, vote)); }
BUILTIN(bool, llvm_nvvm_vote_uni_sync)(uint32_t mask, bool vote) { return all_gave(vote, exchange(mask, vote)); }
BUILTIN(uint64_t, llvm_nvvm_match_any_sync_i64)(uint32_t mask, uint64_t value) {
  return lanes_that_gave(value, exchange(mask, value));
}
ALIAS(llvm_nvvm_match_any_sync_i32, llvm_nvvm_match_any_sync_i64)

#define REDUCTION(name, type, identity, combined)                          \
  BUILTIN(type, llvm_nvvm_redux_sync_##name)(type value, uint32_t mask) {  \
    type total = identity;                                                 \
    FOR_EACH_LANE(other, exchange(mask, (uint32_t)value)) {                \
      type next = (type)given_by(other);                                   \
      total = (combined);                                                  \
    }                                                                      \
    return total;                                                          \
  }
REDUCTION(add, uint32_t, 0, total + next)
REDUCTION(and, uint32_t, ~0U, total & next)
REDUCTION(or, uint32_t, 0, total | next)
REDUCTION(xor, uint32_t, 0, total ^ next)
REDUCTION(min, int32_t, value, next < total ? next : total)
REDUCTION(max, int32_t, value, next > total ? next : total)
REDUCTION(umin, uint32_t, value, next < total ? next : total)
REDUCTION(umax, uint32_t, value, next > total ? next : total)

BUILTIN(uint32_t, llvm_amdgcn_ds_bpermute)(uint32_t byte_index, uint32_t value) {
  uint32_t from = byte_index >> 2 & (running.block.warp_size - 1);
  return exchange_in_lockstep(value) >> from & 1 ? (uint32_t)given_by(from) : 0;
}

BUILTIN(uint32_t, llvm_amdgcn_ds_permute)(uint32_t byte_index, uint32_t value) {
  uint64_t to = byte_index >> 2 & (running.block.warp_size - 1), received = 0;
  FOR_EACH_LANE(other, exchange_in_lockstep(to << 32 | value)) {
    if (given_by(other) >> 32 == lane()) received = given_by(other);
  }
  return (uint32_t)received;
}

BUILTIN(uint64_t, llvm_amdgcn_ballot_i64)(bool vote) { return lanes_that_gave(1, exchange_in_lockstep(vote)); }
BUILTIN(bool, __ockl_wfany_i32)(uint32_t vote) { return !all_gave(0, exchange_in_lockstep(vote != 0)); }
BUILTIN(bool, __ockl_wfall_i32)(uint32_t vote) { return all_gave(1, exchange_in_lockstep(vote != 0)); }
BUILTIN(uint64_t, llvm_amdgcn_readfirstlane_i64)(uint64_t value) {
  return given_by(__builtin_ctzll(exchange_in_lockstep(value)));
}
BUILTIN(uint32_t, llvm_amdgcn_readlane_i32)(uint32_t value, uint32_t from) {
  return scabbard_llvm_amdgcn_ds_bpermute(from << 2, value);
}
// ROCm 5's ballot. The predicates are LLVM's: 32 is "equal", and 33 "not equal".
BUILTIN(uint64_t, llvm_amdgcn_icmp_i64_i32)(uint32_t x, uint32_t y, uint32_t predicate) {
  if (predicate != 32 && predicate != 33) scabbard_unsupported("`llvm.amdgcn.icmp` with an ordering predicate");
  return scabbard_llvm_amdgcn_ballot_i64((x == y) == (predicate == 32));
}
ALIAS(llvm_amdgcn_ballot_i32, llvm_amdgcn_ballot_i64)
ALIAS(llvm_amdgcn_readfirstlane_i32, llvm_amdgcn_readfirstlane_i64)
BUILTIN(void, llvm_amdgcn_wave_barrier)(void) { exchange_in_lockstep(0); }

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

// Output

BUILTIN(int, vprintf)(const char* format, const void* arguments) { return __scabbard_cpu_print_packed(format, arguments); }

BUILTIN(void, __assertfail)(const char* condition, const char* file, uint32_t line, const char* function,
                            uint64_t character_size [[maybe_unused]]) {
  fprintf(stderr, "%s:%u: %s: Assertion `%s` failed.\n", file, line, function, condition);
  scabbard_llvm_trap();
}

BUILTIN(uint64_t, __ockl_printf_begin)(uint64_t version [[maybe_unused]]) { return __scabbard_cpu_print_begin(false); }
BUILTIN(uint64_t, __ockl_fprintf_stderr_begin)(void) { return __scabbard_cpu_print_begin(true); }

BUILTIN(uint64_t, __ockl_printf_append_args)(uint64_t message, uint32_t count, uint64_t a, uint64_t b, uint64_t c,
                                             uint64_t d, uint64_t e, uint64_t f, uint64_t g, uint32_t last) {
  const uint64_t words[] = {a, b, c, d, e, f, g};
  for (uint32_t i = 0; i < count; i++) message = __scabbard_cpu_print_word(message, words[i], last && i + 1 == count);
  return message;
}

BUILTIN(uint64_t, __ockl_printf_append_string_n)(uint64_t message, const char* text, uint64_t length [[maybe_unused]], uint32_t last) {
  return __scabbard_cpu_print_text(message, text, last);
}
ALIAS(__ockl_fprintf_append_args, __ockl_printf_append_args)
ALIAS(__ockl_fprintf_append_string_n, __ockl_printf_append_string_n)
