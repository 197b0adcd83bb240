// AMD's moves between the lanes of a wavefront, by the rules of its instruction set manuals. A
// *row* is 16 lanes, and a *bank* is four lanes of a row.
#pragma once
#include "warps.h"

enum { NO_LANE = -1 };

// These intrinsics are overloaded, and the bits of each type move alike.
#define FOR_EACH_TYPE(name) \
  ALIAS(name##_i32, name) ALIAS(name##_i64, name) ALIAS(name##_f32, name) ALIAS(name##_f64, name)

// A lane that does not exist or takes no part gives `otherwise`.
static uint64_t move_from(int32_t source, uint64_t value, uint64_t otherwise) {
  uint64_t lanes = exchange_in_lockstep(value);
  bool is_there = (uint32_t)source < running.block.warp_size && (lanes >> source & 1);
  return is_there ? given_by(source) : otherwise;
}

// Each two bits of `pattern` choose a lane of the same four.
static int32_t lane_of_quad(int32_t own, uint32_t pattern) { return (own & ~3) | (int32_t)(pattern >> 2 * (own & 3) & 3); }

static int32_t dpp_source(int32_t own, uint32_t control) {
  int32_t row = own & ~15;
  int32_t column = own & 15;
  int32_t amount = (int32_t)(control & 15);
  if (control < 0x100) return lane_of_quad(own, control);
  switch (control & ~15U) {
    case 0x100: return column + amount < 16 ? own + amount : NO_LANE;  // row_shl
    case 0x110: return column >= amount ? own - amount : NO_LANE;      // row_shr
    case 0x120: return row | ((column - amount) & 15);                 // row_ror
    case 0x150: return row | amount;                                   // row_share, row_newbcast
    case 0x160: return own ^ amount;                                   // row_xmask
    default: break;
  }
  switch (control) {
    case 0x130: return own + 1;                         // wave_shl
    case 0x134: return (own + 1) & 63;                  // wave_rol
    case 0x138: return own - 1;                         // wave_shr
    case 0x13c: return (own - 1) & 63;                  // wave_ror
    case 0x140: return own ^ 15;                        // row_mirror
    case 0x141: return own ^ 7;                         // row_half_mirror
    case 0x142: return row - 1;                         // row_bcast:15
    case 0x143: return own >= 32 ? 31 : NO_LANE;        // row_bcast:31
    default: scabbard_unsupported("a DPP control that no AMD GPU has"); return NO_LANE;
  }
}

// A lane keeps `old` if the masks leave it out, or if it has no source and `gives_zero` is false.
BUILTIN(uint64_t, llvm_amdgcn_update_dpp)(uint64_t old, uint64_t value, uint32_t control, uint32_t rows, uint32_t banks,
                                          bool gives_zero) {
  uint64_t moved = move_from(dpp_source((int32_t)lane(), control), value, gives_zero ? 0 : old);
  bool is_written = (rows >> lane() / 16 & 1) && (banks >> lane() / 4 % 4 & 1);
  return is_written ? moved : old;
}
FOR_EACH_TYPE(llvm_amdgcn_update_dpp)

BUILTIN(uint64_t, llvm_amdgcn_mov_dpp)(uint64_t value, uint32_t control, uint32_t rows, uint32_t banks, bool gives_zero) {
  return scabbard_llvm_amdgcn_update_dpp(0, value, control, rows, banks, gives_zero);
}
FOR_EACH_TYPE(llvm_amdgcn_mov_dpp)

// Each three bits of `pattern` choose a lane of the same eight.
BUILTIN(uint64_t, llvm_amdgcn_mov_dpp8)(uint64_t value, uint32_t pattern) {
  return move_from((int32_t)((lane() & ~7U) | (pattern >> 3 * (lane() & 7) & 7)), value, 0);
}
FOR_EACH_TYPE(llvm_amdgcn_mov_dpp8)

// Within a half of a wavefront.
static int32_t swizzle_source(int32_t own, uint32_t pattern) {
  int32_t mask = (int32_t)(pattern & 31);
  int32_t middle = (int32_t)(pattern >> 5 & 31);
  int32_t high = (int32_t)(pattern >> 10 & 31);
  if (pattern >= 0xe000) {  // The order of an FFT.
    return (int32_t)(__builtin_bitreverse32(own) >> 27 >> __builtin_popcount(mask)) | (own & mask);
  }
  if (pattern >= 0xc000) {  // A rotation.
    return (own & mask) | ((high & 1 ? own - middle : own + middle) & ~mask & 31);
  }
  return pattern >= 0x8000 ? lane_of_quad(own, pattern) : ((own & mask) | middle) ^ high;
}

BUILTIN(uint32_t, llvm_amdgcn_ds_swizzle)(uint32_t value, uint32_t pattern) {
  return (uint32_t)move_from((int32_t)(lane() & 32) | swizzle_source((int32_t)(lane() & 31), pattern), value, 0);
}

// Each four bits of `high` and `low` choose a lane of the row. What a lane that takes no part holds
// is not known here, so with `reads_any` it gives zero.
static uint64_t permute_row(uint32_t row, uint64_t old, uint64_t value, uint32_t low, uint32_t high, bool reads_any,
                            bool gives_zero) {
  uint64_t pattern = (uint64_t)high << 32 | low;
  return move_from((int32_t)(row | (pattern >> 4 * (lane() & 15) & 15)), value, reads_any || gives_zero ? 0 : old);
}

BUILTIN(uint64_t, llvm_amdgcn_permlane16)(uint64_t old, uint64_t value, uint32_t low, uint32_t high, bool reads_any,
                                          bool gives_zero) {
  return permute_row(lane() & ~15U, old, value, low, high, reads_any, gives_zero);
}
FOR_EACH_TYPE(llvm_amdgcn_permlane16)

BUILTIN(uint64_t, llvm_amdgcn_permlanex16)(uint64_t old, uint64_t value, uint32_t low, uint32_t high, bool reads_any,
                                           bool gives_zero) {
  return permute_row((lane() & ~15U) ^ 16, old, value, low, high, reads_any, gives_zero);
}
FOR_EACH_TYPE(llvm_amdgcn_permlanex16)

// A wavefront of 32 lanes has no other half, and keeps its values.
BUILTIN(uint64_t, llvm_amdgcn_permlane64)(uint64_t value) {
  return running.block.warp_size == 32 ? value : move_from((int32_t)(lane() ^ 32), value, 0);
}
FOR_EACH_TYPE(llvm_amdgcn_permlane64)

BUILTIN(uint64_t, llvm_amdgcn_readlane)(uint64_t value, uint32_t source) {
  return move_from((int32_t)(source & (running.block.warp_size - 1)), value, 0);
}
FOR_EACH_TYPE(llvm_amdgcn_readlane)

BUILTIN(uint64_t, llvm_amdgcn_readfirstlane)(uint64_t value) {
  return given_by(__builtin_ctzll(exchange_in_lockstep(value)));
}
FOR_EACH_TYPE(llvm_amdgcn_readfirstlane)

BUILTIN(uint64_t, llvm_amdgcn_writelane)(uint64_t value, uint32_t target, uint64_t old) {
  return lane() == (target & (running.block.warp_size - 1)) ? value : old;
}
FOR_EACH_TYPE(llvm_amdgcn_writelane)
