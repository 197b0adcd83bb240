// AMD's matrix instructions, MFMA. Together the 64 lanes hold one or more independent *blocks*, each
// of which computes D = A * B + C with a square D. The layouts are those of the CDNA manuals.
#pragma once
#include "floats.h"
#include "warps.h"

// `src/amd/matrices.rs` mirrors this. The 8-bit formats of gfx942 have no infinity and no negative
// zero, and those of gfx950 are the Open Compute Project's.
enum MfmaElement { MFMA_F32, MFMA_XF32, MFMA_F64, MFMA_F16, MFMA_BF16, MFMA_I8, MFMA_FP8, MFMA_BF8, MFMA_OCP_FP8, MFMA_OCP_BF8 };

static double finite_eighth(uint8_t bits, int fraction_bits, int bias) {
  int exponent = (bits & 0x7f) >> fraction_bits;
  int one = 1 << fraction_bits;
  int fraction = bits & (one - 1);
  double size = (exponent ? one + fraction : 2 * fraction) * power_of_two(exponent - bias - fraction_bits);
  return bits >> 7 ? -size : size;
}

static double mfma_element(enum MfmaElement type, uint64_t word, uint32_t index) {
  uint32_t single = (uint32_t)(word >> (32 * index & 63));
  uint16_t half = (uint16_t)(word >> (16 * index & 63));
  uint8_t byte = (uint8_t)(word >> 8 * index);
  switch (type) {
    case MFMA_F32: return BITS_AS(float, single);
    case MFMA_XF32: return BITS_AS(float, single & 0xffffe000);
    case MFMA_F64: return BITS_AS(double, word);
    case MFMA_F16: return widen(half, HALF_FRACTION);
    case MFMA_BF16: return BITS_AS(float, (uint32_t)half << 16);
    case MFMA_I8: return (int8_t)byte;
    case MFMA_FP8: return byte == 0x80 ? NAN : finite_eighth(byte, 3, 8);
    case MFMA_BF8: return byte == 0x80 ? NAN : finite_eighth(byte, 2, 16);
    case MFMA_OCP_FP8: return (byte & 0x7f) == 0x7f ? NAN : finite_eighth(byte, 3, 7);
    case MFMA_OCP_BF8: return widen((uint16_t)(byte << 8), HALF_FRACTION);
  }
}

// The lane whose part of B takes the place of this one's.
static uint32_t b_lane_in_pattern(uint32_t own, uint32_t pattern) {
  switch (pattern) {
    case 0: return own;
    case 1: return own % 32;
    case 2: return own % 32 + 32;
    case 3: return (own + 16) % 64;
    default: return own % 16 + 16 * (pattern - 4);
  }
}

struct MfmaOutput {
  uint32_t block, row;
};

// Which element of D is this lane's `index`th. Its column is always the lane's number modulo `side`.
static struct MfmaOutput mfma_output(uint32_t side, bool is_double, uint32_t index) {
  if (is_double && side == 4) return (struct MfmaOutput){.block = lane() / 4 % 4, .row = lane() / 16};
  if (is_double) return (struct MfmaOutput){.block = 0, .row = 4 * index + lane() / 16};
  if (side == 4) return (struct MfmaOutput){.block = lane() / 4, .row = index};
  if (side == 16) return (struct MfmaOutput){.block = index / 4, .row = 4 * (lane() / 16) + index % 4};
  return (struct MfmaOutput){.block = index / 16, .row = 8 * (index % 16 / 4) + 4 * (lane() / 32) + index % 4};
}

static void mfma_accumulate(enum MfmaElement type, void* sums, uint32_t index, double x, double y) {
  if (type == MFMA_F64) {
    ((double*)sums)[index] = fma(x, y, ((double*)sums)[index]);
  } else if (type == MFMA_I8) {
    ((uint32_t*)sums)[index] += (uint32_t)(int32_t)(x * y);
  } else {
    ((float*)sums)[index] = (float)(x * y + ((float*)sums)[index]);
  }
}

// `a` and `b` each hold `elements` elements. `sums` has the lane's `outputs` of C, and gets those of
// D. Each 2 ** `sharing` blocks use the A of the one numbered `chosen` among them. Hardware also reads
// lanes that take no part, which count as zeros here.
BUILTIN(void, mfma)(uint32_t side, uint32_t outputs, uint32_t elements, enum MfmaElement a_type, enum MfmaElement b_type,
                    uint32_t sharing, uint32_t chosen, uint32_t b_pattern, uint64_t a, uint64_t b, void* sums) {
  // All of B that a lane needs is in the lanes that are a multiple of 16 away.
  uint64_t b_words[4];
  uint64_t lanes = exchange_in_lockstep(b);
  for (uint32_t quarter = 0; quarter < 4; quarter++) {
    uint32_t source = b_lane_in_pattern(16 * quarter + lane() % 16, b_pattern);
    b_words[quarter] = lanes >> source & 1 ? given_by(source) : 0;
  }
  lanes = exchange_in_lockstep(a);

  // This many lanes hold one run of `elements` along the inner dimension, for every block.
  uint32_t lanes_per_run = outputs * 64 / side;
  for (uint32_t index = 0; index < outputs; index++) {
    struct MfmaOutput output = mfma_output(side, a_type == MFMA_F64, index);
    uint32_t a_block = (output.block >> sharing << sharing) + chosen % (1U << sharing);
    for (uint32_t run = 0; run < 64; run += lanes_per_run) {
      uint32_t a_lane = (run + a_block * side + output.row) % 64;
      uint64_t a_word = lanes >> a_lane & 1 ? given_by(a_lane) : 0;
      uint64_t b_word = b_words[(run + output.block * side + lane() % side) / 16];
      for (uint32_t element = 0; element < elements; element++) {
        mfma_accumulate(a_type, sums, index, mfma_element(a_type, a_word, element), mfma_element(b_type, b_word, element));
      }
    }
  }
}
