// Floating-point formats narrower than the host's, and PTX's rounding modes.
#pragma once
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

enum Rounding { NEAREST, TOWARD_ZERO, DOWN, UP };
enum { HALF_FRACTION = 10, BRAIN_FRACTION = 7 };

#define BITS_AS(type, bits) __builtin_bit_cast(type, bits)

static inline double round_to_whole(double x, enum Rounding rounding) {
  return rounding == NEAREST ? rint(x) : rounding == TOWARD_ZERO ? trunc(x) : rounding == DOWN ? floor(x) : ceil(x);
}

static inline double power_of_two(int exponent) { return BITS_AS(double, (uint64_t)(exponent + 1023) << 52); }

// A 16-bit format with this many bits of fraction.
static inline double widen(uint16_t bits, int fraction_bits) {
  int top = 0x7fff >> fraction_bits, exponent = (bits & 0x7fff) >> fraction_bits, one = 1 << fraction_bits;
  int fraction = bits & (one - 1);
  double size = exponent == top ? (fraction ? NAN : INFINITY)
                                : (exponent ? one + fraction : 2 * fraction) * power_of_two(exponent - top / 2 - fraction_bits);
  return bits >> 15 ? -size : size;
}

static inline uint16_t narrow(double x, int fraction_bits, enum Rounding rounding) {
  int bias = 0x3fff >> fraction_bits, infinity = (2 * bias + 1) << fraction_bits, sign = signbit(x) ? 0x8000 : 0;
  if (!isfinite(x)) return isnan(x) ? 0x7fff : sign | infinity;
  int exponent = (int)(BITS_AS(uint64_t, x) >> 52 & 0x7ff) - 1023;
  exponent = exponent < 1 - bias ? 1 - bias : exponent > bias ? bias + 1 : exponent;
  // A fraction that rounds up to two carries into the exponent by itself.
  double bits = ((exponent + bias - 1) << fraction_bits) + fabs(round_to_whole(x * power_of_two(fraction_bits - exponent), rounding));
  bool stays_finite = rounding == TOWARD_ZERO || rounding == (sign ? UP : DOWN);
  return sign | (bits < infinity ? (int)bits : infinity - stays_finite);
}

// NaN stays as it is.
static inline double at_most_in_size(double x, double greatest) { return fabs(x) > greatest ? copysign(greatest, x) : x; }

// E5M2 is the upper byte of a half. E4M3 has no infinities, and its exponent's bias is 8 less than a half's.
static inline double widen_a_byte(uint8_t bits, bool is_e4m3) {
  if (!is_e4m3) return widen(bits << 8, HALF_FRACTION);
  return (bits & 0x7f) == 0x7f ? NAN : 256 * widen((bits & 0x80) << 8 | (bits & 0x7f) << 7, HALF_FRACTION);
}

// To the nearest finite value, which is the only way that PTX has.
static inline uint8_t narrow_to_a_byte(double x, bool is_e4m3) {
  if (isnan(x)) return 0x7f;
  int fraction_bits = is_e4m3 ? 3 : 2, least_exponent = is_e4m3 ? -6 : -14;
  double size = fabs(at_most_in_size(x, is_e4m3 ? 448 : 57344));
  int exponent = (int)(BITS_AS(uint64_t, size) >> 52) - 1023;
  if (exponent < least_exponent) exponent = least_exponent;
  int bits = ((exponent - least_exponent) << fraction_bits) + (int)rint(size * power_of_two(fraction_bits - exponent));
  return (signbit(x) ? 0x80 : 0) | bits;
}
