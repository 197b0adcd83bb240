// Warp operations. Each lane gives a value, and then reads those of the lanes that took part.
#pragma once
#include "scheduler.h"

static uint64_t exchange(uint32_t mask, uint64_t value) { return give_way_here(MASKED_EXCHANGE, mask, value); }
static uint64_t exchange_in_lockstep(uint64_t value) { return give_way(LOCKSTEP_EXCHANGE, 0, value); }

// It stays a call until wide versions have been made, which turn it into a permutation.
__attribute__((noinline)) BUILTIN(uint64_t, given_by)(uint32_t other) { return running.block.exchanged[running.linear - lane() + other]; }
static uint64_t given_by(uint32_t other) { return scabbard_given_by(other); }

#define FOR_EACH_LANE(other, lanes) \
  for (uint64_t rest = (lanes), other; rest && (other = __builtin_ctzll(rest), true); rest &= rest - 1)

static uint64_t lanes_that_gave(uint64_t value, uint64_t lanes) {
  uint64_t found = 0;
  FOR_EACH_LANE(other, lanes) found |= (uint64_t)(given_by(other) == value) << other;
  return found;
}

static bool all_gave(uint64_t value, uint64_t lanes) { return lanes_that_gave(value, lanes) == lanes; }

// PTX's `shfl.sync`: `control` holds the last lane of a segment, and above it the mask that selects
// the segment.
#define SHUFFLE(mode, source, in_range)                                                                          \
  PTX(shfl_sync_##mode) {                                                                                        \
    uint64_t lanes = exchange(d, (uint32_t)a);                                                                   \
    int32_t own = running.linear & 31, amount = (int32_t)(b & 31), control = (int32_t)c, segment = control >> 8 & 31; \
    int32_t bound = (own & segment) | (control & 31 & ~segment), other = (source);                               \
    int32_t giver = (in_range) & (uint32_t)lanes >> (other & 31) ? other : own;                                  \
    return WITH_PREDICATE(given_by(giver), in_range);                                                            \
  }                                                                                                              \
  BUILTIN(uint32_t, llvm_nvvm_shfl_sync_##mode##_i32)(uint32_t mask, uint32_t value, uint32_t operand, uint32_t control) { \
    return scabbard_ptx_shfl_sync_##mode(0, 0, 0, 4, value, operand, control, mask);                             \
  }                                                                                                              \
  ALIAS(llvm_nvvm_shfl_sync_##mode##_f32, llvm_nvvm_shfl_sync_##mode##_i32)
SHUFFLE(up, own - amount, other >= bound)
SHUFFLE(down, own + amount, other <= bound)
SHUFFLE(bfly, own ^ amount, other <= bound)
SHUFFLE(idx, (own & segment) | (amount & ~segment), other <= bound)

BUILTIN(void, llvm_nvvm_bar_warp_sync)(uint32_t mask) { give_way_here(WARP_BARRIER, mask, 0); }
BUILTIN(uint64_t, llvm_nvvm_activemask)(void) { return give_way(CONVERGE, 0, 0); }
BUILTIN(uint64_t, llvm_nvvm_vote_ballot_sync)(uint32_t mask, bool vote) { return lanes_that_gave(1, exchange(mask, vote)); }
BUILTIN(bool, llvm_nvvm_vote_any_sync)(uint32_t mask, bool vote) { return !all_gave(0, exchange(mask, vote)); }
BUILTIN(bool, llvm_nvvm_vote_all_sync)(uint32_t mask, bool vote) { return all_gave(1, exchange(mask, vote)); }
BUILTIN(bool, llvm_nvvm_vote_uni_sync)(uint32_t mask, bool vote) { return all_gave(vote, exchange(mask, vote)); }
BUILTIN(uint64_t, llvm_nvvm_match_any_sync_i64)(uint32_t mask, uint64_t value) {
  return lanes_that_gave(value, exchange(mask, value));
}
ALIAS(llvm_nvvm_match_any_sync_i32, llvm_nvvm_match_any_sync_i64)
BUILTIN(uint64_t, llvm_nvvm_match_all_sync_i64p)(uint32_t mask, uint64_t value) {
  return all_gave(value, exchange(mask, value)) ? WITH_PREDICATE(mask, true) : 0;
}
ALIAS(llvm_nvvm_match_all_sync_i32p, llvm_nvvm_match_all_sync_i64p)

PTX(activemask) { return scabbard_llvm_nvvm_activemask(); }
PTX(bar_warp_sync) { return give_way_here(WARP_BARRIER, (uint32_t)a, 0); }
PTX(match_any_sync) { return scabbard_llvm_nvvm_match_any_sync_i64(b, (from & 255) == 64 ? a : (uint32_t)a); }
PTX(elect_sync) {
  uint32_t leader = __builtin_ctzll(exchange(a, 0));
  return WITH_PREDICATE(leader, leader == lane());
}
#define VOTE(mode)                                                                   \
  PTX(vote_sync_##mode) { return scabbard_llvm_nvvm_vote_##mode##_sync(b, a & 1); }  \
  ALIAS(ptx_vote_##mode##_sync, ptx_vote_sync_##mode)
VOTE(ballot) VOTE(any) VOTE(all) VOTE(uni)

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
// ROCm 5's ballot. The predicates are LLVM's: 32 is "equal", and 33 "not equal".
BUILTIN(uint64_t, llvm_amdgcn_icmp_i64_i32)(uint32_t x, uint32_t y, uint32_t predicate) {
  if (predicate != 32 && predicate != 33) scabbard_unsupported("`llvm.amdgcn.icmp` with an ordering predicate");
  return scabbard_llvm_amdgcn_ballot_i64((x == y) == (predicate == 32));
}
ALIAS(llvm_amdgcn_ballot_i32, llvm_amdgcn_ballot_i64)
BUILTIN(void, llvm_amdgcn_wave_barrier)(void) { exchange_in_lockstep(0); }
