// For kernels that are cut at their pauses. `src/steps.rs` puts these together.
#pragma once
#include "scheduler.h"

typedef void Step(const struct Block* block, const char* arguments, uint64_t thread, uint32_t x, uint32_t y, uint32_t z,
                  struct Threads* threads, char* locals, uint32_t from, uint64_t answer);

BUILTIN(void, run_thread)(const struct Block* block, const char* arguments, uint64_t thread, uint32_t x, uint32_t y, uint32_t z,
                          void (*kernel)(const char*)) {
  running = (struct Running){*block, {x, y, z}, thread, 0};
  kernel(arguments);
}

BUILTIN(void, stop)(struct Threads* threads, uint64_t thread, enum Pause why, uint32_t point, uint64_t mask, uint64_t value,
                    uint32_t from) {
  threads->stops[thread] = (point | mask) << 32 | from << 8 | why;
  threads->given[thread] = value;
}

BUILTIN(uint32_t, resume_point)(const struct Block* block) { return block->row.from; }

BUILTIN(void, run_row)(const struct Block* block, const char* arguments, struct Threads* threads, Step* step, uint32_t from,
                       uint64_t local_bytes) {
  const struct Row row = block->row;
  uint64_t i = 0;
  __builtin_assume(row.count <= 1024);
  do {
    uint64_t thread = row.first + i;
    step(block, arguments, thread, row.index[0] + i, row.index[1], row.index[2], threads, block->locals + thread * local_bytes, from,
         row.answer);
  } while (++i < row.count);
}
