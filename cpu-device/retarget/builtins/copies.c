// The side of asynchronous copies that is in global memory. It is instrumented as the program's own
// code is. The CPU device does the side in shared memory.
#include "units.h"

uint32_t scabbard_thread_number(void);

// What `cp.async` does not read, it fills with zeros.
BUILTIN(int, copy_async)(uint32_t to, const char* from, uint32_t size, uint32_t wanted) {
  char bytes[16] = {};
  uint32_t length = __scabbard_cpu_unit_begin_copy(nullptr, scabbard_thread_number(), (uint64_t)from, size, wanted);
  if (length > 0) __builtin_memcpy(bytes, from, length);
  __scabbard_cpu_unit_land_copy(nullptr, scabbard_thread_number(), to, size, bytes);
  return 0;
}

#define COPY(level, size)                                                                                              \
  BUILTIN(void, llvm_nvvm_cp_async_##level##_shared_global_##size##_s)(uint32_t to, const char* from, uint32_t wanted) { \
    scabbard_copy_async(to, from, size, wanted);                                                                       \
  }                                                                                                                    \
  BUILTIN(void, llvm_nvvm_cp_async_##level##_shared_global_##size)(uint32_t to, const char* from) {                    \
    scabbard_copy_async(to, from, size, size);                                                                         \
  }
COPY(ca, 4) COPY(ca, 8) COPY(ca, 16) COPY(cg, 16)

// A bulk copy is first planned, by one of these two. Each returns where its global memory starts.

BUILTIN(uint64_t, plan_bytes)(uint64_t start, uint32_t size) {
  __scabbard_cpu_unit_plan_bytes(nullptr, scabbard_thread_number(), start, size);
  return start;
}

BUILTIN(uint64_t, plan_box)(const char* map, uint32_t rank, int32_t x, int32_t y, int32_t z, int32_t w, int32_t v) {
  char copy[128];
  __builtin_memcpy(copy, map, sizeof copy);
  int32_t corner[] = {x, y, z, w, v};
  return __scabbard_cpu_unit_plan_box(nullptr, copy, rank, corner);
}

#define FOR_EACH_PIECE(piece) \
  for (struct Piece piece = __scabbard_cpu_next_piece(); piece.bytes > 0; piece = __scabbard_cpu_next_piece())

BUILTIN(int, load_in_bulk)(uint32_t to, const char* start, uint32_t barrier, int32_t ranks) {
  char bytes[BULK_PIECE_BYTES];
  __scabbard_cpu_unit_mbarrier_begin_load(nullptr, barrier);
  FOR_EACH_PIECE(piece) {
    __builtin_memcpy(bytes, start + piece.offset, piece.bytes);
    __scabbard_cpu_give_piece(bytes);
  }
  __scabbard_cpu_unit_end_load(nullptr, scabbard_thread_number(), to, barrier, ranks);
  return 0;
}

BUILTIN(int, copy_between_blocks)(uint32_t to, uint32_t from, uint32_t barrier) {
  __scabbard_cpu_unit_mbarrier_begin_load(nullptr, barrier);
  __scabbard_cpu_unit_read_shared(nullptr, scabbard_thread_number(), from);
  __scabbard_cpu_unit_end_load(nullptr, scabbard_thread_number(), to, barrier, -1);
  return 0;
}

BUILTIN(int, store_in_bulk)(char* start, uint32_t from) {
  char bytes[BULK_PIECE_BYTES];
  __scabbard_cpu_unit_begin_store(nullptr, scabbard_thread_number(), from);
  FOR_EACH_PIECE(piece) {
    __scabbard_cpu_take_piece(bytes);
    __builtin_memcpy(start + piece.offset, bytes, piece.bytes);
  }
  __scabbard_cpu_end_store();
  return 0;
}

// No sum's result is used, so no loop here is taken for one that polls, and none pauses.
#define ADD_EACH(type)                                                                                    \
  for (uint64_t i = 0; i < piece.bytes / sizeof(type); i++) {                                             \
    __scoped_atomic_fetch_add((type*)(start + piece.offset) + i, ((const type*)words)[i], __ATOMIC_RELAXED, \
                              __MEMORY_SCOPE_DEVICE);                                                     \
  }

// With `NO_ADDEND`, the planned box knows its type.
BUILTIN(int, add_in_bulk)(char* start, uint32_t from, enum Addend addend) {
  uint64_t words[BULK_PIECE_BYTES / 8];
  if (addend == NO_ADDEND) addend = __scabbard_cpu_planned_addend();
  __scabbard_cpu_unit_begin_store(nullptr, scabbard_thread_number(), from);
  FOR_EACH_PIECE(piece) {
    __scabbard_cpu_take_piece(words);
    if (addend == WORD) ADD_EACH(uint32_t)
    if (addend == LONG_WORD) ADD_EACH(uint64_t)
    if (addend == SINGLE) ADD_EACH(float)
    if (addend == DOUBLE) ADD_EACH(double)
  }
  __scabbard_cpu_end_store();
  return 0;
}
