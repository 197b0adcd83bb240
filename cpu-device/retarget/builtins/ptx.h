// How a translated PTX instruction calls its builtin. `ptx/src/instructions.rs` and `mnemonic.rs`
// mirror this.
#pragma once
#include "builtin.h"

// A type is a class, above a number of bits.
enum Class { UNSIGNED, SIGNED, FLOAT, BRAIN_FLOAT, E4M3, E5M2 };
enum Flag { ROUNDING = 3, TO_WHOLE = 4, SATURATE = 8, RELU = 16, KEEP_NAN = 32, FLUSH = 64, FINITE = 128 };
enum Outcome { LESS = 1 << 8, EQUAL = 2 << 8, GREATER = 4 << 8, UNORDERED = 8 << 8 };

// `to` is the result's type, and `from` that of the `count` sources. Bits beyond a source's type
// mean nothing.
#define PTX(name)                                                                                                    \
  BUILTIN(uint64_t, ptx_##name)([[maybe_unused]] uint32_t to, [[maybe_unused]] uint32_t from,                        \
                                [[maybe_unused]] uint32_t flags, [[maybe_unused]] uint32_t count,                    \
                                [[maybe_unused]] uint64_t a, [[maybe_unused]] uint64_t b, [[maybe_unused]] uint64_t c, \
                                [[maybe_unused]] uint64_t d)

// For a destination written `value|predicate`.
#define WITH_PREDICATE(value, predicate) ((uint32_t)(value) | (uint64_t)(bool)(predicate) << 32)
