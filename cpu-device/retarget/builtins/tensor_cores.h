// NVIDIA's matrix instructions. Each lane gives its registers and waits for the others. Then one
// has the CPU device do the work for all, and each takes its part of the result.
#pragma once
#include "units.h"
#include "warps.h"

// A lane uses only its own column, so it may run ahead to the next instruction.
static uint32_t* fragment_register(uint32_t number) {
  return running.block.fragments + (running.linear / 32 * FRAGMENT_REGISTERS + number) * 32 + running.linear % 32;
}

BUILTIN(uint32_t, give_register)(uint32_t number, uint32_t value) { return *fragment_register(number) = value; }
BUILTIN(uint32_t, take_register)(uint32_t number) { return *fragment_register(number); }

// Returns whether this lane is the first to go on.
BUILTIN(bool, meet_the_warp)(void) { return running.linear % 32 == (uint32_t)__builtin_ctzll(exchange(UINT32_MAX, 0)); }

BUILTIN(int, multiply)(uint64_t product) {
  if (scabbard_meet_the_warp()) __scabbard_cpu_multiply(running.linear, product);
  return 0;
}

BUILTIN(int, load_matrices)(uint32_t count, bool is_transposed) {
  if (scabbard_meet_the_warp()) __scabbard_cpu_unit_load_matrices(nullptr, running.linear, count, is_transposed);
  return 0;
}

BUILTIN(int, store_matrices)(uint32_t count, bool is_transposed) {
  if (scabbard_meet_the_warp()) __scabbard_cpu_unit_store_matrices(nullptr, running.linear, count, is_transposed);
  return 0;
}

BUILTIN(int, transpose_matrix)(void) {
  if (scabbard_meet_the_warp()) __scabbard_cpu_transpose(running.linear);
  return 0;
}

BUILTIN(int, multiply_as_a_warpgroup)(uint64_t product, bool is_a_in_registers, uint64_t a, uint64_t b, bool keeps_sums,
                                      int32_t a_scale, int32_t b_scale, bool is_a_transposed, bool is_b_transposed) {
  struct Factor first = {a, is_a_in_registers, a_scale < 0, is_a_transposed};
  struct Factor second = {b, false, b_scale < 0, is_b_transposed};
  uint64_t number = __scabbard_cpu_unit_warpgroup_arrive(nullptr, running.linear, product, first, second, keeps_sums);
  // The last to come pauses too, which keeps the threads together.
  do {
    give_way(POLL, FOR_ITS_CLUSTER, 0);
  } while (!__scabbard_cpu_unit_warpgroup_is_done(nullptr, running.linear, number));
  return 0;
}
