// What the CPU device does on a thread's behalf, in `runtime/src/kernel/units/`. The checks replace
// each `place` with the call's position.
#pragma once
#include <stdbool.h>

#include "builtin.h"

// These mirror `abi/`, as `abi/tests/mirrors.rs` checks.
enum { FRAGMENT_REGISTERS = 160, BULK_PIECE_BYTES = 256 };
enum MemoryOrder { RELAXED, ACQUIRE, RELEASE };
enum WorkKind { COPIES, BULK_COPIES, BULK_READS, PRODUCTS };
enum Addend { NO_ADDEND, WORD, LONG_WORD, SINGLE, DOUBLE };

typedef const void* Place;

struct Factor {
  uint64_t descriptor;
  bool is_in_registers, is_negated, is_transposed;
};
void __scabbard_cpu_multiply(uint32_t thread, uint64_t product);
void __scabbard_cpu_transpose(uint32_t thread);
void __scabbard_cpu_unit_load_matrices(Place place, uint32_t thread, uint32_t count, bool is_transposed);
void __scabbard_cpu_unit_store_matrices(Place place, uint32_t thread, uint32_t count, bool is_transposed);
uint64_t __scabbard_cpu_unit_warpgroup_arrive(Place place, uint32_t thread, uint64_t product, struct Factor a, struct Factor b,
                                              bool keeps_sums);
bool __scabbard_cpu_unit_warpgroup_is_done(Place place, uint32_t thread, uint64_t number);

void __scabbard_cpu_commit(uint32_t thread, enum WorkKind kind);
void __scabbard_cpu_wait(uint32_t thread, enum WorkKind kind, uint32_t pending);
void __scabbard_cpu_fence_proxies(uint32_t thread);
uint32_t __scabbard_cpu_unit_begin_copy(Place place, uint32_t thread, uint64_t from, uint32_t size, uint32_t wanted);
void __scabbard_cpu_unit_land_copy(Place place, uint32_t thread, uint32_t to, uint32_t size, const void* bytes);

struct Piece {
  uint64_t offset, bytes;
};
void __scabbard_cpu_unit_plan_bytes(Place place, uint32_t thread, uint64_t start, uint32_t size);
uint64_t __scabbard_cpu_unit_plan_box(Place place, const void* map, uint32_t rank, const int32_t* corner);
enum Addend __scabbard_cpu_planned_addend(void);
struct Piece __scabbard_cpu_next_piece(void);
void __scabbard_cpu_give_piece(const void* bytes);
void __scabbard_cpu_take_piece(void* bytes);
void __scabbard_cpu_unit_mbarrier_begin_load(Place place, uint32_t barrier);
void __scabbard_cpu_unit_read_shared(Place place, uint32_t thread, uint32_t from);
void __scabbard_cpu_unit_end_load(Place place, uint32_t thread, uint32_t to, uint32_t barrier, int32_t ranks);
void __scabbard_cpu_unit_begin_store(Place place, uint32_t thread, uint32_t from);
void __scabbard_cpu_end_store(void);

void __scabbard_cpu_unit_mbarrier_init(Place place, uint32_t thread, uint32_t address, uint32_t count);
uint64_t __scabbard_cpu_unit_mbarrier_change(Place place, uint32_t thread, uint32_t address, uint32_t arrivals, bool drops_out,
                                             int32_t expected_bytes, enum MemoryOrder order);
void __scabbard_cpu_unit_mbarrier_track_copies(Place place, uint32_t thread, uint32_t address, bool counts);
bool __scabbard_cpu_unit_mbarrier_test(Place place, uint32_t thread, uint32_t address, bool is_odd, enum MemoryOrder order);

void __scabbard_cpu_unit_cluster_arrive(Place place, uint32_t thread, enum MemoryOrder order);
bool __scabbard_cpu_unit_cluster_test(Place place, uint32_t thread);
uint64_t __scabbard_cpu_unit_cluster_map(Place place, uint32_t address, uint32_t rank);
uint32_t __scabbard_cpu_rank_of(uint32_t address);
void __scabbard_cpu_unit_cluster_store(Place place, uint32_t thread, uint32_t to, uint32_t size, uint32_t barrier, const void* bytes);
