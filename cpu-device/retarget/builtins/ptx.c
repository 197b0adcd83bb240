// PTX's arithmetic, comparisons and conversions. Types and flags are constants, so inlining leaves
// only one path.
#include "ptx.h"

#include <fenv.h>

#include "floats.h"

#define INLINE static inline __attribute__((always_inline))

INLINE uint32_t bits_in(uint32_t type) { return type & 255; }
INLINE bool is_real(uint32_t type) { return type >> 8 >= FLOAT; }
INLINE bool is_signed(uint32_t type) { return type >> 8 == SIGNED; }
INLINE int fraction_bits(uint32_t type) { return type >> 8 == FLOAT ? HALF_FRACTION : BRAIN_FRACTION; }
INLINE uint64_t low_mask(uint64_t bits) { return bits < 64 ? (1ULL << bits) - 1 : ~0ULL; }
INLINE uint64_t at_most(uint64_t x, uint64_t limit) { return x < limit ? x : limit; }
INLINE __int128 greatest(uint32_t type) { return low_mask(bits_in(type) - is_signed(type)); }
INLINE __int128 least(uint32_t type) { return is_signed(type) ? -greatest(type) - 1 : 0; }

INLINE __int128 whole(uint32_t type, uint64_t word) {
  uint32_t spare = 64 - bits_in(type);
  return is_signed(type) ? (__int128)((int64_t)(word << spare) >> spare) : (__int128)(word & low_mask(bits_in(type)));
}

INLINE uint64_t give_whole(uint32_t type, uint32_t flags, __int128 x) {
  if (flags & SATURATE) x = x < least(type) ? least(type) : x > greatest(type) ? greatest(type) : x;
  return (uint64_t)whole(type, (uint64_t)x);
}

INLINE float flushed(float x, uint32_t flags) { return flags & FLUSH && fabsf(x) < 0x1p-126F ? copysignf(0, x) : x; }

INLINE double real(uint32_t type, uint32_t flags, uint64_t word) {
  if (bits_in(type) == 8) return widen_a_byte(word, type >> 8 == E4M3);
  if (bits_in(type) == 16) return widen(word, fraction_bits(type));
  return bits_in(type) == 32 ? flushed(BITS_AS(float, (uint32_t)word), flags) : BITS_AS(double, word);
}

// The volatile copies keep the operation between the two changes of mode.
#define ROUNDED(result, operand, first, value)                                                               \
  ({                                                                                                         \
    operand x = (first);                                                                                     \
    result rounded;                                                                                          \
    if (flags & ROUNDING) {                                                                                  \
      volatile operand before = x;                                                                           \
      fesetround((flags & ROUNDING) == TOWARD_ZERO ? FE_TOWARDZERO : (flags & ROUNDING) == UP ? FE_UPWARD : FE_DOWNWARD); \
      x = before;                                                                                            \
      volatile result after = (value);                                                                       \
      fesetround(FE_TONEAREST);                                                                              \
      rounded = after;                                                                                       \
    } else {                                                                                                 \
      rounded = (value);                                                                                     \
    }                                                                                                        \
    rounded;                                                                                                 \
  })

INLINE uint64_t give_real(uint32_t type, uint32_t flags, double exact) {
  if (flags & SATURATE) exact = fmin(fmax(exact, 0), 1);
  if (flags & RELU && exact < 0) exact = 0;
  if (bits_in(type) == 8) return narrow_to_a_byte(exact, type >> 8 == E4M3);
  if (bits_in(type) == 16 && flags & FINITE) exact = at_most_in_size(exact, type >> 8 == FLOAT ? 0x1.ffcp15 : 0x1.fep127);
  if (bits_in(type) == 16) return narrow(exact, fraction_bits(type), flags & ROUNDING);
  if (bits_in(type) == 64) return BITS_AS(uint64_t, exact);
  return BITS_AS(uint32_t, flushed(ROUNDED(float, double, exact, (float)x), flags));
}

// A double holds enough bits that rounding twice gives a narrower format's own result.
#define AS_REALS(value)                                                         \
  ({                                                                            \
    [[maybe_unused]] double y = real(from, flags, b), z = real(from, flags, c); \
    give_real(to, flags, ROUNDED(double, double, real(from, flags, a), value)); \
  })
#define AS_WHOLES(value)                                                                  \
  ({                                                                                      \
    [[maybe_unused]] __int128 x = whole(from, a), y = whole(from, b), z = whole(from, c); \
    give_whole(to, flags, value);                                                         \
  })
#define ON_REALS(name, value) PTX(name) { return AS_REALS(value); }
#define ON_WHOLES(name, value) PTX(name) { return AS_WHOLES(value); }
#define ON_EITHER(name, on_reals, on_wholes) PTX(name) { return is_real(from) ? AS_REALS(on_reals) : AS_WHOLES(on_wholes); }

INLINE __int128 product(__int128 x, __int128 y) { return (__int128)((unsigned __int128)x * y); }

