// AMD's buffer descriptors, which `src/amd/buffers.rs` passes as two halves.
#pragma once
#include "scheduler.h"

static uint64_t stride_of(uint64_t low) { return low >> 48 & 0x3fff; }

// Whether the hardware's check of the range passes. A raw buffer counts its records in bytes. The
// scalar offset is no part of the check.
BUILTIN(bool, buffer_holds)(uint64_t low, uint64_t high, bool is_indexed, uint32_t index, uint32_t offset, uint32_t bytes) {
  bool is_swizzled = low >> 62 != 0;
  bool adds_the_lane = high >> (32 + 23) & 1;
  if (is_swizzled || adds_the_lane) scabbard_unsupported("a buffer that is swizzled, or that adds each lane's number to its index");
  uint32_t records = (uint32_t)high;
  return is_indexed && stride_of(low) != 0 ? index < records : (uint64_t)offset + bytes <= records;
}

BUILTIN(char*, buffer_address)(uint64_t low, uint32_t index, uint32_t offset, uint32_t scalar_offset) {
  char* base = (char*)(low & 0xffffffffffff);
  return base + index * stride_of(low) + offset + scalar_offset;
}