INLINE double extreme(double x, double y, bool wants_least, uint32_t flags) {
  if (isnan(x) || isnan(y)) return flags & KEEP_NAN ? NAN : isnan(x) ? y : x;
  return (x < y || (x == y && signbit(x))) == wants_least ? x : y;
}

ON_EITHER(add, x + y, x + y)
ON_EITHER(sub, x - y, x - y)
ON_EITHER(div, x / y, y ? x / y : -1)
ON_EITHER(neg, -x, -x)
ON_EITHER(abs, fabs(x), x < 0 ? -x : x)
ON_EITHER(min, extreme(x, y, true, flags), x < y ? x : y)
ON_EITHER(max, extreme(x, y, false, flags), x > y ? x : y)
ON_REALS(mul, x * y)
ON_REALS(fma, bits_in(from) == 32 ? fmaf((float)x, (float)y, (float)z) : fma(x, y, z))
ALIAS(ptx_mad, ptx_fma)
ON_REALS(rcp, 1 / x)
ON_REALS(sqrt, sqrt(x))
ON_REALS(rsqrt, 1 / sqrt(x))
ON_REALS(ex2, exp2(x))
ON_REALS(lg2, log2(x))
ON_REALS(sin, sin(x))
ON_REALS(cos, cos(x))
ON_REALS(tanh, tanh(x))
ON_REALS(copysign, copysign(y, x))
ON_WHOLES(rem, y ? x % y : -1)
ON_WHOLES(sad, z + (x < y ? y - x : x - y))
ON_WHOLES(mul_lo, product(x, y))
ON_WHOLES(mul_hi, product(x, y) >> bits_in(from))
ON_WHOLES(mad_lo, product(x, y) + z)
ON_WHOLES(mad_hi, (product(x, y) >> bits_in(from)) + z)
PTX(mul_wide) { return (uint64_t)(whole(from, a) * whole(from, b)); }
PTX(mad_wide) { return (uint64_t)(whole(from, a) * whole(from, b)) + c; }

// Bits

ON_WHOLES(and, x & y)
ON_WHOLES(or, x | y)
ON_WHOLES(xor, x ^ y)
ON_WHOLES(not, ~x)
ON_WHOLES(cnot, !x)
ON_WHOLES(shl, (__int128)((unsigned __int128)x << at_most((uint32_t)b, 64)))
ON_WHOLES(shr, x >> at_most((uint32_t)b, 64))
ON_WHOLES(popc, __builtin_popcountll((uint64_t)x))
ON_WHOLES(clz, leading_zeros((uint64_t)x) - 64 + (int)bits_in(from))
ON_WHOLES(brev, __builtin_bitreverse64(a) >> (64 - bits_in(from)))
ON_WHOLES(bfind, 63 - leading_zeros((uint64_t)(x < 0 ? ~x : x)))
ON_WHOLES(bfind_shiftamt, x == 0 || x == -1 ? -1 : leading_zeros((uint64_t)(x < 0 ? ~x : x)) - 64 + (int)bits_in(from))
ON_WHOLES(bfe, (uint8_t)c ? whole((from & ~255U) | at_most((uint8_t)c, 64), (uint64_t)(x >> at_most((uint8_t)b, 64))) : 0)
PTX(bfi) {
  if ((uint8_t)c >= 64) return b;
  uint64_t field = low_mask((uint8_t)d) << (uint8_t)c;
  return (b & ~field) | (a << (uint8_t)c & field);
}
PTX(bmsk_wrap) { return low_mask(b & 31) << (a & 31); }
PTX(bmsk_clamp) { return low_mask((uint32_t)b) << at_most((uint32_t)a, 32); }

INLINE uint64_t joined(uint64_t low, uint64_t high) { return high << 32 | (uint32_t)low; }
PTX(shf_l_wrap) { return joined(a, b) << (c & 31) >> 32; }
PTX(shf_r_wrap) { return joined(a, b) >> (c & 31); }
PTX(shf_l_clamp) { return joined(a, b) << at_most((uint32_t)c, 32) >> 32; }
PTX(shf_r_clamp) { return joined(a, b) >> at_most((uint32_t)c, 32); }

PTX(prmt) {
  uint64_t result = 0;
  for (int i = 0; i < 4; i++, c >>= 4) {
    uint8_t byte = joined(a, b) >> 8 * (c & 7);
    result |= (uint64_t)(c & 8 ? (byte >> 7) * 255 : byte) << 8 * i;
  }
  return result;
}

PTX(lop3) {
  uint64_t result = 0;
  for (int row = 0; row < 8; row++) {
    if (d >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  }
  return result;
}

// Comparisons

#define OUTCOME(x, y) ((x) < (y) ? LESS : (x) == (y) ? EQUAL : (x) > (y) ? GREATER : UNORDERED)

INLINE bool holds(uint32_t type, uint32_t flags, uint64_t a, uint64_t b) {
  return flags & (is_real(type) ? OUTCOME(real(type, flags, a), real(type, flags, b)) : OUTCOME(whole(type, a), whole(type, b)));
}

#define COMPARISONS(suffix, then)                                                                             \
  PTX(setp##suffix) { return WITH_PREDICATE(holds(from, flags, a, b) then, (!holds(from, flags, a, b)) then); } \
  PTX(set##suffix) { return !(holds(from, flags, a, b) then) ? 0 : is_real(to) ? give_real(to, 0, 1) : ~0ULL; }
COMPARISONS(, )
COMPARISONS(_and, &(c & 1))
COMPARISONS(_or, | (c & 1))
COMPARISONS(_xor, ^(c & 1))
PTX(selp) { return c & 1 ? a : b; }
PTX(slct) { return holds(from, flags | EQUAL | GREATER, c, 0) ? a : b; }

PTX(cvt) {
  if (!is_real(from)) {
    __int128 source = whole(from, a);
    if (!is_real(to)) return give_whole(to, flags, source);
    if (bits_in(to) == 32) return give_real(to, flags, ROUNDED(float, __int128, source, is_signed(from) ? (float)(int64_t)x : (float)(uint64_t)x));
    return give_real(to, flags, ROUNDED(double, __int128, source, is_signed(from) ? (double)(int64_t)x : (double)(uint64_t)x));
  }
  double source = flags & TO_WHOLE ? round_to_whole(real(from, flags, a), flags & ROUNDING) : real(from, flags, a);
  if (is_real(to)) return give_real(to, flags, source);
  if (isnan(source)) return bits_in(to) == 64 || bits_in(from) == 64 ? 1ULL << (bits_in(to) - 1) : 0;
  if (source <= (double)(int64_t)least(to)) return (uint64_t)least(to);
  return source >= (double)(uint64_t)greatest(to) ? (uint64_t)greatest(to) : source < 0 ? (uint64_t)(int64_t)source : (uint64_t)source;
}

// TF32 is a `float` that lacks the last 13 bits. Ties go to even, or with `rna` away from zero.
INLINE uint32_t to_tf32(uint32_t bits, uint32_t flags, bool do_ties_go_away) {
  const uint32_t unit = 1 << 13, infinity = 0x7f800000;
  uint32_t sign = bits & 0x80000000, size = bits ^ sign;
  if (size > infinity) return 0x7fffffff & -unit;
  if (flags & RELU && sign) return 0;
  if ((flags & ROUNDING) == NEAREST) size += unit / 2 - (!do_ties_go_away && !(size & unit));
  if (flags & FINITE && size >= infinity) size = infinity - 1;
  return sign | (size & -unit);
}
PTX(cvt_tf32) { return to_tf32(a, flags, false); }
PTX(cvt_rna_tf32) { return to_tf32(a, flags, true); }

// Lanes within a register. Here `to` is the first source's type.

INLINE int64_t lane(uint32_t type, uint64_t word, int bits, int index) { return (int64_t)whole((type & ~255U) | bits, word >> bits * index); }

INLINE uint64_t dot(uint32_t first, uint32_t second, int bits, uint64_t a, uint64_t b) {
  int64_t sum = 0;
  for (int i = 0; i < 32 / bits; i++) sum += lane(first, a, bits, i) * lane(second, b, 8, i);
  return sum;
}
PTX(dp4a) { return dot(to, from, 8, a, b) + c; }
PTX(dp2a_lo) { return dot(to, from, 16, a, b) + c; }
PTX(dp2a_hi) { return dot(to, from, 16, a, b >> 16) + c; }

#define FOR_LANES(lanes, value, combine)                                            \
  uint64_t result = 0;                                                              \
  for (int i = 0, bits = 32 / (lanes); i < (lanes); i++) {                          \
    int64_t x = lane(to, a, bits, i), y = lane(from, b, bits, i), each = (value);   \
    result += (combine);                                                            \
  }
#define IN_LANES(name, lanes, value)                                                                          \
  PTX(name##lanes) {                                                                                          \
    FOR_LANES(lanes, value, (give_whole((to & ~255U) | bits, flags, each) & low_mask(bits)) << bits * i)      \
    return result;                                                                                            \
  }                                                                                                           \
  PTX(name##lanes##_add) {                                                                                    \
    FOR_LANES(lanes, value, each)                                                                             \
    return result + c;                                                                                        \
  }
#define VIDEO(name, value) IN_LANES(name, 2, value) IN_LANES(name, 4, value)
VIDEO(vadd, x + y)
VIDEO(vsub, x - y)
VIDEO(vavrg, (x + y + (x + y >= 0)) >> 1)
VIDEO(vabsdiff, x < y ? y - x : x - y)
VIDEO(vmin, x < y ? x : y)
VIDEO(vmax, x > y ? x : y)
VIDEO(vset, (flags & OUTCOME(x, y)) != 0)

// Addresses. Only shared memory's are not the host's own.

char* scabbard_shared_address(uint32_t address);

PTX(cvta_shared) { return (uint64_t)scabbard_shared_address(a); }
PTX(cvta_global) { return a; }
ALIAS(ptx_cvta_to_global, ptx_cvta_global)
ALIAS(ptx_cvta_to_shared, ptx_cvta_global)
ALIAS(ptx_cvta_param, ptx_cvta_global)
